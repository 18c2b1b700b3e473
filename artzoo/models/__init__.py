"""Models: a feature extractor, a network and a geometry behind `predict` and `stream`."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from artzoo.models.architecture import Architecture
    from artzoo.models.base import Model
    from artzoo.models.building import build_model
    from artzoo.models.predictor import Predictor

__all__ = ["Architecture", "Model", "Predictor", "build_model"]

# Imported on first access, so that ONNX models do not import torch.
_LAZY_IMPORTS = {
    "architecture": ["Architecture"],
    "base": ["Model"],
    "building": ["build_model"],
    "predictor": ["Predictor"],
}
__getattr__, __dir__, _ = lazy_loader.attach(__name__, submod_attrs=_LAZY_IMPORTS)
