import json
import os
import re
import struct
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import wandb
from support.fits import (
    build_small_network_flags,
    read_json,
    run_cli,
    run_expecting_error,
    write_small_recipe,
)
from wandb.proto.wandb_internal_pb2 import Record

import artzoo
from artzoo.training.dashboard import build_workspace
from artzoo.training.synthetic import write_corpus

pytestmark = pytest.mark.filterwarnings("ignore:Pydantic V1")
BLOCK_BYTES, HEADER_BYTES = 32768, 7  # bytes, in the file of an offline run


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), speakers=2, sentences=5)


@pytest.fixture(autouse=True)
def service(tmp_path, monkeypatch):
    """Remove credentials and replace the W&B service with a loopback server. Yields its requests."""
    requests = []

    class Service(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            view = {"id": "1", "name": "nw-abc-v"}
            viewer = {"id": "1", "entity": "lab", "username": "ann"}
            body = json.dumps({"data": {"viewer": viewer, "upsertView": {"view": view, "inserted": True}}})
            self.send_response(401 if "upsertBucket" in requests[-1]["query"] else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *arguments):
            pass

    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
        for name in ("HOME", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
            monkeypatch.setenv(name, str(tmp_path))
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.setenv(name, "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield requests
        wandb.teardown()
        server.shutdown()


def read_records(directory):
    """Return the records of all offline sessions, oldest first."""
    paths = sorted(directory.glob("wandb/offline-run-*/*.wandb"))
    return [record for path in paths for record in parse_records(path)]


def parse_records(path):
    data, offset, payload = path.read_bytes(), HEADER_BYTES, b""
    while offset + HEADER_BYTES <= len(data):
        if 0 < -offset % BLOCK_BYTES < HEADER_BYTES:
            offset += -offset % BLOCK_BYTES
            continue
        _, size, kind = struct.unpack_from("<IHB", data, offset)
        payload += data[offset + HEADER_BYTES : offset + HEADER_BYTES + size]
        offset += HEADER_BYTES + size
        if kind in (1, 4):  # a full record, or its last fragment
            yield Record.FromString(payload)
            payload = b""


def read_history_keys(directory):
    return {
        item.key or item.nested_key[0] for record in read_records(directory) for item in record.history.item
    }


def read_summary(directory):
    updates = (item for record in read_records(directory) for item in record.summary.update)
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in updates}


def read_config(directory):
    records = read_records(directory)
    updates = (item for record in records for item in (*record.run.config.update, *record.config.update))
    return {item.key: json.loads(item.value_json) for item in updates}


def list_run_records(directory):
    return [record.run for record in read_records(directory) if record.HasField("run")]


def run_fit(directory, corpus, **settings):
    run_cli(
        "fit", "-c", write_small_recipe(directory / "small.yaml", corpus), "-o", "run", wandb=True, **settings
    )
    return directory / "run"


def test_offline_fit_logs_every_panel_without_prompting(corpus, tmp_path, service, capsys, monkeypatch):
    # On a terminal wandb would prompt, and pytest fails a test that reads its input.
    for stream in (sys.stdin, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    directory = run_fit(tmp_path, corpus, trainer__max_steps=10)
    (offline,) = directory.glob("wandb/offline-run-*")
    assert f"wandb sync {offline}\n" in capsys.readouterr().out
    assert not service

    assert {path.suffix for path in offline.glob("files/**/*") if path.is_file()} == {".png"}
    assert not any(record.HasField("artifact") for record in read_records(directory))

    run_cli("test", "--run", directory, "-o", "scores.json")
    logged_keys, summary = read_history_keys(directory), read_summary(directory)
    panels = [panel for section in build_workspace("lab").sections for panel in section.panels]
    assert len(panels) == 6 + 5 + 2 + 2 * 12 + 2  # comparison, overall, figures, by channel, by speaker
    for panel in panels:
        if pattern := getattr(panel, "metric_regex", None):
            assert sum(bool(re.search(pattern, key)) for key in logged_keys) == 2
            continue
        fields = [getattr(panel, name, None) for name in ("media_keys", "metrics", "table_name", "x", "y")]
        keys = [
            key for field in filter(None, fields) for key in (field if isinstance(field, list) else [field])
        ]
        assert keys
        assert {getattr(key, "name", key) for key in keys} <= logged_keys | summary.keys()
        if hasattr(panel, "metrics"):
            assert read_config(directory)[panel.groupby.name] == "SMAAI, generic"

    model, best = artzoo.load(directory / "model"), read_json(directory / "model/scores.json")
    assert summary["parameter_count"] == sum(parameter.numel() for parameter in model.parameters())
    assert summary["latency_ms"] == pytest.approx(1000 * model.latency)
    assert (summary["best/val/cc"], summary["best/step"]) == (best["val/cc"], best["step"])
    assert read_config(directory)["model"]["init_args"]["features"]["bands"] == 40

    table, scores = read_json(next(directory.rglob("*.table.json"))), read_json("scores.json")
    cc = {(speaker, channel): value for speaker, channel, value, *_ in table["data"]}
    assert len(cc) == 3 * 13
    assert cc["speaker2", "all"] == pytest.approx(scores["test/cc/speaker/speaker2"], abs=1e-6)
    assert cc["all", "TTy"] == pytest.approx(scores["test/cc/channel/TTy"], abs=1e-6)
    assert cc["all", "TTy"] == pytest.approx((cc["speaker1", "TTy"] + cc["speaker2", "TTy"]) / 2)
    assert len({run.run_id for run in list_run_records(directory)}) == 1
    caption = rf"{read_json(directory / 'data.json')['val'][0]}, CC -?0\.\d{{3}}"
    assert re.search(caption, str(read_records(directory)))

    run_record = next(record.run for record in read_records(directory) if record.HasField("run"))
    assert (run_record.run_group, run_record.job_type) == ("SMAAI", "generic")
    assert str(corpus) not in str(read_config(directory))


def test_resumed_fit_continues_its_run_and_logs_artifact(corpus, tmp_path):
    directory = run_fit(tmp_path, corpus)
    run_cli("fit", "--resume", directory, trainer__max_steps=5, wandb_artifact=True)
    assert len(list(directory.glob("wandb/offline-run-*"))) == 2
    assert len({(run.run_id, run.display_name, run.run_group) for run in list_run_records(directory)}) == 1
    (artifact,) = [record.artifact for record in read_records(directory) if record.HasField("artifact")]
    assert {entry.path for entry in artifact.manifest.contents} == {
        path.name for path in directory.glob("model/*")
    }


def test_user_logger_gets_figures_and_continues_on_resume(corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    options = {"project": "mine", "name": "first", "save_dir": str(tmp_path)}
    directory = run_fit(tmp_path, corpus, trainer__logger={"class_path": "WandbLogger", "init_args": options})
    run_cli("fit", "--resume", directory, trainer__max_steps=5)
    run_cli("test", "--run", directory)
    assert not list(directory.glob("wandb/offline-run-*"))
    ((_, *names),) = {(run.run_id, run.project, run.display_name) for run in list_run_records(tmp_path)}
    assert names == ["mine", "first"]
    assert {"val/cc", "val/trajectories", "test/scores"} <= read_history_keys(tmp_path)
    assert read_config(tmp_path)["network"]["kernel"] == 7


def test_audio_is_logged_on_request(corpus, tmp_path):
    directory = run_fit(tmp_path, corpus, wandb_audio=True)
    assert "val/audio" in read_history_keys(directory)
    assert len(list(directory.rglob("*.wav"))) == 1


@pytest.mark.parametrize(("name", "kind"), [("phn", "tacotron"), ("sm-aai", "transformer")])
def test_paper_networks_log_attention(name, kind, corpus, tmp_path):
    settings = build_small_network_flags(kind) | {"trainer__max_steps": 1, "data__speakers": ["speaker1"]}
    run_cli("fit", "-c", f"recipes/paper/{name}.yaml", "-o", "run", data__corpus=corpus, **settings)
    assert {"val/attention", "val/trajectories"} <= read_history_keys(tmp_path / "run")


def test_rejected_run_falls_back_to_offline(corpus, tmp_path, service, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    assert "val/cc" in read_history_keys(run_fit(tmp_path, corpus))
    assert any("upsertBucket" in request["query"] for request in service)


def test_dashboard_command_publishes_workspace(service, capsys, monkeypatch):
    assert "wandb login" in run_expecting_error(capsys, "dashboard")
    wandb.teardown()
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    run_cli("dashboard")
    (view,) = [request["variables"] for request in service if "upsertView" in request["query"]]
    assert (view["entityName"], view["projectName"]) == ("lab", "artzoo")
    assert "val/cc/channel/TTy" in view["spec"]
    assert [key["name"] for key in json.loads(view["spec"])["section"]["runSets"][0]["grouping"]] == [
        "group",
        "jobType",
    ]
    assert "/lab/artzoo?nw=abc" in capsys.readouterr().out
