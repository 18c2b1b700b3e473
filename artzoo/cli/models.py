"""`artzoo models`: list the catalogue. Must not import torch."""

import argparse

from tabulate import tabulate

from artzoo.zoo.catalogue import list_models
from artzoo.zoo.model_card import format_latency


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run_command(args: argparse.Namespace) -> None:
    rows = [(entry.name, entry.input, format_latency(entry.latency), entry.use) for entry in list_models()]
    print(tabulate(rows, ("name", "input", "latency", "use case"), tablefmt="plain"))
    print("\nEach model's card states its training data. The output is an estimate, not a measurement.")
