"""The page of `artzoo serve` in Chromium, with a sound file as its microphone."""

import base64
import io
import json
import os
import signal
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
import soundfile
import soxr
from playwright.sync_api import expect
from support.browser import launch_chromium
from support.clips import DEMO_PATH, DEMO_TEXT, load_demo_speech
from support.server import run_server_process, wait_until
from support.tiny_models import build_tiny_model

import artzoo
from artzoo.align import align

pytestmark = pytest.mark.slow
TIMEOUT_MS = 90_000
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    build_tiny_model("paper-t").save(directory := tmp_path_factory.mktemp("checkpoints") / "my-speaker")
    return directory


@pytest.fixture(scope="module")
def url(checkpoint):
    with run_server_process("-m", "t-aai", "-m", checkpoint) as (_, url):
        yield url


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    path = tmp_path_factory.mktemp("microphone") / "speech.wav"
    soundfile.write(path, soxr.resample(load_demo_speech(), 16_000, 48_000), 48_000, "PCM_16")
    flags = ("--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={path}")
    with launch_chromium(*flags, "--deny-permission-prompts") as chromium:
        yield chromium


@contextmanager
def open_page(browser, url, permissions=("microphone",)):
    """Yield the page. On exit, assert that it raised no exception and made no external request."""
    errors = []

    def check_request(request):
        if not request.url.removeprefix("blob:").startswith((url, "data:")):
            errors.append(request.url)

    with browser.new_context(permissions=list(permissions)) as context:
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("request", check_request)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.goto(url)
        yield page
    assert not errors


@pytest.fixture
def page(browser, url):
    with open_page(browser, url) as page:
        yield page


def open_file(page, files=DEMO_PATH):
    page.set_input_files("#file", files)
    expect(page.locator("#play")).to_be_enabled()


def capture_canvases(page):
    return page.evaluate("[...document.querySelectorAll('canvas')].map((canvas) => canvas.toDataURL())")


def wait_for_clock(page, seconds):
    wait_until(lambda: float(page.inner_text("#clock").split()[0]) >= seconds, TIMEOUT_MS / 1000)


def download_values(page):
    with page.expect_download() as download:
        page.click("#download")
    return np.loadtxt(download.value.path(), delimiter=",", skiprows=1)[:, 1:]


def compute_peak_correlation(values, reference):
    """Return the highest Pearson's r between `reference` and any window of `values`, each shaped (frames, 12)."""
    windows = (values[lag : lag + len(reference)] for lag in range(len(values) - len(reference) + 1))
    centred = (reference - reference.mean(0)).ravel()
    return max(np.corrcoef((window - window.mean(0)).ravel(), centred)[0, 1] for window in windows)


def test_microphone_drives_mouth_and_curves(page):
    urls, sent_blocks, messages = [], [], []

    def record_frames(websocket):
        urls.append(websocket.url)
        websocket.on("framesent", lambda data: sent_blocks.append(data))
        websocket.on("framereceived", lambda text: messages.append(json.loads(text)))

    page.on("websocket", record_frames)
    page.get_by_role("button", name="Start live").click()
    expect(page.locator("#status")).to_contain_text("live-aai")
    images = []
    for seconds in (0.5, 1, 5.5):  # the last is past the curves' window
        wait_for_clock(page, seconds)
        images.append(capture_canvases(page))
    page.get_by_role("button", name="Stop").click()
    assert all(len(set(canvas_images)) == 3 for canvas_images in zip(*images, strict=True))
    model, rate = artzoo.load("live-aai"), int(urls[0].partition("sample_rate=")[2].partition("&")[0])
    values = np.concatenate([message["values"] for message in messages])
    expected = model.predict(np.frombuffer(b"".join(sent_blocks), "<f4"), rate).values
    np.testing.assert_allclose(values, expected[: len(values)], atol=1e-3)
    # A loaded machine drops microphone blocks, so compare a short excerpt.
    assert compute_peak_correlation(values, model.predict(DEMO_PATH).values[50:100]) > 0.9
    expect(page.locator("#record")).to_be_enabled()


def test_recording_is_played_back_and_downloaded(page):
    page.click("#record")
    wait_for_clock(page, 4)
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#status")).to_contain_text("estimated by t-aai")
    reference = artzoo.load("t-aai").predict(DEMO_PATH).values[50:100]
    assert compute_peak_correlation(download_values(page), reference) > 0.9
    page.click("#play")
    wait_for_clock(page, 0.3)


def test_dropped_file_supports_scrubbing_slow_motion_and_download(page):
    build_transfer = """(text) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([Uint8Array.from(atob(text), (c) => c.charCodeAt(0))], "demo.flac"));
        return transfer;
    }"""
    transfer = page.evaluate_handle(build_transfer, base64.b64encode(DEMO_PATH.read_bytes()).decode())
    page.dispatch_event("body", "dragover", {"dataTransfer": transfer})
    expect(page.locator("#drop-overlay")).to_be_visible()
    page.dispatch_event("body", "drop", {"dataTransfer": transfer})
    expect(page.locator("#drop-overlay")).to_be_hidden()
    np.testing.assert_allclose(
        download_values(page), artzoo.load("t-aai").predict(DEMO_PATH).values, atol=1e-4
    )
    images = []
    for position in ("0.5", "1", "0.5"):
        page.fill("#scrub", position)
        images.append(capture_canvases(page)[0])
    assert images[0] == images[2] != images[1]
    page.click("#curves")  # at its centre
    assert 1.5 < page.evaluate("audio.currentTime") < 2.5
    page.select_option("#speed", "0.25")
    page.fill("#scrub", "0")
    page.click("#play")
    wait_for_clock(page, 0.1)
    assert page.evaluate("[audio.playbackRate, audio.paused]") == [0.25, False]


def test_model_and_transcript_select_prediction(page, checkpoint):
    open_file(page)
    page.select_option("#model", "my-speaker")
    expect(page.locator("#status")).to_contain_text("estimated by my-speaker")
    np.testing.assert_allclose(
        download_values(page), artzoo.load(checkpoint).predict(DEMO_PATH).values, atol=1e-4
    )
    page.select_option("#model", "mfcc-tphn")
    expect(page.get_by_role("alert")).to_have_text("mfcc-tphn requires a transcript.")
    page.fill("#transcript", DEMO_TEXT)
    page.press("#transcript", "Enter")
    expect(page.locator("#status")).to_contain_text("estimated by mfcc-tphn")
    expected = artzoo.load("mfcc-tphn").predict(DEMO_PATH, text=DEMO_TEXT)
    np.testing.assert_allclose(download_values(page), expected.values, atol=1e-4)
    segment = max(align(load_demo_speech(), DEMO_TEXT).phones[1:-1], key=lambda item: item.end - item.start)
    page.fill("#scrub", f"{round((segment.start + segment.end) / 2, 2):g}")
    expect(page.locator("#phone")).to_have_text(segment.phone)


def test_channel_is_selectable_for_two_speakers(page, tmp_path):
    speech = load_demo_speech()
    soundfile.write(
        path := tmp_path / "dialogue.wav", np.column_stack([speech[::-1], speech]), 16_000, "FLOAT"
    )
    page.set_input_files("#file", path)
    expect(page.get_by_role("alert")).to_contain_text("different signals")
    page.fill("#channel", "2")
    page.press("#channel", "Enter")
    expected = artzoo.load("t-aai").predict(speech, 16_000)
    np.testing.assert_allclose(download_values(page), expected.values, atol=1e-4)


def test_every_control_works_from_keyboard(page):
    def focus_next(element_id, key="Tab"):
        page.keyboard.press(key)
        assert page.evaluate("document.activeElement.id") == element_id

    page.on("filechooser", lambda chooser: None)  # interception starts asynchronously, so start it early
    focus_next("live")
    page.keyboard.press("Enter")
    wait_for_clock(page, 0.1)
    page.keyboard.press("Enter")
    focus_next("record")
    focus_next("open")
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Enter")
    chooser.value.set_files(DEMO_PATH)
    expect(page.locator("#play")).to_be_focused()
    focus_next("scrub")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#clock")).to_have_text("0.01 s")
    focus_next("play", "Shift+Tab")
    page.keyboard.press("Space")
    wait_for_clock(page, 0.1)
    for element_id in ("scrub", "speed", "loop", "download", "model", "transcript", "apply"):
        focus_next(element_id)


def test_page_fits_laptop_and_phone(page):
    open_file(page, {"name": "x" * 150 + ".flac", "mimeType": "audio/flac", "buffer": DEMO_PATH.read_bytes()})
    find_overflow = """() => [...document.querySelectorAll("button, select, input, canvas, p")]
        .filter((item) => item.getBoundingClientRect().right > innerWidth).map((item) => item.id)"""
    for width in (320, 375, 768, 1280):
        page.set_viewport_size({"width": width, "height": 760})
        assert page.evaluate(find_overflow) == []
    box = page.locator("#apply").bounding_box()
    assert box["y"] + box["height"] <= 760


def test_denied_microphone_is_explained(browser, url):
    with open_page(browser, url, permissions=()) as page:
        page.click("#live")
        expect(page.get_by_role("alert")).to_contain_text("Microphone access was denied")
        open_file(page)


def test_invalid_file_is_explained_and_input_stays_text(page):
    page.set_input_files("#file", {"name": f"{MARKUP}.wav", "mimeType": "audio/wav", "buffer": b"not audio"})
    expect(page.get_by_role("alert")).to_contain_text(f"{MARKUP}.wav: ")
    expect(page.locator("#play")).to_be_disabled()
    page.fill("#transcript", MARKUP)
    soundfile.write(
        file := io.BytesIO(), load_demo_speech(), 16_000, format="AIFF"
    )  # Chromium cannot play AIFF
    open_file(page, {"name": f"{MARKUP}.aiff", "mimeType": "audio/aiff", "buffer": file.getvalue()})
    expect(page.locator("#status")).to_contain_text(f"{MARKUP}.aiff: ")
    expect(page.get_by_role("alert")).to_contain_text("The transcript was not used")
    assert page.locator("main img").count() == 0


def test_lost_connection_is_explained_and_recording_is_retained(browser, tmp_path):
    options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with run_server_process(**options) as (process, url), open_page(browser, url) as page:
        live_page = page.context.new_page()
        live_page.goto(url)
        live_page.click("#live")
        page.bring_to_front()
        page.click("#record")
        wait_for_clock(page, 0.5)
        workers = psutil.Process(process.pid).children()
        process.kill()
        for item in (page, live_page):
            expect(item.get_by_role("alert")).to_contain_text("connection to the server was lost")
        expect(live_page.locator("#live")).to_have_text("Start live")
        page.get_by_role("button", name="Stop").click()
        expect(page.locator("#retry")).to_be_visible()
        wait_until(
            lambda: all(not item.is_running() or item.status() == psutil.STATUS_ZOMBIE for item in workers)
        )
        with run_server_process("--port", url.rstrip("/").rpartition(":")[2], **options) as (process, _):
            page.click("#retry")
            assert len(download_values(page)) >= 50
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_openapi_page_renders_offline(page):
    page.get_by_role("link", name="API reference").click()
    expect(page.get_by_role("heading", name="WebSocket /v1/stream")).to_be_visible()
    expect(page.locator(".opblock-summary-path", has_text="/v1/predict")).to_be_visible()
