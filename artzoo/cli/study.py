import argparse
import re
import shlex
import time
from functools import partial
from typing import TYPE_CHECKING

from artzoo.cli.corpus_options import add_corpus_options, get_sensor_options
from artzoo.cli.run_options import add_run_options, read_recipe_overrides
from artzoo.core.errors import InputError

if TYPE_CHECKING:
    from artzoo.studies.grid import Run
    from artzoo.studies.study import Study

DESCRIPTIONS = {
    "regimes": "four inputs, each subject-dependent, generic and fine-tuned",
    "transfer": "a pretrained model fine-tuned on this corpus",
    "masks": "six attention masks by chunk size",
    "streaming": "CC by articulator, speed, chunk boundaries and look-ahead",
}
REGIMES = ("subject-dependent", "generic", "fine-tuned", "leave-one-speaker-out")
OVERRUN_WARNING_RATIO = 1.15

print_progress = partial(print, flush=True)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    name_help = "; ".join(f"{name}: {description}" for name, description in DESCRIPTIONS.items())
    parser.add_argument("name", choices=DESCRIPTIONS, metavar="NAME", help=name_help)
    add_corpus_options(parser)
    add_run_options(
        parser, "only this model; for transfer, the zoo name or checkpoint directory to start from"
    )
    regime_help = f"for regimes, one of {', '.join(REGIMES)}; may be repeated (default: the first three)"
    parser.add_argument("--regime", action="append", choices=REGIMES, metavar="NAME", help=regime_help)
    split_help = "number: sentence numbers that end in 0 are the test split, and in 5 the validation split"
    parser.add_argument("--split-by", choices=("sentence", "number"), default="sentence", help=split_help)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--dry-run", action="store_true", help="list the runs, and write nothing")
    mode.add_argument("--report-only", action="store_true", help="report the finished runs, and train none")
    scale = parser.add_argument_group("scale", "Default: the published network sizes, on the full grid.")
    length = scale.add_mutually_exclusive_group()
    length.add_argument("--minutes", type=float, metavar="N", help="select the scale for this time budget")
    length.add_argument("--steps", type=int, metavar="N", help="steps per run, instead of early stopping")
    scale.add_argument("--width", type=int, metavar="N", help="width of every network")
    scale.add_argument("--folds", type=int, metavar="K", help="folds by sentence; 1 is an 80/10/10 split")
    scale.add_argument("--chunks", type=int, nargs="+", metavar="MS", help="chunk sizes in milliseconds")
    parallel = parser.add_argument_group("parallel execution").add_mutually_exclusive_group()
    parallel.add_argument("--jobs", type=int, default=1, metavar="N", help="processes; GPUs are round-robin")
    parallel.add_argument("--shard", metavar="I/N", help="run shard I (from 0) of N, as in a SLURM array")


def _parse_shard(args: argparse.Namespace) -> tuple[int, int]:
    """Return (shard index, shard count)."""
    if args.jobs < 1:
        raise InputError(f"--jobs must be at least 1, got {args.jobs}.")
    if args.shard is None:
        return 0, args.jobs
    match = re.fullmatch(r"(\d+)/(\d{1,5})", args.shard)
    if not match or int(match[1]) >= int(match[2]):
        raise InputError(f"--shard must be I/N with I from 0 to N - 1, as in 0/4, got {args.shard!r}.")
    return int(match[1]), int(match[2])


def _print_plan(study: "Study", shard: list["Run"], start_time: float) -> None:
    scale, run_count, minutes = study.runner.scale, len(study.runs), study.options.minutes
    if minutes:
        chunks = " ".join(map(str, scale.chunks_ms))
        values = {"width": scale.width, "steps": scale.steps, "folds": scale.folds, "chunks": chunks}
        flags = " ".join(f"--{flag} {value}" for flag, value in values.items() if value)
        print_progress(f"For {minutes:g} minutes, it is {run_count} runs: {flags}")
    if finished_count := run_count - len(study.list_pending_runs()):
        print_progress(f"{finished_count} of them are finished.")
    if minutes and (scheduler := study.build_scheduler(shard)):
        estimate = (time.monotonic() - start_time + scheduler.budget_seconds) / 60
        if estimate > OVERRUN_WARNING_RATIO * minutes:
            print_progress(
                f"Estimated duration: {estimate:.1f} minutes. Reduce it with --model or --speaker."
            )


def run_command(args: argparse.Namespace) -> None:
    start_time = time.monotonic()
    shard = _parse_shard(args)
    from artzoo.studies.report import REPORT_FILE
    from artzoo.studies.study import Study, StudyOptions

    options = StudyOptions(
        args.name,
        args.corpus,
        get_sensor_options(args),
        tuple(sorted(args.speaker)),
        args.sentence_pattern,
        tuple(args.model),
        args.minutes,
        args.width,
        args.steps,
        args.folds,
        args.chunks and tuple(sorted(set(args.chunks))),
        read_recipe_overrides(args),
        args.wandb == "true",
        None if args.split_by == "sentence" else args.split_by,
        args.regime and tuple(sorted(set(args.regime))),
    )
    if args.report_only and not any(args.output.glob("runs/*/scores.npz")):
        raise InputError(f"--report-only requires a finished run, and {args.output} has none.")
    study = Study(options, args.output)
    print_progress(
        f"{'In full, the' if args.minutes else 'The'} {args.name} study is {len(study.runs)} runs."
    )
    worker_startup_seconds = (
        time.monotonic() - start_time if args.jobs > 1 else 0
    )  # workers reread the corpus
    study.load_or_create_plan(start_time - worker_startup_seconds, shard[1], args.dry_run)
    _print_plan(study, study.list_pending_runs(shard), start_time)
    requested_shard = shard if args.shard else None
    if args.dry_run:
        print_progress("\n".join(run.name for run in study.list_pending_runs(requested_shard)))
        return
    if args.report_only:
        study.write_report()
        print_progress(f"The report is in {args.output / REPORT_FILE}")
        return
    if args.jobs > 1:
        study.run_in_processes(args.jobs, print_progress)
    else:
        study.execute_runs(study.list_pending_runs(shard), print_progress)
    pending = study.list_pending_runs()
    if len(pending) < len(study.runs) and not (args.shard and pending):
        study.write_report()
        print_progress(f"The report is in {args.output / REPORT_FILE}")
    if failed := study.list_pending_runs(requested_shard):
        raise InputError(f"{len(failed)} runs did not finish, such as {failed[0].name}. Rerun to resume.")
    group, runs_directory = study.runner.wandb_group, args.output / "runs"
    if pending:
        print_progress(f"{len(pending)} runs of other shards remain. The last shard writes the report.")
    elif group and any(runs_directory.glob("*/wandb/offline-run-*")):
        pattern = f"{shlex.quote(str(runs_directory))}/*/wandb/offline-run-*"
        print_progress(f"Weights & Biases group {group} is offline. To upload: wandb sync {pattern}")
