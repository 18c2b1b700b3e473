"""The systems that speed.py compares against, at their published sizes and with random weights."""

from functools import partial

import torch
from transformers import WavLMConfig, WavLMModel

from artzoo.models import build_model
from artzoo.training import SMAAI, ULAAI


class Convolution(torch.nn.Conv1d):
    def convolve_masked(self, x, mask):
        return self(x.mT).mT


def compute_mfcc(model, samples):
    """Precompute baseline features, which are excluded from the timing."""
    return model.features.normalise_raw(model.features.extract_raw(torch.from_numpy(samples)[None]), None, {})


@torch.inference_mode()
def run_chunked(network, features):
    state = {}
    for chunk in features.split(network.chunk, 1):
        _, state = network(chunk, None, state)


@torch.inference_mode()
def run_framewise(network, features):
    state = None
    for frame in features.split(1, 1):
        hidden, state = network.lstm(frame, state)
        network.head(hidden)


def build_sm_aai_runner(samples):
    """With `nn.Conv1d`, as published. artzoo's masked convolutions are slower."""
    paper = build_model(SMAAI.published).eval()
    for layer in (*paper.network.encoder, *paper.network.decoder, *paper.network.memory):
        width, inner = layer.contract.out_features, layer.expand.out_features
        layer.expand = Convolution(width, inner, 3, padding=1)
        layer.contract = Convolution(inner, width, 3, padding=1)
    return partial(run_chunked, paper.network, compute_mfcc(paper, samples))


def build_ul_aai_runner(samples):
    """With `nn.LSTM`, as published."""
    paper = build_model(ULAAI.published).eval()
    lstm = paper.network.lstm
    paper.network.lstm = torch.nn.LSTM(lstm.input_size, lstm.hidden_size, lstm.num_layers, batch_first=True)
    return partial(run_framewise, paper.network, compute_mfcc(paper, samples))


def build_sparc_runner(samples):
    """SPARC's encoder: WavLM-large up to layer 9."""
    large = {"hidden_size": 1024, "num_attention_heads": 16, "intermediate_size": 4096}
    config = WavLMConfig(num_hidden_layers=9, feat_extract_norm="layer", do_stable_layer_norm=True, **large)
    return partial(torch.inference_mode()(WavLMModel(config).eval()), torch.from_numpy(samples)[None])
