import io
import json
import multiprocessing
import socket
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace

import httpx
import numpy as np
import psutil
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from support.clips import DEMO_PATH, DEMO_TEXT, load_demo_speech
from support.server import run_server_process, run_server_thread, wait_until
from support.tiny_models import build_tiny_model
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import artzoo
from artzoo.cli import main
from artzoo.export import export_onnx
from artzoo.server.limits import MEGABYTE, Limits
from artzoo.server.origins import normalise_origin
from artzoo.server.registry import ModelRegistry

LIMITS = Limits(
    upload_bytes=2 * MEGABYTE,
    total_upload_bytes=3 * MEGABYTE,
    audio_seconds=20,
    message_bytes=MEGABYTE,
    stream_count=3,
    idle_seconds=3,
)
ALLOWED_ORIGIN = "https://app.test"
DEMO_BYTES = DEMO_PATH.read_bytes()
SPEECH_BYTES = load_demo_speech()[:16_000].astype("<f4").tobytes()


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    """A streaming model without ULx, which the server is given, and a copy that it is not given."""
    directory, model = tmp_path_factory.mktemp("checkpoints"), build_tiny_model("paper-ul")
    model.geometry = replace(model.geometry, untrained=("ULx",))
    for name in ("my-speaker", "private"):
        model.save(directory / name)
    return directory


@pytest.fixture(scope="module")
def address(checkpoints):
    with run_server_thread(LIMITS, [str(checkpoints / "my-speaker")], [ALLOWED_ORIGIN]) as address:
        yield address


@pytest.fixture(scope="module")
def client(address):
    with httpx.Client(base_url=f"http://{address}", timeout=120, trust_env=False) as client:
        yield client


def open_stream(address, query="model=live-aai&sample_rate=16000", **options):
    return connect(f"ws://{address}/v1/stream?{query}", proxy=None, **{"max_queue": None} | options)


def run_stream(websocket, messages):
    """Send `messages`, and return the received objects and the close code."""
    received = []
    with suppress(ConnectionClosed):
        for message in messages:
            websocket.send(message)
    with suppress(ConnectionClosed):
        while True:
            received.append(json.loads(websocket.recv(timeout=60)))
    return received, websocket.close_code


def assert_frames_equal(messages, expected):
    times, values = (
        np.concatenate([np.array(item[key], float) for item in messages]) for key in ("times", "values")
    )
    np.testing.assert_allclose(times, expected.times)
    np.testing.assert_allclose(values, expected.values, atol=1e-4)


def is_stream_served(address):
    with open_stream(address) as websocket:
        return run_stream(websocket, [SPEECH_BYTES, "flush"])[1] == 1000


def encode_audio(samples, sample_rate, **options):
    soundfile.write(file := io.BytesIO(), samples, sample_rate, **options)
    return file.getvalue()


def start_upload(address, headers, body=b""):
    """Send an incomplete request, and return its socket."""
    host, port = address.split(":")
    connection = socket.create_connection((host, int(port)), timeout=30)
    connection.sendall(f"POST /v1/predict HTTP/1.1\r\nHost: {address}\r\n{headers}\r\n\r\n".encode() + body)
    return connection


@pytest.mark.parametrize(("name", "rate"), [("live-aai", 48_000), ("sm-aai-200ms", 44_100)])
def test_stream_equals_predict_for_any_message_sizes(address, name, rate):
    samples = soxr.resample(load_demo_speech()[:16_000], 16_000, rate)
    data, expected = samples.astype("<f4").tobytes(), artzoo.load(name).predict(samples, rate)

    @settings(max_examples=6)
    @given(st.lists(st.integers(0, len(data)), max_size=30))
    def check_split(offsets):
        offsets = [0, *sorted(offsets), len(data)]
        blocks = [data[start:stop] for start, stop in zip(offsets, offsets[1:], strict=False)]
        with open_stream(address, f"model={name}&sample_rate={rate}") as websocket:
            messages, close_code = run_stream(websocket, [*blocks, "flush"])
        assert close_code == 1000
        assert_frames_equal(messages, expected)

    check_split()


def test_stream_sends_frames_within_model_latency_before_flush(address):
    with open_stream(address) as websocket:
        websocket.send(SPEECH_BYTES[: 4 * round(artzoo.load("live-aai").latency * 16_000)])
        assert json.loads(websocket.recv(timeout=30))["times"] == [0]


def test_flush_without_audio_closes_normally(address):
    with open_stream(address) as websocket:
        assert run_stream(websocket, ["flush"]) == ([], 1000)


@pytest.mark.parametrize(
    ("query", "messages", "cause"),
    [
        ("model=live-aai", [], "sample_rate is required"),
        ("sample_rate=48k", [], "got '48k'"),
        ("sample_rate=100", [], "from 8000 to 192000"),
        ("model=t-aai&sample_rate=16000", [], "cannot stream"),
        ("model=liv-aai&sample_rate=16000", [], "Did you mean 'live-aai'"),
        ("sample_rate=16000", ["stop"], "got 'stop'"),
        ("sample_rate=16000", [np.float32([np.nan]).tobytes()], "not finite"),
        ("sample_rate=16000", [b"123", "flush"], "multiple of 4"),
    ],
)
def test_invalid_stream_reports_cause(address, query, messages, cause):
    with open_stream(address, query) as websocket:
        (message,), close_code = run_stream(websocket, messages)
    assert cause in message["detail"]
    assert close_code == 1008


def test_oversized_message_closes_stream(address):
    with open_stream(address) as websocket:
        assert run_stream(websocket, [bytes(LIMITS.message_bytes + 4)]) == ([], 1009)


def test_stream_limit_is_enforced_and_released_by_lost_clients(address):
    with ExitStack() as stack:
        websockets = [stack.enter_context(open_stream(address)) for _ in range(LIMITS.stream_count)]
        with open_stream(address) as websocket:
            (message,), close_code = run_stream(websocket, [])
        assert close_code == 1013
        assert "limit of 3 concurrent streams" in message["detail"]
        websockets[0].socket.shutdown(socket.SHUT_RDWR)  # no closing handshake
        wait_until(lambda: is_stream_served(address))


def test_stalled_clients_time_out_without_blocking_others(address, client):
    with (
        open_stream(address) as idle_stream,
        start_upload(address, "Content-Length: 1000", b"RIFF") as upload,
    ):
        assert is_stream_served(address)
        assert client.post("/v1/predict", content=DEMO_BYTES).status_code == 200
        (message,), close_code = run_stream(idle_stream, [])
        assert (close_code, message["detail"]) == (1008, "The stream was idle for the limit of 3 s.")
        assert upload.recv(12) == b"HTTP/1.1 408"


def test_incomplete_headers_time_out(address):
    host, port = address.split(":")
    request = f"GET /v1/unknown HTTP/1.1\r\nHost: {address}\r\n".encode()
    with ExitStack() as stack:
        silent, incomplete, reused = (
            stack.enter_context(socket.create_connection((host, int(port)), timeout=30)) for _ in range(3)
        )
        websocket = stack.enter_context(open_stream(address))
        incomplete.sendall(request)
        reused.sendall(request + b"\r\n")
        assert reused.recv(12) == b"HTTP/1.1 404"
        reused.sendall(request)  # any byte cancels uvicorn's keep-alive timeout
        for _ in range(8):  # an active stream outlasts the timeout
            websocket.send(SPEECH_BYTES[:640])
            time.sleep(LIMITS.idle_seconds / 6)
        assert run_stream(websocket, ["flush"])[1] == 1000
        assert silent.recv(1) == incomplete.recv(1) == b""
        while reused.recv(4096):  # raises TimeoutError unless the server closes it
            pass


@pytest.mark.slow
def test_prediction_limit_is_enforced_and_released(checkpoints):
    def post_audio():
        return httpx.post(f"http://{address}/v1/predict", content=DEMO_BYTES, timeout=120, trust_env=False)

    with run_server_thread(replace(LIMITS, job_count=1), [str(checkpoints / "my-speaker")]) as address:
        # The first request holds the quota while the workers start.
        with ThreadPoolExecutor() as executor:
            futures = [executor.submit(post_audio) for _ in range(2)]
        accepted, rejected = sorted(
            (future.result() for future in futures), key=lambda item: item.status_code
        )
        assert (accepted.status_code, rejected.status_code) == (200, 503)
        assert "limit of 1 concurrent predictions" in rejected.json()["detail"]
        assert post_audio().status_code == 200


@pytest.mark.slow
def test_client_that_stops_reading_loses_its_stream(address):
    def are_all_streams_available():
        time.sleep(0.5)
        with open_stream(address), open_stream(address):
            return is_stream_served(address)

    def send_until_closed():
        with suppress(ConnectionClosed):
            while True:
                stalled.send(bytes(32_000))

    with open_stream(address, "sample_rate=8000&mouth=true", max_queue=1, close_timeout=0) as stalled:
        stalled.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**15)
        threading.Thread(target=send_until_closed, daemon=True).start()
        assert is_stream_served(address)
        wait_until(are_all_streams_available, timeout=120)
        with suppress(OSError):
            stalled.socket.shutdown(socket.SHUT_RDWR)


def test_large_message_does_not_delay_other_stream(address):
    with open_stream(address, "model=live-aai&sample_rate=8000") as bulk, open_stream(address) as other:
        bulk.send(bytes(LIMITS.message_bytes))  # 32 s
        bulk.recv(timeout=30)
        other.send(SPEECH_BYTES[:6400])
        other.recv(timeout=30)
        last_time = 0
        with suppress(TimeoutError):
            while True:
                last_time = json.loads(bulk.recv(timeout=0))["times"][-1]
        assert last_time < 30


@pytest.mark.parametrize(("name", "text"), [("t-aai", None), ("mfcc-tphn", DEMO_TEXT)])
def test_upload_equals_predict(client, name, text):
    expected = artzoo.load(name).predict(DEMO_PATH, text=text)
    fields = {"model": name} | ({"text": text} if text else {})
    for request in (
        {"files": {"file": DEMO_BYTES}, "data": fields},
        {"content": DEMO_BYTES, "params": fields},
    ):
        result = client.post("/v1/predict", **request).json()
        assert (result["model"], result["units"], tuple(result["channels"])) == (name, "z", expected.channels)
        assert_frames_equal([result], expected)


def test_csv_equals_command_output(client, capsys):
    assert main(["predict", str(DEMO_PATH), "-m", "live-aai"]) == 0
    texts = (
        capsys.readouterr().out,
        client.post("/v1/predict?model=live-aai&format=csv", content=DEMO_BYTES).text,
    )
    assert texts[0].partition("\n")[0] == texts[1].partition("\n")[0]
    np.testing.assert_allclose(
        *(np.loadtxt(io.StringIO(text), delimiter=",", skiprows=1) for text in texts), atol=1e-4
    )


def test_named_model_is_default_and_untrained_channel_is_null(address, client, checkpoints):
    model = artzoo.load(checkpoints / "my-speaker")
    result = client.post("/v1/predict", content=DEMO_BYTES).json()
    assert (result["model"], result["values"][0][0]) == ("my-speaker", None)
    assert_frames_equal([result], model.predict(DEMO_PATH))
    with open_stream(address, "sample_rate=16000") as websocket:
        messages, _ = run_stream(websocket, [SPEECH_BYTES, "flush"])
    assert_frames_equal(messages, model.predict(load_demo_speech()[:16_000], 16_000))


def test_client_cannot_load_path_hub_reference_or_download(address, client, checkpoints):
    for name in (str(checkpoints / "private"), "hf://owner/repo", "w2v-aai"):
        response = client.post("/v1/predict", params={"model": name}, content=DEMO_BYTES)
        assert (response.status_code, "is not served" in response.json()["detail"]) == (400, True)
        with open_stream(address, f"sample_rate=16000&model={name}") as websocket:
            assert "is not served" in run_stream(websocket, [])[0][0]["detail"]
    names = [info["name"] for info in client.get("/v1/models").json()]
    assert set(names) == {"my-speaker", *(entry.name for entry in artzoo.list_models())} - {"w2v-aai", "phn"}


@pytest.mark.parametrize(
    ("request_options", "status_code", "cause"),
    [
        ({"files": {"file": ("notes.txt", b"not audio")}}, 400, "notes.txt: "),
        ({"files": {"file": DEMO_BYTES}, "data": {"audio_channel": "left"}}, 400, "got 'left'"),
        ({"content": DEMO_BYTES, "params": {"audio_channel": 2}}, 400, "channel count is 1"),
        ({"content": b""}, 400, "empty"),
        ({"files": {"text": (None, "hello")}}, 400, "one audio file"),
        ({"files": {"file": DEMO_BYTES}, "data": {"modle": "t-aai"}}, 400, "one audio file"),
        ({"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "form is invalid"),
        ({"content": DEMO_BYTES, "params": {"model": "tphn"}}, 400, "requires a transcript"),
        ({"files": {"file": DEMO_BYTES}, "data": {"text": "a" * 10_001}}, 413, "limit is 10,000"),
        ({"content": encode_audio(np.zeros(21 * 8000), 8000, format="FLAC")}, 413, "limit of 20 s"),
        ({"content": [bytes(MEGABYTE)] * 3}, 413, "limit of 2 MB"),  # chunked, without Content-Length
    ],
)
def test_invalid_upload_reports_cause(client, request_options, status_code, cause):
    response = client.post("/v1/predict", **request_options)
    assert response.status_code == status_code
    assert cause in response.json()["detail"]


def test_oversized_upload_is_rejected_before_its_body(address):
    with start_upload(address, f"Content-Length: {LIMITS.upload_bytes + 1}") as upload:
        assert upload.recv(12) == b"HTTP/1.1 413"


def test_total_upload_size_is_limited_and_released(address, client):
    def get_status_code():
        return client.post("/v1/predict?model=unknown", content=bytes(2 * MEGABYTE)).status_code

    def is_rejected_during_other_upload():
        # Either upload may reach the limit first, so each attempt starts both again.
        with start_upload(address, f"Content-Length: {2 * MEGABYTE}", bytes(2 * MEGABYTE - 1)):
            client.get("/openapi.json")  # lets the server read the first upload
            return any(get_status_code() == 503 for _ in range(3))

    wait_until(is_rejected_during_other_upload)
    wait_until(lambda: get_status_code() == 400)


def test_large_upload_is_not_written_to_disk(client, monkeypatch):
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", None)
    data = encode_audio(np.zeros(400_000), 48_000, format="WAV", subtype="FLOAT")
    response = client.post("/v1/predict", files={"file": data})
    assert len(data) > MEGABYTE
    assert (response.status_code, response.headers["Cache-Control"]) == (200, "no-store")


@pytest.mark.parametrize(
    ("headers", "is_allowed"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, True),
        ({"Host": "[::1]:8000"}, True),
        ({"Origin": ALLOWED_ORIGIN}, True),
        ({"Host": "app.test", "Origin": ALLOWED_ORIGIN}, True),
        ({"Host": "other.test", "Origin": "http://other.test"}, False),
        ({"Host": "localhost.other.test"}, False),
        ({"Host": "["}, False),
        ({"Origin": "http://other.test"}, False),
        ({"Origin": "http://127.0.0.1:1"}, False),
        ({"Origin": "null"}, False),
    ],
)
def test_host_and_origin_headers_are_checked(client, headers, is_allowed):
    assert client.get("/", headers=headers).status_code == (200 if is_allowed else 403)
    assert client.post("/v1/predict?model=unknown", headers=headers).status_code == (
        400 if is_allowed else 403
    )


def test_websocket_host_and_origin_are_checked(address):
    with pytest.raises(InvalidStatus, match="403"):
        open_stream(address, origin="http://other.test").__enter__()
    host, port = address.split(":")
    with socket.create_connection((host, int(port))) as connection, pytest.raises(InvalidStatus, match="403"):
        open_stream("other.test", sock=connection).__enter__()


def test_allowed_origin_can_read_responses(client):
    response = client.get("/v1/models", headers={"Origin": ALLOWED_ORIGIN})
    assert response.headers["Access-Control-Allow-Origin"] == ALLOWED_ORIGIN
    assert normalise_origin("HTTPS://App.test:443/") == ALLOWED_ORIGIN


def test_openapi_describes_upload_and_stream(client):
    document = client.get("/openapi.json").json()
    assert set(document["paths"]) == {"/v1/models", "/v1/predict"}
    assert "multipart/form-data" in document["paths"]["/v1/predict"]["post"]["requestBody"]["content"]
    assert "/v1/stream" in document["info"]["description"]
    result = client.post("/v1/predict", content=DEMO_BYTES).json()
    assert set(result) == set(document["components"]["schemas"]["Prediction"]["properties"])


@pytest.mark.slow
def test_crashed_worker_is_replaced(checkpoints):
    existing = set(multiprocessing.active_children())
    with run_server_thread(LIMITS, [str(checkpoints / "my-speaker")]) as address:
        for worker in set(multiprocessing.active_children()) - existing:
            worker.kill()
        options = {"content": DEMO_BYTES, "timeout": 120, "trust_env": False}
        assert [httpx.post(f"http://{address}/v1/predict", **options).status_code for _ in "12"] == [503, 200]
    assert set(multiprocessing.active_children()) <= existing


@pytest.mark.slow
@pytest.mark.skipif(not psutil.LINUX, reason="inspects memory maps")
def test_command_serves_onnx_on_loopback_without_torch(tmp_path):
    export_onnx(model := build_tiny_model("paper-ul"), tmp_path / "model.onnx")
    with run_server_process("-m", tmp_path / "model.onnx") as (process, url):
        assert url.startswith("http://127.0.0.1:")
        result = httpx.post(f"{url}v1/predict", content=DEMO_BYTES, timeout=120, trust_env=False).json()
        assert_frames_equal([result], model.predict(DEMO_PATH))
        with open_stream(httpx.URL(url).netloc.decode(), "sample_rate=16000&mouth=true") as websocket:
            messages, _ = run_stream(websocket, [SPEECH_BYTES, "flush"])
        assert_frames_equal(messages, model.predict(load_demo_speech()[:16_000], 16_000))
        processes = [server := psutil.Process(process.pid), *server.children()]
        assert not [
            item.path for child in processes for item in child.memory_maps() if "libtorch" in item.path
        ]


def test_models_with_equal_names_are_both_served(checkpoints, tmp_path):
    build_tiny_model("paper-t").save(tmp_path / "private")
    sources = [str(checkpoints / "private"), str(tmp_path / "private")]
    assert list(ModelRegistry(sources, artzoo.load).infos)[:2] == ["private", sources[1]]


def test_startup_errors_name_their_cause(address, capsys):
    for arguments, cause in (
        (["--port", address.split(":")[1]], "Set another --host or --port"),
        (["--port", "0", "-m", "phn"], "phn cannot be served"),
        (["--port", "0", "--allow-origin", "*"], "SCHEME://HOST"),
    ):
        assert main(["serve", *arguments]) == 1
        assert cause in capsys.readouterr().err
