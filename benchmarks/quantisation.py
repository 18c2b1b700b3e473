"""Print the accuracy and file size of `artzoo export --int8`, for docs/onnx.md.

    python benchmarks/quantisation.py CORPUS [-m MODEL ...] [--speaker NAME]

CORPUS is measured EMA. Only its validation split is scored.
"""

from timing import load_exported, print_table  # isort: skip

import argparse
import tempfile
from pathlib import Path

import artzoo
from artzoo.corpora import read_corpus

MODELS = ("sm-aai-600ms", "sm-aai-200ms", "sic-aai-600ms", "live-aai", "ul-aai", "t-aai", "mfcc", "w2v-aai")


def compare_precisions(name, utterances):
    model = artzoo.load(name)
    with tempfile.TemporaryDirectory() as directory:
        quantised = load_exported(model, Path(directory), int8=True)
        reports = artzoo.evaluate([model, quantised], utterances, split="validation")["models"]
        megabytes = quantised.path.stat().st_size / 1e6
    float_cc, int8_cc = (report["cc"] for report in reports)
    return f"`{model.name}`", f"{float_cc:.3f}", f"{int8_cc - float_cc:+.4f}", f"{megabytes:.1f} MB"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("-m", "--model", action="append", help="default: one of each family")
    parser.add_argument("--speaker", default="fsew0", help="default: %(default)s")
    args = parser.parse_args()
    utterances = [utterance for utterance in read_corpus(args.corpus) if utterance.speaker == args.speaker]
    rows = (compare_precisions(name, utterances) for name in args.model or MODELS)
    print_table(("Model", "CC in float32", "Change with int8", "File"), rows)
