"""CC after `artzoo finetune` with its default settings, against the amount of a speaker's EMA.

    python benchmarks/data_amount.py CORPUS [-m MODEL ...] [--seconds 10 50 all] [-o FIGURE.png]

The split is by sentence number. Each cell is one fit to a random subset of the speaker's training sentences,
scored on the test sentences. A subset contains every smaller subset. Durations include silence.
"""

import argparse
from collections import defaultdict
from functools import cache, partial
from itertools import product

import numpy as np
from matplotlib.figure import Figure

import artzoo
from artzoo.cli.corpus_options import add_corpus_options, read_corpus_from_args
from artzoo.core.constants import FRAME_RATE
from artzoo.core.parallel import map_in_parallel
from artzoo.corpora.splits import split_by_number
from artzoo.training.finetuning import NoGainError
from artzoo.viz import save_figure

ALL_SECONDS = "all"
load_model = cache(artzoo.load)


def select_subset(utterances, seconds, seed):
    """Return the shuffled prefix of `utterances` whose duration is closest to `seconds`, and that duration."""
    shuffled = [utterances[index] for index in np.random.default_rng(seed).permutation(len(utterances))]
    durations = np.cumsum([len(utterance.load().track) / FRAME_RATE for utterance in shuffled])
    if seconds == ALL_SECONDS:
        return shuffled, durations[-1]
    if durations[-1] < 0.95 * seconds:
        raise ValueError(f"--seconds {seconds} exceeds the {durations[-1]:.0f} s of training utterances.")
    index = np.abs(durations - seconds).argmin()
    return shuffled[: index + 1], durations[index]


def measure_cell(utterances, args, cell):
    """Return the seconds of training EMA and the CC. A rejected fit has the initial model's CC."""
    name, speaker, seconds = cell
    own_utterances = [utterance for utterance in utterances if utterance.speaker == speaker]
    training, validation, test = split_by_number(own_utterances, args.sentence_pattern)
    model, duration = load_model(name), 0
    if seconds:
        subset, duration = select_subset(training, seconds, args.seed)
        try:
            model = artzoo.finetune(subset, model, sentence_pattern=args.sentence_pattern).model
        except NoGainError as error:
            print(f"{name}, {speaker}, {seconds} s: {error}")
    return duration, artzoo.evaluate(model, test if args.split == "test" else validation)["cc"]


def plot_curves(curves):
    """`curves[speaker][model]` lists (seconds, CC). The point at 0 s is drawn as a horizontal line."""
    figure = Figure(figsize=(4.2 * len(curves), 3.8), layout="constrained")
    grid = figure.subplots(1, len(curves), sharey=True, squeeze=False)[0]
    for axes, (speaker, speaker_curves) in zip(grid, curves.items(), strict=True):
        for name, ((_, initial_cc), *points) in speaker_curves.items():
            durations, scores = zip(*points, strict=True)
            (line,) = axes.plot(durations, scores, "o-", label=name)
            axes.axhline(initial_cc, color=line.get_color(), ls=":")
        axes.set(title=speaker, xscale="log", xlabel="seconds of EMA")
        axes.set_xticks(durations, [f"{duration:.0f}" for duration in durations])
        axes.minorticks_off()
        axes.grid(alpha=0.25)
    grid[0].set_ylabel("CC on unseen sentences")
    axes.plot([], [], ":", color="grey", label="not fine-tuned")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def parse_seconds(text):
    return text if text == ALL_SECONDS else int(text)


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_corpus_options(parser)
    parser.add_argument("-m", "--models", nargs="+", default=["w2v-aai", "sm-aai-600ms"])
    parser.add_argument("--seconds", nargs="+", type=parse_seconds, default=[10, 50, 240, ALL_SECONDS])
    parser.add_argument("--split", choices=("validation", "test"), default="test", help="the scored split")
    parser.add_argument("--seed", type=int, default=0, help="seed of the subsets")
    parser.add_argument("--jobs", type=int, help="number of worker processes")
    parser.add_argument("-o", "--output", help="path of the figure")
    args = parser.parse_args(argv)
    utterances = read_corpus_from_args(args)
    speakers, columns = sorted({utterance.speaker for utterance in utterances}), [0, *args.seconds]
    cells = list(product(args.models, speakers, columns))
    results = map_in_parallel(partial(measure_cell, utterances, args), cells, args.jobs)
    print(
        "| Model | Speaker |", " | ".join(f"{seconds} s" for seconds in columns).replace("all s", "all"), "|"
    )
    print("|---" * (len(columns) + 2) + "|")
    curves = defaultdict(partial(defaultdict, list))
    for (name, speaker, _), result in zip(cells, results, strict=True):
        if isinstance(result, Exception):
            raise result
        (points := curves[speaker][name]).append(result)
        if len(points) == len(columns):
            print(f"| `{name}` | `{speaker}` |", " | ".join(f"{cc:.3f}" for _, cc in points), "|", flush=True)
    if args.output:
        save_figure(plot_curves(curves), args.output, overwrite=True)


if __name__ == "__main__":
    main()
