import base64
import io

import numpy as np
import pytest
from PIL import Image
from support.browser import browser  # noqa: F401
from support.viz_inputs import MARKUP, PHONES, make_estimate, make_tone

from artzoo.viz import animate
from artzoo.viz.mouth import build_mouth
from artzoo.viz.rendering import render_head

pytestmark = pytest.mark.slow

WIDTH, SECONDS = 264, 0.6


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):  # noqa: F811
    path = tmp_path_factory.mktemp("page") / "mouth.html"
    phones = [*PHONES, (0.5, 0.55, "sil")]
    animate(make_estimate(60), path, make_tone(SECONDS), 16_000, width=WIDTH, phones=phones, title=MARKUP)
    page, page_errors = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: page_errors.append(error))
    page.on("console", lambda message: page_errors.append(message.text) if message.type == "error" else None)
    page.on(
        "request",
        lambda request: (
            None if request.url.startswith(("file:", "data:")) else page_errors.append(request.url)
        ),
    )
    page.goto(path.as_uri())
    page.locator("#clock", has_text="0.00 s").wait_for()
    yield page
    assert not page_errors


def get_audio_property(page, name):
    return page.locator("#audio").evaluate(f"audio => audio.{name}")


def test_title_is_escaped(page):
    assert page.title() == page.inner_text("h1") == MARKUP
    assert page.locator("img").count() == 1


def test_audio_has_full_duration(page):
    assert get_audio_property(page, "duration") == pytest.approx(SECONDS, abs=0.001)


def test_canvas_matches_video_frame_after_seek(page):
    times = (0.1, 0.3)
    mouth = build_mouth(make_estimate(60), np.array(times))
    for index, (time, phone) in enumerate(zip(times, ("P", "IY"), strict=True)):
        page.fill("#scrub", str(time))
        assert (page.inner_text("#phone"), page.inner_text("#clock")) == (phone, f"{time:.2f} s")
        assert get_audio_property(page, "currentTime") == pytest.approx(time, abs=0.001)
        data_url = page.locator("#mouth").evaluate("canvas => canvas.toDataURL()")
        canvas = Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2])))
        actual = np.array(Image.alpha_composite(Image.new("RGBA", canvas.size, "white"), canvas), int)[
            ..., :3
        ]
        errors = [
            np.abs(actual - np.array(render_head(mouth, frame, WIDTH))).mean() for frame in (index, 1 - index)
        ]
        assert errors[0] < 3
        assert errors[0] < errors[1] / 2


def test_timeline_click_or_arrow_key_seeks(page):
    page.click("#timeline")
    assert page.inner_text("#clock") == "0.30 s"
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#clock") == "0.31 s"


def test_slow_motion_plays_to_the_end(page):
    page.fill("#scrub", "0.5")
    page.select_option("#speed", "0.25")
    page.click("#play")
    page.locator("#clock", has_text="0.60 s").wait_for()
    assert get_audio_property(page, "playbackRate") == 0.25
    page.locator("#play", has_text="Play").wait_for()
