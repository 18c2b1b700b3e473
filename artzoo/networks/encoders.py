"""Frozen speech encoders, truncated after the last layer in use. Each outputs one step per 20 ms."""

import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import safetensors
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, linear
from torch.nn.utils.rnn import pad_sequence

from artzoo.core.constants import HOP_LENGTH, SAMPLE_RATE
from artzoo.core.errors import InputError, import_optional

STEP_SAMPLES = 2 * HOP_LENGTH  # step i is centred on sample i * STEP_SAMPLES
ENCODER_FILES = ("config.json", "model.safetensors")


def compress_mel_power(power: Tensor) -> Tensor:
    """Apply Whisper's log compression to spectrograms, which occupy the last two axes."""
    bands = power.clamp(min=1e-10).log10()
    return (torch.maximum(bands, bands.amax((-2, -1), keepdim=True) - 8) + 4) / 4


class FrozenEncoder(nn.Module):
    """Maps a (samples,) waveform to the concatenated outputs of `layers`, (steps, len(layers) * width)."""

    layers: tuple[int, ...]
    width: int

    def train(self, mode: bool = True) -> Self:
        """Stay in eval mode."""
        return super().train(False)

    def encode_batch(self, waveforms: Sequence[Tensor]) -> list[Tensor]:
        """Return the output of `forward` for each of `waveforms`, which may differ in length."""
        return [self(waveform) for waveform in waveforms]


class Encoder(FrozenEncoder):
    """One pinned repository, with a forward pass that is tuned for speed. It takes unit-variance audio."""

    model_type: str
    repo: str
    revision: str
    key_pattern: str  # matches the encoder's tensor names; group 1 is the name in `model`

    def __init__(self, layers: Sequence[int], config_path: Path, weights_path: Path) -> None:
        super().__init__()
        self.layers, depth = tuple(layers), max(layers)
        try:
            if (model_type := json.loads(config_path.read_bytes())["model_type"]) != self.model_type:
                raise InputError(
                    f"{config_path.parent}: model_type is {model_type!r}, so it is not a copy of {self.repo}. "
                    "To train on another encoder, set the network's `pretrained` and `layers`."
                )
            with torch.device("meta"):
                self.model = self._build_model(config_path, depth)
            tensors = {}
            with safetensors.safe_open(weights_path, "pt") as stored:
                for key in stored.keys():  # noqa: SIM118
                    name, layer = re.fullmatch(self.key_pattern, key), re.search(r"\blayers\.(\d+)", key)
                    if name and not (layer and int(layer[1]) >= depth):
                        tensors[name[1]] = stored.get_tensor(key).float()
            self.model.load_state_dict(tensors, assign=True)
        except InputError:
            raise
        except Exception as error:  # transformers raises many exception types for an invalid config
            raise InputError(f"{weights_path.parent}: corrupt, or not a copy of {self.repo}.") from error
        self.requires_grad_(False).eval()

    @classmethod
    def locate_file(cls, name: str, directory: str | None) -> Path:
        """Return the path of `name` in `directory` if given, else in the Hub cache, downloading on a miss."""
        if directory:
            if not (path := Path(directory, Path(cls.repo).name, name)).is_file():
                raise FileNotFoundError(f"{path} is missing.")
            return path
        import huggingface_hub as hub

        cached = hub.try_to_load_from_cache(cls.repo, name, revision=cls.revision)
        if isinstance(cached, str):
            return Path(cached)
        try:
            return Path(hub.hf_hub_download(cls.repo, name, revision=cls.revision))
        except Exception as error:  # Hub client and transport errors share no base class
            message = f"{cls.repo} is not cached, and the download failed ({type(error).__name__})."
            raise FileNotFoundError(message) from error

    def _build_model(self, config_path: Path, depth: int) -> Any:
        raise NotImplementedError

    def _run_blocks(self, blocks: nn.ModuleList, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """Run (batch, steps, width), with an additive attention `mask`."""
        outputs = [x.contiguous()]
        for block in blocks:
            y = block(outputs[-1], mask)
            outputs.append(y[0] if isinstance(y, tuple) else y)
        return torch.cat([outputs[layer] for layer in self.layers], dim=2)


class Wav2Vec2(Encoder):
    model_type = "wav2vec2"
    repo, revision = "facebook/wav2vec2-base-960h", "22aad52d435eb6dbaf354bdad9b0da84ce7d6156"
    key_pattern = r"(?:wav2vec2\.)?((?:feature_|encoder\.).*)"
    RECEPTIVE_FIELD = 400  # samples per step
    STEP_BATCH_SIZE = 50

    def _build_model(self, config_path: Path, depth: int) -> Any:
        from transformers import Wav2Vec2Config, Wav2Vec2Model

        config: Any = Wav2Vec2Config.from_json_file(config_path)
        config.num_hidden_layers, config.mask_time_prob, config.mask_feature_prob = depth, 0.0, 0.0
        self.width = config.hidden_size
        return Wav2Vec2Model(config)

    def _convolve_waveform(self, waveform: Tensor) -> Tensor:
        """Run the convolutions as matrix products on 1 s chunks, which fit in the CPU cache."""
        if torch.jit.is_tracing() or torch.compiler.is_compiling():  # the loop below depends on the length
            return self.model.feature_extractor(waveform[None])[0].T
        first, *later_layers = self.model.feature_extractor.conv_layers
        size, stride, norm = first.conv.kernel_size[0], first.conv.stride[0], first.layer_norm
        # The first layer is linear, so its output variance over time follows from the patch covariance.
        patches = waveform.unfold(0, size, stride)
        patches = patches - patches.mean(0)
        taps = first.conv.weight[:, 0].to(patches)
        variance = (taps @ (patches.T @ patches / len(patches)) * taps).sum(1).clamp(min=0)
        taps = (taps * (norm.weight / (variance + norm.eps).sqrt())[:, None]).to(norm.bias)
        kernels = [layer.conv.weight.transpose(1, 2).flatten(1) for layer in later_layers]
        hop, field = STEP_SAMPLES // stride, (self.RECEPTIVE_FIELD - size) // stride + 1
        outputs = []
        for start in range(0, len(patches) - field + 1, self.STEP_BATCH_SIZE * hop):
            chunk = patches[start : start + (self.STEP_BATCH_SIZE - 1) * hop + field]
            x = gelu(linear(chunk.to(taps), taps, norm.bias))
            for layer, kernel in zip(later_layers, kernels, strict=True):
                rows = x.flatten().unfold(0, kernel.shape[1], layer.conv.stride[0] * x.shape[1])
                x = gelu(linear(rows.contiguous(), kernel))
            outputs.append(x)
        return torch.cat(outputs)

    def forward(self, waveform: Tensor) -> Tensor:
        padded = nn.functional.pad(waveform, (self.RECEPTIVE_FIELD // 2, self.RECEPTIVE_FIELD // 2))
        x, encoder = (
            self.model.feature_projection(self._convolve_waveform(padded)[None])[0],
            self.model.encoder,
        )
        return self._run_blocks(encoder.layers, encoder.layer_norm(x + encoder.pos_conv_embed(x)))[0]


class Whisper(Encoder):
    """The Whisper encoder, without its padding to 30 s."""

    model_type = "whisper"
    repo, revision = "openai/whisper-small", "973afd24965f72e36ca33b3055d56a652f456b4d"
    key_pattern = r"(?:model\.)?encoder\.(.*)"
    FFT_SIZE = 400
    INPUT_SD = 0.1  # typical SD of its training audio

    def _build_model(self, config_path: Path, depth: int) -> Any:
        from transformers.audio_utils import mel_filter_bank
        from transformers.models.whisper.modeling_whisper import WhisperConfig, WhisperEncoder

        config: Any = WhisperConfig.from_json_file(config_path)
        config.encoder_layers, config._attn_implementation = depth, "sdpa"
        self.width = config.d_model
        self.filters = mel_filter_bank(
            self.FFT_SIZE // 2 + 1, config.num_mel_bins, 0, SAMPLE_RATE / 2, SAMPLE_RATE, "slaney", "slaney"
        )
        return WhisperEncoder(config)

    def _compute_log_mel(self, waveform: Tensor) -> Tensor:
        window = torch.hann_window(self.FFT_SIZE).to(waveform)
        spectra = torch.stft(
            waveform, self.FFT_SIZE, HOP_LENGTH, window=window, pad_mode="constant", return_complex=True
        )
        power = spectra.real**2 + spectra.imag**2
        return compress_mel_power(waveform.new_tensor(self.filters.T) @ power)

    def _embed_waveform(self, waveform: Tensor) -> Tensor:
        bands = self._compute_log_mel(waveform * self.INPUT_SD).to(self.model.conv1.weight)
        return gelu(self.model.conv2(gelu(self.model.conv1(bands[None]))))[0].T

    def forward(self, waveform: Tensor) -> Tensor:
        x, positions = self._embed_waveform(waveform), self.model.embed_positions.weight
        chunks = (y + positions[: y.shape[0]] for y in x.tensor_split(math.ceil(len(x) / len(positions))))
        return torch.cat([self._run_blocks(self.model.layers, chunk[None])[0] for chunk in chunks])

    def encode_batch(self, waveforms: Sequence[Tensor]) -> list[Tensor]:
        positions = self.model.embed_positions.weight
        if max(map(len, waveforms)) >= len(positions) * STEP_SAMPLES:
            return super().encode_batch(waveforms)
        rows = [self._embed_waveform(waveform) for waveform in waveforms]
        x = pad_sequence(rows, batch_first=True)
        mask = pad_sequence([row.new_zeros(len(row)) for row in rows], True, -math.inf)[:, None, None]
        y = self._run_blocks(self.model.layers, x + positions[: x.shape[1]], mask)
        return [output[: len(row)] for output, row in zip(y, rows, strict=True)]


def load_encoders(layers: Mapping[type[Encoder], Sequence[int]], directory: str | None) -> list[Encoder]:
    """Load each encoder class that has `layers` from `directory`, $ARTZOO_ENCODER or the Hub, in that order."""
    import_optional("transformers", "w2v")
    directory = directory or os.environ.get("ARTZOO_ENCODER")
    classes = [cls for cls in layers if layers[cls]]
    try:
        paths = {cls: [cls.locate_file(name, directory) for name in ENCODER_FILES] for cls in classes}
    except FileNotFoundError as error:
        commands = "".join(
            f"  hf download {cls.repo} {' '.join(ENCODER_FILES)} --revision {cls.revision} "
            f"--local-dir DIRECTORY/{Path(cls.repo).name}\n"
            for cls in classes
        )
        raise FileNotFoundError(
            f"{error} With network access, run\n{commands}"
            "then pass DIRECTORY as --encoder, encoder= or ARTZOO_ENCODER."
        ) from error
    return [cls(layers[cls], *paths[cls]) for cls in classes]
