"""Publishing to the Hub. Files are staged in an empty directory, so no other user file can be uploaded."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
import yaml

from artzoo.core.errors import InputError
from artzoo.core.filesystem import PathLike, read_text
from artzoo.zoo import catalogue, hub, model_card
from artzoo.zoo.catalogue import CatalogueEntry
from artzoo.zoo.checkpoint import CARD_FILE, CONFIG_FILE, WEIGHTS_FILE, write_checkpoint_files
from artzoo.zoo.hub import HubReference
from artzoo.zoo.loading import load_torch_model

ABSOLUTE_PATH = re.compile(r"""(?<![^\s`'"(=])(?:~[/\\]|/[^\s/]+/(?=\w)|[A-Za-z]:[/\\]|\\\\)[^\s`'")]+""")
SUMMARY_HEADING = "## At a glance"  # also identifies the summary in cards that were published earlier
LICENCE_DETAIL_KEYS = ("license_name", "license_link")
TAGS = ["articulatory-inversion", "electromagnetic-articulography", "speech"]


class Card(NamedTuple):
    metadata: dict[str, Any]  # the YAML front matter
    body: str


def _parse_repository(repo: str) -> HubReference:
    reference = HubReference.from_string(repo)
    if reference.directory or reference.revision:
        raise InputError(f"repo must be OWNER/REPO, with no directory or revision, got {repo!r}.")
    return reference


def _read_card(directory: Path) -> Card:
    """Return the card without the summary of an earlier publication."""
    card = read_text(path) if (path := directory / CARD_FILE).is_file() else ""
    if match := ABSOLUTE_PATH.search(card):  # users may edit the card
        raise InputError(f"{path} contains the absolute path {match[0]!r}. Remove it before publishing.")
    metadata, body = model_card.split_front_matter(card)
    return Card(metadata, body.partition(f"\n{SUMMARY_HEADING}\n")[0].strip())


def _render_hub_card(
    card: Card, summary: str, licence: str | None, reference: HubReference, requires_trust: bool = False
) -> str:
    """Keep the card's metadata, and add the library, the tags and, in place of the card's own, `licence`."""
    metadata, tags = dict(card.metadata), card.metadata.get("tags") or []
    if licence:
        metadata = {key: value for key, value in metadata.items() if key not in LICENCE_DETAIL_KEYS}
        metadata["license"] = licence.lower()
    tags = tags if isinstance(tags, list) else [tags]
    metadata |= {"library_name": "artzoo", "tags": tags + [tag for tag in TAGS if tag not in tags]}
    front_matter = f"---\n{yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True)}---"
    disclaimer = "" if "clinical" in card.body else model_card.DISCLAIMER
    arguments = f'"{reference}"' + ", trust_code=True" * requires_trust
    usage = f"```python\nimport artzoo\n\nmodel = artzoo.load({arguments})\n```"
    blocks = [front_matter, card.body, SUMMARY_HEADING, summary, disclaimer, usage]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _format_scores(scores: Mapping[str, object]) -> str:
    return ", ".join(f"{name} {score}" for name, score in scores.items()) or "not scored"


def _render_catalogue_card(card: Card, entries: Sequence[CatalogueEntry], reference: HubReference) -> str:
    fields = {"Data": "data", "Labels": "labels", "Terms": "licence"}
    values = {label: sorted({getattr(entry, key) for entry in entries}) for label, key in fields.items()}
    facts = "\n".join(f"- {label}: {'; '.join(distinct)}." for label, distinct in values.items())
    rows = [
        (
            f"`{entry.name}`",
            entry.input,
            model_card.format_latency(entry.latency),
            _format_scores(entry.scores),
        )
        for entry in entries
    ]
    table = model_card.format_markdown_table(("Name", "Input", "Latency", "CC on measured EMA"), rows)
    licence = entries[0].licence if len(values["Terms"]) == 1 else None
    return _render_hub_card(card, f"{facts}\n\n{table}", licence, reference)


def stage_model(
    source: PathLike, repo: str, directory: Path, licence: str | None, **load_options: Any
) -> None:
    """Write the files that `publish_model` uploads into `directory`."""
    reference, entry = _parse_repository(repo), catalogue.find_entry(source)
    if str(source).startswith(hub.HUB_SCHEME) or (entry and not entry.is_bundled):
        raise InputError(f"{source} is already on the Hub.")
    if entry and licence:
        raise InputError(f"--licence cannot be set for {entry.name}, which is under {entry.licence}.")
    model = load_torch_model(source, **load_options)
    if Path(encoder := model.architecture.network.get("pretrained") or "").is_absolute():
        raise InputError(
            f"{source}: its encoder is the local directory {encoder}. Upload the encoder, and set `pretrained` "
            f"in {CONFIG_FILE} to its Hub name."
        )
    card = _read_card(entry.directory if entry else Path(source))
    if entry:
        text = _render_catalogue_card(card, [entry], reference)
    else:
        terms = licence or model_card.format_licence(card.metadata) or "no licence is stated"
        summary = (
            f"- Data, labels and scores: {'as above' if card.body else 'not recorded'}.\n"
            f"- Latency: {model_card.format_latency(model.latency)}.\n"
            f"- Anatomy of the output in mm: {model.geometry.anatomy}.\n"
            f"- Terms: {terms}. Those of its data and initial weights apply."
        )
        requires_trust = "." in model.architecture.network["kind"]
        text = _render_hub_card(card, summary, licence, reference, requires_trust)
    tensors = [tensor for tensor in model.network.state_dict().values() if tensor.is_floating_point()]
    float16_is_lossless = all(torch.equal(tensor.half().to(tensor), tensor) for tensor in tensors)
    write_checkpoint_files(model, directory, text, torch.float16 if float16_is_lossless else torch.float32)
    hub.write_checksums(directory)


def publish_model(source: PathLike, repo: str, public: bool, licence: str | None, **load_options: Any) -> str:
    """Upload a checkpoint directory or a zoo model. Returns the pinned reference, which `load` accepts."""
    reference = _parse_repository(repo)
    with tempfile.TemporaryDirectory() as directory:
        stage_model(source, repo, Path(directory), licence, **load_options)
        return str(replace(reference, revision=hub.upload_directory(Path(directory), reference.repo, public)))


def stage_zoo(repo: str, directory: Path) -> dict[str, dict[str, str]]:
    """Write the files that `publish_zoo` uploads into `directory`. Returns the file hashes by family."""
    reference, hashes = _parse_repository(repo), {}
    if not (bundled := [entry for entry in catalogue.list_models() if entry.is_bundled]):
        raise InputError("This installation of artzoo has no bundled weights to publish.")
    for family in dict.fromkeys(entry.family for entry in bundled):
        entries = [entry for entry in bundled if entry.family == family]
        source, target = entries[0].directory, directory / family
        hashes[family] = hub.compute_file_hashes(source)
        if entries[0].sha256 and entries[0].sha256 != hashes[family]:
            raise InputError(f"{source}: SHA-256 does not match the catalogue.")
        target.mkdir()
        for filename in (CONFIG_FILE, WEIGHTS_FILE):
            shutil.copyfile(source / filename, target / filename)
        card = _render_catalogue_card(_read_card(source), entries, replace(reference, directory=family))
        (target / CARD_FILE).write_text(card, encoding="utf-8")
        hub.write_checksums(target)
    card = model_card.render_model_card(
        "The artzoo models", "Each directory has one checkpoint and its card."
    )
    card = _render_catalogue_card(
        Card({}, card.strip()), bundled, replace(reference, directory=bundled[0].family)
    )
    (directory / CARD_FILE).write_text(card, encoding="utf-8")
    return hashes


def publish_zoo(repo: str) -> list[str]:
    """Upload all bundled weights to one public repository and pin them in the catalogue. Returns the pins."""
    reference = _parse_repository(repo)
    if not os.access(catalogue.CATALOGUE_PATH.parent, os.W_OK):
        raise PermissionError(f"{catalogue.CATALOGUE_PATH} is not writable. Run this in a clone of artzoo.")
    with tempfile.TemporaryDirectory() as directory:
        hashes = stage_zoo(repo, Path(directory))
        commit = hub.upload_directory(Path(directory), reference.repo, public=True)
    pins = {family: str(HubReference(reference.repo, family, commit)) for family in hashes}
    catalogue.update_catalogue({family: {"hub": pins[family], "sha256": hashes[family]} for family in pins})
    return list(pins.values())
