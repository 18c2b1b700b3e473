import numpy as np
import pytest
import soundfile
from praatio import textgrid
from support.clips import load_demo_speech
from support.corpus_writers import (
    expand_to_3d,
    make_audio,
    make_times,
    make_trajectory,
    write_ndi,
    write_plain,
    write_wav,
)
from support.fake_spire import write_spire

from artzoo.cli import main
from artzoo.corpora import read_corpus
from artzoo.phone_files import read_phones
from artzoo.trajectory.base import Trajectory


def run_convert(source, output, *options):
    return main(["convert", str(source), "-o", str(output), *map(str, options)])


def read_values(path):
    return np.genfromtxt(path, delimiter=",", skip_header=1)


def read_tier(path, tier):
    return textgrid.openTextgrid(path, includeEmptyIntervals=False).getTier(tier).entries


def test_distributed_files_convert_to_reference_corpus(shared_data, tmp_path, caplog):
    assert run_convert(shared_data / "ema/as-distributed", tmp_path) == 0
    paths = sorted(tmp_path.glob("*/*.csv"))
    assert [path.parent.name for path in paths] == ["hprc-F01", "hprc-M01", "mocha-fsew0"]
    for actual_path in paths:
        expected_path = shared_data / "ema/english" / actual_path.relative_to(tmp_path)
        assert actual_path.read_text().split()[0] == expected_path.read_text().split()[0]
        np.testing.assert_allclose(read_values(actual_path), read_values(expected_path), atol=0.02)
        for tier in ["phones"] + ["words"] * ("hprc" in actual_path.parent.name):
            actual, expected = (
                read_tier(path.with_suffix(".TextGrid"), tier) for path in (actual_path, expected_path)
            )
            assert [entry.label for entry in actual] == [entry.label for entry in expected]
            np.testing.assert_allclose([e[:2] for e in actual], [e[:2] for e in expected], atol=1e-4)
    assert (tmp_path / "mocha-fsew0/LICENCE.txt").exists()
    assert "no audio of the same stem" in caplog.text  # the MOCHA sample has no audio
    english = {u.name: u for u in read_corpus(shared_data / "ema/english")}
    for utterance in read_corpus(tmp_path):
        assert utterance.text == english[utterance.name].text
        actual, expected = utterance.load().audio, english[utterance.name].load().audio
        assert abs(len(actual) - len(expected)) <= 1
        assert np.corrcoef(actual[:40_000], expected[:40_000])[0, 1] > 0.99


def test_sensor_flags_match_config_file(shared_data, tmp_path, capsys, caplog):
    source = shared_data / "devices/carstens/0023.pos"
    assert run_convert(source, tmp_path / "none") == 1
    assert "--sensors UL=8" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
    (tmp_path / "lab.yaml").write_text(
        "sensors: {UL: 8, LL: 9, Jaw: 4, TT: 7, TB: 6, TD: 5}\nforward: -x\nup: z"
    )
    flags = ["--sensors", "UL=8,LL=9,Jaw=4,TT=7,TB=6,TD=5", "--forward=x", "--up=z"]
    assert run_convert(source, tmp_path / "a", *flags) == 0
    assert run_convert(source, tmp_path / "b", "--sensors", tmp_path / "lab.yaml", "--forward=x") == 0
    assert not caplog.text
    first, second = (read_values(tmp_path / name / "carstens/0023.csv") for name in "ab")
    np.testing.assert_array_equal(first, second)
    assert first[0, 7:9] == pytest.approx([-9.9188, 7.3052], abs=0.01)
    assert (tmp_path / "a/carstens/0023.wav").read_bytes() == source.with_suffix(".wav").read_bytes()
    assert run_convert(source, tmp_path / "c", "--sensors", tmp_path / "lab.yaml") == 0
    assert "the x axis is flipped" in caplog.text


def test_spire_conversion_is_lossless(tmp_path):
    source = write_spire(tmp_path / "zips", sentences=2)
    assert run_convert(source, tmp_path / "out") == 0
    for before, after in zip(read_corpus(source), read_corpus(tmp_path / "out"), strict=True):
        assert (after.speaker, after.name, after.sentence) == (before.speaker, before.name, before.sentence)
        assert after.labelled_by is None
        np.testing.assert_allclose(after.load().track, before.load().track, atol=1e-4)
        np.testing.assert_array_equal(after.load().audio, before.load().audio)
        assert after.load().phones == before.load().phones


def test_plain_conversion_is_lossless(tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    values = make_trajectory(make_times(2))
    values[50, 7] += 40
    values[70] = np.nan
    write_plain(source / "al/take_01.csv", values, seconds=1.5, text="Hello there.")
    (source / "al/take_01.lab").write_text("0.0 0.5 invalid-phone\n")
    write_wav(source / "al/take_02.wav")
    Trajectory(np.ones((100, 12)), model="t-aai").save(source / "al/take_02.csv")
    (source / "al/take_02.lab").write_text("0.0 0.5 AH0\n")
    (source / "speakers.csv").write_text("name,age\nal,30\n")
    assert run_convert(source, output, "--sentence-pattern", r"_(\d+)$") == 0
    np.testing.assert_allclose(read_values(output / "al/take_01.csv")[:, 1:], values, atol=1e-4)
    for name in ("take_01.wav", "take_01.lab"):
        assert (output / "al" / name).read_bytes() == (source / "al" / name).read_bytes()
    assert read_phones(output / "al/take_02.TextGrid") == [(0, 0.5, "AH")]
    assert [(u.text, u.sentence, u.labelled_by, u.units) for u in read_corpus(output)] == [
        ("Hello there.", "1", None, "mm"),
        (None, "2", "t-aai", "z"),
    ]
    assert [path.name for path in output.iterdir()] == ["al"]


def test_ndi_conversion_keeps_only_speech_channel(tmp_path):
    write_ndi(tmp_path / "in/a.tsv", make_times(), expand_to_3d(make_trajectory(make_times())))
    soundfile.write(
        tmp_path / "in/a.wav", np.column_stack([make_audio(1, 22_050), -make_audio(1, 22_050)]), 22_050
    )
    assert run_convert(tmp_path / "in", tmp_path / "out", "--sensors=TT=4", "--forward=x", "--up=z") == 0
    samples, rate = soundfile.read(tmp_path / "out/in/a.wav", dtype="int16")
    np.testing.assert_array_equal(samples, make_audio(1, rate))
    assert (tmp_path / "out/in/a.csv").read_text().startswith("time,TTx,TTy\n")


def test_failed_conversion_leaves_files_unchanged(tmp_path, capsys):
    for name in "ab":
        write_plain(tmp_path / "in" / name)
    before = (tmp_path / "in/a.csv").read_bytes()
    assert run_convert(tmp_path / "in", tmp_path / "in") == 1
    assert "already exists" in capsys.readouterr().err
    (tmp_path / "in/b.csv").write_text("time,TTx\n0,oops\n")
    assert run_convert(tmp_path / "in/b.csv", tmp_path / "out") == 1
    assert "b.csv, line 2" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    assert (tmp_path / "in/a.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("b.csv", b"time,TTx\n0,oops\n"),
        ("b.csv", b""),
        ("b.wav", b"RIFF"),
        ("b.csv", None),
        ("b.txt", None),
        ("F01_B01_S01_R01_N.mat", b"MATLAB"),
    ],
)
def test_unreadable_file_is_listed_and_the_rest_is_converted(tmp_path, caplog, name, contents):
    for stem in "abc":
        write_plain(tmp_path / "in" / stem)
    (path := tmp_path / "in" / name).unlink(missing_ok=True)
    path.symlink_to("absent") if contents is None else path.write_bytes(contents)
    assert run_convert(tmp_path / "in", tmp_path / "out") == 1
    (message,) = caplog.messages
    assert message.startswith(f"Skipped {path}")
    stems = sorted({"a", "b", "c"} - {path.stem})
    assert sorted(p.name for p in (tmp_path / "out/in").iterdir()) == [
        stem + suffix for stem in stems for suffix in (".csv", ".wav")
    ]
    assert run_convert(tmp_path / "out", tmp_path / "again") == 0


def test_channels_with_different_signals_require_audio_channel(tmp_path, capsys):
    write_plain(tmp_path / "in/a", make_trajectory(make_times(3)))
    speech = load_demo_speech()[:48_000]
    soundfile.write(tmp_path / "in/a.wav", np.column_stack([speech[::-1], speech]), 16_000)
    assert run_convert(tmp_path / "in", tmp_path / "out") == 1
    assert "audio_channel" in capsys.readouterr().err
    assert run_convert(tmp_path / "in", tmp_path / "out", "--audio-channel=2") == 0
    np.testing.assert_allclose(read_corpus(tmp_path / "out")[0].load().audio, speech, atol=1e-4)
