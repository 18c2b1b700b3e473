import hashlib
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from support.clips import DEMO_PATH

import artzoo
from artzoo.cli import main
from artzoo.zoo.model_card import DISCLAIMER, render_model_card

ROOT = Path(__file__).parents[2]
ENTRIES = {entry.family: entry for entry in artzoo.list_models()}


@pytest.fixture(scope="module")
def cards_script():
    return runpy.run_path(str(ROOT / "scripts/cards.py"))


@pytest.mark.parametrize("family", ENTRIES)
def test_bundled_files_match_catalogue(family, cards_script):
    entry = ENTRIES[family]
    assert ("measured" if family == "w2v-aai" else "model-labelled") in entry.labels
    assert entry.sha256 == {
        filename: hashlib.sha256((entry.directory / filename).read_bytes()).hexdigest()
        for filename in ("config.json", "model.safetensors")
    }
    card = (entry.directory / "README.md").read_text()
    assert card == cards_script["render_bundled_card"](family)
    assert "Narayanan et al." in card


def test_bundled_weights_are_under_40_megabytes():
    assert sum(file.stat().st_size for entry in ENTRIES.values() for file in entry.directory.iterdir()) < 40e6


def test_documentation_tables_match_catalogue(cards_script):
    assert cards_script["format_choice_table"]() in (ROOT / "README.md").read_text()
    assert cards_script["format_score_table"]() in (ROOT / "docs/models.md").read_text()


def test_model_card_omits_empty_sections():
    card = render_model_card("name", training=["first", "second"], terms="CC0")
    assert card.startswith("# name\n\n")
    assert card.endswith(f"{DISCLAIMER}\n\n## Training\n\n- first\n- second\n\n## Terms\n\nCC0\n")


def test_models_command_lists_every_name_without_importing_torch():
    program = "import sys, artzoo.cli; artzoo.cli.main(['models']); assert 'torch' not in sys.modules"
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert {entry.name for entry in artzoo.list_models()} <= set(output.split())


def test_bundled_zoo_can_be_staged_for_publishing(capsys):
    assert main(["publish", "all", "lab/zoo", "--dry-run"]) == 0
    assert "license: cc-by-4.0" in capsys.readouterr().out


@pytest.mark.slow
def test_prediction_imports_no_training_or_plotting_packages():
    program = f"""
import sys, artzoo.cli
artzoo.load("sm-aai-600ms").predict({str(DEMO_PATH)!r})
packages = {{"lightning", "torchmetrics", "wandb", "matplotlib", "transformers", "scipy.signal", "pocketsphinx"}}
print(*packages & set(sys.modules), end="")
"""
    assert subprocess.check_output([sys.executable, "-c", program], stderr=subprocess.STDOUT, text=True) == ""
