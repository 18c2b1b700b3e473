"""The model card of a fine-tuned model. It must not contain paths, speaker names or utterance names."""

from collections.abc import Mapping
from typing import Any

from artzoo.core.filesystem import read_text
from artzoo.models import Model
from artzoo.training.finetuning.comparison import STAGES
from artzoo.zoo import model_card
from artzoo.zoo.catalogue import find_entry
from artzoo.zoo.checkpoint import CARD_FILE
from artzoo.zoo.hub import HUB_SCHEME

METHODS = {"head": "the last layer, in closed form", "network": "every trainable layer"}
SPLIT_TEMPLATE = "{seconds:.0f} s of speech (utterances: {utterances}, sentences: {sentences})"


def describe_method(report: Mapping[str, Any]) -> list[str]:
    """Return sentences on the method, the data and any bias in the scores."""
    training, held_out = (SPLIT_TEMPLATE.format(**report[split]) for split in ("fitted", "held_out"))
    lines = [
        f"Fitted {METHODS[report['method']]}, to measured EMA: {training}.",
        f"Scored on {held_out}, held out and used only to accept or reject the result.",
    ]
    if report["offset_ms"]:
        lines.append(
            f"The EMA was synchronised with the audio by adding {report['offset_ms']:g} ms to its times."
        )
    if not report["sentences_known"]:
        lines.append(
            "No text or --sentence-pattern identifies sentences, so repetitions may inflate the scores."
        )
    if report["refitted"]:
        lines.append("The model was then refitted to all utterances. The scores are those of the first fit.")
    if report["start_adapted"]:
        lines.append(
            "The initial model was fine-tuned. If it trained on these sentences, both scores are inflated."
        )
    if report["after_dtw"]:
        lines.append("Scored after DTW, which removes timing error, so CC is inflated.")
    if report["not_adapted"]:
        lines.append(f"Not measured, so not adapted: {' '.join(report['not_adapted'])}.")
    return lines


def _describe_initial_model(model: Model) -> str:
    entry = find_entry(model.name)
    if entry and (model.directory == entry.directory.resolve() or not entry.is_bundled):
        return f"{model_card.describe_entry(entry)}. {model_card.TEACHER_CREDIT}"
    if model.name.startswith(HUB_SCHEME):
        return f"`{model.name}`, whose card on the Hub states its data and terms."
    path = model.directory and model.directory / CARD_FILE
    card = model_card.strip_front_matter(read_text(path)) if path and path.is_file() else ""
    # Titles are omitted because they may contain a directory name.
    if not (body := "\n".join(line for line in card.splitlines() if not line.startswith("# ")).strip()):
        return "a model with no card. Its training data and terms are not recorded."
    return "a model with this card:\n\n" + "\n".join(f"> {line}".rstrip() for line in body.splitlines())


def render_finetuned_card(initial_model: Model, report: Mapping[str, Any]) -> str:
    rows = [(stage, f"{report[stage]['cc']:.3f}", f"{report[stage]['rmse_mm']:.2f}") for stage in STAGES]
    return model_card.render_model_card(
        "A fine-tuned artzoo model",
        "It is adapted to one speaker: `in_mm()` returns that speaker's sensor positions.",
        training=describe_method(report),
        scores=model_card.format_markdown_table(("Held out", "CC", "RMSE (mm)"), rows),
        terms=f"The initial weights are those of {_describe_initial_model(initial_model)}\n\n"
        "The terms of those weights, and of the speaker's recordings, also apply to this model.",
    )
