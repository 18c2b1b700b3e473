"""Fit the teacher, `w2v-aai`, to the training sentences of a corpus of measured EMA."""

import argparse
import sys
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from artzoo.audio.augmentation import read_acoustics
from artzoo.core.errors import InputError
from artzoo.core.exit_status import run_with_exit_status
from artzoo.corpora import read_corpus
from artzoo.corpora.loading import load_utterances
from artzoo.corpora.splits import split_by_number
from artzoo.models import Architecture, build_model
from artzoo.networks.encoder_head import EncoderHead
from artzoo.pretraining.speech_corpus import find_utterances
from artzoo.pretraining.teacher import TeacherConfig, encode_examples, expand_examples, fit_teacher
from artzoo.pretraining.teacher_data import (
    PRIOR_HEAD,
    build_measured_examples,
    exclude_sentences,
    sample_prior_examples,
)
from artzoo.synchronisation import synchronise_utterances
from artzoo.zoo.checkpoint import check_replaceable, save_checkpoint
from artzoo.zoo.model_card import render_model_card

NETWORK = {"kind": "encoder", "smoothing": 2.0, "adapter_width": 256}
WINDOW_SECONDS = 12


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m artzoo.pretraining",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("ema", type=Path, help="measured EMA; sentence numbers that end in 0 or 5 are not used")
    add("-o", "--output", type=Path, required=True, help="the checkpoint directory to write or replace")
    add("--speech", nargs="+", type=Path, required=True, help="transcribed speech, for the phonetic prior")
    add("--held-out", type=Path, help="a corpus whose validation and test sentences, by text, are not used")
    add("--minutes", type=float, default=25, help="duration of --speech to use")
    add("--offset-ms", type=float, help="added to the EMA's times, instead of a stated or estimated offset")
    add("--acoustics", type=Path, help="directory with rooms/train and noise/train, for augmentation")
    add(
        "--whisper", nargs="+", type=int, default=[3, 5, 7, 8], metavar="LAYER", help="encoder layers to read"
    )
    add("--copies", type=int, default=1, help="augmented copies of the EMA's audio")
    add("--steps", type=int, default=TeacherConfig.steps, help="training steps of the adapter")
    add("--batch-size", type=int, default=TeacherConfig.batch_size, help="crops in each step")
    add("--device", default="cpu", help="torch device")
    add("--encoder", help="directory with the encoder, instead of the Hub")
    add("--bfloat16", action="store_true", help="run the encoder in bfloat16")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    args = _build_parser().parse_args(argv)
    check_replaceable(args.output)
    if not (args.minutes > 0 and args.steps >= 20 and args.copies >= 0):
        raise InputError("--minutes must be positive, --steps at least 20 and --copies at least 0.")
    torch.manual_seed(0)
    rng, acoustics = np.random.default_rng(0), args.acoustics and read_acoustics(args.acoustics)
    utterances = split_by_number(read_corpus(args.ema, {"offset_ms": args.offset_ms}))[0]
    if args.held_out:
        _, validation, test = split_by_number(read_corpus(args.held_out))
        utterances = exclude_sentences(utterances, validation + test)
    groups = groupby(
        load_utterances(synchronise_utterances(utterances)[0]), lambda item: item.utterance.speaker
    )
    speakers = [
        build_measured_examples(list(items), head) for head, (_, items) in enumerate(groups, PRIOR_HEAD + 1)
    ]
    if not (prior := list(sample_prior_examples(find_utterances(args.speech), args.minutes, rng))):
        raise InputError(f"--speech {args.speech[0]}: no utterance has a usable transcript or timed phones.")
    settings = NETWORK | {"whisper": args.whisper}
    model = build_model(Architecture(settings | {"folder": args.encoder}, {"kind": "waveform"}))
    model.architecture = Architecture(settings, {"kind": "waveform"}, window_seconds=WINDOW_SECONDS)
    assert isinstance(network := model.to(args.device).eval().network, EncoderHead)
    if args.bfloat16:
        network.use_bfloat16()
    examples = tqdm(expand_examples(speakers, prior, args.copies, rng, acoustics), "Encoding", disable=None)
    fit_teacher(network, encode_examples(network, examples), TeacherConfig(args.steps, args.batch_size))
    training = [
        f"Measured EMA: {len(utterances)} utterances of {len(speakers)} speakers.",
        f"Phonetic prior: {len(prior)} utterances of model-labelled speech.",
    ]
    card = render_model_card(
        args.output.name, "An adapter on the encoder of Whisper small.", training=training
    )
    save_checkpoint(model, args.output, card, overwrite=True)


if __name__ == "__main__":
    sys.exit(run_with_exit_status(main))
