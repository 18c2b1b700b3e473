"""Matplotlib figures without a GUI backend, and their export."""

import io

from matplotlib.figure import Figure

from artzoo.core.filesystem import PathLike
from artzoo.viz.provenance import DIGEST_PLACEHOLDER, check_output, write_with_digest

METADATA_KEYS = {".png": "Software", ".svg": "Creator", ".pdf": "Creator"}
DPI = 130


class NotebookFigure(Figure):
    """A figure that displays in notebooks without pyplot, whose global registry would retain it."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def save_figure(figure: Figure, path: PathLike, overwrite: bool = False) -> None:
    """Save `figure` as .png, .svg or .pdf. Without `overwrite`, replace only an unmodified artzoo figure."""
    suffix = check_output(path, METADATA_KEYS, overwrite)
    with write_with_digest(path) as temporary_path:
        figure.savefig(temporary_path, dpi=DPI, metadata={METADATA_KEYS[suffix]: DIGEST_PLACEHOLDER})
