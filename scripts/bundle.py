"""Bundle and score trained weights, then regenerate the model cards and the documentation's tables.

    python scripts/bundle.py EMA runs/sm-aai runs/t-aai ...

EMA contains usc-timit/, mocha/, english/ and mandarin/. Each run directory is named after its family
and has the checkpoint at its top level or in model/. With no runs, only cards and tables are regenerated.
"""

import argparse
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from cards import EVALUATION_SETS, HEADLINE_SETS, render_bundled_card, replace_tables

from artzoo.core.constants import SAMPLE_RATE
from artzoo.core.filesystem import read_text, write_text
from artzoo.core.geometry import TYPICAL_ADULT
from artzoo.corpora import read_corpus
from artzoo.corpora.loading import load_utterances
from artzoo.corpora.overlap import compute_training_hashes
from artzoo.corpora.splits import split_by_number
from artzoo.evaluation import evaluate
from artzoo.networks.features import Spectrum
from artzoo.pretraining.teacher_data import exclude_sentences
from artzoo.zoo.catalogue import PACKAGE_DIRECTORY, read_weight_sets, update_catalogue
from artzoo.zoo.checkpoint import CARD_FILE, load_checkpoint, save_checkpoint
from artzoo.zoo.hub import compute_file_hashes

CALIBRATION_STRIDE = 5  # utterances


@cache
def read_evaluation_set(ema_directory, name):
    evaluation_set = EVALUATION_SETS[name]
    paths = sorted(ema_directory.glob(evaluation_set.directory_pattern))
    utterances = [u for path in paths for u in read_corpus(path, {"offset_ms": evaluation_set.offset_ms})]
    utterances = split_by_number(utterances)[2] if evaluation_set.is_split else utterances
    return [replace(utterance, load=cache(utterance.load)) for utterance in utterances]


@cache
def read_teacher_utterances(ema_directory):
    _, validation, test = split_by_number(read_corpus(ema_directory / "mocha"))
    training = split_by_number(read_corpus(ema_directory / "usc-timit"))[0]
    return exclude_sentences(training, validation + test)


def standardise_output(model, utterances):
    """Scale each channel to an SD of 1 in speech. A fit by MSE shrinks movements, so closures fall short."""
    items = load_utterances(utterances[::CALIBRATION_STRIDE])
    speech = [
        model.predict(i.recording.audio, SAMPLE_RATE, phones=i.recording.phones).values[i.span] for i in items
    ]
    sd, head = torch.from_numpy(np.concatenate(speech).std(axis=0)), model.network.head
    head.weight.data /= sd[:, None]
    head.bias.data /= sd


def bundle_run(run_directory, ema_directory):
    record = read_weight_sets()[run_directory.name]
    directory = PACKAGE_DIRECTORY / record["bundled"]
    model = load_checkpoint(run_directory / "model" if (run_directory / "model").is_dir() else run_directory)
    model.geometry = TYPICAL_ADULT
    utterances = read_teacher_utterances(ema_directory)
    model.training_hashes = compute_training_hashes(utterances)  # a student inherits them through its labels
    if isinstance(model.features, Spectrum):  # the teacher's fit has already standardised its output
        standardise_output(model, utterances)
    save_checkpoint(model, directory, overwrite=True, dtype=torch.float16)
    for variant in record["names"].values():
        model = load_checkpoint(directory, network={"chunk": variant["chunk"]} if "chunk" in variant else {})
        reports = {
            name: evaluate(model, read_evaluation_set(ema_directory, name))
            for name, evaluation_set in EVALUATION_SETS.items()
            if evaluation_set.has_phones or not model.architecture.phones
        }
        variant["scores"] = {name: round(report["cc"], 3) for name, report in reports.items()}
        variant["intervals"] = {
            name: [round(x, 3) for x in reports[name]["cc_interval"]] for name in HEADLINE_SETS
        }
    # The `hub` key is deleted because it pins the previous weights.
    update_catalogue({run_directory.name: record | {"sha256": compute_file_hashes(directory), "hub": None}})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ema", type=Path)
    parser.add_argument("runs", nargs="*", type=Path)
    args, weight_sets = parser.parse_args(), read_weight_sets()
    if unknown := [run for run in args.runs if run.name not in weight_sets]:
        parser.error(f"{unknown[0]} must be named after one of {', '.join(weight_sets)}")
    for run_directory in args.runs:
        bundle_run(run_directory, args.ema)
    for family, record in weight_sets.items():
        write_text(PACKAGE_DIRECTORY / record["bundled"] / CARD_FILE, render_bundled_card(family))
    for page in (PACKAGE_DIRECTORY.parent / name for name in ("README.md", "docs/models.md")):
        write_text(page, replace_tables(read_text(page)))


if __name__ == "__main__":
    main()
