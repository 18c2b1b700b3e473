"""Pseudo-labelling: converts speech to a model-labelled corpus in the plain layout."""

import itertools
import multiprocessing
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import torch
from joblib import Memory
from tqdm import tqdm

from artzoo.align.transcripts import resolve_timed_phones
from artzoo.audio.io import AUDIO_SUFFIXES, read_audio
from artzoo.core.constants import FRAME_RATE, SAMPLE_RATE
from artzoo.core.errors import InputError
from artzoo.core.exit_status import format_error
from artzoo.core.filesystem import atomic_write, get_cache_directory, write_text
from artzoo.corpora.sensor_config import SENSOR_CONFIG_FILE, read_sensor_config
from artzoo.metrics.scores import MIN_SD, find_speech_span
from artzoo.models import Model
from artzoo.networks.encoder_head import EncoderHead
from artzoo.phone_files import read_phones, write_textgrid
from artzoo.pretraining.speech_corpus import SpeechUtterance, is_same_recording
from artzoo.trajectory import sidecar
from artzoo.trajectory.base import Trajectory
from artzoo.zoo.loading import load

MIN_SPEAKER_FRAMES = 20 * FRAME_RATE  # statistics of less speech depend on its phonetic content


@dataclass(frozen=True)
class LabellingConfig:
    model: str = "w2v-aai"
    device: str = "cpu"
    encoder: str | None = None
    bfloat16: bool = False
    use_transcripts: bool = True
    audio_channel: int | None = None
    trust_code: bool = False


@dataclass
class UtterancePrediction:
    utterance: SpeechUtterance
    values: np.ndarray
    span: slice
    model_name: str
    text: str | None = None
    phone_file: Path | None = None
    transcript_error: str | None = None


@dataclass
class LabellingReport:
    labelled_count: int = 0
    aligned_count: int = 0
    seconds: float = 0.0
    skipped: dict[Path, str] = field(default_factory=dict)
    transcript_errors: dict[Path, str] = field(default_factory=dict)  # labelled from audio alone


def _predict_values(model: Model, samples: np.ndarray, cache_key: object) -> np.ndarray:
    return model.predict(samples, SAMPLE_RATE).values


class Labeller:
    def __init__(self, config: LabellingConfig) -> None:
        self.config = config
        self.model = load(config.model, config.device, encoder=config.encoder, trust_code=config.trust_code)
        if self.model.architecture.phones:
            raise InputError(f"{config.model} needs phones. Label with an audio-only model, such as w2v-aai.")
        if config.bfloat16:
            if not isinstance(self.model.network, EncoderHead):
                raise InputError(f"--bfloat16 requires a pretrained encoder, and {config.model} has none.")
            self.model.network.use_bfloat16()
        self._cache_key = (self.model.compute_fingerprint(), config.bfloat16, config.encoder)
        memory = Memory(get_cache_directory() / "pretraining", verbose=0)
        self._predict_cached = memory.cache(_predict_values, ignore=["model"])

    def predict_utterance(self, utterance: SpeechUtterance) -> UtterancePrediction | str:
        """Return the prediction, or an error message if the audio is unreadable."""
        try:
            samples = read_audio(utterance.audio, audio_channel=self.config.audio_channel)
        except (InputError, OSError) as error:
            return format_error(error)
        values = self._predict_cached(self.model, samples, self._cache_key)
        result = UtterancePrediction(utterance, values, find_speech_span(samples), self.model.name)
        try:
            if self.config.use_transcripts and (phone_file := utterance.resolve_phone_file(samples)):
                phones, _ = resolve_timed_phones(samples, SAMPLE_RATE, None, phone_file)
                result.text, result.span = utterance.read_transcript(), find_speech_span(samples, phones)
                result.phone_file = phone_file
        except InputError as error:
            result.transcript_error = str(error)
        return result


def compute_speaker_labels(predictions: Sequence[UtterancePrediction]) -> list[np.ndarray]:
    """Standardise each channel over the speaker, given at least MIN_SPEAKER_FRAMES of speech."""
    labels = [prediction.values for prediction in predictions]
    speech = [values[prediction.span] for values, prediction in zip(labels, predictions, strict=True)]
    if sum(map(len, speech)) >= MIN_SPEAKER_FRAMES:
        frames = np.concatenate(speech, dtype=np.float64)
        mean, sd = frames.mean(axis=0), frames.std(axis=0)
        labels = [(values - mean) / np.where(sd > MIN_SD, sd, 1) for values in labels]
    return [values.astype(np.float32) for values in labels]


def _get_output_path(corpus: Path, utterance: SpeechUtterance, suffix: str) -> Path:
    return corpus / utterance.speaker / (utterance.name + suffix)


def _check_output_paths(corpus: Path, utterance: SpeechUtterance) -> None:
    utterance.audio.stat()
    sidecar.check_replaceable(_get_output_path(corpus, utterance, ".csv"))
    for suffix in {*AUDIO_SUFFIXES, utterance.audio.suffix}:
        path = _get_output_path(corpus, utterance, suffix)
        if path.exists() and not is_same_recording(path, utterance.audio):
            raise FileExistsError(f"{path} exists and is a different recording.")


def _store_audio_channel(path: Path, audio_channel: int | None) -> None:
    """Record `audio_channel` in the speaker's sensors file `path`, since the corpus links to the original audio."""
    if audio_channel and not path.exists():
        write_text(path, f"audio_channel: {audio_channel}\n")
    elif audio_channel and read_sensor_config(path).get("audio_channel") != audio_channel:
        raise FileExistsError(
            f"{path} does not set audio_channel: {audio_channel}. Use another output directory."
        )


def _write_utterance(corpus: Path, prediction: UtterancePrediction, values: np.ndarray) -> None:
    """Write the trajectory last, so that no partial utterance is discovered. Other existing files are kept."""
    source, phone_file = prediction.utterance.audio, prediction.phone_file
    audio_path, text_path, textgrid_path, csv_path = (
        _get_output_path(corpus, prediction.utterance, s)
        for s in (source.suffix, ".txt", ".TextGrid", ".csv")
    )
    audio_path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):  # it exists already, or is copied below
        audio_path.hardlink_to(source.resolve())
    if prediction.text and not text_path.exists():
        write_text(text_path, prediction.text + "\n")
    if phone_file and phone_file.suffix.lower() != ".textgrid" and not textgrid_path.exists():
        write_textgrid(textgrid_path, read_phones(phone_file))
    for original, target in ((source, audio_path), (phone_file, textgrid_path)):
        if original and not target.exists():
            with atomic_write(target) as temporary_path:
                shutil.copyfile(original, temporary_path)
    Trajectory(values, model=prediction.model_name).save(csv_path)


_get_worker_labeller = cache(Labeller)


def _predict_in_worker(config: LabellingConfig, utterance: SpeechUtterance) -> UtterancePrediction | str:
    torch.set_num_threads(1)
    return _get_worker_labeller(config).predict_utterance(utterance)


def label_corpus(
    speakers: Mapping[str, Sequence[SpeechUtterance]], corpus: Path, config: LabellingConfig, jobs: int = 1
) -> LabellingReport:
    """Label `speakers` into the directory `corpus` with `jobs` processes. A rerun resumes from the cache."""
    if corpus.exists() and not corpus.is_dir():
        raise NotADirectoryError(f"The output must be a directory, but {corpus} is a file.")
    report, pending = LabellingReport(), []
    for utterance in itertools.chain(*speakers.values()):
        try:
            _check_output_paths(corpus, utterance)
            _store_audio_channel(corpus / utterance.speaker / SENSOR_CONFIG_FILE, config.audio_channel)
            pending.append(utterance)
        except OSError as error:
            report.skipped[utterance.audio] = format_error(error)
    with ExitStack() as stack:
        if jobs > 1:  # spawned, since each worker may use CUDA
            pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
            stack.callback(pool.shutdown, cancel_futures=True)
            results = pool.map(_predict_in_worker, itertools.repeat(config), pending)
        else:
            results = map(Labeller(config).predict_utterance, pending)
        progress = stack.enter_context(
            tqdm(desc="Labelling", total=len(pending), unit="utterance", disable=None)
        )
        for _, utterances in itertools.groupby(pending, lambda utterance: utterance.speaker):
            predictions = []
            for utterance, result in zip(utterances, results, strict=False):
                progress.update()
                if isinstance(result, str):
                    report.skipped[utterance.audio] = result
                else:
                    predictions.append(result)
            for prediction, values in zip(predictions, compute_speaker_labels(predictions), strict=True):
                _write_utterance(corpus, prediction, values)
                report.labelled_count += 1
                report.aligned_count += prediction.phone_file is not None
                report.seconds += len(values) / FRAME_RATE
                if prediction.transcript_error:
                    report.transcript_errors[prediction.utterance.audio] = prediction.transcript_error
    return report
