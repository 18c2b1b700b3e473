"""Generates the bundled model cards and the documentation's model tables from the catalogue."""

import re
from typing import NamedTuple

from artzoo.zoo.catalogue import list_models, read_weight_sets
from artzoo.zoo.model_card import TEACHER_CREDIT, format_latency, format_markdown_table, render_model_card


class EvaluationSet(NamedTuple):
    heading: str
    directory_pattern: str
    is_split: bool  # only the test sentences are scored
    has_phones: bool = True
    offset_ms: int = 0


EVALUATION_SETS = {
    "msak0_test": EvaluationSet("Unseen: MOCHA msak0", "mocha/msak0", True),
    "fsew0_test": EvaluationSet("Development speaker: MOCHA fsew0", "mocha/fsew0", True),
    "usc_test": EvaluationSet("Seen speakers: USC-TIMIT", "usc-timit", True, offset_ms=20),
    "hprc_test": EvaluationSet("HPRC, 8 s", "english/hprc-*", False),
    "mandarin_development": EvaluationSet("Development: Mandarin f1, m1", "mandarin/[fm]1", False, False),
    "mandarin_test": EvaluationSet("Unseen: Mandarin m2", "mandarin/m2", False, False),
}
HEADLINE_SETS = ("msak0_test", "fsew0_test", "usc_test")
SINGH_2020 = "Singh, Illa and Ghosh (2020)"
UDUPA_2022 = "Udupa, Illa and Ghosh (2022)"
COMPACT = (
    "Its input is 40 log-mel bands instead of 13 MFCC. It runs at 50 Hz and has 2 pre-norm layers of width 128 with "
    "depthwise convolutions and a relative position bias: 0.7 M parameters."
)
BLSTM = "three BLSTM layers, narrower than the published ones and run at 50 Hz"
NETWORKS = {
    "sm-aai": f"A compact SM-AAI of {UDUPA_2022}. {COMPACT} Instead of a second transformer, its "
    "memory is the last layer's attention to the previous chunk, and convolutions with left context from it.",
    "sic-aai": f"A compact SIC-AAI of {UDUPA_2022}. {COMPACT} Chunks are processed independently; "
    "a fixed 90 ms window on the output smooths the chunk boundaries.",
    "t-aai": f"A compact T-AAI of {UDUPA_2022}. {COMPACT} It attends over windows of 8 s.",
    "ul-aai": f"UL-AAI of {UDUPA_2022}: three LSTM layers, of width 160 instead of 256. Its input is 40 log-mel "
    "bands instead of 13 MFCC, with a look-ahead of four frames.",
    "live-aai": "artzoo's causal network: a feed-forward layer and two LSTM layers on 40 log-mel bands, with a "
    "look-ahead of two frames. A velocity loss makes the output smooth without a filter.",
    "mfcc": f"The MFCC model of {SINGH_2020}: {BLSTM}. Its input is 24 MFCC instead of 13.",
    "tphn": f"TPHN of {SINGH_2020}: {BLSTM}, on timed phones.",
    "mfcc-tphn": f"MFCC+TPHN of {SINGH_2020}: {BLSTM}, on timed phones and 24 MFCC.",
    "phn": f"PHN of {SINGH_2020}: Tacotron 2 on untimed phones. It is far narrower than the published one, outputs "
    "four frames per step, and attends to one phone at a time, as an aligner taught it. It is scored after DTW, which "
    "removes timing error and so inflates CC.",
    "w2v-aai": "The teacher of the other models: a convolutional adapter and a linear head on layers 3, 5, 7 and 8 of "
    "the Whisper small encoder. The encoder (Apache-2.0) is downloaded separately.",
}
CREDITS = (
    "The zoo's speech: LibriSpeech (Panayotov et al., CC BY 4.0), Speech Commands (Warden "
    "2018, CC BY 4.0), speechocean762 (Zhang et al. 2021, free for any use) and Picovoice's speech-to-intent "
    "benchmark (Apache-2.0). Augmentation: IR-Library (MIT) and ESC-10 (Piczak 2015, CC BY 3.0). "
    "The typical adult is the average of the USC-TIMIT speakers."
)


def _format_score(entry, name):
    if name not in entry.scores:
        return "-"
    interval = " [{:.3f}, {:.3f}]".format(*entry.intervals[name]) if name in HEADLINE_SETS else ""
    return f"{entry.scores[name]:.3f}{interval}"


def _format_scores(entry, set_names):
    return [_format_score(entry, name) for name in set_names]


def format_score_table(family=None):
    """Return a row for each model name, or for each name of one `family`."""
    rows = [
        [f"`{entry.name}`", format_latency(entry.latency), *_format_scores(entry, EVALUATION_SETS)]
        for entry in list_models()
        if family in (None, entry.family)
    ]
    return format_markdown_table(["Model", "Latency", *(s.heading for s in EVALUATION_SETS.values())], rows)


def format_choice_table():
    """Return a row for each family, with the scores of its median chunk size."""
    rows = []
    for family in read_weight_sets():
        entries = [entry for entry in list_models() if entry.family == family]
        entry = entries[len(entries) // 2]
        smallest, largest = (entries[index].name.split("-")[-1] for index in (0, -1))
        name = f"`{entry.name}`" + f" (also {smallest} to {largest})" * (len(entries) > 1)
        scores = _format_scores(entry, HEADLINE_SETS)
        rows.append([name, entry.use, entry.input, format_latency(entry.latency), *scores])
    headers = ["Model", "Use case", "Input", "Latency", *(EVALUATION_SETS[s].heading for s in HEADLINE_SETS)]
    return format_markdown_table(headers, rows)


def render_bundled_card(family):
    entry = next(entry for entry in list_models() if entry.family == family)
    training = [
        f"Input: {entry.input}.",
        f"Data: {entry.data}. Labels: {entry.labels}.",
        f"Recipe: `{entry.recipe}` in artzoo.",
    ]
    scores = (
        "Zero-shot CC on measured EMA: Pearson's r per utterance and channel over the speech, then averaged.\n"
        "MOCHA and USC-TIMIT are scored on their test sentences, with 95% intervals over sentences.\n"
        "The teacher was fitted to the USC-TIMIT speakers, and designs were chosen on the development speakers.\n\n"
        f"{format_score_table(family)}\n\n"
        "Other accents and languages, children and disordered speech are untested or less accurate."
    )
    terms = f"The weights are under {entry.licence}. {TEACHER_CREDIT}\n\n{CREDITS}"
    return render_model_card(family, NETWORKS[family], training=training, scores=scores, terms=terms)


def replace_tables(page):
    """Return the Markdown `page` with the table under each marker regenerated."""
    for name, table in (("models", format_choice_table()), ("scores", format_score_table())):
        marker = f"<!-- {name}: made by scripts/bundle.py -->\n"
        page = re.sub(rf"{marker}(\|.*\n)*", f"{marker}{table}\n", page)
    return page
