"""Agreement of each token measure from audio with the same measure from EMA, as a Markdown table.

    python benchmarks/measures.py CORPUS [-m MODEL ...] [--split validation] [--speaker NAME ...]

CORPUS is measured EMA with phone labels, whose stems end in the sentence number. MODEL is a name or a checkpoint
directory. Both sides of a comparison use the corpus's labels. Each cell has one value per speaker.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd

import artzoo
from artzoo.core.constants import SAMPLE_RATE
from artzoo.core.phones import VOWELS
from artzoo.corpora import read_corpus
from artzoo.corpora.splits import split_by_number
from artzoo.zoo.model_card import format_markdown_table

SPLITS = ("train", "validation", "test")
MIN_TOKENS = 5  # of a vowel, for its mean


def build_table(trajectories, recordings):
    table = pd.DataFrame(
        token
        for trajectory, recording in zip(trajectories, recordings, strict=True)
        for token in artzoo.measure_tokens(trajectory, recording.phones, speaker=trajectories)
    )
    return table.assign(plateau=table.release_time - table.target_time)


def correlate_tokens(column, estimated, measured, within=None):
    """Return Pearson's r, after subtracting the mean of each group of the column `within`."""
    pair = pd.DataFrame({"estimated": estimated[column], "measured": measured[column]}).dropna()
    pair = pair - pair.groupby(measured[within]).transform("mean") if within else pair
    return f"{pair.estimated.corr(pair.measured):.2f}"


def correlate_means(column, estimated, measured):
    is_frequent = measured.groupby("phone").phone.transform("size") >= MIN_TOKENS
    return correlate_tokens(
        column, *(table[is_frequent].groupby("phone")[[column]].mean() for table in (estimated, measured))
    )


def compute_median_error(column, estimated, measured):
    return f"{1000 * (estimated[column] - measured[column]).abs().median():.0f}"


def compute_midpoint_error(column, estimated, measured):
    midpoints = ((measured.start + measured.end) / 2).where(estimated[column].notna())
    return compute_median_error(column, {column: midpoints}, measured)


def compute_coverage(column, estimated, measured):
    return f"{100 * (estimated[column] + measured[column]).notna().mean():.0f}"


def compute_ratio(column, estimated, measured):
    return f"{(estimated[column] / measured[column]).median():.2f}"


def compute_sd_ratio(column, estimated, measured):
    return f"{estimated[column].std() / measured[column].std():.2f}"


VOWEL, CONSONANT = f"phone in {sorted(VOWELS)}", "articulator.notna()"
MAXIMUM = "max_constriction_time"
VOWEL_COLUMNS = {
    "TBy_mid": "height",
    "TBx_mid": "frontness",
    "TDy_mid": "dorsum height",
    "TTy_mid": "tip height",
    "Jawy_mid": "jaw height",
    "TMCD_mid": "distance to the palate",
    "LA_mid": "lip aperture",
    "LP_mid": "lip protrusion",
}
# Heading: rows of (label, token query, column, statistic).
SECTIONS = {
    "Vowel tokens: r": [
        (f"{label}, `{name}`", VOWEL, name, correlate_tokens) for name, label in VOWEL_COLUMNS.items()
    ],
    "Means of each vowel: r": [
        (f"`{name}`", VOWEL, name, correlate_means) for name in ("TBy_mid", "TBx_mid")
    ],
    "Tokens of the same vowel: r": [
        (f"`{name}`", VOWEL, name, partial(correlate_tokens, within="phone"))
        for name in ("TBy_mid", "TBx_mid")
    ],
    "Consonant landmarks: median error in ms": [
        (f"`{MAXIMUM}`", CONSONANT, MAXIMUM, compute_median_error),
        *(
            (f"the same, {name} only", f"articulator == '{name}'", MAXIMUM, compute_median_error)
            for name in ("LL", "TT", "TD")
        ),
        ("baseline: the phone's midpoint", CONSONANT, MAXIMUM, compute_midpoint_error),
        *(
            (f"`{name}_time`", CONSONANT, f"{name}_time", compute_median_error)
            for name in ("onset", "target", "release", "offset")
        ),
        ("% of consonants with a maximum in both", CONSONANT, MAXIMUM, compute_coverage),
    ],
    "Consonants of the same articulator: r": [
        (label, CONSONANT, name, partial(correlate_tokens, within="articulator"))
        for name, label in (
            ("amplitude", "`amplitude`"),
            ("peak_velocity", "`peak_velocity`"),
            ("plateau", "plateau, target to release"),
        )
    ],
    "Size: ratio of estimate to EMA": [
        *((f"`{name}`, median", CONSONANT, name, compute_ratio) for name in ("amplitude", "peak_velocity")),
        *((f"SD of `{name}` in vowels", VOWEL, name, compute_sd_ratio) for name in ("TBy_mid", "TBx_mid")),
    ],
}


def format_cell(query, column, statistic, estimated_tables, measured_tables):
    masks = [table.eval(query) for table in measured_tables]
    triples = zip(estimated_tables, measured_tables, masks, strict=True)
    return " / ".join(
        statistic(column, estimated[mask], measured[mask]) for estimated, measured, mask in triples
    )


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus")
    parser.add_argument("-m", "--model", action="append", help="repeatable; default: t-aai")
    parser.add_argument("--split", choices=SPLITS, default="test")
    parser.add_argument("--speaker", action="append", default=[], help="repeatable; default: all")
    args = parser.parse_args(argv)
    speakers = {}
    for utterance in split_by_number(read_corpus(args.corpus, speakers=args.speaker))[
        SPLITS.index(args.split)
    ]:
        speakers.setdefault(utterance.speaker, []).append(utterance.load())
    measured = [
        build_table([artzoo.Trajectory(item.track, units="mm") for item in recordings], recordings)
        for recordings in speakers.values()
    ]
    estimated = {}
    for name in args.model or ["t-aai"]:
        model = artzoo.load(name)
        estimated[f"`{name}`"] = [
            build_table(
                [model.predict(item.audio, SAMPLE_RATE, phones=item.phones) for item in recordings],
                recordings,
            )
            for recordings in speakers.values()
        ]
    rows = []
    for heading, measures in SECTIONS.items():
        rows.append([f"**{heading}**", *[""] * len(estimated)])
        for label, *measure in measures:
            rows.append([label, *(format_cell(*measure, tables, measured) for tables in estimated.values())])
    counts = (
        " / ".join(str(np.sum(table.eval(query))) for table in measured) for query in (VOWEL, CONSONANT)
    )
    print(f"Cells are {' / '.join(speakers)}, on {' vowels and '.join(counts)} consonants.\n")
    print(format_markdown_table(["Measure", *estimated], rows))


if __name__ == "__main__":
    main()
