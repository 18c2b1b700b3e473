"""The autoregressive model, which predicts both timing and movement from untimed phones."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import torch

from artzoo.audio.io import Audio
from artzoo.core.errors import InputError
from artzoo.core.phones import SILENCE, encode_phones
from artzoo.models.base import Model
from artzoo.models.batching import Phones

if TYPE_CHECKING:
    from artzoo.networks.tacotron import GenerationOutput, Tacotron

MAX_PHONES, MAX_WORDS = 130, 30  # per forward pass
TRANSITION_FRAMES = 15  # linearly interpolated between consecutive chunks


def _split_at_pauses(names: list[str]) -> Iterator[list[str]]:
    """Yield chunks of at most `MAX_PHONES`, with a silence added at each end and no consecutive silences."""
    pairs = zip(names, [SILENCE, *names], strict=False)
    names = [name for name, previous in pairs if name != SILENCE or previous != SILENCE]
    start = 0
    while start < len(names):
        chunk = names[start : start + MAX_PHONES]
        if start + MAX_PHONES < len(names) and SILENCE in chunk:
            chunk = chunk[: len(chunk) - chunk[::-1].index(SILENCE)]
        start += len(chunk)
        if stripped := chunk[chunk[0] == SILENCE : len(chunk) - (chunk[-1] == SILENCE)]:
            yield [SILENCE, *stripped, SILENCE]


class AutoregressiveModel(Model):
    network: "Tacotron"
    is_autoregressive = True

    def forward(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(f"{self.name} takes no audio. Use predict(text=...) or predict(phones=...).")

    def generate(
        self, text: str | None = None, phones: Phones = None
    ) -> Iterator[tuple[list[str], "GenerationOutput"]]:
        """Yield the phone names and the network output, including attention, for each chunk of the input."""
        from artzoo.align.transcripts import resolve_phone_names
        from artzoo.text import split_text

        if phones is None:
            from artzoo.lexicon import pronounce  # only text requires pocketsphinx

            phrases = [pronounce(phrase) for phrase in split_text(text or "", MAX_WORDS)]
        else:
            phrases = [resolve_phone_names(phones)]
        chunks = [chunk for names in phrases for chunk in _split_at_pauses(names)]
        if not chunks:
            raise InputError("text or phones contains only silence.")
        for chunk in chunks:
            with self.enter_inference_mode():
                output = self.network.generate(torch.from_numpy(encode_phones(chunk)).to(self.device))
            if not output.stopped:
                raise InputError(f"{self.name} reached its step limit on the phones {' '.join(chunk)}.")
            yield chunk, output

    def iter_value_blocks(
        self, audio: Audio, sample_rate: int | None, text: str | None, phones: Phones
    ) -> Iterator[np.ndarray]:
        last_frame = None
        for _, output in self.generate(text, phones):
            values = output.values.float().cpu().numpy()
            if last_frame is not None:
                yield np.linspace(last_frame, values[0], TRANSITION_FRAMES + 2, dtype=np.float32)[1:-1]
            last_frame = values[-1]
            yield values
