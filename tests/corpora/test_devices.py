import numpy as np
import pytest
import scipy.io
import soundfile
from scipy.spatial.transform import Rotation
from support.corpus_writers import (
    BITE_PLATE,
    REFERENCE_POSITIONS,
    apply_head_motion,
    expand_to_3d,
    make_audio,
    make_times,
    make_trajectory,
    write_est,
    write_mview,
    write_ndi,
    write_pos,
    write_wav,
)

from artzoo.align.transcripts import find_transcript
from artzoo.core.errors import InputError
from artzoo.corpora import read_corpus
from artzoo.corpora.discovery import list_entries
from artzoo.corpora.readers.carstens import read_pos
from artzoo.corpora.readers.est_track import read_est
from artzoo.corpora.readers.mview import read_mview
from artzoo.corpora.readers.ndi import read_tsv

SENSOR_MAP = {"sensors": "UL=1,LL=2,Jaw=3,TT=4,TB=5,TD=6"}
DEVICE_CONFIG = SENSOR_MAP | {"forward": "x", "up": "z"}


@pytest.mark.parametrize(
    ("file", "read", "samples", "sensors", "last_time", "sensor", "first"),
    [
        ("carstens/0023.pos", read_pos, 896, 16, 895 / 250, "7", (-9.9188, -1.3890, 7.3052)),
        ("carstens/0025.pos", read_pos, 20, 12, 19 / 200, "5", (-0.2579, 15.3253, -6.4281)),
        ("carstens/ag500.pos", read_pos, 10, 12, 9 / 200, "3", (15, 16, 17)),
        ("carstens/ag501.pos", read_pos, 10, 16, 9 / 250, "Ch16", (106, 107, 108)),
        ("est/esttrack.bin", read_est, 10, 12, 0.05, "Ch1", (1, 2, 3)),
        ("est/esttrack.txt", read_est, 10, 12, 0.05, "12", (78, 79, 80)),
        ("ndi/knight_occlusal_001.tsv", read_tsv, 400, 16, 1.998432, "1", (-72.628, 146.814, -147.199)),
        (
            "ndi/knight_occlusal_001.tsv",
            read_tsv,
            400,
            16,
            1.998432,
            "B5-03858-P01-CH0",
            (16.951, 22.675, -115.065),
        ),
        ("ndi/Example3.tsv", read_tsv, 100, 15, 1.0185, "Sensor 1", (45.170494, 68.635109, -169.45357)),
    ],
)
def test_sample_files_have_expected_values(
    shared_data, file, read, samples, sensors, last_time, sensor, first
):
    sweep = read(shared_data / "devices" / file)
    assert (len(sweep.times), len(sweep.positions)) == (samples, sensors)
    assert sweep.times[-1] == pytest.approx(last_time)
    assert sweep.get_position(sensor)[0] == pytest.approx(first, abs=1e-4)


def test_unused_sensors_are_nan(shared_data):
    def list_active_sensors(sweep):
        return [name for name, position in sweep.positions.items() if np.isfinite(position).any()]

    assert list_active_sensors(read_pos(shared_data / "devices/carstens/0023.pos")) == list("123456789")
    assert list_active_sensors(read_tsv(shared_data / "devices/ndi/Example3.tsv")) == [
        "1",
        "9",
        "10",
        "11",
        "14",
        "15",
        "16",
    ]
    assert len(list_active_sensors(read_tsv(shared_data / "devices/ndi/knight_occlusal_001.tsv"))) == 11


def test_mview_reader_matches_scipy(shared_data):
    path = shared_data / "ema/as-distributed/hprc/F01_B01_S01_R01_N.mat"
    sweep = read_mview(path)
    audio, *sensors = scipy.io.loadmat(path, simplify_cells=True)[path.stem]
    np.testing.assert_array_equal(sweep.audio[0], audio["SIGNAL"])
    assert (sweep.audio[1], sweep.text) == (44_100, audio["SENTENCE"])
    assert sweep.phones == [(*phone["OFFS"], phone["LABEL"]) for phone in audio["PHONES"]]
    for sensor in sensors:
        np.testing.assert_array_equal(sweep.positions[sensor["NAME"]], sensor["SIGNAL"][:, :3])


@pytest.mark.parametrize("device", ["AG500", "AG501", "NDI A", "NDI B", "<f4", ">f4", "ascii", "mview"])
def test_device_formats_convert_to_standard_frame(tmp_path, device):
    times = make_times(1, 200)
    positions = expand_to_3d(make_trajectory(times))[:, :, [1, 0, 2]] * [1, -1, 1]  # y increases posteriorly
    positions[101:120, 3] = np.nan
    if device.startswith("AG"):
        write_pos(tmp_path / "pos/a.pos", positions, 200 if device == "AG501" else None)
    elif device.startswith("NDI"):
        write_ndi(tmp_path / "a.tsv", times, positions, device[-1])
    elif device == "mview":
        write_mview(tmp_path / "a.mat", {str(n + 1): positions[:, n] for n in range(6)}, 200)
    else:
        channels = [
            (f"Ch{n + 1}_{axis}", positions[:, n, i]) for n in range(6) for i, axis in enumerate("XYZ")
        ]
        write_est(tmp_path / "a.ema", times, channels, device)
    write_wav(tmp_path / "wav/a.wav", rate=22_050)
    with pytest.raises(InputError, match=r"sensors, forward, up .* sensors\.yaml"):
        read_corpus(tmp_path)[0].load()
    (tmp_path / "sensors.yaml").write_text(
        "Sensors: {ul: 01, LL: 2, jaw: 3, TT: 4, TB: 5, TD: 6}\nforward: -Y\nup: z"
    )
    (utterance,) = read_corpus(tmp_path)
    expected = make_trajectory(make_times())
    expected[51:60, 6:8] = np.nan
    assert utterance.speaker == tmp_path.name
    np.testing.assert_allclose(utterance.load().track, expected, atol=0.05)


def test_formats_are_detected_under_other_suffixes(tmp_path):
    positions = expand_to_3d(make_trajectory(make_times()))
    write_ndi(tmp_path / "ndi.csv", make_times(), positions)
    (tmp_path / "ndi.csv").write_text((tmp_path / "ndi.csv").read_text().replace("\t", ";").replace(".", ","))
    channels = [(f"Ch{n + 1}_{axis}", positions[:, n, i]) for n in range(6) for i, axis in enumerate("XYZ")]
    write_est(tmp_path / "est.txt", make_times(), channels, "ascii")
    write_wav(tmp_path / "ndi.wav")
    write_wav(tmp_path / "est.wav")
    utterances = read_corpus(tmp_path, DEVICE_CONFIG)
    assert [(utterance.name, utterance.text) for utterance in utterances] == [("est", None), ("ndi", None)]
    for utterance in utterances:
        np.testing.assert_allclose(utterance.load().track, make_trajectory(make_times()), atol=1e-3)


def test_unrelated_csv_does_not_shadow_device_file(tmp_path):
    write_pos(tmp_path / "a.pos", expand_to_3d(make_trajectory(make_times())), 100)
    write_wav(tmp_path / "a.wav")
    (tmp_path / "a.csv").write_text("start,end,word\n0,1,hello\n")
    np.testing.assert_allclose(
        read_corpus(tmp_path, DEVICE_CONFIG)[0].load().track, make_trajectory(make_times()), atol=1e-3
    )


def test_est_validity_flag_marks_gap(tmp_path):
    write_est(tmp_path / "a.ema", make_times(0.03), [("tt_x", [1, 2, 3])], present=np.array([1, 0, 1]))
    np.testing.assert_array_equal(read_est(tmp_path / "a.ema").get_position("TT")[:, 0], [1, np.nan, 3])


def test_ndi_sync_channel_is_not_downmixed(tmp_path):
    write_ndi(tmp_path / "a.tsv", make_times(), expand_to_3d(make_trajectory(make_times())))
    soundfile.write(tmp_path / "a.wav", np.column_stack([make_audio(), make_audio(seed=1)[::-1]]), 16_000)
    for config, expected in (
        (DEVICE_CONFIG, make_audio()),
        (DEVICE_CONFIG | {"audio_channel": 2}, make_audio(seed=1)[::-1]),
    ):
        np.testing.assert_array_equal(read_corpus(tmp_path, config)[0].load().audio, expected / 2**15)


def test_spike_is_masked_before_filtering(tmp_path):
    positions = expand_to_3d(make_trajectory(make_times(1, 250)))
    positions[125, 3, 2] += 15
    write_pos(tmp_path / "a.pos", positions, 250)
    write_wav(tmp_path / "a.wav")
    recording = read_corpus(tmp_path, DEVICE_CONFIG)[0].load()
    expected = make_trajectory(make_times())
    expected[48:53, 6:8] = np.nan
    np.testing.assert_allclose(recording.track, expected, atol=0.05)
    assert recording.notes[0].startswith("TT: jump at 0.48 s")


def append_references(points):
    return np.concatenate([points, np.tile(REFERENCE_POSITIONS, (len(points), 1, 1))], axis=1)


def make_plate_sweep():
    return append_references(np.tile(np.resize(BITE_PLATE, (6, 3)), (30, 1, 1)))


@pytest.mark.parametrize(("bite_sensors", "mirrored"), [("1,2,3", False), ("1,3,2", True), ("1,4", False)])
def test_head_correction_recovers_bite_plane_frame(tmp_path, caplog, bite_sensors, mirrored):
    write_pos(tmp_path / "bite.pos", apply_head_motion(make_plate_sweep(), 9, mirrored)[0], 100)
    write_wav(tmp_path / "bite.wav")
    for seed in (1, 2):
        positions, _ = apply_head_motion(
            append_references(expand_to_3d(make_trajectory(make_times(), seed))), seed, mirrored
        )
        positions[20, 6] = 0  # missing reference
        positions[40, 7] += 30  # displaced reference
        write_pos(tmp_path / f"{seed}.pos", positions, 100)
        write_wav(tmp_path / f"{seed}.wav")
    (tmp_path / "sensors.yaml").write_text(
        f"reference: [7, 8, 9]\nbite_plane: bite.pos\nbite_sensors: {bite_sensors}"
    )
    for seed, utterance in zip((1, 2), read_corpus(tmp_path, SENSOR_MAP), strict=True):
        expected = make_trajectory(make_times(), seed)
        expected[[20, 40]] = np.nan
        np.testing.assert_allclose(utterance.load().track, expected, atol=1e-3)
    assert not caplog.text


def test_head_correction_accepts_single_6dof_reference(tmp_path):
    for name, points in (
        ("bite", make_plate_sweep()),
        ("a", append_references(expand_to_3d(make_trajectory(make_times())))),
    ):
        positions, quaternions = apply_head_motion(points, len(name))
        write_ndi(tmp_path / f"{name}.tsv", make_times(len(points) / 100), positions, quaternions=quaternions)
    write_wav(tmp_path / "a.wav")
    config = SENSOR_MAP | {"reference": 9, "bite_plane": tmp_path / "bite.tsv", "bite_sensors": [1, 2, 3]}
    np.testing.assert_allclose(
        read_corpus(tmp_path, config)[0].load().track, make_trajectory(make_times()), atol=1e-2
    )


@pytest.mark.parametrize("reference", [9, [7, 8, 9]])
@pytest.mark.parametrize("is_stationary", [False, True])
@pytest.mark.parametrize("is_relative", [False, True])
def test_6dof_reference_is_applied_once(tmp_path, is_relative, is_stationary, reference):
    speech = append_references(expand_to_3d(make_trajectory(make_times())))
    for name, points in (("bite", make_plate_sweep()), ("a", speech)):
        positions, quaternions = apply_head_motion(points, len(name))
        if is_stationary:
            positions, quaternions = points.copy(), np.tile([1, 0, 0, 1e-6], (len(points), 1))
        positions[:, :, 2] -= 300  # the origin is in the field generator
        if is_relative:
            positions[:, :8] = points[:, :8] - points[:, 8:]
        write_ndi(tmp_path / f"{name}.tsv", make_times(len(points) / 100), positions, quaternions=quaternions)
    write_wav(tmp_path / "a.wav")
    config = SENSOR_MAP | {
        "reference": reference,
        "bite_plane": tmp_path / "bite.tsv",
        "bite_sensors": [1, 2, 3],
    }
    np.testing.assert_allclose(
        read_corpus(tmp_path, config)[0].load().track, make_trajectory(make_times()), atol=1e-2
    )


def test_orientation_noise_does_not_disable_head_correction(tmp_path):
    plate = make_plate_sweep() - [0, 0, 300]  # stationary, in the device's axes
    noise = Rotation.from_rotvec(np.random.default_rng(0).normal(0, 1e-3, (len(plate), 3)))
    quaternions = np.roll(noise.as_quat(), 1, axis=1)
    write_ndi(tmp_path / "a.tsv", make_times(len(plate) / 100), plate, quaternions=quaternions)
    (entry,) = list_entries(tmp_path / "a.tsv", DEVICE_CONFIG | {"reference": 9}, require_audio=False)
    assert entry.head_frame.reference_pose is not None


def test_real_bite_plate_is_stationary_relative_to_6dof_reference(shared_data):
    config = {"sensors": "UL=11,TD=5", "forward": "z", "up": "-x", "reference": 13}
    (entry,) = list_entries(shared_data / "faults/ndi-6d-reference.tsv", config, require_audio=False)
    values = entry.extract_channels(entry.read_sweep())[:, [0, 1, 10, 11]]
    assert np.nanstd(values, axis=0) == pytest.approx([2.0, 2.1, 2.2, 2.2], abs=0.1)


def test_unreadable_first_sweep_does_not_prevent_head_correction(tmp_path, caplog):
    (tmp_path / "a.pos").write_bytes(b"truncated")
    write_pos(tmp_path / "b.pos", append_references(expand_to_3d(make_trajectory(make_times()))), 100)
    for name in "ab":
        write_wav(tmp_path / f"{name}.wav")
    assert [u.name for u in read_corpus(tmp_path, DEVICE_CONFIG | {"reference": "7,8,9"})] == ["b"]
    assert "a.pos: truncated" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("header", "separator", "decimal_mark"),
    [("", "\t", "."), ("", ";", ","), ("Ch1_X Ch1_Y\n", " ", "."), ("x,y\n", ",", ".")],
)
def test_text_dump_is_not_a_transcript(tmp_path, header, separator, decimal_mark, encoding):
    write_pos(tmp_path / "a.pos", expand_to_3d(make_trajectory(make_times())), 100)
    write_wav(tmp_path / "a.wav")
    row = separator.join(["-9.9188", "1.3e-05", "0", "NaN"] * 28).replace(".", decimal_mark)
    (tmp_path / "a.txt").write_text(header + f"{row}\n" * 100, encoding)
    assert read_corpus(tmp_path, DEVICE_CONFIG)[0].text is None
    assert find_transcript(tmp_path / "a.wav") == (None, None)


@pytest.mark.parametrize("text", ["42", "1 2 3 4 5 6 7\n8 9 10 11 12 13 14", "\n".join(map(str, range(100)))])
def test_transcript_may_consist_of_numbers(tmp_path, text):
    write_pos(tmp_path / "a.pos", expand_to_3d(make_trajectory(make_times())), 100)
    write_wav(tmp_path / "a.wav")
    (tmp_path / "a.txt").write_text(text)
    assert read_corpus(tmp_path, DEVICE_CONFIG)[0].text == " ".join(text.split())


def test_first_sweep_defines_frame_without_bite_plane(tmp_path):
    stationary = append_references(expand_to_3d(make_trajectory(make_times())))
    for name, positions in (("a", stationary), ("b", apply_head_motion(stationary, 5)[0])):
        write_pos(tmp_path / f"{name}.pos", positions, 100)
        write_wav(tmp_path / f"{name}.wav")
    values = read_corpus(tmp_path, DEVICE_CONFIG | {"reference": "7,8,9"})[1].load().track
    np.testing.assert_allclose(values, make_trajectory(make_times()), atol=1e-3)


def test_bite_plane_rotates_without_reference_sensors(tmp_path):
    tilt = Rotation.from_euler("y", 25, degrees=True).as_matrix()
    write_pos(tmp_path / "bite.pos", make_plate_sweep() @ tilt + 40, 100)
    write_pos(tmp_path / "a.pos", expand_to_3d(make_trajectory(make_times())) @ tilt + 40, 100)
    write_wav(tmp_path / "a.wav")
    config = DEVICE_CONFIG | {"bite_plane": tmp_path / "bite.pos", "bite_sensors": "1,2,3"}
    np.testing.assert_allclose(
        read_corpus(tmp_path, config)[0].load().track, make_trajectory(make_times()), atol=1e-3
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("forwards: x", "'forwards'.*'forward'"),
        ("TT: 7", "'TT'.*`sensors:`"),
        ("sensors: {TT: 4, TT: 5}", "duplicate key"),
        ("sensors: {Tip: 4}", "`sensors`.*key 'Tip'"),
        ("sensors: {TT: 4, TB: 4}\nforward: x\nup: z", "`sensors`.*4.*TT and TB"),
        ("sensors: {TT: 40}\nforward: x\nup: z", "no sensor '40'"),
        ("forward: x\nup: -x", "`forward` and `up`.* x"),
        ("forward: north", "`forward` 'north'"),
        ("forward: [x, y]", "`forward`.*single value"),
        ("units: inch", "`units` 'inch'.*'mm'"),
        ("audio_channel: 0", "`audio_channel` '0'"),
        ("phone_set: unknown", "`phone_set` 'unknown'"),
        ("bite_sensors: 1", "`bite_sensors` '1'"),
        ("reference: 7, 8", "`reference`.*three or more"),
        ("reference: 7", "sensor 7.*`reference`"),
        ("reference: [2, 3, 4]", "`reference`.*collinear"),
        ("reference: [7, 8, 15]", "sensor 15 has no valid sample"),
        ("bite_plane: a.pos", "`bite_plane` and `bite_sensors`"),
        ("[", "sensors.yaml: while parsing"),
        ("!!python/object/apply:print [hello]", "sensors.yaml.*mapping"),
    ],
)
def test_invalid_sensor_config_raises_input_error(tmp_path, text, cause):
    write_pos(tmp_path / "a.pos", make_plate_sweep(), 100)
    write_wav(tmp_path / "a.wav", 0.3)
    (tmp_path / "sensors.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_corpus(tmp_path)[0].load()
