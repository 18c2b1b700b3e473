"""The papers' training regimes: which speakers are trained on, and from which weights."""

from collections.abc import Collection
from typing import Literal

from artzoo.core.errors import InputError

Regime = Literal["generic", "subject-dependent", "fine-tuned", "leave-one-speaker-out"]
REQUIREMENTS = {
    "generic": "more than one speaker and no data.held_out",
    "subject-dependent": "one speaker, as in --data.speakers '[NAME]', and no model.init_from",
    "fine-tuned": "one speaker, as in --data.speakers '[NAME]', and --model.init_from NAME_OR_DIRECTORY",
    "leave-one-speaker-out": "a held-out speaker, as in --data.held_out '[NAME]'",
}


def resolve_regime(
    requested: Regime | None, speakers: Collection[str], held_out: Collection[str], init_from: str | None
) -> Regime:
    """Return the regime that the settings imply, which must equal `requested` if that is given."""
    actual: Regime = "leave-one-speaker-out" if held_out else "generic"
    if not held_out and len(speakers) == 1:
        actual = "fine-tuned" if init_from else "subject-dependent"
    if requested and requested != actual:
        raise InputError(f"regime {requested} requires {REQUIREMENTS[requested]}, but this run is {actual}.")
    return actual
