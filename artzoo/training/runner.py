"""The fit, validate, test and predict subcommands."""

import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml
from lightning import Callback, Trainer
from lightning.pytorch.loggers import CSVLogger, Logger, WandbLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities import rank_zero_only

from artzoo.core.errors import InputError
from artzoo.core.filesystem import atomic_directory, write_json, write_text
from artzoo.training.callbacks import (
    CONFIG_FILE,
    DATA_FILE,
    LAST_CHECKPOINT,
    ExportBestModel,
    SaveLastCheckpoint,
    TrajectoryWriter,
)
from artzoo.training.cli import RecipeCLI, RunConfig, parse_run_config
from artzoo.training.console import (
    PSEUDO_LABEL_NOTICE,
    format_score_table,
    suppress_lightning_logs,
    translate_lightning_errors,
)
from artzoo.training.module import MODEL_DIRECTORY
from artzoo.training.recipes import read_recipe
from artzoo.training.regimes import resolve_regime
from artzoo.training.run_directory import (
    create_numbered_directory,
    create_run_directory,
    find_monitored_checkpoint,
    find_run_directory,
    load_weights,
    read_stored_splits,
)

print_rank_zero = rank_zero_only(print)


def _find_wandb_logger(loggers: Any) -> WandbLogger | None:
    loggers = loggers if isinstance(loggers, list) else [loggers]
    return next((logger for logger in loggers if isinstance(logger, WandbLogger)), None)


def _is_rank_zero() -> bool:
    return rank_zero_only.rank == 0  # type: ignore[attr-defined]


class FitCLI(RecipeCLI):
    """Runs `fit`. `stack` owns the run directory and the W&B run."""

    def __init__(self, run_config: RunConfig, stack: ExitStack) -> None:
        self.stack, self.checkpoint_path = stack, run_config.checkpoint_path
        self.run_directory = run_config.run_directory
        self.wandb_logger: WandbLogger | None = None
        super().__init__(run_config, "fit")

    def before_instantiate_classes(self) -> None:
        super().before_instantiate_classes()
        config = self.run_config
        if config.checkpoint_alias and not self.run_directory:  # as in Lightning, the first fit starts anew
            self.run_directory = config.output or self.find_matching_run(LAST_CHECKPOINT)
            if self.run_directory and not (self.run_directory / CONFIG_FILE).is_file():
                self.run_directory = None
        self.init_from, directory = self.options.model.init_args.init_from, self.run_directory
        if directory and not config.examples and not self.matches_run_config(directory):
            raise InputError(
                "--resume cannot change model or data settings. To change them, start a new run with "
                f"--model.init_from {directory / MODEL_DIRECTORY}"
            )
        if directory and (directory / LAST_CHECKPOINT).is_file():
            self.checkpoint_path = directory / LAST_CHECKPOINT
        trust_code = self.options.model.init_args.get("trust_code")
        if self.checkpoint_path and self.checkpoint_path.with_name(MODEL_DIRECTORY).is_dir():
            self.use_run_model(self.checkpoint_path.parent)
        self.settings = self.dump_settings()
        self.settings["model"]["init_args"]["init_from"] = self.init_from
        if trust_code is not None:
            self.settings["model"]["init_args"]["trust_code"] = trust_code

    def _open_run_directory(self) -> tuple[Path, str]:
        """Split the data and write config.yaml. Return the directory and the regime."""
        config, data = self.run_config, self.datamodule
        previous = self.run_directory or (
            self.checkpoint_path and find_run_directory(self.checkpoint_path, DATA_FILE)
        )
        directory = self.run_directory or config.output or self.runs_directory
        if not (previous or _is_rank_zero()):  # this process splits in `setup`, after rank 0's download
            return directory, self.options.regime
        data.utterances = data.split_utterances(read_stored_splits(previous))
        speakers = {utterance.speaker for utterance in data.utterances["train"]}
        regime = resolve_regime(self.options.regime, speakers, data.held_out, self.init_from)
        if _is_rank_zero():
            if not self.run_directory:
                directory = config.output or create_numbered_directory(self.runs_directory)
                self.stack.enter_context(create_run_directory(directory))
            write_text(directory / CONFIG_FILE, yaml.safe_dump(self.settings, sort_keys=False))
            resume_command = f"artzoo fit --resume {shlex.quote(str(directory))}"
            print(f"Training in {directory}. To resume after an interruption: {resume_command}", flush=True)
        return directory, regime

    def _open_wandb_logger(self, directory: Path, regime: str) -> WandbLogger | None:
        config, user_logger = (
            self.run_config,
            _find_wandb_logger(self._get(self.config_init, "trainer").logger),
        )
        use_default = self.options.wandb and self.options.trainer.logger in (None, True)
        if not (user_logger or use_default) or not _is_rank_zero() or self.options.trainer.fast_dev_run:
            return None
        from artzoo.training import wandb_logging

        if config.examples:
            del self.settings["data"]["corpus"]
        if user_logger:
            return self.stack.enter_context(
                wandb_logging.adopt_wandb_logger(user_logger, directory, regime, self.settings)
            )
        name = config.name if directory.name == config.name else f"{config.name}-{directory.name}"
        group = config.wandb_group or type(self.model).__name__
        return self.stack.enter_context(
            wandb_logging.open_wandb_logger(directory, name, group, regime, self.settings)
        )

    def instantiate_trainer(self, callbacks: Sequence[Callback] = (), **overrides: Any) -> Trainer:
        config, data = self.run_config, self.datamodule
        self.model.init_from = self.model.hparams["init_from"] = self.init_from
        if self.checkpoint_path:
            load_weights(self.model, self.checkpoint_path)  # fails before any file is written
        # Preloaded examples get no config.yaml, since data.corpus does not describe them.
        if config.examples:
            data.utterances, data.examples = dict(config.utterances), dict(config.examples)
            directory, regime = (
                self.run_directory or config.output or self.runs_directory,
                self.options.regime,
            )
        else:
            directory, regime = self._open_run_directory()
        self.exporter, saver = ExportBestModel(directory), SaveLastCheckpoint(directory, config.save_at_end)
        self.stack.callback(saver.sigterm.restore_handler)
        callbacks = [*callbacks, *config.callbacks, self.exporter, saver]
        if logger := self._open_wandb_logger(directory, regime):
            from artzoo.training.wandb_logging import WandbReporter

            self.wandb_logger = logger
            callbacks.append(
                WandbReporter(not config.examples, self.options.wandb_audio, self.exporter.best_scores)
            )
        if self.options.trainer.logger in (None, True):
            loggers: list[Logger] = [] if config.examples else [CSVLogger(directory, "logs")]
            overrides["logger"] = [*loggers, *filter(None, [logger])] or False
        return super().instantiate_trainer(callbacks, default_root_dir=directory, **overrides)

    def fit(self, **kwargs: Any) -> None:
        self.trainer.fit(**kwargs, ckpt_path=self.checkpoint_path, weights_only=True)

    def after_fit(self) -> None:
        if self.exporter.validated_step != self.trainer.global_step and self.trainer.limit_val_batches:
            self.trainer.validate(self.model, datamodule=self.datamodule, verbose=False)
        self.exporter.ensure_model(self.trainer)
        logger = self.wandb_logger  # without a ModelCheckpoint, its own `log_model` would log nothing
        if logger and (
            self.options.wandb_artifact or (logger._log_model and not self.trainer.checkpoint_callback)
        ):
            from artzoo.training.wandb_logging import log_model_artifact

            log_model_artifact(logger, self.exporter.directory)
        if "val/cc" in (best := self.exporter.best_scores):
            print_rank_zero(f"The best weights are from step {best['step']}: val/cc {best['val/cc']:.3f}.")
            if self.datamodule.has_pseudo_labels("val"):
                print_rank_zero(PSEUDO_LABEL_NOTICE)
        print_rank_zero(f"The model is in {self.exporter.directory / MODEL_DIRECTORY}")


class InferenceCLI(RecipeCLI):
    """Runs `validate`, `test` or `predict` on trained weights. `stack` owns the W&B run."""

    def __init__(self, run_config: RunConfig, command: str, stack: ExitStack) -> None:
        self.stack, self.checkpoint_path = stack, run_config.checkpoint_path
        self.scored_run: Path | None = (
            None  # set if the run's own best weights are scored with its own settings
        )
        super().__init__(run_config, command)

    def before_instantiate_classes(self) -> None:
        super().before_instantiate_classes()
        config, init_args = self.run_config, self.options.model.init_args
        if self.command != "predict" and config.output and config.output.suffix.lower() != ".json":
            raise InputError(f"--output must be a .json file for {self.command}: {config.output}")
        if self.checkpoint_path:
            if self.checkpoint_path.with_name(MODEL_DIRECTORY).is_dir():
                self.use_run_model(self.checkpoint_path.parent)
        elif directory := config.run_directory or self.find_matching_run(MODEL_DIRECTORY):
            if config.checkpoint_alias == "last":
                self.checkpoint_path = directory / LAST_CHECKPOINT
            elif config.checkpoint_alias == "best":
                self.checkpoint_path = find_monitored_checkpoint(directory)
            is_unchanged = not config.run_directory or self.matches_run_config(directory, False)
            if self.command == "test" and is_unchanged and not self.checkpoint_path:
                self.scored_run = directory
            self.use_run_model(directory)
        elif config.checkpoint_alias or not init_args.init_from:
            raise InputError(
                f"There are no trained weights: {self.runs_directory} has no run with these settings. "
                "Pass --run DIRECTORY, --ckpt_path FILE or --model.init_from NAME_OR_DIRECTORY."
            )

    def _open_wandb_logger(self, directory: Path) -> WandbLogger | None:
        """Continue the W&B run of `directory`, if it has one."""
        user_logger = _find_wandb_logger(self._get(self.config_init, "trainer").logger)
        use_default = self.options.wandb and self.options.trainer.logger in (None, True)
        if not (user_logger or use_default) or not _is_rank_zero():
            return None
        from artzoo.training import wandb_logging

        if not (record := wandb_logging.read_run_record(directory)):
            return None
        settings, regime = read_recipe(directory / CONFIG_FILE), record["regime"]
        if user_logger:
            return self.stack.enter_context(
                wandb_logging.adopt_wandb_logger(user_logger, directory, regime, settings)
            )
        return self.stack.enter_context(wandb_logging.open_wandb_logger(directory, "", "", regime, settings))

    def instantiate_trainer(self, callbacks: Sequence[Callback] = (), **overrides: Any) -> Trainer:
        if self.command == "predict":  # one float32 process, whatever hardware the recipe trained on
            overrides |= {"accelerator": "cpu", "devices": 1, "num_nodes": 1, "strategy": "auto"}
            overrides |= {"precision": "32-true", "plugins": [LightningEnvironment()], "logger": False}
        logger = self.scored_run and self._open_wandb_logger(self.scored_run)
        if self.options.trainer.logger in (None, True):
            overrides["logger"] = logger or False
        if self.command == "test" and (
            logger or _find_wandb_logger(self._get(self.config_init, "trainer").logger)
        ):
            from artzoo.training.wandb_logging import WandbReporter

            best_scores = ExportBestModel(self.scored_run).best_scores if self.scored_run else None
            callbacks = [*callbacks, WandbReporter(best_scores=best_scores)]
        limits = {f"limit_{split}_batches": None for split in ("val", "test", "predict")}
        return super().instantiate_trainer(callbacks, **limits, **overrides)

    def after_instantiate_classes(self) -> None:
        if self.checkpoint_path:
            load_weights(self.model, self.checkpoint_path)
        self.weights_source = str(self.checkpoint_path or self.model.init_from)
        print_rank_zero(f"Using the weights of {self.weights_source}")
        directory = self.run_config.run_directory or find_run_directory(Path(self.weights_source), DATA_FILE)
        if directory and (stored := read_stored_splits(directory)):
            self.datamodule.utterances = self.datamodule.split_utterances(stored)
            print_rank_zero(f"Using the split in {directory / DATA_FILE}")

    def validate(self, **kwargs: Any) -> None:
        self._report_scores("val", *self.trainer.validate(**kwargs, verbose=False))

    def test(self, **kwargs: Any) -> None:
        self._report_scores("test", *self.trainer.test(**kwargs, verbose=False))

    def _report_scores(self, split: str, scores: Any) -> None:
        print_rank_zero(format_score_table(scores, split))
        if self.model.model.is_autoregressive:
            print_rank_zero("Scored after DTW, which inflates CC. `artzoo evaluate` adds the length ratio.")
        if has_pseudo_labels := self.datamodule.has_pseudo_labels(split):
            print_rank_zero(PSEUDO_LABEL_NOTICE)
        if self.run_config.output:
            count = len(self.datamodule.examples[split])
            report = {"weights": self.weights_source, "imitation": has_pseudo_labels, "utterances": count}
            rank_zero_only(write_json)(self.run_config.output, report | scores)

    def predict(self, **kwargs: Any) -> None:
        self.model.model.name = self.run_config.name
        self.datamodule.setup("predict")
        directory = self.run_config.output or create_numbered_directory(self.runs_directory / "predictions")
        with atomic_directory(directory) as temporary:
            self.trainer.callbacks.append(TrajectoryWriter(temporary))  # type: ignore[attr-defined]
            self.trainer.predict(**kwargs, return_predictions=False)
        print(f"The predictions are in {directory}")


def run_training(config: RunConfig) -> Trainer:
    """Fit a model, or resume `config.run_directory`, and export the best weights to `model/`.

    Args:
        config: The settings, the output location and, optionally, preloaded examples.

    Returns:
        The Trainer after the fit.
    """
    with suppress_lightning_logs(), translate_lightning_errors(), ExitStack() as stack:
        return FitCLI(config, stack).trainer


def run_command(argv: Sequence[str]) -> None:
    """Run the subcommand `argv[0]` with the arguments that follow it."""
    config = parse_run_config(argv[0], argv[1:])
    if argv[0] == "fit":
        run_training(config)
        return
    with suppress_lightning_logs(), translate_lightning_errors(), ExitStack() as stack:
        InferenceCLI(config, argv[0], stack)
