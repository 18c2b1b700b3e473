"""Channel names, frame rate, sample rate and the default model for recordings."""

SENSORS = ("UL", "LL", "Jaw", "TT", "TB", "TD")
CHANNELS = tuple(sensor + axis for sensor in SENSORS for axis in "xy")  # x anterior, y superior
FRAME_RATE = 100
SAMPLE_RATE = 16_000
HOP_LENGTH = SAMPLE_RATE // FRAME_RATE
DEFAULT_OFFLINE_MODEL = "t-aai"  # of the commands and the server, for whole recordings; it cannot stream


def count_frames(sample_count: int, sample_rate: int = SAMPLE_RATE) -> int:
    """Return the number of frame times, i / FRAME_RATE seconds, within `sample_count` samples."""
    return -(-sample_count * FRAME_RATE // sample_rate)
