"""The models of a study, and the recipe of each run: a paper's recipe plus overrides."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from artzoo import training
from artzoo.core.errors import InputError
from artzoo.models import Architecture, build_model
from artzoo.networks.features import Spectrum
from artzoo.studies.grid import ALL, CONVOLUTIONS, FINE_TUNED, NO_MEMORY, NORMALISATION, Condition
from artzoo.training.recipes import Settings, find_recipe, merge_recipes, merge_settings
from artzoo.zoo.loading import load_torch_model

# Fixed-step runs use Muon: the authors' Adam at 1e-4 barely lowers the loss in a few hundred steps.
MIN_WIDTH, DEFAULT_WIDTH = 32, 256  # Muon skips matrices with a dimension below MIN_WIDTH
TRANSFORMER_WIDTH, TRANSFORMER_LAYERS = 384, 6  # the published size
BASE_LEARNING_RATE = 1.5e-2  # at MIN_WIDTH; proportional to 1 / sqrt(width)
BASE_BATCH_SIZE, MAX_BATCH_SIZE = 4, 32  # the former at MIN_WIDTH; proportional to width
FINE_TUNING_RATE_FACTOR = 0.4
MIN_VALIDATIONS, MAX_VALIDATIONS, VALIDATION_INTERVAL_STEPS = 3, 6, 150


@dataclass(frozen=True)
class ModelConfig:
    """A paper's model or, if `weights` is set, a pretrained model to transfer."""

    recipe_name: str
    architecture: Architecture
    weights: str | None = None
    fingerprint: str | None = None


def load_paper_config(name: str) -> ModelConfig:
    class_path = merge_recipes([find_recipe(f"recipes/paper/{name}.yaml")])["model"]["class_path"]
    return ModelConfig(name, getattr(training, class_path.rpartition(".")[2]).published)


def load_pretrained_config(source: str) -> tuple[str, ModelConfig]:
    """Return the display name and config of `source`, a zoo name or a checkpoint directory."""
    model = load_torch_model(source)
    if model.features and not isinstance(model.features, Spectrum):
        raise InputError(f"--model {source} is a head on a pretrained encoder. Use `artzoo finetune`.")
    timed_recipe = "mfcc-tphn" if model.features else "tphn"
    recipe_name = {None: "mfcc", "timed": timed_recipe, "untimed": "phn"}[model.architecture.phones]
    directory = Path(source).resolve()
    name = directory.parent.name if model.name == "model" else model.name  # `fit` exports to RUN/model
    weights = source if model.name == source else str(directory)
    return name, ModelConfig(recipe_name, model.architecture, weights, model.compute_fingerprint())


def build_width_overrides(network: Settings, width: int) -> Settings:
    """Return the settings that scale a paper's `network` to `width`."""
    if network["kind"] == "transformer":
        expansion = network.get("feed_forward", 1536) // TRANSFORMER_WIDTH
        # Per-layer overhead dominates narrow networks on a CPU, and short runs gain more from extra steps.
        layers = min(max(width // MIN_WIDTH, 1), TRANSFORMER_LAYERS)
        return {
            **{"width": width, "feed_forward": expansion * width, "head_width": min(width // 2, 64)},
            **{"layers": layers, "memory_layers": min(network.get("memory_layers", 0), layers)},
            "dropout": 0.1 if layers > 1 else 0.0,
        }
    if network["kind"] == "tacotron":
        return {
            **{"encoder_width": 2 * width, "decoder_width": 4 * width, "postnet_width": width},
            **{"attention_width": width, "prenet_width": width // 2, "location_filters": min(width // 2, 32)},
            # As in the zoo's `phn`. Without these, attention needs many thousands of steps to converge.
            **{"frames_per_step": 4, "guidance": 0.3, "feedback_noise": 2.0, "dropout": 0.1},
            "location_kernel": 7,
        }
    return {"width": width}


def count_parameters(architecture: Architecture, overrides: Settings) -> int:
    """Return the parameter count of `architecture` with `overrides` of its network settings."""
    with torch.device("meta"):
        model = build_model(replace(architecture, network=architecture.network | overrides))
    return sum(parameter.numel() for parameter in model.network.parameters())


def _remove_memory(architecture: Architecture, overrides: Settings) -> Settings:
    """Move the memory layers into the two stacks, and match the parameter count with `feed_forward`."""
    network = {"layers": TRANSFORMER_LAYERS} | architecture.network | overrides
    result = overrides | {"layers": network["layers"] + network["memory_layers"] // 2, "memory_layers": 0}
    one, two = (count_parameters(architecture, result | {"feed_forward": size}) for size in (1, 2))
    return result | {
        "feed_forward": 1 + round((count_parameters(architecture, overrides) - one) / (two - one))
    }


def _build_init_args(config: ModelConfig, condition: Condition, width: int | None) -> Settings:
    architecture = config.architecture
    if config.weights and condition.regime == FINE_TUNED:
        return {"init_from": config.weights}
    if config.weights:
        # The recipe's module has different feature defaults from Spectrum.
        spectrum_defaults = {"coefficients": None, "window_ms": 25, "mean": "running"}
        features = architecture.features and spectrum_defaults | architecture.features
        return {"network": architecture.network, "features": features}
    network = build_width_overrides(architecture.network, width) if width else {}
    network = _remove_memory(architecture, network) if condition.variant == NO_MEMORY else network
    network |= {"mask": condition.mask, "chunk": condition.chunk_frames} if condition.mask else {}
    network |= {"convolve_across": True} if condition.look_ahead in (CONVOLUTIONS, ALL) else {}
    features = {"mean": "utterance"} if condition.look_ahead in (NORMALISATION, ALL) else None
    return {"network": network, "features": features}


def build_recipe(config: ModelConfig, condition: Condition, width: int | None, steps: int | None) -> Settings:
    """Return the recipe for `condition`. If set, `steps` replaces early stopping with a fixed schedule."""
    names = (f"paper/{config.recipe_name}", f"regimes/{condition.regime}")
    overrides = {
        "model": {"init_args": _build_init_args(config, condition, width)},
        "seed_everything": condition.seed,
        "data": {"seed": condition.seed},
    }
    recipe = merge_settings(merge_recipes(find_recipe(f"recipes/{name}.yaml") for name in names), overrides)
    if not steps:
        return recipe
    network = config.architecture.network
    is_transformer = network["kind"] == "transformer"
    network = network | (build_width_overrides(network, width) if width else {})
    width = network.get("width") or width or (TRANSFORMER_WIDTH if is_transformer else DEFAULT_WIDTH)
    lr = BASE_LEARNING_RATE * math.sqrt(MIN_WIDTH / max(width, MIN_WIDTH))
    if is_transformer:  # at the rate of one layer, deep post-norm stacks collapse to a constant output
        lr /= network.get("layers", TRANSFORMER_LAYERS)
    lr *= FINE_TUNING_RATE_FACTOR if condition.regime == FINE_TUNED else 1
    batch_size = BASE_BATCH_SIZE * (1 if config.weights else max(width // MIN_WIDTH, 1))
    if config.architecture.phones == "untimed":  # autoregressive decoding time barely depends on batch size
        batch_size = max(batch_size, 3 * BASE_BATCH_SIZE)
    validation_count = min(max(steps // VALIDATION_INTERVAL_STEPS, MIN_VALIDATIONS), MAX_VALIDATIONS)
    fixed_schedule = {
        "model": {"init_args": {"optimiser": "muon", "schedule": "decay", "lr": lr, "weight_decay": 0.05}},
        "data": {"batch_size": min(batch_size, MAX_BATCH_SIZE)},
        "trainer": {
            "max_steps": steps,
            "max_epochs": -1,
            "val_check_interval": math.ceil(steps / validation_count),
            "check_val_every_n_epoch": None,
            "callbacks": [],
        },
    }
    return merge_settings(recipe, fixed_schedule)
