"""For every format: a round trip preserves values, and corruption raises InputError in bounded memory."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support.corpus_writers import (
    ensure_parent_directory,
    expand_to_3d,
    make_audio,
    make_times,
    make_trajectory,
    write_csv,
    write_est,
    write_mview,
    write_ndi,
    write_pos,
    write_wav,
)
from support.fake_spire import make_spire_fields, serialize_like_torch

from artzoo.core.constants import CHANNELS, SENSORS
from artzoo.core.errors import InputError
from artzoo.corpora import read_corpus
from artzoo.corpora.discovery import list_entries

NUMBERED_CONFIG = {"sensors": "UL=1,LL=2,Jaw=3,TT=4,TB=5,TD=6", "forward": "x", "up": "z"}
AXES_CONFIG = {"forward": "x", "up": "y"}


def make_est_writer(data_type):
    return lambda path, times, values: write_est(
        path, times, list(zip(CHANNELS, values.T, strict=True)), data_type
    )


def make_mview_writer(compress):
    def write_file(path, times, values):
        sensors = dict(zip(SENSORS, np.hsplit(values, 6), strict=True))
        write_mview(path, sensors, 100, (make_audio(0.05, 8000), 8000), compress, SENTENCE="Hello.")

    return write_file


def write_spire_file(path, times, values):
    path.write_bytes(serialize_like_torch(make_spire_fields(values)))


FORMATS = {
    "csv": ("a.csv", write_csv, None),
    "AG500": ("a.pos", lambda path, times, values: write_pos(path, expand_to_3d(values)), NUMBERED_CONFIG),
    "AG501": (
        "a.pos",
        lambda path, times, values: write_pos(path, expand_to_3d(values), 100),
        NUMBERED_CONFIG,
    ),
    "NDI A": (
        "a.tsv",
        lambda path, times, values: write_ndi(path, times, expand_to_3d(values), "A"),
        NUMBERED_CONFIG,
    ),
    "NDI B": (
        "a.tsv",
        lambda path, times, values: write_ndi(path, times, expand_to_3d(values), "B"),
        NUMBERED_CONFIG,
    ),
    "EST binary": ("a.ema", make_est_writer(">f4"), AXES_CONFIG),
    "EST ascii": ("a.ema", make_est_writer("ascii"), AXES_CONFIG),
    "mview": ("a.mat", make_mview_writer(False), AXES_CONFIG),
    "mview compressed": ("a.mat", make_mview_writer(True), AXES_CONFIG),
    "SPIRE": ("spk1/a0001.pt", write_spire_file, None),
}
pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in divide")  # z scores of a constant channel


@pytest.mark.parametrize("name", FORMATS)
@given(arrays(np.float32, st.tuples(st.integers(1, 9), st.just(12)), elements=st.floats(-300, 300, width=32)))
def test_round_trip_preserves_values(tmp_path_factory, name, values):
    file, write, config = FORMATS[name]
    path = ensure_parent_directory(tmp_path_factory.mktemp("round_trip") / file)
    write(path, np.arange(len(values)) / 100, values)
    (entry,) = list_entries(path, config, require_audio=False)
    np.testing.assert_allclose(entry.extract_channels(entry.read_sweep()), values, atol=1e-4)


@pytest.fixture(params=FORMATS)
def sample_file(request, tmp_path):
    file, write, config = FORMATS[request.param]
    write(path := ensure_parent_directory(tmp_path / file), make_times(0.2), make_trajectory(make_times(0.2)))
    write_wav(path.with_suffix(".wav"), 0.6)
    read_corpus(path, config)[0].load()
    return path, path.read_bytes(), config


def try_load_recording(path, data, config):
    path.write_bytes(data)
    tracemalloc.start()
    try:
        return read_corpus(path, config)[0].load()
    except InputError as error:
        assert path.stem in str(error)
        assert "\n" not in str(error)
        return None
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20_000_000


def corrupt_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        offset = int(len(data) * rng.random() ** 3)  # mostly in the header
        replacement = [b"\xff\xff\xff\x7f", b"9999", b"\0", b"\n", b'"', b"-", rng.bytes(2)][rng.integers(7)]
        data[offset : offset + (len(replacement) if rng.random() < 0.8 else 0)] = replacement
    return bytes(data)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_corrupt_file_loads_or_raises_input_error(sample_file):
    path, data, config = sample_file
    rng = np.random.default_rng(0)
    rejected_count = 0
    for _ in range(30):
        if path.suffix == ".pt":  # corrupt the pickle itself, since the CRC detects any change to the archive
            pickled = pickle.dumps(
                make_spire_fields(make_trajectory(make_times(0.02))) | {"ema_raw": 0}, protocol=2
            )
            corrupted = serialize_like_torch(pickled=corrupt_bytes(pickled, rng))
        else:
            corrupted = corrupt_bytes(data, rng)
        recording = try_load_recording(path, corrupted, config)
        rejected_count += recording is None
        assert recording is None or not np.isinf(recording.track).any()
    assert rejected_count


def test_truncated_file_raises_or_yields_prefix(sample_file):
    """In a format without a length field, truncation between samples yields a valid shorter recording."""
    path, data, config = sample_file
    complete = read_corpus(path, config)[0].load().track
    for size in np.random.default_rng(0).integers(0, len(data) - 12, 15):
        if recording := try_load_recording(path, data[:size], config):
            assert path.suffix in (".csv", ".tsv", ".pos")
            np.testing.assert_allclose(recording.track[:-1], complete[: len(recording.track) - 1], atol=0.2)
