"""The LightningCLI that turns recipes and flags into a module, a DataModule and a Trainer."""

import argparse
import logging
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
import yaml
from jsonargparse import ArgumentError, Namespace
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from artzoo.core.errors import InputError
from artzoo.corpora import Utterance
from artzoo.training.callbacks import CONFIG_FILE
from artzoo.training.console import LogValidation
from artzoo.training.datamodule import ArticulatoryData
from artzoo.training.examples import Example
from artzoo.training.module import MODEL_DIRECTORY, ArticulatoryModule
from artzoo.training.parser import RecipeParser
from artzoo.training.recipes import Settings, find_recipe, merge_recipes, read_recipe
from artzoo.training.regimes import Regime
from artzoo.training.run_directory import find_run_directory, list_numbered_directories
from artzoo.zoo.catalogue import list_models

TRAINER_DEFAULTS = {
    "trainer.devices": 1,
    "trainer.gradient_clip_val": 1.0,
    "trainer.num_sanity_val_steps": 0,
    "trainer.log_every_n_steps": 10,
    "trainer.enable_model_summary": False,
}
# jsonargparse reports the failure of every member of a union type.
UNION_ERROR_PATTERN = re.compile(
    r"Does not validate against.*|Subtypes:.*|Errors:|(- )?Expected a <class 'NoneType'>|Given value type:.*"
    r"|Given value: (Namespace|NestedArg|OrderedDict|\{).*|^ *- ",
    re.MULTILINE,
)
CHECKPOINT_ALIASES = ("best", "last")
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunConfig:
    """The inputs of one Trainer command."""

    settings: Settings  # merged recipes
    name: str = "model"
    flags: Sequence[str] = ()  # command-line overrides of `settings`
    recipe_paths: Sequence[Path] = ()  # named in error messages
    output: Path | None = None  # a new directory; a JSON file for validate and test
    run_directory: Path | None = None  # an existing run to resume or score
    checkpoint_path: Path | None = None
    checkpoint_alias: str | None = None  # one of CHECKPOINT_ALIASES, within the run
    utterances: Mapping[str, list[Utterance]] = field(default_factory=dict)  # by split, with `examples`
    examples: Mapping[str, list[Example]] = field(default_factory=dict)  # by split; replaces data.corpus
    callbacks: Sequence[Callback] = ()
    wandb_group: str | None = None  # default: the module's class name
    save_at_end: bool = True  # write last.ckpt after the last step


def _add_path_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", help="new directory for fit and predict; JSON file for validate and test")
    add("--resume", "--run", dest="run", help="run directory to resume or score")
    add("--ckpt_path", help="checkpoint to score, or to resume in a new directory; or a run's best or last")
    add("--trust-code", action="store_true", help="the same as --model.trust_code true")
    add("--audio-channel", metavar="N", help="the same as --data.audio_channel N")


def _get_recipe_name(path: Path) -> str:
    if path.name != CONFIG_FILE:
        return path.stem
    directory = path.resolve().parent
    return directory.parent.name if directory.name.isdecimal() else directory.name


def parse_run_config(command: str, argv: Sequence[str]) -> RunConfig:
    """Resolve the paths in `argv` and merge its recipes, whose merge order differs from jsonargparse's."""
    parser = argparse.ArgumentParser(f"artzoo {command}", add_help=False, allow_abbrev=False)
    parser.add_argument("-c", "--config", action="append", default=[])
    _add_path_arguments(parser)
    args, flags = parser.parse_known_args(argv)
    alias = args.ckpt_path if args.ckpt_path in CHECKPOINT_ALIASES else None
    output, run, checkpoint = (
        Path(p) if p else None for p in (args.output, args.run, not alias and args.ckpt_path)
    )
    if command == "fit" and alias == "best":
        raise InputError(
            "fit cannot resume from --ckpt_path best, which has no optimiser state. Pass --ckpt_path last, "
            f"or --model.init_from RUN_DIRECTORY/{MODEL_DIRECTORY}."
        )
    flags += ["--model.trust_code=true"] * args.trust_code
    flags += [f"--data.audio_channel={args.audio_channel}"] * (args.audio_channel is not None)
    paths = [find_recipe(name) for name in args.config]
    if run:
        if not (run / CONFIG_FILE).is_file():
            raise FileNotFoundError(f"{run} is not a run directory: it has no {CONFIG_FILE}.")
        if command == "fit" and (output or checkpoint):
            raise InputError(f"--resume writes to {run} and cannot be combined with -o or --ckpt_path.")
        paths.insert(0, run / CONFIG_FILE)
    elif checkpoint and not paths:
        paths = [
            find_recipe((find_run_directory(checkpoint, CONFIG_FILE) or checkpoint.parent) / CONFIG_FILE)
        ]
    elif command != "fit" and paths and paths[0].name == CONFIG_FILE:
        run = paths[0].parent if paths[0].with_name(MODEL_DIRECTORY).is_dir() else None
    if not paths and not any(flag.startswith(("-h", "--help", "--model")) for flag in flags):
        raise InputError(f"A recipe is required, as in: artzoo {command} -c recipes/quickstart.yaml")
    name = "-".join(map(_get_recipe_name, paths)) or "model"
    return RunConfig(merge_recipes(paths), name, flags, paths, output, run, checkpoint, alias)


def _make_absolute(source: Any) -> Any:
    """Make existing paths independent of the working directory; zoo names are unchanged."""
    if isinstance(source, list):
        return [_make_absolute(item) for item in source]
    if not isinstance(source, str) or any(entry.name == source for entry in list_models()):
        return source
    return str(Path(source).absolute()) if Path(source).exists() else source


def _lacks_bfloat16(accelerator: Any) -> bool:
    """Without CPU bfloat16 support, autocast fails in LSTMs and slows other layers."""
    on_cpu = accelerator == "cpu" or (accelerator == "auto" and not torch.accelerator.is_available())
    return on_cpu and not torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _select_model_and_data(settings: Settings) -> Settings:
    model, data = settings.get("model", {}), settings.get("data", {})
    values = {"class_path": model.get("class_path")} | model.get("init_args", {}) | data
    values |= {key: settings[key] for key in ("optimizer", "lr_scheduler") if key in settings}
    return {key: value for key, value in values.items() if key not in ("workers", "cache", "trust_code")}


class RecipeCLI(LightningCLI):
    """Instantiates `run_config`, then runs the Trainer subcommand `command` if one is given."""

    model: ArticulatoryModule
    datamodule: ArticulatoryData

    def __init__(self, run_config: RunConfig, command: str | None = None) -> None:
        self.run_config, self.command = run_config, command
        recipe = ["--config", yaml.safe_dump(run_config.settings)] if run_config.settings else []
        super().__init__(
            save_config_callback=None,
            seed_everything_default=0,
            parser_kwargs={"prog": "artzoo", "exit_on_error": False},
            args=[*filter(None, [command]), *recipe, *run_config.flags],
            run=bool(command),
            parser_class=RecipeParser,
            load_from_checkpoint_support=False,
        )

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        """Only `command` gets a parser, and the arguments of its Trainer method are not settings."""
        skipped = {"ckpt_path", "weights_only", "verbose", "return_predictions"}
        return {name: args | skipped for name, args in super().subcommands().items() if name == self.command}

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults(TRAINER_DEFAULTS)
        parser.add_subclass_arguments(ArticulatoryModule, "model", required=True, skip={"architecture"})
        parser.add_lightning_class_args(ArticulatoryData, "data")

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        _add_path_arguments(parser)
        add = parser.add_argument
        add("--regime", type=Regime | None, default=None, help="reject settings of any other regime")
        add("--wandb", type=bool, default=True, help="false disables Weights & Biases")
        add("--wandb_audio", type=bool, default=False, help="true logs the audio of the plotted utterance")
        add("--wandb_artifact", type=bool, default=False, help="true logs the best weights as an artifact")

    @contextmanager
    def _translate_config_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (ArgumentError, TypeError, ValueError) as error:
            cause = " ".join(UNION_ERROR_PATTERN.sub("", str(error)).split())
            if re.search(r"class 'str'>\. Got value: \d", cause):
                cause += """. Put a numeric name in quotes, as in '["07"]'."""
            if suggestion := self._parser(self.command).suggest_option(str(error)):  # type: ignore[attr-defined]
                cause = cause.rstrip(".") + "." + suggestion
            source = ", ".join(map(str, self.run_config.recipe_paths)) or "Settings"
            raise InputError(f"{source}: {cause}") from error

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        with self._translate_config_errors():
            self.config = parser.parse_args(args)
        self.options: Namespace = self.config[self.command] if self.command else self.config

    @property
    def runs_directory(self) -> Path:
        return Path(self.options.trainer.default_root_dir or "runs") / self.run_config.name

    def dump_settings(self, resolve_architecture: bool = True) -> Settings:
        """Return all settings except the path arguments."""
        parser = self._parser(self.command)
        dump = parser.dump if resolve_architecture else partial(LightningArgumentParser.dump, parser)
        with self._translate_config_errors():
            settings = yaml.safe_load(dump(self.options, skip_none=False))
        return {
            key: value
            for key, value in settings.items()
            if key not in ("output", "run", "ckpt_path", "trust_code", "audio_channel")
        }

    def matches_run_config(self, run_directory: Path, resolve_architecture: bool = True) -> bool:
        """Return whether the run in `run_directory` used the current model and data settings."""
        saved = _select_model_and_data(read_recipe(run_directory / CONFIG_FILE))
        # Release 0.1.0 saved the architecture as given, and later releases save it resolved.
        candidates = (
            _select_model_and_data(self.dump_settings(resolve)) for resolve in (False, resolve_architecture)
        )
        return any(all(values.get(key) == value for key, value in saved.items()) for values in candidates)

    def find_matching_run(self, required_file: str) -> Path | None:
        """Return the newest run of this recipe that has `required_file` and the current settings."""
        runs = (
            run for run in list_numbered_directories(self.runs_directory) if (run / required_file).exists()
        )
        return next(filter(self.matches_run_config, runs), None)

    def use_run_model(self, run_directory: Path) -> None:
        """Build the module from the run's `model/`, since the original `init_from` may be changed or absent."""
        init_args = self.options.model.init_args
        init_args.init_from = str(run_directory / MODEL_DIRECTORY)
        if "trust_code" in init_args and "." in (init_args.get("network") or {}).get("kind", ""):
            init_args.trust_code = True  # the recipe itself names a class to import

    def before_instantiate_classes(self) -> None:
        model, data, strategy = self.options.model, self.options.data, str(self.options.trainer.strategy)
        if not model or model.class_path.endswith(".ArticulatoryModule"):
            raise InputError("model.class_path is not set. Add a recipe, as in: -c recipes/paper/mfcc.yaml")
        if re.search("spawn|fork|notebook", strategy):  # rank 0 must be this process, which owns the run
            raise InputError(f"trainer.strategy {strategy} is not supported: use --trainer.strategy ddp.")
        if self.options.get("lr_scheduler") and not self.options.get("optimizer"):
            raise InputError(
                "--lr_scheduler requires --optimizer, as in: --optimizer Adam --optimizer.lr 1e-3"
            )
        for name in ("corpus", "sensors", "acoustics"):
            data[name] = _make_absolute(data[name])
        model.init_args.init_from = _make_absolute(model.init_args.init_from)

    def instantiate_classes(self) -> None:
        with self._translate_config_errors():
            super().instantiate_classes()

    def instantiate_trainer(self, callbacks: Sequence[Callback] = (), **overrides: Any) -> Trainer:
        """Build the Trainer with `callbacks` appended to the recipe's."""
        options = self._get(self.config_init, "trainer")
        configured = options.callbacks or []
        callbacks = [*(configured if isinstance(configured, list) else [configured]), *callbacks]
        if options.enable_progress_bar is None:
            options.enable_progress_bar = sys.stdout.isatty()
        if self.command == "fit" and not options.enable_progress_bar:
            callbacks.append(LogValidation())
        if options.enable_checkpointing is None:
            options.enable_checkpointing = any(isinstance(callback, Checkpoint) for callback in callbacks)
        if options.precision == "bf16-mixed" and _lacks_bfloat16(options.accelerator):
            logger.warning("trainer.precision falls back to 32-true: this CPU does not support bfloat16.")
            options.precision = "32-true"
        return super().instantiate_trainer(callbacks=callbacks, **overrides)
