"""Synthetic EMA data, and a writer for each file format that shares no code with the readers."""

import numpy as np
import scipy.io
import soundfile
from scipy.spatial.transform import Rotation

from artzoo.core.constants import CHANNELS

CHANNEL_MEANS = np.array([9, 5, 7, -20, -4, -23, -14, -8, -33, -3, -49, -7], float)
CHANNEL_AMPLITUDES = np.array([1, 1.5, 2, 4, 1.5, 3, 5, 4, 5, 5, 4, 6], float)
REFERENCE_POSITIONS = np.array([[-110, 70, 10], [-110, -70, 10], [-5, 0, 80]], float)  # mastoids and nasion
BITE_PLATE = np.array([[0, 0, 0], [-35, 22, 0], [-35, -22, 0], [-35, 0, 0]], float)


def make_trajectory(times, seed=0):
    """Return (samples, 12) in mm: sinusoids of 2 to 5 Hz, so the expected value is defined at any time."""
    rng = np.random.default_rng(seed)
    frequencies, phases = rng.uniform(2, 5, 12), rng.uniform(0, 6, 12)
    return CHANNEL_MEANS + CHANNEL_AMPLITUDES * np.sin(
        2 * np.pi * frequencies * np.asarray(times)[:, None] + phases
    )


def make_times(seconds=1.0, rate=100):
    return np.arange(round(seconds * rate)) / rate


def expand_to_3d(values):
    """Return (samples, 6, 3) with the axes forward, left, up."""
    return np.insert(values.reshape(-1, 6, 2), 1, 1.5, axis=2)


def apply_head_motion(points, seed, mirrored=False):
    """Rotate and translate (samples, sensors, 3) over time. Return device coordinates and quaternions."""
    rng = np.random.default_rng(seed)
    motion = np.sin(np.linspace(0, 5, len(points))[:, None] + rng.uniform(0, 6, 3))
    rotations = Rotation.from_rotvec(rng.normal(size=3)) * Rotation.from_rotvec(0.2 * motion)
    translations = rng.normal(0, 80, 3) + 15 * motion
    positions = np.einsum("tij,tsj->tsi", rotations.as_matrix(), points) + translations[:, None]
    return positions * [1, -1 if mirrored else 1, 1], np.roll(rotations.as_quat(), 1, axis=1)


def make_audio(seconds=1.0, rate=16_000, seed=0):
    noise = np.random.default_rng(seed).normal(0, 500, round(seconds * rate))
    return (6000 * np.sin(2 * np.pi * 220 * make_times(seconds, rate)) + noise).astype(np.int16)


def ensure_parent_directory(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_wav(path, seconds=1.0, rate=16_000, **options):
    soundfile.write(ensure_parent_directory(path), make_audio(seconds, rate), rate, **options)


def write_csv(path, times, values, channels=CHANNELS):
    table = np.column_stack([times, values])
    np.savetxt(
        ensure_parent_directory(path), table, "%.6f", ",", header=",".join(["time", *channels]), comments=""
    )


def write_plain(stem, values=None, seconds=None, text=None):
    """Write one utterance at 100 Hz in the plain layout. `seconds` is the audio duration."""
    values = make_trajectory(make_times()) if values is None else values
    write_csv(stem.with_suffix(".csv"), np.arange(len(values)) / 100, values)
    write_wav(stem.with_suffix(".wav"), seconds or len(values) / 100)
    if text:
        stem.with_suffix(".txt").write_text(text)


def write_pos(path, positions, rate=None):
    """Write (samples, sensors, 3) as an AG501 file or, without `rate`, as an AG500 file."""
    samples = np.zeros((len(positions), 16 if rate else 12, 7), "<f4")
    samples[:, : positions.shape[1], :3] = positions
    header = f"AG50xDATA_V003\n00000128\nNumberOfChannels=16\nSamplingFrequencyHz={rate}\n" if rate else ""
    ensure_parent_directory(path).write_bytes(
        header.encode().ljust(128 if rate else 0, b"\0") + samples.tobytes()
    )


def write_est(path, times, channels, data_type="<f4", present=1):
    """`channels` is a list of (name, values), and `data_type` a float dtype or `ascii`."""
    frames = np.column_stack([times, np.ones(len(times)) * present, *(values for _, values in channels)])
    lines = ["EST_File Track", f"DataType {'ascii' if data_type == 'ascii' else 'binary'}"]
    lines += [f"NumFrames {len(times)}", f"ByteOrder {'10' if data_type == '>f4' else '01'}"]
    lines += [f"NumChannels {len(channels)}", "EqualSpace 1", "BreaksPresent true", "CommentChar ;", ""]
    lines += [f"Channel_{index} {name}" for index, (name, _) in enumerate(channels)] + ["EST_Header_End\n"]
    if data_type == "ascii":
        body = "".join("\t".join(f"{value:.6f}" for value in row) + " \n" for row in frames).encode()
    else:
        body = frames.astype(data_type).tobytes() + b"\n"
    ensure_parent_directory(path).write_bytes("\n".join(lines).encode() + body)


def write_ndi(path, times, positions, dialect="A", quaternions=None):
    """A NaN position is written with an invalid state and finite coordinates."""
    sensors = range(1, positions.shape[1] + 1)
    if dialect == "A":
        rows = [["Wav Time"] + [f"P{n:02}-CH0\tFrame\tState\tQ0\tQx\tQy\tQz\tTx\tTy\tTz" for n in sensors]]
    else:
        names = "Sensor {0} Id\tSensor {0} Status\tX[mm]\tY[mm]\tZ[mm]\tQ0\tQx\tQy\tQz"
        rows = [["AudioTime[s]\tMeasId\tWavId"] + [names.format(n) for n in sensors]]
    for frame, time in enumerate(times):
        row = [f"{time:.6f}"] + ([] if dialect == "A" else [frame, 0])
        for n, position in zip(sensors, positions[frame], strict=True):
            is_valid = np.isfinite(position).all()
            coordinates = [f"{value:.4f}" for value in np.nan_to_num(position, nan=3.0)]
            quaternion = [1, 0, 0, 0] if quaternions is None else list(quaternions[frame])
            if dialect == "A":
                row += [f"P{n:02}-CH0", frame, "OK" if is_valid else "Bad Fit", *quaternion, *coordinates]
            else:
                row += [n - 1, "55.000000" if is_valid else "119.000000", *coordinates, *quaternion]
        rows.append(row)
    ensure_parent_directory(path).write_bytes(
        "".join("\t".join(map(str, row)) + "\r\n" for row in rows).encode()
    )


def write_mview(path, sensors, rate, audio=None, compress=True, **audio_fields):
    """`sensors` maps names to signals, `audio` is (samples, rate), and `audio_fields` are its other fields."""
    elements = (
        [{"NAME": "AUDIO", "SRATE": audio[1], "SIGNAL": audio[0][:, None], **audio_fields}] if audio else []
    )
    elements += [{"NAME": name, "SRATE": rate, "SIGNAL": signal} for name, signal in sensors.items()]
    keys = ["SIGNAL", "NAME", *audio_fields, "SRATE"]
    struct = np.empty((1, len(elements)), [(key, object) for key in keys])
    for index, element in enumerate(elements):
        struct[0, index] = tuple(element.get(key, np.zeros((0, 0))) for key in keys)
    scipy.io.savemat(ensure_parent_directory(path), {path.stem: struct}, do_compression=compress)
