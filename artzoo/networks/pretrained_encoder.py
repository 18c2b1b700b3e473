"""Any wav2vec2, HuBERT, WavLM or Whisper encoder, loaded and run through the classes of transformers.

Its feature extractors work in NumPy, so their settings are applied in torch, which passes gradients.
"""

import hashlib
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from artzoo.core.constants import SAMPLE_RATE
from artzoo.core.errors import InputError, format_single_line, import_optional
from artzoo.networks.encoders import STEP_SAMPLES, FrozenEncoder, compress_mel_power

MODEL_TYPES = ("wav2vec2", "hubert", "wavlm", "whisper")
VARIANCE_EPSILON = 1e-7  # that of Wav2Vec2FeatureExtractor


class PretrainedEncoder(FrozenEncoder):
    """Outputs `hidden_states[layer]` of a transformers model, for each of `layers`."""

    def __init__(self, model: Any, layers: Sequence[int], stack: Any, has_final_norm: bool) -> None:
        super().__init__()
        if max(layers) < len(stack.layers):
            stack.layers = stack.layers[: max(layers)]
            if has_final_norm:  # it belongs to the last layer of the complete model
                stack.layer_norm = nn.Identity()
        digest = hashlib.sha256()
        for parameter in stack.layers[0].parameters():
            digest.update(parameter.detach().contiguous().numpy())
        self.model, self.layers, self.width = model, tuple(layers), model.config.hidden_size
        self.fingerprint = digest.hexdigest()[:16]
        self.requires_grad_(False).eval()

    def _run_model(self, inputs: Tensor) -> Tensor:
        dtype = next(self.model.parameters()).dtype
        hidden_states = self.model(inputs.to(dtype), output_hidden_states=True).hidden_states
        return torch.cat([hidden_states[layer] for layer in self.layers], -1).flatten(0, 1)


class WaveformEncoder(PretrainedEncoder):
    """wav2vec2, HuBERT or WavLM. Half a receptive field of zeros at each end centres the steps."""

    def __init__(self, model: Any, extractor: Any, layers: Sequence[int]) -> None:
        super().__init__(model, layers, model.encoder, model.config.do_stable_layer_norm)
        kernels, strides = model.config.conv_kernel, model.config.conv_stride
        self.step_samples, self.normalises = math.prod(strides), extractor.do_normalize
        self.receptive_field = 1 + sum((size - 1) * math.prod(strides[:i]) for i, size in enumerate(kernels))

    def forward(self, waveform: Tensor) -> Tensor:
        if self.normalises:
            waveform = waveform - waveform.mean()
            waveform = waveform / (waveform.square().mean() + VARIANCE_EPSILON).sqrt()
        padding = self.receptive_field // 2
        return self._run_model(pad(waveform, (padding, self.receptive_field - padding))[None])


class SpectrogramEncoder(PretrainedEncoder):
    """Whisper, on windows that are zero-padded to its input length of 30 s."""

    def __init__(self, model: Any, extractor: Any, layers: Sequence[int]) -> None:
        super().__init__(model.encoder, layers, model.encoder, has_final_norm=True)
        self.window_samples, self.hop_length = extractor.n_samples, extractor.hop_length
        self.step_samples = extractor.n_samples / model.config.max_source_positions
        # A DFT matrix exports to ONNX for any batch size. These are not buffers, so `half` leaves them intact.
        basis = torch.fft.rfft(torch.diag(torch.hann_window(extractor.n_fft, dtype=torch.float64)))
        self.basis = torch.view_as_real(basis).flatten(1)
        self.filters = torch.from_numpy(extractor.mel_filters).repeat_interleave(2, dim=0)

    def forward(self, waveform: Tensor) -> Tensor:
        sample_count, size, fft_size = waveform.shape[0], self.window_samples, len(self.basis)
        windows = pad(waveform, (0, (size - sample_count % size) % size)).reshape(-1, size)
        padded = pad(windows, (fft_size // 2, fft_size // 2), mode="reflect")
        with torch.autocast(waveform.device.type, enabled=False):
            spectra = padded.unfold(1, fft_size, self.hop_length)[:, :-1] @ self.basis.to(waveform)
            bands = compress_mel_power(spectra.square() @ self.filters.to(waveform))
        return self._run_model(bands.transpose(1, 2))[: (sample_count + STEP_SAMPLES - 1) // STEP_SAMPLES]


@contextmanager
def _translate_errors(source: str) -> Iterator[None]:
    """Re-raise errors on one line, and suppress the library's report of unused tensors."""
    from transformers.utils import logging

    verbosity, has_progress_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    if has_progress_bar and Path(source).is_dir():
        logging.disable_progress_bar()
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # transformers and the Hub client share no base exception
        cause = format_single_line(error).partition(". ")[0].rstrip(".")
        raise InputError(
            f"Cannot load the encoder {source}: {cause}. It must be a Hub name, or a directory with config.json, "
            "preprocessor_config.json and the weights. Pass a local copy as --encoder or encoder=."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if has_progress_bar and not logging.is_progress_bar_enabled():
            logging.enable_progress_bar()


def _find_local_copy(source: str, directory: str | None) -> str | None:
    """Return `directory` or its subdirectory for `source`; by default, that subdirectory of $ARTZOO_ENCODER."""
    parent = directory or os.environ.get("ARTZOO_ENCODER")
    if parent and (path := Path(parent, Path(source).name)).is_dir():
        return str(path)
    if directory and not Path(directory, "config.json").is_file():
        raise FileNotFoundError(f"{directory} has no config.json and no subdirectory {Path(source).name}.")
    return directory


def load_pretrained_encoder(
    source: str, layers: Sequence[int], revision: str | None, fingerprint: str | None, directory: str | None
) -> tuple[PretrainedEncoder, dict[str, str]]:
    """Load an encoder, without executing code from its repository.

    Args:
        source: Hub name or directory.
        layers: Indices into the model's `hidden_states`, from 1.
        revision: Hub revision.
        fingerprint: The expected hash of the weights, if known.
        directory: A local copy to use in place of `source`.

    Returns:
        The encoder, and the settings of `EncoderHead` that load the same weights again.
    """
    transformers = import_optional("transformers", "w2v")
    pinned = {"pretrained": str(Path(source).resolve())} if Path(source).is_dir() else {}
    source = _find_local_copy(source, directory) or source
    with _translate_errors(source):
        if not Path(source).is_dir():
            config_path = transformers.utils.cached_file(source, "config.json", revision=revision)
            revision = pinned["revision"] = Path(config_path).parent.name
        options = {"revision": revision, "trust_remote_code": False}
        config = transformers.AutoConfig.from_pretrained(source, **options)
        if config.model_type not in MODEL_TYPES:
            raise InputError(f"{source}: model_type must be one of {MODEL_TYPES}, not {config.model_type!r}.")
        if not layers or not all(1 <= layer <= config.num_hidden_layers for layer in layers):
            raise InputError(
                f"layers must be from 1 to {config.num_hidden_layers} for {source}, not {layers}."
            )
        config.mask_time_prob = config.mask_feature_prob = 0.0  # some checkpoints omit the mask embedding
        extractor = transformers.AutoFeatureExtractor.from_pretrained(source, **options)
        model, report = transformers.AutoModel.from_pretrained(
            source, config=config, dtype=torch.float32, output_loading_info=True, **options
        )
        if report["missing_keys"]:
            raise InputError(f"{source}: tensor {min(report['missing_keys'])} is missing.")
        encoder_class = SpectrogramEncoder if config.model_type == "whisper" else WaveformEncoder
        encoder = encoder_class(model, extractor, layers)
    if (extractor.sampling_rate, encoder.step_samples) != (SAMPLE_RATE, STEP_SAMPLES):
        raise InputError(
            f"{source}: the encoder must take {SAMPLE_RATE} Hz audio in steps of {STEP_SAMPLES} samples, "
            f"not {extractor.sampling_rate} Hz in steps of {encoder.step_samples:g}."
        )
    if fingerprint not in (None, encoder.fingerprint):
        raise InputError(
            f"{source} is not the encoder that the head was trained on: its fingerprint is "
            f"{encoder.fingerprint}, expected {fingerprint}."
        )
    return encoder, pinned | {"fingerprint": encoder.fingerprint}
