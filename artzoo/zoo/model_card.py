"""The model card template. Cards may be published, so they must not contain paths or speaker names."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import yaml
from tabulate import tabulate

from artzoo.core.errors import InputError, format_single_line
from artzoo.zoo.catalogue import CatalogueEntry

CARD_ERROR = "README.md: the front matter must be a YAML mapping"
DISCLAIMER = "Its output is an estimate, not a clinical measurement."
TEACHER_CREDIT = "The teacher is fitted to measured EMA from USC-TIMIT (Narayanan et al. 2014, CC BY 4.0)."


def render_model_card(
    title: str, description: str = "", *, training: Sequence[str] = (), scores: str = "", terms: str = ""
) -> str:
    """Return the README.md of a checkpoint. Empty sections are omitted.

    Args:
        title: Model name.
        description: Markdown that follows the standard introduction and disclaimer.
        training: One list item each for the data, labels, initial weights and so on.
        scores: Markdown for the "Scores" section.
        terms: Markdown for the "Terms" section.
    """
    blocks = [
        f"# {title}",
        "Estimates the movement of lips, jaw and tongue: 12 channels at 100 Hz. Open it with `artzoo.load`.\n"
        + DISCLAIMER,
        description,
    ]
    sections = {"Training": "\n".join(f"- {item}" for item in training), "Scores": scores, "Terms": terms}
    blocks += [f"## {heading}\n\n{body}" for heading, body in sections.items() if body]
    return "\n\n".join(filter(None, blocks)) + "\n"


def describe_entry(entry: CatalogueEntry) -> str:
    """Return a noun phrase with the name, licence and training data of a zoo model."""
    return f"`{entry.name}` ({entry.licence}), trained on {entry.data} ({entry.labels})"


def format_latency(seconds: float | None) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds and math.isfinite(seconds) else "utterance"


def format_markdown_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return tabulate(rows, headers, tablefmt="github", disable_numparse=True)


def split_front_matter(card: str) -> tuple[dict[str, Any], str]:
    """Return a card's YAML metadata and its Markdown. Raises InputError if the metadata is not a mapping."""
    if not (match := re.match(r"(?s)\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)", card)):
        return {}, card
    try:
        metadata = yaml.safe_load(match[1] or "") or {}
    except yaml.YAMLError as error:
        raise InputError(f"{CARD_ERROR}: {format_single_line(error)}") from error
    if not isinstance(metadata, dict):
        raise InputError(f"{CARD_ERROR}, got {metadata!r}.")
    return metadata, card[match.end() :]


def format_licence(metadata: Mapping[str, Any]) -> str:
    """Return the licence that a card's metadata states, or ""."""
    licence = metadata.get("license_name") or metadata.get("license") or ""
    return ", ".join(map(str, licence)) if isinstance(licence, list) else str(licence)


def strip_front_matter(card: str) -> str:
    """Return a card's Markdown for quotation in another card, with any licence from its metadata."""
    try:
        metadata, body = split_front_matter(card)
    except InputError:
        return card
    licence = format_licence(metadata)
    return body if licence.lower() in body.lower() else f"{body.rstrip()}\n\nLicence: {licence}.\n"
