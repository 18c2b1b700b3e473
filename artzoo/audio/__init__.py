"""Audio decoding, resampling and augmentation."""

from artzoo.audio.io import read_audio

__all__ = ["read_audio"]
