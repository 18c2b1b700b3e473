"""The recipe parser, which prints the resolved architecture, lists its settings and suggests options."""

import inspect
import pkgutil
import re
from typing import Any

from jsonargparse import Namespace
from lightning.pytorch.cli import LightningArgumentParser

from artzoo.core.errors import format_suggestion
from artzoo.training.module import ArticulatoryModule
from artzoo.training.recipes import Settings
from artzoo.training.settings import (
    ARCHITECTURE_SETTINGS,
    format_settings_help,
    list_settings,
    override_architecture,
)
from artzoo.zoo.loading import load_torch_model

UNKNOWN_OPTION_PATTERN = re.compile(
    r"[Uu]nrecognized arguments: -*([^\s=]+)|(?:Group '([^']+)' )?(?:does not accept option|Option) '([^']+)'"
)


def _resolve_model_settings(model: Namespace) -> Settings:
    """Return the architecture arguments with the defaults of the module, or of its `init_from`, filled in."""
    module_class, arguments = pkgutil.resolve_name(model.class_path), model.get("init_args", Namespace())
    if not hasattr(module_class, "published") or not all(name in arguments for name in ARCHITECTURE_SETTINGS):
        return {}
    base = module_class.published
    if init_from := arguments.get("init_from"):
        base = load_torch_model(init_from, trust_code=arguments.get("trust_code", False)).architecture
    return list_settings(override_architecture(base, *(arguments[name] for name in ARCHITECTURE_SETTINGS)))


class RecipeParser(LightningArgumentParser):
    def dump(self, config: Namespace, *args: Any, **kwargs: Any) -> str:
        """Serialise `config` for --print_config, with the architecture resolved."""
        if self.prog.startswith("artzoo") and config.get("model.class_path"):
            config = config.clone()
            for name, value in _resolve_model_settings(config.model).items():
                config.model.init_args[name] = value
        return super().dump(config, *args, **kwargs)

    def format_help(self, *args: Any, **kwargs: Any) -> str:
        text = super().format_help(*args, **kwargs)
        if not self.prog.startswith("artzoo") or "--model" not in self._option_string_actions:
            return text
        arguments = inspect.cleandoc(ArticulatoryModule.__doc__ or "").partition("Args:")[2]
        return f"{text}\nSettings of --model.NAME:{arguments}\n{format_settings_help()}\n"

    def suggest_option(self, error_text: str) -> str:
        """Return " Did you mean ...?" if `error_text` reports an unknown option, else ""."""
        if not (match := UNKNOWN_OPTION_PATTERN.search(error_text)):
            return ""
        name = ".".join(filter(None, match.groups())).replace("init_args.", "")
        options = [option[2:] for option in self._option_string_actions if option.startswith("--")]
        model_options = [f"model.{key}" for key in inspect.signature(ArticulatoryModule).parameters]
        if re.search("key .model", error_text) and not name.startswith("model."):
            return format_suggestion(f"model.{name}", model_options)
        options += model_options
        # An option whose group is missing or wrong, such as --batch_size, is matched by its last part.
        exact = [option for option in options if option.rpartition(".")[2] == name.rpartition(".")[2]]
        return f" Did you mean {exact[0]!r}?" if exact else format_suggestion(name, options)
