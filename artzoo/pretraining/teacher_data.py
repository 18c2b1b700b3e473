"""The teacher's training data: augmented audio with a target for one of several output heads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np
import scipy.ndimage
import scipy.signal

from artzoo.audio.augmentation import Acoustics, augment_randomly, generate_non_speech
from artzoo.audio.io import read_audio
from artzoo.core.constants import CHANNELS, FRAME_RATE, HOP_LENGTH, SAMPLE_RATE, count_frames
from artzoo.core.errors import InputError
from artzoo.core.phones import Segment, encode_frame_phones
from artzoo.corpora import Utterance
from artzoo.corpora.loading import LoadedUtterance
from artzoo.metrics.scores import compute_mean_and_sd, compute_nanmean, find_speech_span
from artzoo.phone_files import read_phones
from artzoo.pretraining.gestures import compute_gesture_trajectory
from artzoo.pretraining.speech_corpus import SpeechUtterance

PRIOR_HEAD = 0  # measured speakers follow, one head each
DRIFT_HALF_WIDTH = 4  # utterances on each side, for the running median that estimates sensor drift
SPEECH_MARGIN_FRAMES = (15, 30)  # the speech target falls from 1 to 0 between these distances from a phone
SPEED_STEPS = (16, 24)  # in twentieths: pitch, formants and tempo scale by 0.8 to 1.2
DEGRADED_FRACTION = 0.4
MIN_TEXT_SIMILARITY = 0.7


@dataclass(frozen=True)
class TeacherExample:
    audio: np.ndarray
    target: np.ndarray  # (frames, 13): the channels in z units, NaN where unknown, then the speech target
    head: int


def _build_example(
    audio: np.ndarray, values: np.ndarray, phones: Sequence[Segment] | None, head: int
) -> TeacherExample:
    is_speech = np.zeros(len(values), bool)
    is_speech[find_speech_span(audio, phones)] = True
    if phones:
        is_speech &= encode_frame_phones(phones, len(values)) != 0
    speech = np.interp(scipy.ndimage.distance_transform_edt(~is_speech), SPEECH_MARGIN_FRAMES, (1, 0))[
        :, None
    ]
    return TeacherExample(
        audio, np.hstack([np.where(speech > 0, values, np.nan), speech], dtype=np.float32), head
    )


def exclude_sentences(utterances: Sequence[Utterance], held_out: Sequence[Utterance]) -> list[Utterance]:
    """Drop utterances whose text resembles one in `held_out`, since corpora number and spell sentences differently."""
    held_out_texts = {utterance.text.lower() for utterance in held_out if utterance.text}
    texts = {(utterance.text or "").lower() for utterance in utterances}
    excluded = {text for text in texts if get_close_matches(text, held_out_texts, 1, MIN_TEXT_SIMILARITY)}
    return [utterance for utterance in utterances if (utterance.text or "").lower() not in excluded]


def remove_drift(utterances: Sequence[LoadedUtterance]) -> list[np.ndarray]:
    """Return one speaker's trajectories, given in recording order, in mm from their running median."""
    means = np.array([compute_nanmean(utterance.speech_values, axis=0) for utterance in utterances])
    windows = (means[max(i - DRIFT_HALF_WIDTH, 0) : i + DRIFT_HALF_WIDTH + 1] for i in range(len(means)))
    return [
        utterance.recording.track - np.ma.median(np.ma.masked_invalid(window), axis=0).filled(np.nan)
        for utterance, window in zip(utterances, windows, strict=True)
    ]


def build_measured_examples(utterances: Sequence[LoadedUtterance], head: int) -> list[TeacherExample]:
    """Return one speaker's EMA, standardised after drift removal, as targets of `head`."""
    pairs = list(zip(utterances, remove_drift(utterances), strict=True))
    mean, sd = compute_mean_and_sd(np.concatenate([values[utterance.span] for utterance, values in pairs]))
    return [
        _build_example(u.recording.audio, (values - mean) / sd, u.recording.phones, head)
        for u, values in pairs
    ]


def sample_prior_examples(
    speakers: Mapping[str, Sequence[SpeechUtterance]], minutes: float, rng: np.random.Generator
) -> Iterator[TeacherExample]:
    """Yield up to `minutes` of random aligned utterances, with the phonetic prior as their target."""
    utterances, seconds = [utterance for group in speakers.values() for utterance in group], 0.0
    for index in rng.permutation(len(utterances)):
        try:
            audio = read_audio(utterances[index].audio)
            phone_file = utterances[index].resolve_phone_file(audio)
        except InputError:  # the transcript does not match the audio
            continue
        if phone_file:
            phones = read_phones(phone_file)
            values = compute_gesture_trajectory(phones, count_frames(len(audio)))
            yield _build_example(audio, values, phones, PRIOR_HEAD)
            if (seconds := seconds + len(audio) / SAMPLE_RATE) >= 60 * minutes:
                return


def generate_non_speech_example(rng: np.random.Generator, acoustics: Acoustics | None) -> TeacherExample:
    frame_count = int(rng.integers(FRAME_RATE, 6 * FRAME_RATE))
    target = np.full((frame_count, len(CHANNELS) + 1), np.nan, np.float32)
    target[:, -1] = 0
    audio = generate_non_speech(frame_count * HOP_LENGTH, rng, acoustics) * (rng.random() > 0.02)
    return TeacherExample(audio, target, PRIOR_HEAD)


def concatenate_examples(examples: Sequence[TeacherExample]) -> TeacherExample:
    """Join examples of one head, so that the encoder also sees long inputs."""
    audio = [np.pad(e.audio, (0, len(e.target) * HOP_LENGTH - len(e.audio))) for e in examples]
    return TeacherExample(
        np.concatenate(audio), np.concatenate([e.target for e in examples]), examples[0].head
    )


def augment_example(
    example: TeacherExample, rng: np.random.Generator, acoustics: Acoustics | None
) -> TeacherExample:
    """Change the speed, which simulates another vocal tract length, and maybe add a room or noise."""
    speed = int(rng.integers(*SPEED_STEPS, endpoint=True))
    audio = scipy.signal.resample_poly(example.audio, 20, speed)
    frames = np.rint(np.arange(count_frames(len(audio))) * speed / 20).astype(int)
    if rng.random() < DEGRADED_FRACTION:
        audio = augment_randomly(audio, rng, acoustics)
    return replace(example, audio=audio, target=example.target[frames.clip(max=len(example.target) - 1)])
