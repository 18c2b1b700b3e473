"""Reduction of multichannel audio to mono, without cancelling a signal or mixing different ones."""

import numbers
from typing import Any

import numpy as np

from artzoo.audio.samples import scale_samples
from artzoo.core.errors import InputError

FRAME_MILLISECONDS = 64  # much longer than the delay between spaced microphones
BAND_EDGES_HZ = (200, 500, 900, 1400, 2000, 2800, 3800)
SQUARE_WAVE_RATIO = 0.94  # mean magnitude / RMS: square wave 1, sine 0.90, noise and speech <= 0.8
SILENCE_RATIO = 1e-3  # of a channel's envelope variance to the largest
MIN_MODULATION = 0.1  # envelope variance / squared mean: about 0.02 for steady noise, over 1 for speech
MIN_ENVELOPE_CORRELATION = 0.65
MAX_TILT_DB = 24  # range over bands of the level difference between two channels
MAX_BAND_INDEPENDENCE_RATIO = 4  # of 1 - the mean correlation between a channel's bands
MIN_COHERENCE = 0.9  # below it, averaging two channels would comb-filter the speech
MIN_FRAMES, MIN_LOUD_FRAMES = 4, 12  # for a comparison at the end of the input, and before it


class Downmixer:
    """Converts consecutive blocks to mono with no delay, from statistics of the audio so far.

    Silent and stationary channels are excluded. The rest must have similar band envelopes. Those
    that are in phase or in antiphase with the reference channel are averaged, with their signs corrected.
    """

    def __init__(
        self, sample_rate: int, audio_channel: int | None = None, source: object = "samples"
    ) -> None:
        """`audio_channel` is the 1-based channel to select instead. `source` names the audio in errors."""
        if audio_channel is not None and (
            not isinstance(audio_channel, numbers.Integral) or audio_channel < 1
        ):
            raise InputError(f"audio_channel must be an integer from 1, got {audio_channel!r}.")
        self._audio_channel, self._source = audio_channel, source
        self._frame_size = FRAME_MILLISECONDS * round(sample_rate / 1000)
        self._band_edges = [round(hertz * self._frame_size / sample_rate) for hertz in BAND_EDGES_HZ]
        self._reset_statistics(0)

    def _reset_statistics(self, channel_count: int) -> None:
        band_count = len(BAND_EDGES_HZ) - 1
        self._pending = np.empty((0, channel_count), np.float32)
        self._weights: np.ndarray | None = None
        self._frame_count = 0
        # Sums over frames:
        self._envelope_sums = np.zeros((band_count, channel_count))
        self._envelope_products = np.zeros((band_count, channel_count, channel_count))
        self._band_products = np.zeros((channel_count, band_count, band_count))
        self._cross_spectra = np.zeros((band_count, channel_count, channel_count))  # real part
        self._squared_powers = np.zeros(channel_count)
        self._square_wave_counts = np.zeros(channel_count)

    def push(self, samples: Any) -> np.ndarray:
        """Convert (samples,) or (samples, channels) to float32 (samples,) with full scale 1.

        Raises InputError once there is enough evidence that the channels carry different signals.
        """
        block = scale_samples(samples, self._source)
        channel_count = block.shape[1] if block.ndim == 2 else 1
        if (channel := self._audio_channel or 1) > channel_count:
            raise InputError(
                f"{self._source}: audio_channel is {channel}, but the channel count is {channel_count}."
            )
        if self._audio_channel or channel_count == 1:
            return block if block.ndim == 1 else np.ascontiguousarray(block[:, channel - 1])
        if channel_count != self._pending.shape[1]:
            self._reset_statistics(channel_count)
        buffer = np.concatenate([self._pending, block])
        frames, self._pending = np.split(buffer, [len(buffer) - len(buffer) % self._frame_size])
        if len(frames):
            self._accumulate_frames(
                np.ascontiguousarray(frames.T).reshape(channel_count, -1, self._frame_size)
            )
            if self._envelope_sums.any():
                self._weights = self._compute_weights()
                self._compare_channels(MIN_LOUD_FRAMES)
        if self._weights is None:  # no complete frame has any signal yet
            return block @ (np.where(block[:, 0] @ block < 0, -1, 1) / channel_count).astype(np.float32)
        return block @ self._weights

    def check_channels(self) -> None:
        """Raise InputError if the channels carry different signals. Call it at the end of the input."""
        if self._weights is not None and self._frame_count >= MIN_FRAMES:
            self._compare_channels(0)

    def _accumulate_frames(self, frames: np.ndarray) -> None:
        """Add `frames`, shaped (channels, frames, samples), to the statistics."""
        frames = frames - frames.mean(axis=2, keepdims=True)
        rms = np.sqrt(np.einsum("cfs,cfs->cf", frames, frames) / self._frame_size)
        self._square_wave_counts += (np.abs(frames).mean(axis=2) > SQUARE_WAVE_RATIO * rms).sum(axis=1)
        spectra = np.fft.rfft(frames * np.hanning(self._frame_size).astype(np.float32))
        envelopes = np.empty((len(self._envelope_sums), *frames.shape[:2]))  # (bands, channels, frames)
        for index, band in enumerate(np.split(spectra, self._band_edges, axis=2)[1:-1]):
            parts = band.astype(np.complex128, order="C").view(np.float64)  # real and imaginary, interleaved
            envelopes[index] = np.linalg.norm(parts, axis=2)
            self._cross_spectra[index] += np.tensordot(parts, parts, ([1, 2], [1, 2]))
        self._envelope_sums += envelopes.sum(axis=2)
        self._envelope_products += np.einsum("bcf,bdf->bcd", envelopes, envelopes)
        self._band_products += np.einsum("acf,bcf->cab", envelopes, envelopes)
        self._squared_powers += np.square(np.square(envelopes).sum(axis=0)).sum(axis=1)
        self._frame_count += frames.shape[1]

    def _compute_moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the envelopes' means and variances (bands, channels), and their covariance matrices."""
        means = self._envelope_sums / self._frame_count + 1e-30
        covariances = self._envelope_products / self._frame_count - means[:, :, None] * means[:, None]
        return means, np.maximum(covariances.diagonal(axis1=1, axis2=2), 1e-12 * means**2), covariances

    def _select_channels(self) -> tuple[int, np.ndarray, bool]:
        """Return the reference channel, a mask of the channels that may hold speech, and if they are modulated."""
        means, variances, _ = self._compute_moments()
        is_candidate = self._square_wave_counts <= self._frame_count / 2  # excludes an NDI Wave's timecode
        is_candidate |= not is_candidate.any()
        variance = variances.sum(axis=0)
        is_candidate &= variance >= SILENCE_RATIO * variance[is_candidate].max()
        is_modulated = is_candidate & (variance > MIN_MODULATION * np.square(means).sum(axis=0))
        is_candidate = is_modulated if is_modulated.any() else is_candidate
        # Level times modulation, which penalises noise and reverberation. The margin keeps the choice stable.
        scores_db = np.where(is_candidate, 20 * np.log10(variances / means).mean(axis=0), -np.inf)
        return int(np.argmax(scores_db >= scores_db.max() - 4)), is_candidate, bool(is_modulated.any())

    def _compute_weights(self) -> np.ndarray:
        reference, is_candidate, _ = self._select_channels()
        norms = np.sqrt(self._cross_spectra.diagonal(axis1=1, axis2=2)) + 1e-30
        coherence = (self._cross_spectra[:, reference] / (norms * norms[:, [reference]])).mean(axis=0)
        signs = np.sign(coherence) * (is_candidate & (np.abs(coherence) >= MIN_COHERENCE))
        signs[reference] = 1
        return (signs * signs[np.flatnonzero(signs)[0]] / np.abs(signs).sum()).astype(np.float32)

    def _compare_channels(self, min_loud_frames: int) -> None:
        reference, is_candidate, is_modulated = self._select_channels()
        means, variances, covariances = self._compute_moments()
        correlations = covariances[:, reference] / np.sqrt(variances * variances[:, [reference]])
        modulation = variances / means**2
        band_weights = np.maximum(modulation, modulation[:, [reference]])  # low for bands with only noise
        differs = np.average(correlations, axis=0, weights=band_weights) < MIN_ENVELOPE_CORRELATION
        differs |= np.ptp(10 * np.log10(variances / variances[:, [reference]]), axis=0) > MAX_TILT_DB
        # A laryngograph follows the speech's loudness but has no formants, so its bands vary together.
        band_covariances = self._band_products / self._frame_count - np.einsum("ac,bc->cab", means, means)
        band_correlations = band_covariances / np.sqrt(np.einsum("ac,bc->cab", variances, variances))
        independence = np.maximum(1 - band_correlations.mean(axis=(1, 2)), 0.02)
        differs |= np.abs(np.log(independence / independence[reference])) > np.log(
            MAX_BAND_INDEPENDENCE_RATIO
        )
        # The participation ratio of the frame powers: about 1 for a click, and 3 per second of speech.
        loud_frames = self._envelope_products.sum(axis=0).diagonal() ** 2 / (self._squared_powers + 1e-100)
        differs &= is_candidate & (np.minimum(loud_frames, loud_frames[reference]) >= min_loud_frames)
        if is_modulated and differs.any():
            first, second = sorted([reference + 1, int(differs.argmax()) + 1])
            raise InputError(
                f"{self._source}: channels {first} and {second} carry different signals, such as two speakers or "
                f"a laryngograph. Select one with audio_channel={first} or --audio-channel {first}."
            )
