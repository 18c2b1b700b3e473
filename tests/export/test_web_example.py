import threading
from base64 import b64encode
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from support.browser import browser, skip_or_fail  # noqa: F401
from support.clips import DEMO_PATH, load_demo_speech
from support.tiny_models import build_tiny_model

import artzoo
from artzoo.export import export_onnx

WEB_DIRECTORY = Path(__file__).parents[2] / "examples" / "web"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def page(browser):  # noqa: F811
    if not (WEB_DIRECTORY / "node_modules" / "onnxruntime-web").is_dir():
        skip_or_fail("run `npm install` in examples/web")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=WEB_DIRECTORY)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address, page, errors = f"http://127.0.0.1:{server.server_port}/", browser.new_page(), []

        def record_external_request(request):
            if request.method != "GET" or not request.url.removeprefix("blob:").startswith(address):
                errors.append(request.url)

        page.on("request", record_external_request)
        page.on("pageerror", lambda error: errors.append(error))
        page.set_default_timeout(90_000)
        page.goto(address)
        page.get_by_text("Choose a model").wait_for()
        yield page
        page.close()
        server.shutdown()
    assert not errors


@pytest.fixture(scope="module")
def live_aai(tmp_path_factory):
    export_onnx(artzoo.load("live-aai"), path := tmp_path_factory.mktemp("onnx") / "live-aai.onnx")
    return path


def select_files(page, model, audio):
    """Select both files, and return the final status text."""
    for field, files in (("#recording", []), ("#model", model), ("#recording", audio)):
        page.set_input_files(field, files)
    return page.locator("#status", has_not_text="Estimating").inner_text()


def download_table(page):
    with page.expect_download() as download:
        page.click("#download")
    return np.genfromtxt(download.value.path(), delimiter=",", names=True)


@pytest.mark.parametrize("name", ["live-aai", "sm-aai-600ms", "t-aai"])
def test_page_output_matches_predict(page, name, tmp_path):
    export_onnx(model := artzoo.load(name), path := tmp_path / "model.onnx")
    # As floats, since Chromium scales positive and negative integers differently.
    soundfile.write(clip := tmp_path / "clip.wav", load_demo_speech(), 16_000, "FLOAT")
    trajectory = model.predict(clip)
    assert select_files(page, path, clip).startswith(f"{len(trajectory)} frames estimated by {name}.")
    table = download_table(page)
    assert table.dtype.names == ("time", *trajectory.channels)
    np.testing.assert_allclose(
        table.tolist(), np.column_stack([trajectory.times, trajectory.values]), atol=0.002
    )


@pytest.mark.parametrize("block_sizes", [[128], [0, 1, 777, 160, 5000]])
def test_overlapping_pushes_of_any_size_match_predict(page, live_aai, block_sizes):
    script = """async ([bytes, samples, blockSizes]) => {
        const model = await (await import("./model.js")).load(Uint8Array.from(atob(bytes), (c) => c.charCodeAt(0)));
        const [streams, results, buffer] = [[model.stream(), model.stream()], [[], []], new Float32Array(5000)];
        for (let index = 0; samples.length; index++) {
            const block = samples.splice(0, blockSizes[index % blockSizes.length]);
            buffer.set(block); // reused, like the input of an AudioWorklet
            streams.forEach((push, stream) => results[stream].push(push(buffer.subarray(0, block.length))));
        }
        streams.forEach((push, stream) => results[stream].push(push.flush()));
        const outputs = await Promise.all(results.map((promises) => Promise.all(promises)));
        return outputs.map((output) => output.flat().map((frame) => [...frame]));
    }"""
    samples = load_demo_speech()[:16_077]
    outputs = page.evaluate(
        script, [b64encode(live_aai.read_bytes()).decode(), samples.tolist(), block_sizes]
    )
    expected = artzoo.load("live-aai").predict(samples, 16_000).values
    np.testing.assert_allclose(outputs, [expected, expected], atol=0.002)


def test_inverted_channel_and_untrained_sensor_match_predict(page, tmp_path):
    model, samples = build_tiny_model("paper-ul"), load_demo_speech()[:8000]
    model.geometry = replace(model.geometry, untrained=("Jawx", "Jawy"))
    export_onnx(model, path := tmp_path / "model.onnx")
    soundfile.write(clip := tmp_path / "clip.wav", np.column_stack([samples, -samples]), 16_000, "FLOAT")
    select_files(page, path, clip)
    values = np.array(download_table(page).tolist())[:, 1:]
    np.testing.assert_allclose(values, model.predict(samples, 16_000).values, atol=0.002, equal_nan=True)


def test_resampled_stereo_is_animated_in_sync(page, live_aai, tmp_path):
    samples = soxr.resample(load_demo_speech(), 16_000, 44_100)
    soundfile.write(clip := tmp_path / "clip.wav", np.column_stack([0 * samples, samples]), 44_100, "FLOAT")
    select_files(page, live_aai, clip)
    trajectory, table = artzoo.load("live-aai").predict(clip), download_table(page)
    assert abs(len(table) - len(trajectory)) <= 1
    assert np.corrcoef(table["TTy"][:200], trajectory["TTy"][:200])[0, 1] > 0.99
    render_frame_script = """async (time) => {
        document.querySelector("audio").currentTime = time;
        for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
        return document.querySelector("canvas").toDataURL();
    }"""
    assert page.evaluate(render_frame_script, 0.5) != page.evaluate(render_frame_script, 1.5)


def test_error_escapes_file_name(page, live_aai, tmp_path):
    (invalid_path := tmp_path / "<i>notes.txt").write_text("not audio")
    for files in ((live_aai, invalid_path), (invalid_path, DEMO_PATH)):
        assert select_files(page, *files).startswith("Could not use <i>notes.txt: ")
        assert page.is_hidden("#result")
