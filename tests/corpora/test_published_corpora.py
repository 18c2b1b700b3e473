"""Readers of the published corpora, tested on synthetic data in each distribution layout."""

import pickle
import zipfile

import numpy as np
import pytest
from support.corpus_writers import (
    ensure_parent_directory,
    expand_to_3d,
    make_audio,
    make_times,
    make_trajectory,
    write_est,
    write_mview,
    write_wav,
)
from support.fake_spire import (
    ROUTE,
    START_FRAME,
    make_spire_fields,
    make_spire_trajectory,
    serialize_like_torch,
    serve_spire,
    write_spire,
)

from artzoo.core.errors import InputError
from artzoo.corpora import read_corpus
from artzoo.corpora.preprocessing.validation import validate_recordings
from artzoo.corpora.readers.spire import read_spire


def assert_recording_matches(utterance, phones, values=None):
    recording = pickle.loads(pickle.dumps(utterance)).load()
    expected = make_trajectory(make_times()) if values is None else values
    np.testing.assert_allclose(recording.track, expected[: len(recording.track)], atol=0.08)
    assert len(recording.track) >= len(expected) - 1
    assert [segment.phone for segment in recording.phones or ()] == phones
    assert recording.notes == ()
    validate_recordings([(utterance, recording)])
    return recording


def test_read_mocha(tmp_path, caplog):
    times = make_times(1, 500) + 0.002
    names = [f"{sensor}_{axis}" for sensor in ("ul", "ll", "li", "tt", "tb", "td") for axis in "xy"]
    channels = [
        *zip(names, (make_trajectory(times) * ([-100, 100] * 6)).T, strict=True),
        ("****", times),
        ("v_x ", times),
    ]
    for stem in ("fsew0_002", "msak0_002", "msak0_118", "maps0_118", "maps0_palate"):
        write_est(tmp_path / f"{stem}.ema", times, channels[::-1])
        write_wav(tmp_path / f"{stem}.wav", 1.3, format="NIST")
        (tmp_path / f"{stem}.lab").write_text("0 0.2 sil\n0.2 0.5 uh\n0.5 1.3 ow\n")
    (tmp_path / "mocha-timit.txt").write_text("001. One.\n\n002. Is this the second?\n")
    utterances = read_corpus(tmp_path)
    assert utterances.pop(1).name == "maps0_118"
    assert [u.speaker for u in utterances] == ["mocha-fsew0", "mocha-msak0"]
    assert {(u.sentence, u.text) for u in utterances} == {("2", "Is this the second?")}
    assert "msak0_118.ema: its tongue tip is reported to be corrupt" in caplog.text
    expected = make_trajectory(make_times())
    expected[0] = make_trajectory(times)[0]
    assert_recording_matches(utterances[0], ["SIL", "AH", "AW"], expected)


def test_binary_mocha_file_matches_reference_corpus(shared_data):
    (actual,) = read_corpus(shared_data / "ema/originals/mocha")
    (expected,) = read_corpus(shared_data / "ema/mocha/msak0/msak0_001.csv")
    assert actual.text == expected.text
    np.testing.assert_allclose(actual.load().track[:200], expected.load().track[:200], atol=0.02)


def test_read_mngu0(tmp_path, caplog):
    times = make_times(1, 200)
    positions = expand_to_3d(make_trajectory(times))[:, :, [1, 0, 2]] * [0.1, -0.1, 0.1]
    sensors = ("upperlip", "lowerlip", "jaw", "T1", "T2", "T3")
    channels = [
        (f"{s}_p{axis}", positions[:, n, i]) for n, s in enumerate(sensors) for i, axis in enumerate("xyz")
    ]
    write_est(tmp_path / "a_norm/mngu0_s1_0001.ema", times, [("T3_x", times), ("T3_y", times)])
    write_wav(tmp_path / "recordings/mngu0_s1_0001.wav")
    with pytest.raises(InputError, match="ema_basic"):
        read_corpus(tmp_path)
    write_est(tmp_path / "basic/mngu0_s1_0001.ema", times, [*channels, ("T1_ox", times)])
    ensure_parent_directory(tmp_path / "l/mngu0_s1_0001.lab").write_text(
        "separator ;\nnfields 1\n#\n0.2 26 #\n0.5 26 S\n1.0 26 s\n"
    )
    (tmp_path / "l/mngu0_s1_0001.utt").write_text(
        'Features max_id 9 ; iform "\\"Hush, now.\\"" ; type Text ;'
    )
    (utterance,) = read_corpus(tmp_path)
    assert (utterance.speaker, utterance.text) == ("mngu0-s1", "Hush, now.")
    assert_recording_matches(utterance, ["SIL", "SH", "S"])


def test_read_hprc(tmp_path, caplog):
    positions = expand_to_3d(make_trajectory(make_times(1.02))).astype(np.float32)
    sensors = {name: positions[:, n] for n, name in enumerate(("UL", "LL", "JAW", "TT", "TB", "TR"))}
    phones = np.array([[("sp", [0, 0.3]), ("AH0", [0.3, 1.0])]], [("LABEL", object), ("OFFS", object)])
    audio = (make_audio(1, 44_100) / 2**15).astype(np.float32), 44_100
    write_mview(
        tmp_path / "F02/data/F02_B01_S01_R01_F.mat", sensors, 100, audio, SENTENCE="Uh.", PHONES=phones
    )
    write_mview(tmp_path / "F02/data/F02_palate.mat", {}, 100)
    (utterance,) = read_corpus(tmp_path, speakers=["F02"])
    assert (utterance.speaker, utterance.text) == ("hprc-F02", "Uh.")
    assert "F02_palate.mat: not an mview file" in caplog.text
    assert_recording_matches(utterance, ["SIL", "AH"])


def assert_spire_corpus(utterances):
    assert [(u.speaker, u.sentence) for u in utterances] == [(f"spk{s}", n) for s in "12" for n in "123"]
    phones = ["SIL", "DH", "IH", "S", "W", "AA", "Z", "SIL"]
    recording = assert_recording_matches(utterances[5], phones, make_spire_trajectory(2, 3))
    np.testing.assert_array_equal(
        recording.audio * 2**15, make_audio(1.4, seed=3)[160 * START_FRAME : -160 * START_FRAME]
    )
    assert recording.phones[1][:2] == (0.13, 0.26)


def test_spire_downloads_once_at_pinned_revision(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serve_spire(write_spire(tmp_path / "hub", sentences=3), tmp_path / "cache") as requests:
        assert_spire_corpus(read_corpus("spire"))
        assert set(requests) == {ROUTE + "audios.zip", ROUTE + "processed.zip"}
        requests.clear()
        assert_spire_corpus(read_corpus("spire"))
        assert not requests
    assert not list((tmp_path / "cache").rglob("*.zip"))


def test_failed_spire_download_can_be_retried(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serve_spire(tmp_path / "hub", tmp_path / "cache"):
        with pytest.raises(OSError, match="Could not download SPIRE.*audios.zip"):
            read_corpus("spire")
        write_spire(tmp_path / "hub", sentences=3)
        assert_spire_corpus(read_corpus("spire"))


def test_spire_reads_archives_or_extracted_directories(tmp_path, monkeypatch):
    monkeypatch.setenv("ARTZOO_CACHE", str(tmp_path / "cache"))
    zipped = write_spire(tmp_path / "zipped", sentences=3)
    for path in zipped.iterdir():
        with zipfile.ZipFile(path, "a") as archive:
            archive.extractall(tmp_path / "unpacked")
            archive.writestr("audios/spk1/../../../escaped.wav", "")
    assert_spire_corpus(read_corpus(zipped))
    assert_spire_corpus(read_corpus(tmp_path / "unpacked"))
    assert not list(tmp_path.rglob("escaped.wav"))
    (zipped / "processed.zip").write_bytes((zipped / "processed.zip").read_bytes()[:9000])
    with pytest.raises(InputError, match="processed.zip.*corrupt"):
        read_corpus(zipped)
    assert len(list((tmp_path / "cache/spire").iterdir())) == 1


@pytest.mark.slow
def test_spire_reads_torch_save_output(tmp_path):
    import torch

    fields = make_spire_fields(values := make_spire_trajectory(1, 1))
    fields |= {
        "ema_trimmed": np.asfortranarray(fields["ema_trimmed"], np.float32),
        "begin_end": np.array([0, 100]),
    }
    torch.save(fields | {"phonemes": tuple(np.array(fields["phonemes"]))}, tmp_path / "a.pt")
    sweep = read_spire(None, tmp_path / "a.pt")
    np.testing.assert_allclose(sweep.get_position("TT")[:, :2], values[:, 6:8], atol=1e-5)
    assert sweep.phones[1].phone == "dh"


def test_spire_rejects_crc_mismatch(tmp_path):
    values = make_spire_trajectory(1, 1)
    data = bytearray(serialize_like_torch(make_spire_fields(values)))
    data[data.index(b"ema_trimmed") + 500] ^= 1  # within the array's bytes
    (tmp_path / "a.pt").write_bytes(data)
    with pytest.raises(InputError, match=r"a\.pt.*CRC"):
        read_spire(None, tmp_path / "a.pt")


def test_unpickler_does_not_execute_code(tmp_path):
    class FileCreator:
        def __reduce__(self):
            return open, (str(tmp_path / "created"), "w")

    (tmp_path / "a.pt").write_bytes(
        serialize_like_torch(make_spire_fields(make_spire_trajectory(1, 1)) | {"extra": FileCreator()})
    )
    with pytest.raises(InputError, match=r"a\.pt.*forbidden global _?io\.open"):
        read_spire(None, tmp_path / "a.pt")
    assert not (tmp_path / "created").exists()
