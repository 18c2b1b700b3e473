"""Construction of a torch model from its architecture."""

from dataclasses import replace

from artzoo.core.errors import InputError
from artzoo.core.phones import PHONES
from artzoo.models.architecture import Architecture
from artzoo.models.autoregressive import AutoregressiveModel
from artzoo.models.base import Model
from artzoo.models.streaming import StreamingModel
from artzoo.models.windowing import WindowedPredictor
from artzoo.networks import Network, build_network, describe_network, get_constructor_arguments
from artzoo.networks.features import build_features


class WindowedModel(Model, WindowedPredictor):
    """A torch model that requires the whole utterance."""


def build_model(architecture: Architecture, network: Network | None = None) -> Model:
    """Return a model of the subclass that `architecture` requires.

    Args:
        architecture: The features, phones and network settings.
        network: An instance to use, with its weights, in place of `architecture.network`.
    """
    features = build_features(**architecture.features) if architecture.features else None
    input_size = (features.size if features else 0) + (len(PHONES) if architecture.phones else 0)
    if network is None:
        network = build_network(input_size, **architecture.network)
        architecture = replace(architecture, network={**architecture.network, **network.pinned_settings})
    elif (inputs := get_constructor_arguments(network).get("inputs", input_size)) != input_size:
        raise InputError(f"network has inputs={inputs}, but each frame has {input_size} input values.")
    else:
        architecture = replace(architecture, network=describe_network(network))
    if architecture.phones == "untimed":
        return AutoregressiveModel(architecture, features, network)
    is_causal = network.chunk and features and features.causal
    if is_causal and not architecture.phones and not architecture.zero_phase_hz:
        return StreamingModel(architecture, features, network)
    return WindowedModel(architecture, features, network)
