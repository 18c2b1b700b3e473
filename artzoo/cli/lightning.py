"""The `lightning` command. Lightning ships none that trains, and lightning-sdk's has the same name."""

import sys
from collections.abc import Sequence
from importlib import import_module, metadata

from artzoo.cli import TRAINER_COMMANDS
from artzoo.core.exit_status import run_with_exit_status

COMMANDS = (*TRAINER_COMMANDS, "predict")  # unlike `artzoo predict`, this takes a recipe
USAGE = f"""usage: lightning {{{",".join(COMMANDS)}}} -c RECIPE [SETTINGS]

artzoo installs this command. Try: lightning fit -c recipes/quickstart.yaml
Other commands are forwarded to lightning-sdk, which is not installed."""


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    if argv and argv[0] in COMMANDS:
        return run_with_exit_status(lambda: import_module("artzoo.training.runner").run_command(argv))
    for distribution in metadata.distributions(name="lightning-sdk"):
        for script in distribution.entry_points.select(group="console_scripts", name="lightning"):
            sys.argv[1:] = argv
            return script.load()()
    help_requested = argv in ([], ["-h"], ["--help"])
    print(USAGE, file=sys.stdout if help_requested else sys.stderr)
    return 0 if help_requested else 2
