import shutil
import struct
import zlib
from importlib.resources import files

import numpy as np
import pytest
from praatio import textgrid
from support.corpus_writers import (
    ensure_parent_directory,
    expand_to_3d,
    make_audio,
    make_times,
    make_trajectory,
    write_mview,
    write_wav,
)

from artzoo.audio import read_audio
from artzoo.cli import main
from artzoo.core.errors import InputError
from artzoo.core.matlab import read_variables
from artzoo.corpora import read_corpus

RATE = 100.08
LINES = [
    "0.0,-3.3,ah,a,A NO,6",  # ends before it starts
    "0.5,0.6,n,no,A NO,6",
    "0.6,0.8,ow,no,A NO,6",
    "0.8,1.5,sil,,,",
    "1.5,1.7,ow,oh,OH, I.,",  # a comma in the text, and no number
    "1.7,1.8,sp,,OH, I.,",
    "1.8,2.0,ay,i,OH, I.,",
    "2.5,2.9,YOUR,YOUR,YOUR,8",  # a word in the phone column
    "3.0,3.2,ay,i,I DO SEE,9",  # its other words are not in the file
    "3.4,3.8,ay,eye,EYE,10",
    "3.9,3.95,dh,the,THE NEXT FILE,11",
    "3.95,6.0,sp,,THE NEXT FILE,11",
]


def write_file(root, speaker, numbers="006_010", lines=None, audio=None):
    audio = audio or (make_audio(5.5, 22_050) / 2**15, 22_050)
    seconds = 4 if lines else len(audio[0]) / audio[1]
    positions = expand_to_3d(make_trajectory(make_times(seconds, RATE)))[:, :, [0, 2, 1]]
    sensors = {name: positions[:, n] for n, name in enumerate(("UL", "LL", "JAW", "TT", "TB", "TD"))}
    stem = f"usctimit_ema_{speaker.lower()}_{numbers}"
    write_mview(path := root / speaker / f"mat/{stem}.mat", sensors, RATE, audio)
    write_wav(root / speaker / f"wav/{stem}.wav")
    if lines:
        ensure_parent_directory(root / speaker / f"trans/{stem}.trans").write_text("\n".join(lines))
    return path


def read_tier(path, tier):
    return textgrid.openTextgrid(path, includeEmptyIntervals=False).getTier(tier).entries


def test_file_is_split_into_sentences(tmp_path, caplog):
    write_file(tmp_path, "F1", lines=LINES)
    write_file(tmp_path, "M1", "086_090", LINES)
    utterances = read_corpus(tmp_path)
    assert [(u.speaker, u.name, u.sentence, u.text) for u in utterances] == [
        ("usc-F1", "F1_006", "6", "a no"),
        ("usc-F1", "F1_007", "7", "oh, i."),
        ("usc-F1", "F1_010", "10", "eye"),
    ]
    assert [message.split()[1] for message in caplog.messages[:2]] == ["F1_008", "F1_009"]
    assert len(caplog.messages) == 3 and "m1_086_090.mat: its EMA" in caplog.messages[2]
    recording = utterances[1].load()
    np.testing.assert_allclose(recording.track, make_trajectory(1.2 + make_times(1.1)), atol=0.08)
    assert [segment.phone for segment in recording.phones] == ["SIL", "OW", "SIL", "AY", "SIL"]
    np.testing.assert_allclose([segment.end for segment in recording.phones], [0.3, 0.5, 0.6, 0.8, 1.1])
    assert recording.notes == ()
    assert len(utterances[2].load().track) == 89  # the margin ends with the EMA


def test_m3_is_aligned_to_the_most_frequent_text_of_other_speakers(tmp_path):
    assets = files("artzoo") / "assets"
    speech, text = read_audio(assets / "demo.flac"), (assets / "demo.txt").read_text().strip().lower()
    write_file(tmp_path, "M3", "001_002", audio=(np.concatenate([speech, np.zeros(16_000), speech]), 16_000))
    for stem, label in (("ema_f1", "a reading error"), ("ema_f5", text), ("ema_m1", text), ("mri_m3", "x")):
        (tmp_path / f"usctimit_{stem}_001_002.trans").write_text(
            f"0,1,ay,i,{label},1\n1,2,sil,,,\n2,3,ay,i,{label},2"
        )
    first, second = read_corpus(tmp_path)
    assert (first.name, first.text, second.name, second.text) == ("M3_001", text, "M3_002", text)
    assert len(first.load().track) == pytest.approx(len(speech) / 160, abs=50)
    assert len(second.load().phones) == pytest.approx(len(first.load().phones), abs=2)


def test_zlib_stream_may_lack_final_block(tmp_path):
    path = write_file(tmp_path, "F1", lines=LINES)
    data, expected = path.read_bytes(), read_variables(path)[path.stem]

    def write_stream(payload):
        compressor = zlib.compressobj()
        stream = compressor.compress(payload) + compressor.flush(zlib.Z_SYNC_FLUSH)
        path.write_bytes(data[:128] + struct.pack("<II", 15, len(stream)) + stream)

    write_stream(payload := zlib.decompress(data[136:]))
    np.testing.assert_equal(read_variables(path)[path.stem], expected)
    write_stream(payload[:-8])
    with pytest.raises(InputError, match="truncated"):
        read_variables(path)


def test_unreadable_file_fails_but_known_exclusion_does_not(tmp_path, caplog):
    write_file(tmp_path / "in", "F1", lines=LINES)
    assert main(["convert", str(tmp_path / "in"), "-o", str(tmp_path / "a")]) == 0
    path = write_file(tmp_path / "in", "F5", lines=LINES)
    path.write_bytes(path.read_bytes()[:5000])
    assert main(["convert", str(tmp_path / "in"), "-o", str(tmp_path / "b")]) == 1
    assert f"{path.name}: the MATLAB file is truncated" in caplog.text
    assert len(read_corpus(tmp_path / "b")) == 3


@pytest.mark.slow
def test_distributed_files_match_reference_corpus(shared_data, tmp_path, caplog):
    assert main(["convert", str(shared_data / "ema/originals/usc-timit"), "-o", str(tmp_path / "out")]) == 0
    assert "f5_381_385" in caplog.text and "M1_045" in caplog.text
    utterances = read_corpus(tmp_path / "out")
    numbers = {"F1": [*range(21, 26), *range(416, 421)], "M1": range(41, 45), "M3": range(1, 6)}
    assert [u.name for u in utterances] == [f"{s}_{n:03}" for s, values in numbers.items() for n in values]
    for utterance in utterances:
        for path in (shared_data / "ema/usc-timit" / utterance.name[:2]).glob(f"{utterance.name}.*"):
            shutil.copyfile(path, ensure_parent_directory(tmp_path / "reference" / path.name))
    for actual, expected in zip(utterances, read_corpus(tmp_path / "reference"), strict=True):
        assert actual.sentence == str(int(actual.name[3:]))
        recording, reference = actual.load(), expected.load()
        if (
            actual.speaker == "usc-M3"
        ):  # aligned separately, to the texts of the only transcript in the sample
            assert len(recording.track) == pytest.approx(len(reference.track), abs=3)
            continue
        assert actual.text == expected.text
        np.testing.assert_allclose(recording.track, reference.track, atol=0.006)
        assert np.corrcoef(recording.audio, reference.audio)[0, 1] > 0.9
        for tier in ("words", "phones"):
            labels, targets = (
                read_tier(u.files[0].with_suffix(".TextGrid"), tier) for u in (actual, expected)
            )
            assert [entry.label for entry in labels] == [entry.label for entry in targets]
            np.testing.assert_allclose([e[:2] for e in labels], [e[:2] for e in targets], atol=1e-3)
