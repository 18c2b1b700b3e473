"""`artzoo dashboard`: publish the Weights & Biases workspace."""

import argparse
import os

from artzoo.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--entity", default=os.environ.get("WANDB_ENTITY"), help="user or team (default: the account's)")
    add("--project", default=os.environ.get("WANDB_PROJECT"), help="project of the runs (default: artzoo)")


def run_command(args: argparse.Namespace) -> None:
    import wandb

    from artzoo.training.dashboard import PROJECT, build_workspace

    try:
        if not wandb.login(prompt=False, verify=False):
            raise InputError("Publishing the dashboard needs a Weights & Biases account. Run: wandb login")
        if not (entity := args.entity or wandb.Api().default_entity):
            raise InputError("This Weights & Biases account has no default entity. Pass --entity.")
        saved = build_workspace(entity, args.project or PROJECT).save()
    except wandb.Error as error:
        raise OSError(f"Could not publish the dashboard: {error}") from error
    print(f"The dashboard is at {saved.url}")
