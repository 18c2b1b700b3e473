import json
from dataclasses import replace

import numpy as np
import pytest

from artzoo import Trajectory
from artzoo.core.errors import InputError
from artzoo.core.geometry import Geometry
from artzoo.corpora.readers.plain import read_plain
from artzoo.trajectory.base import format_chunks
from artzoo.trajectory.csv_io import read_table_sidecar

GEOMETRY = Geometry.from_speaker_statistics(np.arange(12.0) * -5, np.full(12, 2.0))
ESTIMATE = Trajectory(
    np.random.default_rng(0).normal(size=(50, 12)).astype("f4"), model="mine", geometry=GEOMETRY
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "time,TTx [cm],TTy (mm)\n0,0.1,2\n0.01,0.2,-2\n",
        "Séance 1\nt (ms);TT_x mm;TT_y;TT_z\n0;1,0;2;7\n10;2,0;-2;7\n",
        "Time\tTTx\tTTy\ns\tcm\tcm\n0\t0.1\t0.2\n0.01\t0.2\t-0.2\n",
    ],
)
def test_table_reads_as_in_a_corpus(tmp_path, text, encoding):
    (path := tmp_path / "a.csv").write_text(text, encoding)
    trajectory = Trajectory.read(path)
    assert (trajectory.channels, trajectory.units, trajectory.rate) == (("TTx", "TTy"), "mm", 100)
    np.testing.assert_allclose(trajectory.values, [[1, 2], [2, -2]])
    np.testing.assert_allclose(trajectory.values, read_plain(path).positions["TT"][:, :2])


@pytest.mark.parametrize(
    "times",
    [
        pytest.param(np.arange(400) * 0.004996 + 0.0123, id="device clock"),
        pytest.param(np.arange(400) / 100 + 0.005, id="frame centres"),
        pytest.param(np.arange(400) / 100 + np.random.default_rng(0).uniform(0, 0.0045, 400), id="jitter"),
    ],
)
def test_times_between_frames_are_interpolated(tmp_path, times):
    np.savetxt(
        path := tmp_path / "a.csv", np.c_[times, 10 + times], delimiter=",", header="time,TTx", comments=""
    )
    trajectory = Trajectory.read(path)
    assert len(trajectory) >= 398
    np.testing.assert_allclose(trajectory["TTx"], 10 + trajectory.times, atol=1e-5)


def test_dropped_rows_become_gaps(tmp_path):
    ESTIMATE.save(path := tmp_path / "a.csv")
    lines = path.read_text().splitlines()
    path.write_text("\n".join(lines[:10] + lines[12:]))
    expected = ESTIMATE.values.copy()
    expected[9:11] = np.nan
    np.testing.assert_allclose(Trajectory.read(path).values, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ("0 0.02 0.01 0.03", "increasing"),
        ("0 10 20", "milliseconds"),
        ("0 nan 0.02", "row 2"),
        ("0 0.01 0.02 1e9", "gaps"),
    ],
)
def test_invalid_times_are_rejected(tmp_path, times, cause):
    (path := tmp_path / "a.csv").write_text("time,TTx\n" + "".join(f"{time},9\n" for time in times.split()))
    with pytest.raises(InputError, match=f"a.csv.*{cause}"):
        Trajectory.read(path)


@pytest.mark.parametrize("has_ranges", [True, False])
@pytest.mark.parametrize(
    ("first", "second"),
    [(ESTIMATE, ESTIMATE.in_mm()), (ESTIMATE.in_mm(), ESTIMATE), (ESTIMATE, ESTIMATE.tract_variables())],
)
def test_sidecar_of_a_replaced_table_is_ignored(tmp_path, caplog, first, second, has_ranges):
    first.save(path := tmp_path / "u.csv")
    if not has_ranges:  # as 0.1.0 wrote it
        sidecar = json.loads(path.with_suffix(".json").read_text())
        del sidecar["ranges"]
        path.with_suffix(".json").write_text(json.dumps(sidecar))
    path.write_text("".join(format_chunks([second])))
    restored = Trajectory.read(path)
    assert (restored.units, restored.model) == (second.units, "an unknown model")
    np.testing.assert_allclose(restored.values, second.values, atol=1e-4)
    assert read_table_sidecar(path).get("units", "mm") == second.units
    assert "u.json describes an earlier u.csv" in caplog.text


def test_another_estimate_does_not_inherit_the_anatomy(tmp_path):
    ESTIMATE.save(path := tmp_path / "u.csv")
    path.write_text("".join(format_chunks([replace(ESTIMATE, values=ESTIMATE.values[:, ::-1])])))
    assert Trajectory.read(path).anatomy == "typical adult"


def test_edited_table_keeps_its_sidecar(tmp_path, caplog):
    ESTIMATE.save(path := tmp_path / "u.csv")
    ESTIMATE.to_pandas()[["TTx", "TTy"]].iloc[10::2].round(1).to_csv(path, sep=";", decimal=",")
    restored = Trajectory.read(path)
    assert (restored.model, restored.anatomy, restored.rate, caplog.text) == ("mine", "own speaker", 50, "")
    np.testing.assert_allclose(restored.in_mm()["TTy"], ESTIMATE.in_mm()["TTy"][10::2], atol=0.11)
