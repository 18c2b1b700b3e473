"""Visualisation of trajectories: plots, attention weights and vocal tract animations."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from artzoo.viz.animation import animate
    from artzoo.viz.attention import plot_attention
    from artzoo.viz.channels import plot_channels
    from artzoo.viz.figures import save_figure
    from artzoo.viz.plot import plot_trajectory
    from artzoo.viz.vowel_space import plot_vowel_space

__all__ = ["animate", "plot_attention", "plot_channels", "plot_trajectory", "plot_vowel_space", "save_figure"]

# Imported on first access, so that the vocal tract geometry does not import matplotlib or torch.
_LAZY_IMPORTS = {
    "animation": ["animate"],
    "attention": ["plot_attention"],
    "channels": ["plot_channels"],
    "figures": ["save_figure"],
    "plot": ["plot_trajectory"],
    "vowel_space": ["plot_vowel_space"],
}
__getattr__, __dir__, _ = lazy_loader.attach(__name__, submod_attrs=_LAZY_IMPORTS)
