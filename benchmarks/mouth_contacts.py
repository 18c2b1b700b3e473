"""How often the drawn mouth makes each consonant's contact, and how often it makes a wrong one.

Contacts are measured on the drawn outlines, for the test sentences. A consonant has its contact if any of its
frames does. A wrong contact is counted at the midpoint of the phone.
"""

from collections.abc import Iterable

import numpy as np
from phone_tokens import (
    Sentence,
    cut_tokens,
    load_split,
    parse_arguments,
    predict_sentences,
    standardise_sentences,
)

import artzoo
from artzoo.core.phones import VOWELS
from artzoo.viz.mouth import Mouth, build_mouth
from artzoo.viz.splines import round_corners
from artzoo.viz.style import LINE_WIDTH_MM
from artzoo.zoo.model_card import format_markdown_table

SITES = ("lips", "lip on teeth", "tongue on teeth", "ridge", "hard palate", "velum")
PALATE_X_RANGES = {"ridge": (-24, -4), "hard palate": (-38, -24), "velum": (-70, -38)}  # mm
TONGUE_SITES = SITES[2:]
# (row label, phones, sites)
EXPECTED_CONTACTS = (
    ("P B M: lips", "P B M", ["lips"]),
    ("F V: lower lip on teeth", "F V", ["lip on teeth"]),
    ("TH DH: tongue on teeth", "TH DH", ["tongue on teeth"]),
    ("T D N before a vowel: ridge", "T D N", ["ridge"]),
    ("L before a vowel: ridge", "L", ["ridge"]),
    ("K G NG: velum", "K G NG", ["velum"]),
)
WRONG_CONTACTS = (
    ("Wrong, vowels: any contact", " ".join(VOWELS), SITES),
    ("Wrong, vowels: lips", " ".join(VOWELS), ["lips"]),
    ("Wrong, vowels: tongue", " ".join(VOWELS), TONGUE_SITES),
    ("Wrong, IY: palate or velum", "IY", ["hard palate", "velum"]),
    ("Wrong, F V: lips", "F V", ["lips"]),
    ("Wrong, W: lips", "W", ["lips"]),
    ("Wrong, S Z: ridge or teeth", "S Z", ["ridge", "tongue on teeth"]),
)


def detect_contacts(mouth: Mouth) -> np.ndarray:
    """Return whether the outlines touch at each of `SITES`, shaped (frames, sites)."""
    upper, lower, tongue, tooth = (
        round_corners(mouth.shapes[name].corners.astype(np.float32), 4)
        for name in ("upper jaw", "lower face", "tongue", "upper tooth")
    )
    gaps = {"lips": np.where(upper[..., 0] > 3, upper[..., 1], np.inf).min(1) - lower[..., 1].max(1)}
    tooth_edge = tooth[0, tooth[0, :, 1] < tooth[0, :, 1].min() + 1.5]
    for site, outline in (("lip on teeth", lower), ("tongue on teeth", tongue)):
        gaps[site] = np.min([np.hypot(*(outline - point).T).min(0) for point in tooth_edge], axis=0)
    # The underside of the upper jaw runs forward from its lowest point, the uvula.
    underside = upper[0, upper[0, :, 1].argmin() :]
    underside = underside[: np.argmax(underside[:, 0] > -4) + 1]
    x, clearance = tongue[..., 0], np.interp(tongue[..., 0], *underside.T) - tongue[..., 1]
    for site, (back, front) in PALATE_X_RANGES.items():
        gaps[site] = np.where((x >= back) & (x < front), clearance, np.inf).min(1)
    return np.column_stack([gaps[site] for site in SITES]) < LINE_WIDTH_MM


def compute_rates(sentences: Iterable[Sentence]) -> list[str]:
    tokens = []
    for trajectory, phones in sentences:
        contacts = detect_contacts(build_mouth(trajectory, trajectory.times))
        tokens += [token for token in cut_tokens(contacts, trajectory.rate, phones) if token.is_target]
    cells = []
    for row in (*EXPECTED_CONTACTS, *WRONG_CONTACTS):
        selected = [token for token in tokens if token.phone in row[1].split()]
        frames = [token.values if row in EXPECTED_CONTACTS else token.midpoint for token in selected]
        columns = [SITES.index(site) for site in row[2]]
        cells.append(f"{np.mean([values[..., columns].any() for values in frames]):.0%} of {len(selected)}")
    return cells


def main() -> None:
    data_directory, model_names = parse_arguments(__doc__, ("t-aai", "live-aai"))
    mocha = load_split(data_directory, "mocha", "test")
    columns = {
        "USC-TIMIT EMA": compute_rates(
            standardise_sentences(load_split(data_directory, "usc-timit", "test"))
        ),
        "MOCHA EMA": compute_rates(standardise_sentences(mocha)),
    }
    for name in model_names:
        columns[f"MOCHA, `{name}`"] = compute_rates(predict_sentences(artzoo.load(name), mocha))
    labels = [label for label, _, _ in (*EXPECTED_CONTACTS, *WRONG_CONTACTS)]
    print(format_markdown_table(["Contact", *columns], zip(labels, *columns.values(), strict=True)))


if __name__ == "__main__":
    main()
