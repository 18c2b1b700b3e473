"""Retraining and scoring the whole zoo on one corpus of measured EMA."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from graphlib import TopologicalSorter
from itertools import chain, islice
from pathlib import Path
from typing import Any

from artzoo.core.errors import InputError, format_suggestion
from artzoo.core.filesystem import atomic_write, get_cache_directory, load_or_create_plan, write_json
from artzoo.corpora.loading import read_each
from artzoo.corpora.preprocessing.validation import validate_recordings
from artzoo.evaluation import evaluate
from artzoo.metrics import flatten_intervals
from artzoo.synchronisation import synchronise_utterances
from artzoo.training.callbacks import CONFIG_FILE
from artzoo.training.datamodule import ArticulatoryData
from artzoo.training.module import MODEL_DIRECTORY
from artzoo.training.recipes import RESOURCE_ROOT, Settings, merge_recipes, merge_settings, read_recipe
from artzoo.training.runner import RunConfig, run_training
from artzoo.zoo.catalogue import CatalogueEntry, list_models
from artzoo.zoo.checkpoint import load_checkpoint, save_checkpoint
from artzoo.zoo.loading import load
from artzoo.zoo.model_card import render_model_card

PLAN_FILE, RESULTS_FILE = "retrain.json", "results.csv"


@dataclass(frozen=True)
class Plan:
    """The settings that determine the results. Resuming requires an identical plan."""

    corpus: str = "spire"
    speakers: list[str] | None = None
    sentence_pattern: str | None = None
    sensors: dict[str, Any] | str | None = None
    steps: int | None = None
    changes: Settings = field(default_factory=dict)  # overrides of every recipe

    @property
    def data_settings(self) -> Settings:
        """One split for all models, regardless of their recipes."""
        source = {key: getattr(self, key) for key in ("corpus", "speakers", "sentence_pattern", "sensors")}
        return source | {"fractions": [0.8, 0.1, 0.1], "seed": 0, "held_out": None, "split_by": "sentence"}


def _find_family_recipe(family: str) -> Path | None:
    path = RESOURCE_ROOT / next(entry.recipe for entry in list_models() if entry.family == family)
    return path if path.suffix == ".yaml" else None


def _find_parent_entry(family: str) -> CatalogueEntry | None:
    """Return the zoo entry that the family's recipe names in `init_from`."""
    recipe = _find_family_recipe(family)
    name = recipe and read_recipe(recipe)["model"].get("init_args", {}).get("init_from")
    return next((entry for entry in list_models() if entry.name == name), None)


def resolve_training_order(models: Sequence[str] = ()) -> list[str]:
    """Return the families of `models` (default: all) and their `init_from` parents, parents first."""
    families = {name: entry.family for entry in list_models() for name in (entry.family, entry.name)}
    for name in models:
        if name not in families:
            raise InputError(f"The zoo has no model {name!r}.{format_suggestion(name, families)}")
    queue = [families[name] for name in models or families]
    parents: dict[str, list[str]] = {}
    for family in queue:
        if family not in parents:
            parents[family] = [parent.family] if (parent := _find_parent_entry(family)) else []
            queue += parents[family]
    return list(TopologicalSorter(parents).static_order())


def _build_result_row(report: dict[str, Any]) -> dict[str, Any]:
    scores = flatten_intervals(report, ("cc", "rmse", "rmse_mm"))
    scores["length_ratio"] = report.get("length_ratio")
    counts = {"utterances": report["utterances"], "skipped": len(report["skipped"])}
    rounded = {key: value and round(value, 4) for key, value in scores.items()}
    return {"model": report["model"]} | rounded | counts


class Retraining:
    """Writes a run directory per family, and a report per model under `scores/` that marks it complete."""

    def __init__(self, plan: Plan, directory: Path, wandb: bool = True, encoder: str | None = None) -> None:
        self.plan, self.directory, self.wandb, self.encoder = plan, directory, wandb, encoder
        if directory.exists() and any(directory.iterdir()):  # fail before the corpus is downloaded
            load_or_create_plan(directory / PLAN_FILE, asdict(plan))
        self.splits = ArticulatoryData(**plan.data_settings).split_utterances()
        pseudo_labelled = [u for part in self.splits.values() for u in part if u.labelled_by]
        validate_recordings(read_each(pseudo_labelled[:1] or self.splits["test"], lambda u: u.load()))
        if not all(self.splits.values()):
            raise InputError(f"{plan.corpus}: too few sentences for training, validation and test splits.")
        utterances = chain.from_iterable(self.splits.values())
        corrected = iter(synchronise_utterances(utterances, get_cache_directory() / "features")[0])
        self.splits = {split: list(islice(corrected, len(items))) for split, items in self.splits.items()}
        load_or_create_plan(directory / PLAN_FILE, asdict(plan))

    def _get_report_path(self, entry: CatalogueEntry) -> Path:
        return self.directory / "scores" / f"{entry.name}.json"

    def _build_run_config(self, family: str, recipe: Path) -> RunConfig:
        run, wandb = self.directory / family, {"wandb": self.wandb}
        if (run / CONFIG_FILE).is_file():
            return RunConfig(merge_recipes([run / CONFIG_FILE]) | wandb, family, run_directory=run)
        settings = merge_recipes([recipe])
        if not Path(settings["data"].get("acoustics") or "").is_dir():
            del settings["data"]["acoustics"]  # rooms and noises are simulated instead
        settings = merge_settings(settings, self.plan.changes)
        trainer = {"devices": 1} | ({"max_steps": self.plan.steps} if self.plan.steps else {})
        settings = merge_settings(settings, {"data": self.plan.data_settings, "trainer": trainer} | wandb)
        if parent := _find_parent_entry(family):
            if not self._get_report_path(parent).is_file():
                raise InputError(f"{family} is initialised from {parent.family}, which has not been trained.")
            init_from = self.directory / parent.family / MODEL_DIRECTORY
            settings["model"]["init_args"]["init_from"] = str(init_from)
        return RunConfig(settings, family, output=run)

    def train_and_score(self, family: str) -> None:
        from artzoo.training.finetuning.head import fit_head

        entries = [e for e in list_models() if e.family == family and not self._get_report_path(e).is_file()]
        if not entries:
            return
        model_directory = self.directory / family / MODEL_DIRECTORY
        if recipe := _find_family_recipe(family):
            run_training(self._build_run_config(family, recipe))
        elif not model_directory.is_dir():
            model = fit_head(load(family, encoder=self.encoder), self.splits["train"])
            training = [f"The zoo's `{family}`, with its output layer refitted to measured EMA."]
            save_checkpoint(model, model_directory, render_model_card(family, training=training))
        for entry in entries:
            network: Settings = {"chunk": entry.chunk} if entry.chunk else {}
            network |= {"folder": self.encoder} if self.encoder and not recipe else {}
            model = load_checkpoint(model_directory, network=network)
            model.name = entry.name
            report = evaluate(model, self.splits["test"], self.plan.sentence_pattern)
            write_json(self._get_report_path(entry), report)
            self._write_results()

    def read_results(self) -> list[dict[str, Any]]:
        """Return one row per scored model."""
        paths = map(self._get_report_path, list_models())
        return [_build_result_row(json.loads(path.read_bytes())) for path in paths if path.is_file()]

    def _write_results(self) -> None:
        rows = self.read_results()
        csv.writer(text := io.StringIO()).writerows([list(rows[0]), *(row.values() for row in rows)])
        with atomic_write(self.directory / RESULTS_FILE) as path:
            path.write_bytes(text.getvalue().encode())
