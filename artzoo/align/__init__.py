"""Forced alignment. `align` loads lazily, so that `align.transcripts` does not import pocketsphinx."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"aligner": ["align"]})
