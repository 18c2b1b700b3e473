import base64
import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import yaml
from huggingface_hub import ModelCard, hf_hub_download
from hypothesis import given
from hypothesis import strategies as st
from support.hub_server import serve_hub
from support.tiny_models import build_tiny_model

import artzoo
from artzoo import InputError
from artzoo.cli import main
from artzoo.zoo import catalogue
from artzoo.zoo.checkpoint import save_checkpoint
from artzoo.zoo.hub import HubReference
from artzoo.zoo.model_card import strip_front_matter

NOISE = np.random.default_rng(0).uniform(-0.3, 0.3, 8000)
CARD = (
    "# Example\n\n- Trained on measured EMA: 2.0 minutes of 1 speaker.\n- CC 0.712 on the validation split.\n"
)
FILES = {"config.json", "model.safetensors", "README.md", "SHA256SUMS"}


def predict_noise(source):
    return artzoo.load(source).predict(NOISE, 16_000).values


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_checkpoint(build_tiny_model("compact-sm"), "local", CARD)
    with serve_hub(tmp_path / "cache") as server:
        yield server


@pytest.fixture
def run_publish(hub, capsys):
    """Run `artzoo publish`, assert its exit status, and return stdout or, on failure, stderr."""

    def run_command(*arguments, status=0):
        assert main(["publish", *arguments]) == status
        out, err = capsys.readouterr()
        return err if status else out.strip()

    return run_command


@pytest.fixture
def zoo(tmp_path, monkeypatch):
    """Replace the package directory and catalogue with two small weight records."""
    package, common = tmp_path / "package", {"input": "audio", "use": "tests", "recipe": "a.yaml"}
    common |= {"data": "Some corpus (1 h)", "labels": "model-labelled", "licence": "CC-BY-4.0", "sha256": {}}
    variants = {"sm-200": {"chunk": 20, "latency": 0.24}, "sm-400": {"chunk": 40, "scores": {"test": 0.654}}}
    for family, kind in (("sm", "compact-sm"), ("ul", "paper-ul")):
        save_checkpoint(
            build_tiny_model(kind), package / "weights" / family, f"# {family}\n", dtype=torch.float16
        )
    records = [
        common | {"bundled": "weights/sm", "names": variants, "extra_key": "preserved"},
        common | {"bundled": "weights/ul", "names": {"ul": {}}},
    ]
    (package / "checkpoints.yaml").write_text(yaml.safe_dump(records))
    monkeypatch.setattr(catalogue, "PACKAGE_DIRECTORY", package)
    monkeypatch.setattr(catalogue, "CATALOGUE_PATH", package / "checkpoints.yaml")
    catalogue._load_entries.cache_clear()
    yield package
    catalogue._load_entries.cache_clear()


def test_published_checkpoint_round_trip(hub, run_publish):
    name = run_publish("local", "lab/model", "--licence", "CC-BY-4.0")
    assert name == f"hf://lab/model@{hub.heads['lab/model']}"
    assert hub.private == {"lab/model": True}
    files = hub.get_files("lab/model")
    assert set(files) == FILES
    card = ModelCard(files["README.md"].decode())
    assert card.data.license == "cc-by-4.0"
    latency = f"Latency: {artzoo.load('local').latency * 1000:.0f} ms"
    assert all(fact in card.text for fact in (CARD, latency, "Terms: CC-BY-4.0"))
    for line in files["SHA256SUMS"].decode().splitlines():
        assert line.split()[0] == hashlib.sha256(files[line.split()[1]]).hexdigest()
    np.testing.assert_array_equal(predict_noise(name), predict_noise("local"))
    model = artzoo.load("hf://lab/model")
    assert model.name == name
    assert (model.directory / "README.md").read_bytes() == files["README.md"]


def test_upload_excludes_user_data(hub, run_publish, tmp_path):
    directory = Path("local").rename("of-alice")
    (directory / "scores.json").write_text('{"after": {"speakers": {"alice": {}}}}')
    for name in ("scores.png", "recording.wav"):
        (directory / name).write_text("alice")
    weights = safetensors.torch.load((directory / "model.safetensors").read_bytes())
    safetensors.torch.save_file(weights, directory / "model.safetensors", {"by": "alice"})
    run_publish(str(directory.resolve()), "lab/model")
    assert set(hub.get_files("lab/model")) == FILES
    inlined = map(base64.b64decode, re.findall(rb'"(?:content|sample)": ?"([\w+/=]+)"', hub.received))
    sent = hub.received + b"".join(inlined)
    assert b"measured EMA" in sent
    assert b"alice" not in sent
    assert str(tmp_path).encode() not in sent

    hub.requests.clear()
    for suffix, expected_path in (("See /home/a/ema", "/home/a/ema"), (r"In C:\ema", "C:")):
        (directory / "README.md").write_text(CARD + suffix)
        assert expected_path in run_publish("of-alice", "lab/model", status=1)
    (directory / "README.md").write_text(CARD + "See https://example.org/a/b and docs/a/b.md, and/or /p/.")
    assert "example.org" in run_publish("of-alice", "lab/model", "--dry-run")
    assert not hub.requests


def test_republishing_replaces_only_the_card_summary(hub, run_publish):
    Path("local/README.md").write_text(CARD + "\n> ## At a glance\n> Terms of its ancestor\n")
    Path("local/README.md").write_text(published_card := run_publish("local", "lab/model", "--dry-run"))
    assert run_publish("local", "lab/model", "--dry-run") == published_card
    assert "Terms of its ancestor" in published_card


def test_visibility_mismatch_is_rejected(hub, run_publish):
    first = run_publish("local", "lab/public", "--public")
    assert not hub.private["lab/public"]
    assert "is public" in run_publish("local", "lab/public", status=1)
    assert first.endswith(hub.heads["lab/public"])
    run_publish("local", "lab/private")
    assert "is private" in run_publish("local", "lab/private", "--public", status=1)


def test_cached_pinned_revision_sends_no_request(hub, run_publish):
    old, expected = run_publish("local", "lab/model"), predict_noise("local")
    predict_noise(old)
    save_checkpoint(build_tiny_model("paper-ul"), "local", overwrite=True)
    new = run_publish("local", "lab/model")
    np.testing.assert_array_equal(predict_noise("hf://lab/model"), predict_noise("local"))
    hub.offline = True
    np.testing.assert_array_equal(predict_noise("hf://lab/model@main"), predict_noise("local"))
    hub.requests.clear()
    np.testing.assert_array_equal(predict_noise(old), expected)
    np.testing.assert_array_equal(predict_noise(new), predict_noise("local"))
    assert not hub.requests

    hub.offline = False
    Path("local/README.md").write_text("Another card")
    predict_noise(run_publish("local", "lab/model"))
    assert not [path for method, path in hub.requests if method == "GET" and path.endswith(".safetensors")]


@pytest.mark.parametrize(
    ("corrupt", "pattern"),
    [
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "SHA-256 of model.safetensors"),
        (lambda data: data[:1000], "model.safetensors is not cached, and its download failed"),
    ],
)
def test_corrupt_download_is_rejected_and_not_reused(hub, run_publish, corrupt, pattern):
    name = run_publish("local", "lab/model")
    hub.transform_response = lambda path, data: corrupt(data) if path.endswith(".safetensors") else data
    with pytest.raises((InputError, OSError), match=f"hf://lab/model@.*{pattern}"):
        artzoo.load(name)
    hub.transform_response = lambda path, data: data
    np.testing.assert_array_equal(predict_noise(name), predict_noise("local"))


def test_external_upload_is_loaded_strictly(hub):
    files = {path.name: path.read_bytes() for path in Path("local").iterdir()}
    name = f"hf://lab/model@{hub.add_commit('lab/model', files)}"
    predict_noise(name)
    hub.requests.clear()
    np.testing.assert_array_equal(predict_noise(name), predict_noise("local"))
    assert not hub.requests
    weights = safetensors.torch.load(files["model.safetensors"])
    del weights["head.bias"]
    newer = json.dumps(json.loads(files["config.json"]) | {"format": 2}).encode()
    for change, pattern in (
        ({"model.safetensors": safetensors.torch.save(weights)}, "head.bias is missing"),
        ({"config.json": newer}, "format 2.*Upgrade"),
        ({"SHA256SUMS": b"<html>"}, "SHA256SUMS must list"),
    ):
        hub.add_commit("lab/model", files | change)
        with pytest.raises(InputError, match=pattern):
            artzoo.load("hf://lab/model")


def test_hub_errors_are_single_line(hub, run_publish):
    hub.add_commit("lab/other", {"README.md": b"hello"})
    for name, pattern in (
        ("lab/absent", "no such repository"),
        ("lab/other@v9", "no such repository or revision"),
        ("lab/other", "config.json is missing"),
        ("lab", "OWNER/REPO"),
        ("lab/other/../x", "OWNER/REPO"),
    ):
        with pytest.raises((InputError, OSError), match=f"^[^\n]*{pattern}[^\n]*$"):
            artzoo.load(f"hf://{name}")
    hub.error_status = 401
    assert "hf auth login" in run_publish("local", "lab/model", status=1)
    hub.offline = True
    assert "nothing was published" in run_publish("local", "lab/model", status=1)
    with pytest.raises(OSError, match="^hf://lab/model: config.json is not cached[^\n]*$"):
        artzoo.load("hf://lab/model")


def test_invalid_publish_sends_no_request(hub, run_publish, zoo):
    assert "--public" in run_publish("all", "lab/zoo", status=1)
    assert "OWNER/REPO" in run_publish("local", "lab/model@v1", status=1)
    assert "--licence" in run_publish("ul", "lab/model", "--licence", "mit", status=1)
    Path("local/model.safetensors").write_bytes(b"")
    assert "model.safetensors" in run_publish("local", "lab/model", status=1)
    catalogue.update_catalogue({"ul": {"sha256": {"config.json": "0" * 64}}})
    assert "SHA-256" in run_publish("all", "lab/zoo", "--public", status=1)
    assert not hub.requests


def test_catalogue_model_is_published_with_its_settings(hub, run_publish, zoo):
    name = run_publish("sm-400", "lab/model")
    np.testing.assert_array_equal(predict_noise(name), predict_noise("sm-400"))
    assert not np.array_equal(predict_noise(name), predict_noise("sm-200"))
    files = hub.get_files("lab/model")
    assert files["model.safetensors"] == (zoo / "weights/sm/model.safetensors").read_bytes()
    facts = (b"Some corpus (1 h)", b"model-labelled", b"CC-BY-4.0", b"test 0.654")
    assert all(fact in files["README.md"] for fact in facts)


def test_publish_zoo_pins_catalogue(hub, run_publish, zoo):
    before, expected = yaml.safe_load(catalogue.CATALOGUE_PATH.read_text()), predict_noise("sm-400")
    names = run_publish("all", "lab/zoo", "--public").splitlines()
    assert names == [f"hf://lab/zoo/{family}@{hub.heads['lab/zoo']}" for family in ("sm", "ul")]
    assert not hub.private["lab/zoo"]
    assert b"240 ms" in hub.get_files("lab/zoo")["README.md"]
    after = yaml.safe_load(catalogue.CATALOGUE_PATH.read_text())
    assert [weights.pop("hub") for weights in after] == names
    assert [weights | {"sha256": {}} for weights in after] == before

    hub.requests.clear()
    np.testing.assert_array_equal(predict_noise("sm-400"), expected)
    assert not hub.requests
    np.testing.assert_array_equal(predict_noise(names[1]), predict_noise("ul"))
    shutil.rmtree(zoo / "weights")
    np.testing.assert_array_equal(predict_noise("sm-400"), expected)
    catalogue.update_catalogue({"sm": {"sha256": {"model.safetensors": "0" * 64}}})
    with pytest.raises(InputError, match="SHA-256 of model.safetensors"):
        artzoo.load("sm-400")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_front_matter_is_published(hub, run_publish, newline):
    card = f"---\nlicense: cc-by-nc-4.0\nlanguage: [en]\ntags: [ema, speech]\n---\n{CARD}"
    Path("local/README.md").write_text(card, encoding="utf-8-sig", newline=newline)
    run_publish("local", "lab/model")
    published = ModelCard(hub.get_files("lab/model")["README.md"].decode())
    assert (published.data.license, published.data.language) == ("cc-by-nc-4.0", ["en"])
    assert {"ema", "articulatory-inversion"} < set(published.data.tags)
    assert "Terms: cc-by-nc-4.0." in published.text
    assert "cc-by-nc-4.0" in strip_front_matter(card)  # as the card of a fine-tuned model quotes it
    assert ModelCard(run_publish("local", "lab/model", "--dry-run", "--licence", "mit")).data.license == "mit"
    Path("local/README.md").write_text("---\nlicense: [\n---\n")
    assert "README.md: the front matter" in run_publish("local", "lab/model", status=1)


@pytest.mark.parametrize("status", [401, 402, 403])
def test_token_that_cannot_create_publishes_to_an_existing_repository(hub, run_publish, status):
    run_publish("local", "lab/model")
    hub.create_status = status
    Path("local/README.md").write_text("Another card")
    assert run_publish("local", "lab/model").endswith(hub.heads["lab/model"])
    assert b"Another card" in hub.get_files("lab/model")["README.md"]
    assert "is private" in run_publish("local", "lab/model", "--public", status=1)
    assert "nothing was published" in run_publish("local", "lab/absent", status=1)


@pytest.mark.parametrize("status", [401, 403])
def test_gated_repository_error_names_the_cause(hub, run_publish, status):
    name = run_publish("local", "lab/model")
    hub.gated_status = status
    with pytest.raises(OSError, match=r"lab/model.*is gated\. Request access"):
        artzoo.load(name)


def test_cache_without_optional_files_loads_offline(hub, run_publish):
    name = run_publish("local", "lab/model")
    for filename in ("config.json", "model.safetensors"):
        hf_hub_download("lab/model", filename)
    hub.offline = True
    for source in (name, "hf://lab/model"):
        np.testing.assert_array_equal(predict_noise(source), predict_noise("local"))


@pytest.mark.parametrize(
    ("text", "directory", "revision"),
    [
        ("models/lab/zoo", "", None),
        ("models/lab/zoo@v1/a/b", "a/b", "v1"),
        ("lab/zoo@v1/a/", "a", "v1"),
        ("lab/zoo@v1/a/config.json", "a", "v1"),
        ("lab/zoo@refs/pr/3", "", "refs/pr/3"),
        ("lab/zoo@refs/pr/3/a", "a", "refs/pr/3"),
        ("lab/zoo@feature%2Fx/a", "a", "feature/x"),
        ("lab/zoo/a@feature/x", "a", "feature/x"),
    ],
)
def test_hub_client_references_are_parsed(text, directory, revision):
    assert HubReference.from_string(f"hf://{text}") == HubReference("lab/zoo", directory, revision)


def test_dataset_reference_is_rejected():
    with pytest.raises(InputError, match="model repository"):
        artzoo.load("hf://datasets/lab/zoo")


PATH_SEGMENT = st.from_regex(r"[a-z0-9][a-zA-Z0-9_.-]{0,6}", fullmatch=True)


@given(
    owner=PATH_SEGMENT,
    repo=PATH_SEGMENT,
    directories=st.lists(PATH_SEGMENT, max_size=2),
    revision=st.none() | st.lists(PATH_SEGMENT, min_size=1, max_size=2).map("/".join),
)
def test_reference_round_trip(owner, repo, directories, revision):
    name = HubReference(f"{owner}/{repo}", "/".join(directories), revision)
    assert HubReference.from_string(str(name)) == name


@pytest.mark.slow
def test_notebook_display_imports_no_optional_packages():
    program = """
import sys, artzoo
model = artzoo.load()
model._repr_html_(), model.predict([0.1, -0.1] * 800, 16_000)._repr_html_()
print(*{"huggingface_hub", "matplotlib", "lightning"} & set(sys.modules), end="")
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == ""
