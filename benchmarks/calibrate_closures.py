"""Fit `CLOSURE_WEIGHTS` and the blendshapes' `MOVEMENT_RANGES` to USC-TIMIT's training sentences, and print them.

Each articulator has one multinomial logistic regression. Its classes are the articulator's closures, each at
the best frame of its consonants, and no closure, at the midpoints of vowels and of contrasting consonants.
The weights are then scaled so that a fixed fraction of vowels reaches a closure of 1.
"""

import argparse
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.special
from phone_tokens import Token, add_data_option, cut_tokens, load_split, standardise_sentences

from artzoo.core.constants import CHANNELS, FRAME_RATE
from artzoo.core.phones import VOWELS
from artzoo.trajectory.blendshapes import MOVEMENT_WEIGHTS
from artzoo.trajectory.closures import compute_weighted_sum

PENALTY = 1e-3  # on squared weights


class Articulator(NamedTuple):
    closures: dict[str, str]  # the phones of each closure
    contrasts: tuple[str, ...]  # groups of phones that resemble a closure but have none
    channels: str
    vowel_fraction: float


ARTICULATORS = (
    Articulator({"bilabial": "P B M", "labiodental": "F V"}, ("W", "UW UH", "S Z"), "ULy LLx LLy Jawy", 0.05),
    Articulator(
        {"dental": "TH DH", "alveolar": "T D N", "lateral": "L", "sibilant": "S Z SH ZH"},
        ("R K G",),
        "Jawx Jawy TTx TTy TBy TDx TDy",
        0.10,
    ),
    Articulator({"velar": "K G NG"}, ("IY", "IY UW"), "TTy TBx TBy TDy", 0.025),
)


def fit_articulator(articulator: Articulator, tokens: list[Token]) -> dict[str, dict[str, float]]:
    channels = articulator.channels.split()
    tokens = [token._replace(values=token.values[:, [*map(CHANNELS.index, channels)]]) for token in tokens]
    vowels = np.array([token.midpoint for token in tokens if token.phone in VOWELS])
    contrasts = [
        np.array([token.midpoint for token in tokens if token.phone in phones.split()])
        for phones in articulator.contrasts
    ]
    groups = [[t for t in tokens if t.phone in phones.split()] for phones in articulator.closures.values()]
    best_frames = [np.array([token.midpoint for token in group]) for group in groups]

    def compute_loss(parameters: np.ndarray) -> float:
        # Class 0 is no closure. Its logit is the threshold that all closures share.
        weights = np.vstack([np.zeros(len(channels)), parameters[1:].reshape(len(groups), -1)])
        bias = parameters[0] * (np.arange(len(weights)) == 0)
        loss = PENALTY * (weights**2).sum()
        for label, z in (*((0, z) for z in (vowels, *contrasts)), *enumerate(best_frames, 1)):
            loss -= scipy.special.log_softmax(z @ weights.T + bias, 1)[:, label].mean()
        return loss

    parameters = np.zeros(1 + len(groups) * len(channels))
    for _ in range(2):
        parameters = scipy.optimize.minimize(compute_loss, parameters, method="L-BFGS-B").x
        weights = parameters[1:].reshape(len(groups), -1)
        best_frames = [
            np.array([token.values[(token.values @ row).argmax()] for token in group])
            for row, group in zip(weights, groups, strict=True)
        ]
    weights = weights / np.quantile((vowels @ weights.T).max(1), 1 - articulator.vowel_fraction)
    return {
        name: dict(zip(channels, row.round(2).tolist(), strict=True))
        for name, row in zip(articulator.closures, weights, strict=True)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    sentences = standardise_sentences(load_split(parser.parse_args().data, "usc-timit", "train"))
    tokens = [token for z, phones in sentences for token in cut_tokens(z.values, FRAME_RATE, phones)]
    for articulator in ARTICULATORS:
        for name, weights in fit_articulator(
            articulator, [token for token in tokens if token.is_target]
        ).items():
            print(f'"{name}": {weights},')
    speech = np.concatenate([token.values for token in tokens])
    for name, weights in MOVEMENT_WEIGHTS.items():
        # The jaw is somewhat open at its median, whereas the lips are neutral there.
        percentiles = (5, 99) if name == "jaw_drop" else (50, 95)
        low, high = np.percentile(compute_weighted_sum(speech, weights), percentiles)
        print(f'"{name}": ({low:.1f}, {high:.1f}),')


if __name__ == "__main__":
    main()
