"""A linear head on the hidden states of frozen pretrained speech encoders."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from artzoo.core.constants import CHANNELS, HOP_LENGTH
from artzoo.networks.adapter import Adapter
from artzoo.networks.base import Network, NetworkOutput, State
from artzoo.networks.encoders import STEP_SAMPLES, FrozenEncoder, Wav2Vec2, Whisper, load_encoders
from artzoo.networks.pretrained_encoder import load_pretrained_encoder

MIN_AUDIO_SD = 1e-6  # audio with a smaller SD is not scaled to unit variance
MAX_LAG_FRAMES = 6
MAX_LAYER = 12


def _remove_encoder_tensors(module: nn.Module, state_dict: dict[str, Tensor], prefix: str, _: Any) -> None:
    for key in [key for key in state_dict if key.startswith(f"{prefix}encoders.")]:
        del state_dict[key]


def _ignore_missing_encoder_keys(module: nn.Module, keys: Any) -> None:
    keys.missing_keys[:] = [key for key in keys.missing_keys if "encoders" not in key.split(".")]


def _list_frame_counts(lengths: Tensor, limit: int) -> list[int]:
    if not torch.compiler.is_compiling():
        return lengths.clamp(min=1).tolist()
    # The counts are symbolic, so state the bounds that the encoders' size checks depend on.
    counts = lengths.clamp(minimum := min(2, limit), limit).tolist()
    for count in counts:
        torch._check(count >= minimum)
        torch._check(count <= limit)
    return counts


class EncoderHead(Network):
    """`wav2vec2` and `whisper` list the 1-based input layers of the head. `state_dict` omits the encoders.

    Those select the encoders of `w2v-aai`. Alternatively, `pretrained` is the Hub name or directory of any
    wav2vec2, HuBERT, WavLM or Whisper model, and `layers` lists its layers. The Hub `revision` and the
    `fingerprint` of its weights are filled in at construction, and checked when a checkpoint is loaded.
    `smoothing` is the SD, in frames, of the Gaussian that upsamples the output from 50 Hz to 100 Hz.
    `lag` delays the output by that many frames, to match a corpus's audio-to-EMA offset.
    `adapter_width`, if not 0, puts an `Adapter` of that width before the head.
    `folder`, a stored setting, is the `directory` of `load_encoders`.
    """

    def __init__(
        self,
        inputs: int,
        wav2vec2: Sequence[int] = (),
        whisper: Sequence[int] = (),
        smoothing: float = 2.4,
        folder: str | None = None,
        lag: int = 0,
        adapter_width: int = 0,
        pretrained: str | None = None,
        layers: Sequence[int] = (),
        revision: str | None = None,
        fingerprint: str | None = None,
    ) -> None:
        super().__init__()
        if inputs != HOP_LENGTH:
            raise ValueError("network kind 'encoder' requires features of kind 'waveform', and no phones")
        pinned_layers = [*wav2vec2, *whisper]
        if (pretrained and pinned_layers) or (layers and not pretrained):
            raise ValueError("set either pretrained and layers, or wav2vec2 and whisper")
        if not pretrained and not (pinned_layers and all(1 <= layer <= MAX_LAYER for layer in pinned_layers)):
            raise ValueError(
                f"wav2vec2 and whisper must list layers from 1 to {MAX_LAYER}, not {pinned_layers}"
            )
        if not 1 <= smoothing <= 25:
            raise ValueError(f"smoothing must be from 1 to 25, not {smoothing}")
        if lag not in range(-MAX_LAG_FRAMES, MAX_LAG_FRAMES + 1):
            raise ValueError(f"lag must be an integer from {-MAX_LAG_FRAMES} to {MAX_LAG_FRAMES}, not {lag}")
        encoders: Sequence[FrozenEncoder]
        if pretrained:
            encoder, self.pinned_settings = load_pretrained_encoder(
                str(pretrained), layers, revision, fingerprint, folder
            )
            encoders = [encoder]
        else:
            encoders = load_encoders({Wav2Vec2: wav2vec2, Whisper: whisper}, folder)
        self.normalises_audio = not pretrained  # a pretrained encoder has its own preprocessing
        self.smoothing, self.lag = smoothing, int(lag)
        width = sum(encoder.width * len(encoder.layers) for encoder in encoders)
        self.adapter = Adapter(width, adapter_width) if adapter_width else None
        self.head = nn.Linear(width + adapter_width, len(CHANNELS))
        self.encoders = nn.ModuleList(encoders)
        self.register_state_dict_post_hook(_remove_encoder_tensors)
        self.register_load_state_dict_post_hook(_ignore_missing_encoder_keys)

    def use_bfloat16(self) -> None:
        """Cast the encoders to bfloat16: faster on hardware with such instructions, otherwise slower."""
        self.encoders.to(torch.bfloat16)

    def upsample_steps(self, steps: Tensor, frame_count: int) -> Tensor:
        half_width, stride = round(2 * self.smoothing) + abs(self.lag), STEP_SAMPLES // HOP_LENGTH
        offsets = torch.arange(-half_width, half_width + 1, device=steps.device) * stride
        distances = offsets[:, None] - torch.arange(stride, device=steps.device) + self.lag
        taps = (-0.5 * (distances / self.smoothing) ** 2).softmax(0).to(steps)
        padded = torch.cat([steps[:1].expand(half_width, -1), steps, steps[-1:].expand(half_width, -1)])
        return (taps.T @ padded.unfold(0, len(taps), 1).transpose(1, 2)).flatten(0, 1)[:frame_count]

    def _normalise_waveform(self, waveform: Tensor) -> Tensor:
        waveform = waveform.to(torch.promote_types(waveform.dtype, torch.float32))
        if not self.normalises_audio:
            return waveform
        waveform = waveform - waveform.mean()
        return waveform / (waveform.square().mean() + MIN_AUDIO_SD**2).sqrt()

    def encode_waveform(self, waveform: Tensor) -> Tensor:
        """Map (samples,) to the encoders' hidden states, (steps, width), at 50 Hz."""
        normalised = self._normalise_waveform(waveform)
        return torch.cat([encoder(normalised) for encoder in self.encoders], dim=1).to(waveform.dtype)

    def encode_batch(self, waveforms: Sequence[Tensor]) -> list[Tensor]:
        """Like `encode_waveform` on each, in one padded pass where an encoder supports it."""
        normalised = [self._normalise_waveform(waveform) for waveform in waveforms]
        outputs = [encoder.encode_batch(normalised) for encoder in self.encoders]  # type: ignore[operator]
        return [torch.cat(parts, dim=1).to(waveforms[0].dtype) for parts in zip(*outputs, strict=True)]

    def _decode_steps(self, hidden: Tensor, frame_count: int) -> Tensor:
        if self.adapter:
            hidden = self.adapter(hidden[None])[0]
        return self.upsample_steps(self.head(hidden), frame_count)

    def forward(self, x: Tensor, lengths: Tensor | None = None, state: State | None = None) -> NetworkOutput:
        frame_counts = [x.shape[1]] * len(x) if lengths is None else _list_frame_counts(lengths, x.shape[1])
        waveforms = [row[:count].flatten() for row, count in zip(x, frame_counts, strict=True)]
        # On a CPU, one row is already efficient, and padding would only add arithmetic.
        hidden = map(self.encode_waveform, waveforms) if x.is_cpu else self.encode_batch(waveforms)
        rows = list(map(self._decode_steps, hidden, frame_counts))
        return torch.stack([nn.functional.pad(row, (0, 0, 0, x.shape[1] - row.shape[0])) for row in rows]), {}
