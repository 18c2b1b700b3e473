import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from artzoo import InputError, Trajectory
from artzoo.core.constants import CHANNELS
from artzoo.core.filesystem import write_text
from artzoo.core.geometry import TYPICAL_ADULT, Geometry
from artzoo.trajectory import sidecar
from artzoo.trajectory.base import format_chunks, save_chunks
from artzoo.trajectory.io import SUFFIXES

SPEAKER = Geometry.from_speaker_statistics(
    np.array(TYPICAL_ADULT.mean) * 1.1 + 100 / 3, np.array(TYPICAL_ADULT.sd) / 0.7
)
for_each_format = pytest.mark.parametrize("suffix", SUFFIXES)


def make_estimate(frame_count=50, seed=0, **fields):
    values = np.random.default_rng(seed).normal(size=(frame_count, 12)).astype(np.float32)
    return Trajectory(values, model="Zoë's", **fields)


@for_each_format
@given(
    frame_count=st.integers(0, 40),
    first_frame=st.integers(0, 10**6),
    rate=st.sampled_from([50, 100, 250]),
    convert=st.sampled_from([Trajectory.in_z, Trajectory.in_mm, Trajectory.tract_variables]),
)
def test_save_read_round_trip(tmp_path, suffix, frame_count, first_frame, rate, convert):
    trajectory = convert(make_estimate(frame_count, first_frame=first_frame, rate=rate, geometry=SPEAKER))
    trajectory.values[3:5, 2] = np.nan
    trajectory.save(tmp_path / f"a.b{suffix.upper()}")
    restored = Trajectory.read(tmp_path / f"a.b{suffix.upper()}")
    np.testing.assert_allclose(restored.values, trajectory.values, atol=2e-5)
    assert restored.values.dtype == np.float32
    for name in ("channels", "units", "rate", "first_frame", "model", "geometry"):
        assert getattr(restored, name) == getattr(trajectory, name)


def test_third_party_readers_find_metadata(tmp_path):
    trajectory = make_estimate().in_mm()
    for suffix in SUFFIXES:
        trajectory.save(tmp_path / f"a{suffix}")
    contents = [
        dict(np.load(tmp_path / "a.npz")),
        scipy.io.loadmat(tmp_path / "a.mat", squeeze_me=True),
        json.loads(soundfile.SoundFile(tmp_path / "a.wav").comment)
        | {"values": soundfile.read(tmp_path / "a.wav")[0]},
    ]
    for name, sidecar_name, separator in (("a.csv", "a.json", ","), ("a.tsv", "a.tsv.json", "\t")):
        table = np.loadtxt(tmp_path / name, delimiter=separator, skiprows=1)
        contents.append(json.loads((tmp_path / sidecar_name).read_text()) | {"values": table[:, 1:]})
    for file in contents:
        np.testing.assert_allclose(file["values"], trajectory.values, atol=1e-5)
        assert list(file["channels"]) == list(CHANNELS)
        assert [file[key] for key in ("rate", "units", "model", "anatomy")] == [
            100,
            "mm",
            "Zoë's",
            "typical adult",
        ]


def test_sidecar_stores_tract_variable_definitions(tmp_path):
    make_estimate().tract_variables().save(tmp_path / "a.csv")
    metadata = json.loads((tmp_path / "a.json").read_text())
    assert list(metadata["definitions"]) == metadata["channels"]
    assert "UL to LL" in metadata["definitions"]["LA"]


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".wav"])
def test_binary_formats_load_without_sidecar(tmp_path, suffix):
    make_estimate(geometry=SPEAKER).save(path := tmp_path / f"a{suffix}")
    sidecar.get_sidecar_path(path).unlink()
    assert np.array_equal(
        Trajectory.read(path).in_mm().values, make_estimate(geometry=SPEAKER).in_mm().values
    )


@for_each_format
def test_save_replaces_only_unmodified_estimates(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    make_estimate(5).save(path)
    make_estimate(7).save(path)
    assert len(Trajectory.read(path)) == 7
    path.write_bytes(edited := path.read_bytes() + b"\n")
    with pytest.raises(FileExistsError, match=re.escape(path.name)):
        make_estimate().save(path)
    assert path.read_bytes() == edited
    make_estimate(9).save(path, overwrite=True)
    assert len(Trajectory.read(path)) == 9


def test_save_preserves_measurements_or_foreign_json(tmp_path):
    replace(make_estimate().in_mm(), model=None).save(tmp_path / "a.csv")
    (tmp_path / "b.json").write_text('{"speaker": "F01"}')
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name in ("a.csv", "b.csv"):
        with pytest.raises(FileExistsError):
            make_estimate().save(tmp_path / name)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@for_each_format
def test_failed_save_preserves_existing_file(tmp_path, suffix):
    def generate_chunks():
        yield make_estimate()
        raise InputError("corrupt")

    make_estimate(5).save(path := tmp_path / f"a{suffix}")
    with pytest.raises(InputError):
        save_chunks(generate_chunks(), path)
    assert sidecar.is_unmodified_estimate(path)
    assert len(list(tmp_path.iterdir())) == 2


def test_interrupt_after_sidecar_write_allows_rerun(tmp_path, monkeypatch):
    make_estimate(5).save(path := tmp_path / "a.csv")
    rename = Path.replace

    def replace_with_interrupt(source, target):
        if Path(target) == path:
            raise KeyboardInterrupt
        return rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_with_interrupt)
        make_estimate(6).save(path)
    make_estimate(7).save(path)
    assert len(Trajectory.read(path)) == 7


@for_each_format
def test_corrupt_file_error_names_path(tmp_path, suffix):
    make_estimate().save(path := tmp_path / f"truncated{suffix}")
    for data in (path.read_bytes()[: 140 if suffix.endswith("sv") else 40], b"", b"hello" * 99):
        path.write_bytes(data)
        with pytest.raises(InputError, match="truncated"):
            Trajectory.read(path)
    with pytest.raises(FileNotFoundError):
        Trajectory.read(tmp_path / f"absent{suffix}")


def test_audio_wav_is_rejected(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(800), 16_000)
    with pytest.raises(InputError, match="a.wav"):
        Trajectory.read(tmp_path / "a.wav")


def test_standardised_table_without_sidecar_requires_units(tmp_path):
    (path := tmp_path / "a.csv").write_text("".join(format_chunks([make_estimate()])))
    with pytest.raises(InputError, match="units"):
        Trajectory.read(path)
    assert Trajectory.read(path, units="z").units == "z"
    path.write_text("time,TTy\n")
    with pytest.raises(InputError, match="no rows"):
        Trajectory.read(path)


def test_read_accepts_spreadsheet_dialect(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "Take 1\n\nTime;ttY;TTx\n0,004;-9,5;-17\n0,008;;-18\n0,012;-9;-19\n"
    )
    trajectory = Trajectory.read(path)
    assert (trajectory.channels, trajectory.rate, trajectory.first_frame, trajectory.anatomy) == (
        ("TTx", "TTy"),
        250,
        1,
        "measured",
    )
    np.testing.assert_array_equal(trajectory["TTy"], [-9.5, np.nan, -9])


PRAAT_SCRIPT = """
for kind to 2
    if kind = 1
        Read Table from comma-separated file: "a.csv"
    else
        Read Table from tab-separated file: "a.tsv"
    endif
    rows = Get number of rows
    for row to rows
        time = Get value: row, "time"
        value = Get value: row, "TTy"
        appendInfoLine: time, " ", value
    endfor
endfor
Read from file: "a.wav"
Shift times by: -0.005
samples = Get number of samples
for sample to samples
    time = Get time from sample number: sample
    value = Get value at sample number: 8, sample
    appendInfoLine: time, " ", value
endfor
"""


def test_praat_reads_saved_files(tmp_path):
    if not shutil.which("praat"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Praat is not installed")
    trajectory = make_estimate().in_mm()
    for suffix in (".csv", ".tsv", ".wav"):
        trajectory.save(tmp_path / f"a{suffix}")
    (script := tmp_path / "open.praat").write_text(PRAAT_SCRIPT)
    output = subprocess.check_output(["praat", "--no-pref-files", "--run", script], text=True, timeout=60)
    expected = np.column_stack([np.arange(50) / 100, trajectory["TTy"]])
    np.testing.assert_allclose(np.loadtxt(output.splitlines()), np.tile(expected, (3, 1)), atol=1e-5)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_saved_chunks_equal_full_trajectory(tmp_path, suffix):
    trajectory = make_estimate(4100, first_frame=7)
    chunks = [
        replace(trajectory, values=trajectory.values[start:stop], first_frame=7 + start)
        for start, stop in ((0, 0), (0, 2050), (2050, 4100))
    ]
    save_chunks(chunks, path := tmp_path / f"a{suffix}")
    restored = Trajectory.read(path)
    np.testing.assert_allclose(restored.values, trajectory.values, atol=1e-5)
    np.testing.assert_array_equal(restored.times, trajectory.times)


def test_write_error_names_requested_path(tmp_path):
    (path := tmp_path / "report.json").mkdir()
    with pytest.raises(OSError) as error_info:
        write_text(path, "{}")
    assert error_info.value.filename == str(path)
    assert list(tmp_path.iterdir()) == [path]
