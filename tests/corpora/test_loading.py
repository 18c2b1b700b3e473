from importlib.resources import files

import numpy as np
import pytest
import soundfile
from support.corpus_writers import make_times, make_trajectory, write_plain

from artzoo.audio import read_audio
from artzoo.core.errors import InputError
from artzoo.core.phones import Segment
from artzoo.corpora import read_corpus
from artzoo.corpora.loading import load_utterances
from artzoo.phone_files import write_textgrid


def write_labelled_utterance(stem, speech_end):
    write_plain(stem)
    write_textgrid(stem.with_suffix(".TextGrid"), [Segment(0.2, speech_end, "AA")])


def test_loaded_utterance_holds_speech_span_in_memory(tmp_path):
    write_labelled_utterance(tmp_path / "a", speech_end=0.7)
    (loaded,) = load_utterances(read_corpus(tmp_path))
    np.testing.assert_allclose(loaded.speech_values, make_trajectory(make_times())[20:70], atol=1e-5)
    assert loaded.utterance.load() is loaded.recording


def test_unusable_utterances_are_skipped_with_warning(tmp_path, caplog):
    write_labelled_utterance(tmp_path / "long", speech_end=0.4)
    write_labelled_utterance(tmp_path / "short", speech_end=0.39)
    write_plain(tmp_path / "unlabelled")
    loaded = list(load_utterances(read_corpus(tmp_path), require_phones=True, min_speech_frames=20))
    assert [item.utterance.name for item in loaded] == ["long"]
    assert [message.split(":")[0] for message in caplog.messages] == ["Skipped short", "Skipped unlabelled"]


def test_no_usable_utterance_raises(tmp_path):
    write_plain(tmp_path / "unlabelled")
    with pytest.raises(InputError, match="unlabelled.*transcript"):
        list(load_utterances(read_corpus(tmp_path), require_phones=True))


def test_validation_is_enabled_by_default(tmp_path):
    write_plain(tmp_path / "a", make_trajectory(make_times()) / 10)
    with pytest.raises(InputError, match="--units cm"):
        list(load_utterances(read_corpus(tmp_path)))
    assert len(list(load_utterances(read_corpus(tmp_path), validate=False))) == 1


def test_transcript_is_aligned_only_if_phones_are_required(tmp_path):
    from artzoo.align import align

    assets = files("artzoo") / "assets"
    audio, text = read_audio(assets / "demo.flac"), (assets / "demo.txt").read_text()
    write_plain(tmp_path / "a", make_trajectory(make_times(len(audio) / 16_000)), text=text)
    soundfile.write(tmp_path / "a.wav", audio, 16_000)
    (unaligned,) = load_utterances(read_corpus(tmp_path))
    assert unaligned.recording.phones is None
    (aligned,) = load_utterances(read_corpus(tmp_path), require_phones=True)
    assert aligned.recording.phones == align(unaligned.recording.audio, text).phones


def test_unreadable_utterance_is_skipped_unless_all_are(tmp_path, caplog):
    for stem in "ab":
        write_plain(tmp_path / stem)
    (tmp_path / "a.wav").write_text("not audio")
    assert [item.utterance.name for item in load_utterances(read_corpus(tmp_path))] == ["b"]
    assert [(record.levelname, "a.wav" in record.message) for record in caplog.records] == [("ERROR", True)]
    with pytest.raises(InputError, match=r"a\.wav"):
        list(load_utterances(read_corpus(tmp_path)[:1]))
