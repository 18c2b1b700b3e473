import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from support.clips import DEMO_PATH, DEMO_TEXT, WORDS_DIRECTORY, load_demo_speech
from support.tiny_models import build_tiny_model

import artzoo
from artzoo.cli import main
from artzoo.corpora import read_corpus
from artzoo.models import Model
from artzoo.phone_files import read_phones
from artzoo.pretraining.labelling import UtterancePrediction, compute_speaker_labels
from artzoo.pretraining.speech_corpus import find_utterances, read_kaldi_table
from artzoo.zoo.checkpoint import save_checkpoint

KEY, TEA = WORDS_DIRECTORY / "key.ogg", WORDS_DIRECTORY / "tea.ogg"
KEY_TEXT, TEA_TEXT = "NOW SAY KEY AGAIN", "NOW SAY TEA AGAIN"
LIBRISPEECH = {
    "train/19/198/19-198-0000.ogg": KEY,
    "train/19/198/19-198.trans.txt": f"19-198-0000 {KEY_TEXT}\n",
    "train/19/227/19-227-0000.ogg": TEA,
    "train/19/227/19-227.trans.txt": f"19-227-0000 {TEA_TEXT}\n",
}
KALDI = {
    "WAVE/a.ogg": KEY,
    "WAVE/b.ogg": TEA,
    "train/wav.scp": "one\tWAVE/a.ogg\ntwo WAVE/b.ogg\n",
    "train/text": f"one {KEY_TEXT}\ntwo\t{TEA_TEXT}\n",
    "train/utt2spk": "one ann\ntwo bob\n",
}
PLAIN = {"ann/one.ogg": KEY, "ann/one.txt": KEY_TEXT, "bob/two.ogg": TEA, "bob/two.lab": TEA_TEXT}
LAYOUTS = {
    "LibriSpeech": (LIBRISPEECH, ["19/19-198-0000", "19/19-227-0000"]),
    "Kaldi": (KALDI, ["ann/one", "bob/two"]),
    "plain": (PLAIN, ["ann/one", "bob/two"]),
}


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(
            content.read_bytes() if isinstance(content, Path) else content.encode()
        )
    return directory


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def list_utterance_ids(source):
    return [f"{s.speaker}/{s.name}" for item in find_utterances([source]).values() for s in item]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models") / "tiny"
    save_checkpoint(build_tiny_model("compact-t"), directory)
    return directory


@pytest.fixture
def source(tmp_path):
    return tmp_path / "speech"


@pytest.fixture
def corpus(tmp_path):
    return tmp_path / "corpus"


@pytest.fixture
def run_label(source, corpus, checkpoint):
    def run_command(*options, output=corpus):
        return main(["label", str(source), "-o", str(output), "-m", str(checkpoint), *options])

    return run_command


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("transcripts", ["used", "ignored", "absent"])
def test_each_layout_yields_model_labelled_corpus(
    layout, transcripts, source, corpus, run_label, checkpoint, capsys
):
    files, expected = LAYOUTS[layout]
    if transcripts == "absent":
        files = {name: item for name, item in files.items() if not name.endswith(("txt", "text", "lab"))}
    before = read_files(write_files(source, files))
    assert run_label(*["--ignore-transcripts"] * (transcripts == "ignored")) == 0
    uses_transcripts = transcripts == "used"
    assert f"{2 * uses_transcripts} with phones. Skipped 0." in capsys.readouterr().out
    assert read_files(source) == before
    utterances = read_corpus(corpus)
    assert [f"{u.speaker}/{u.name}" for u in utterances] == expected
    for utterance, audio, text in zip(utterances, (KEY, TEA), (KEY_TEXT, TEA_TEXT), strict=True):
        assert (utterance.labelled_by, utterance.units) == ("tiny", "z")
        assert utterance.text == (text if uses_transcripts else None)
        recording = utterance.load()
        np.testing.assert_allclose(recording.track, artzoo.load(checkpoint).predict(audio).values, atol=1e-3)
        phones = " ".join(phone.phone for phone in recording.phones or () if phone.phone != "SIL")
        assert phones.startswith(f"N AW S EY {text[8]} IY") if uses_transcripts else not phones


def test_unlisted_word_is_aligned(source, corpus, run_label):
    write_files(source, {"a.flac": DEMO_PATH, "a.txt": DEMO_TEXT.replace("table", "taybel")})
    assert run_label() == 0
    assert "T EY B" in " ".join(phone.phone for phone in read_phones(corpus / "speech" / "a.TextGrid"))


def test_label_file_bypasses_alignment(source, corpus, run_label):
    write_files(source, {"a.ogg": KEY, "a.phn": "0 3200 h#\n3200 8000 m\n8000 36000 aa\n"})
    assert run_label() == 0
    assert read_phones(corpus / "speech" / "a.TextGrid")[1:] == [(0.2, 0.5, "M"), (0.5, 2.25, "AA")]


def test_utterance_errors_are_reported(source, corpus, run_label, capsys):
    extra = {
        "train/wav.scp": KALDI["train/wav.scp"] + "gone WAVE/gone.wav\n",
        "train/utt2spk": KALDI["train/utt2spk"] + "gone bob\n",
        "train/text": f"one {KEY_TEXT}\ntwo {DEMO_TEXT * 5}\n",
        "cy/broken.wav": "not audio",
    }
    write_files(source, KALDI | extra)
    assert run_label() == 1
    out, err = capsys.readouterr()
    assert "2 model-labelled utterances" in out
    assert "1 with phones. Skipped 2." in out
    assert f"Labelled without its transcript: {source / 'WAVE' / 'b.ogg'}: The transcript does not fit" in err
    assert "gone.wav: No such file" in err
    assert f"Skipped: {source / 'cy' / 'broken.wav'}: " in err
    assert {path.suffix for path in (corpus / "bob").iterdir()} == {".ogg", ".csv", ".json"}


def test_interrupted_run_resumes_from_cache(source, corpus, run_label, tmp_path, monkeypatch):
    write_files(source, PLAIN)
    run_label(output=tmp_path / "uninterrupted")
    monkeypatch.setenv("ARTZOO_CACHE", str(tmp_path / "cache"))
    calls, predict = [], Model.predict

    def interrupt_second_call(*args):
        calls.append(args)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return predict(*args)

    monkeypatch.setattr(Model, "predict", interrupt_second_call)
    assert run_label() == 130
    assert len(read_corpus(corpus)) == 1
    assert run_label() == 0
    assert len(calls) == 3
    assert read_files(corpus) == read_files(tmp_path / "uninterrupted")


def test_changed_weights_invalidate_cache(source, corpus, run_label, tmp_path):
    write_files(source, {"a.ogg": KEY})
    run_label()
    before, model = read_corpus(corpus)[0].load().track, build_tiny_model("compact-t")
    for parameter in model.parameters():
        parameter.data *= 2
    save_checkpoint(model, tmp_path / "tiny")
    assert run_label("-m", str(tmp_path / "tiny")) == 0
    assert np.abs(read_corpus(corpus)[0].load().track - before).max() > 0.01


@pytest.mark.parametrize(
    ("files", "output"),
    [(PLAIN, "."), (PLAIN, "labelled"), ({"one.ogg": KEY, "two.ogg": TEA}, ".")],
    ids=["in place", "inside", "one speaker in place"],
)
def test_output_inside_source_directory_is_idempotent(source, run_label, files, output):
    write_files(source, files)
    assert run_label(output=source / output) == 0
    first = read_files(source)
    assert run_label(output=source / output) == 0
    assert read_files(source) == first
    assert len(read_corpus(source / output)) == 2


@pytest.mark.parametrize(
    "existing_files",
    [{"ann/one.csv": "time,TTy\n0,1.5\n"}, {"ann/one.json": "{}"}, {"ann/one.flac": DEMO_PATH}],
    ids=["measured trajectory", "sidecar", "another recording"],
)
def test_existing_files_are_not_overwritten(source, corpus, run_label, existing_files, capsys):
    write_files(source, PLAIN)
    before = read_files(write_files(corpus, existing_files) / "ann")
    assert run_label() == 1
    assert read_files(corpus / "ann") == before
    assert f"{corpus / next(iter(existing_files))} exists" in capsys.readouterr().err
    assert (corpus / "bob" / "two.csv").is_file()


def test_modified_trajectory_is_not_overwritten(source, corpus, run_label):
    write_files(source, {"a.ogg": KEY})
    run_label()
    (corpus / "speech" / "a.csv").write_text("time,TTy\n0,1.5\n")
    assert run_label() == 1
    assert (corpus / "speech" / "a.csv").read_text() == "time,TTy\n0,1.5\n"


def test_audio_is_copied_if_hard_link_fails(source, corpus, run_label, monkeypatch):
    def raise_os_error(*_):
        raise OSError("cross-device link")

    monkeypatch.setattr(Path, "hardlink_to", raise_os_error)
    write_files(source, {"a.ogg": KEY})
    assert run_label() == run_label() == 0
    assert (corpus / "speech" / "a.ogg").read_bytes() == KEY.read_bytes()


@pytest.mark.slow
def test_parallel_output_matches_serial(source, corpus, run_label, tmp_path, monkeypatch):
    write_files(source, PLAIN)
    run_label("--ignore-transcripts", output=tmp_path / "serial")
    monkeypatch.setenv("ARTZOO_CACHE", str(tmp_path / "cache"))
    assert run_label("--ignore-transcripts", "--jobs", "2") == 0
    for actual, expected in zip(read_corpus(corpus), read_corpus(tmp_path / "serial"), strict=True):
        np.testing.assert_allclose(actual.load().track, expected.load().track, atol=1e-3)


@pytest.mark.network
def test_default_model_is_w2v_aai(source, corpus):
    write_files(source, {"a.ogg": KEY})
    assert main(["label", str(source), "-o", str(corpus)]) == 0
    assert json.loads((corpus / "speech" / "a.json").read_text())["model"] == "w2v-aai"


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"notes.txt": ""}, [], "no audio files"),
        ({"a.ogg": KEY, "a.flac": DEMO_PATH}, [], "speech/a"),
        (KALDI | {"train/wav.scp": "one flac -dc a.flac |"}, [], "wav.scp: one"),
        (KALDI | {"train/segments": "one rec 0 1"}, [], "segments:"),
        (KALDI | {"train/text": "one A\none B"}, [], "duplicate key one"),
        (KALDI | {"train/utt2spk": "one ann"}, [], "no speaker for two"),
        (KALDI | {"train/utt2spk": "one ../ann\ntwo bob"}, [], "'../ann'"),
        (PLAIN, ["--jobs", "0"], "--jobs"),
        (PLAIN, ["--bfloat16"], "--bfloat16"),
        (PLAIN, ["-m", "tphn"], "needs phones"),
    ],
)
def test_invalid_input_fails_without_output(source, corpus, run_label, files, options, message, capsys):
    write_files(source, files)
    assert run_label(*options) == 1
    assert message in capsys.readouterr().err
    assert not corpus.exists()


def test_file_type_directories_are_not_speakers(source):
    write_files(
        source, {"ann/wav/a.ogg": KEY, "bob/wav/a.ogg": TEA, "bob/wav/._a.ogg": "", "cy/1-2-3.ogg": KEY}
    )
    assert list_utterance_ids(source) == ["ann/a", "bob/a", "cy/1-2-3"]


def test_single_librispeech_file_keeps_metadata(source):
    (utterance,) = find_utterances([write_files(source, LIBRISPEECH) / next(iter(LIBRISPEECH))])["19"]
    assert utterance.read_transcript() == KEY_TEXT


def test_published_corpora_have_expected_counts(shared_data):
    for corpus, counts in {"LibriSpeech": (28, 1519), "speechocean762": (128, 2560)}.items():
        speakers = find_utterances([shared_data / "speech" / corpus])
        texts = [utterance.read_transcript() for item in speakers.values() for utterance in item]
        assert (len(speakers), sum(map(bool, texts))) == counts


tokens = st.text("ABCé'-0", min_size=1, max_size=5)


@given(
    st.dictionaries(tokens, st.lists(tokens, max_size=3).map(" ".join)),
    st.sampled_from([" ", "\t", "  "]),
    st.sampled_from(["\n", "\r\n", " \n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_kaldi_table_accepts_format_variants(tmp_path, table, separator, line_ending, encoding):
    text = "".join(f"{name}{separator}{value}{line_ending}" for name, value in table.items())
    (tmp_path / "text").write_bytes(text.encode(encoding))
    assert read_kaldi_table(tmp_path / "text") == table


@pytest.mark.parametrize(("frame_count", "is_standardised"), [(1400, True), (600, False)])
def test_speaker_labels_are_standardised_given_enough_speech(frame_count, is_standardised):
    values, span = np.random.default_rng(0).normal(5, 2, (3, frame_count, 12)), slice(100, frame_count - 100)
    labels = compute_speaker_labels([UtterancePrediction(None, item, span, "tiny") for item in values])
    speech = values[:, span].reshape(-1, 12)
    expected = (values - speech.mean(axis=0)) / speech.std(axis=0) if is_standardised else values
    np.testing.assert_allclose(labels, expected, atol=1e-5)


def test_labelled_corpus_keeps_the_audio_channel(source, corpus, checkpoint):
    speech = load_demo_speech()
    (source / "ann").mkdir(parents=True)
    soundfile.write(source / "ann/a.wav", np.column_stack([speech[::-1], speech]), 16_000, "FLOAT")
    command = ["label", str(source), "-o", str(corpus), "-m", str(checkpoint), "--audio-channel"]
    assert [main([*command, number]) for number in "221"] == [0, 0, 1]
    (utterance,) = read_corpus(corpus)
    np.testing.assert_array_equal(utterance.load().audio, speech)
