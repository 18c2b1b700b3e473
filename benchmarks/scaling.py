"""Time every model family and command at two input sizes, 1x and 10x.

    python benchmarks/scaling.py SPEECH [--rows models label ...]

SPEECH needs ten transcribed utterances of 4 to 6 s. The large input repeats the small one.
Loading a model is not timed; a command is timed as a whole process.
"""

from timing import SAMPLE_RATE, BenchmarkSession, format_duration, load_exported, print_table, run_stream  # isort: skip

import sys
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import soundfile

import artzoo
from artzoo.align.aligner import align
from artzoo.audio.io import read_audio
from artzoo.training.synthetic import write_corpus

SCALES = (1, 10)
OUTPUT_SUFFIXES = {"align": "", "measure": ".csv", "plot": ".png", "animate": ".gif", "compare": ".png"}
CHUNK_FRAMES = 60  # selects one model of each chunked family
SENTENCE_COUNT = 20  # in the small corpus


class Recording(NamedTuple):
    samples: np.ndarray
    text: str

    @property
    def seconds(self):
        return len(self.samples) / SAMPLE_RATE


@cache
def load_recordings(session):
    candidates = (
        item
        for item in session.utterances
        if 4 <= soundfile.info(item.audio).duration <= 6 and item.read_transcript()
    )
    recordings = [
        Recording(read_audio(item.audio), item.read_transcript()) for item in islice(candidates, max(SCALES))
    ]
    if len(recordings) < max(SCALES):
        sys.exit(
            f"The directory has {len(recordings)} transcribed utterances of 4 to 6 s, and {max(SCALES)} are needed."
        )
    return recordings


def repeat_recording(session, scale):
    """Tile one utterance, so that the size ratio is exact."""
    samples, text = load_recordings(session)[0]
    return Recording(np.tile(samples, scale), ". ".join([text] * scale))


def format_timings(session, function, inputs, rounds):
    """Return a cell with the time for each input. With `rounds` 0, each runs once without a warm-up."""
    functions = [partial(function, item) for item in inputs]
    seconds = (
        session.measure_interleaved(*functions, rounds=rounds)
        if rounds
        else map(session.measure_seconds, functions)
    )
    return " / ".join(map(format_duration, seconds))


def run_prediction(model, model_input):
    samples, text, phones = model_input
    if model.architecture.phones == "untimed":
        return model.predict(text=text)
    return model.predict(samples, SAMPLE_RATE, phones=phones)


def benchmark_model(session, entry, inputs):
    model, rounds = artzoo.load(entry.name), 0 if entry.name == "w2v-aai" else 3
    size = f"{sum(weights.numel() for weights in model.network.parameters()) / 1e6:.3g} M"
    audio, streamed, exported = [samples for samples, *_ in inputs], "-", "-"
    try:
        predicted = format_timings(session, partial(run_prediction, model), inputs, rounds)
    except artzoo.InputError as error:
        predicted = f"failed: {str(error)[:60]}"
    if entry.latency:
        block_size = min(SAMPLE_RATE // 10, model.chunk * SAMPLE_RATE // 100)
        streamed = format_timings(session, partial(run_stream, model, block_size=block_size), audio, rounds=1)
    if not model.architecture.phones:
        predict_exported = partial(load_exported(model, session.directory).predict, sample_rate=SAMPLE_RATE)
        exported = format_timings(session, predict_exported, audio, min(rounds, 1))
    return f"`{entry.name}`", size, predicted, streamed, exported


def print_model_table(session):
    recordings = [repeat_recording(session, scale) for scale in SCALES]
    inputs = [(samples, text, align(samples, text).phones) for samples, text in recordings]
    print(
        f"Each cell gives the time for {recordings[0].seconds:.1f} s / {recordings[1].seconds:.0f} s of speech.\n"
    )
    headings = ("Model", "Parameters", "`predict`", "`stream`", "ONNX")
    entries = {entry.family: entry for entry in artzoo.list_models() if entry.chunk in (None, CHUNK_FRAMES)}
    print_table(headings, (benchmark_model(session, entry, inputs) for entry in entries.values()))


def write_clip(session, scale):
    recording, path = repeat_recording(session, scale), session.directory / f"clip{scale}.wav"
    soundfile.write(path, recording.samples, SAMPLE_RATE)
    path.with_suffix(".txt").write_text(recording.text)
    return path, f"{recording.seconds:.0f} s of speech"


@cache
def write_scaled_corpus(session, scale):
    directory = write_corpus(
        session.directory / f"corpus{scale}", speakers=1, sentences=SENTENCE_COUNT * scale
    )
    return directory, f"{SENTENCE_COUNT * scale} utterances"


def benchmark_predict(session, scale, output):
    path, size = write_clip(session, scale)
    return "`artzoo predict`", size, session.run_artzoo("predict", path)


def benchmark_clip_command(command, suffix, session, scale, output):
    path, size = write_clip(session, scale)
    paths = [path] * (2 if command == "compare" else 1)
    usage = session.run_artzoo(command, *paths, "-o", output.with_suffix(suffix))
    return f"`artzoo {command}`, to {suffix or 'a directory'}", size, usage


def benchmark_live(session, scale, output):
    path, size = write_clip(session, scale)
    soundfile.read(path, dtype="int16")[0].tofile(output)
    usage = session.run_artzoo("live", "--sample-rate", SAMPLE_RATE, stdin=output)
    return "`artzoo live`, from a file", size, usage


def benchmark_alignment(session, scale, output):
    path, size = write_clip(session, scale)
    usage = session.run_artzoo("predict", path, "-m", "mfcc-tphn")
    return "`artzoo predict -m mfcc-tphn`, aligning", size, usage


def benchmark_label(session, scale, output):
    """Each scale trims distinct utterances by a different offset, to miss the content-addressed cache."""
    (directory := session.directory / f"speech{scale}").mkdir()
    recordings = load_recordings(session)[:scale]
    for index, (samples, text) in enumerate(recordings):
        soundfile.write(directory / f"{index}.wav", samples[scale:], SAMPLE_RATE)
        (directory / f"{index}.txt").write_text(text)
    size = f"{sum(item.seconds for item in recordings):.0f} s of speech"
    return "`artzoo label`", size, session.run_artzoo("label", directory, "-o", output)


def benchmark_corpus_command(command, session, scale, output):
    directory, size = write_scaled_corpus(session, scale)
    options = () if command == "evaluate" else ("-o", output)
    return f"`artzoo {command}`", size, session.run_artzoo(command, directory, *options)


def benchmark_export(session, scale, output):
    usage = session.run_artzoo("export", "--block-ms", 600 * scale, "-o", output.with_suffix(".onnx"))
    return "`artzoo export`", f"blocks of {600 * scale} ms", usage


COMMANDS = {
    "predict": benchmark_predict,
    "live": benchmark_live,
    "phones": benchmark_alignment,
    **{name: partial(benchmark_clip_command, name, suffix) for name, suffix in OUTPUT_SUFFIXES.items()},
    "label": benchmark_label,
    **{name: partial(benchmark_corpus_command, name) for name in ("finetune", "evaluate", "convert")},
    "export": benchmark_export,
}


def benchmark_command(session, name):
    runs = [COMMANDS[name](session, scale, session.directory / f"{name}-output{scale}") for scale in SCALES]
    cells = [(size, f"{format_duration(usage.seconds)}, {usage.megabytes:.0f} MB") for _, size, usage in runs]
    return runs[0][0], *cells[0], *cells[1]


if __name__ == "__main__":
    session = BenchmarkSession(__doc__, ["models", *COMMANDS])
    if "models" in session.rows:
        print_model_table(session)
    if commands := [name for name in session.rows if name in COMMANDS]:
        print()
        headings = ("Command", "1x input", "Time, memory", "10x input", "Time, memory")
        print_table(headings, (benchmark_command(session, name) for name in commands))
    session.print_environment()
