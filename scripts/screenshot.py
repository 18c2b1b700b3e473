"""Regenerate docs/server.png: the page of `artzoo serve` at laptop and phone widths. Requires Chromium."""

import io
import re
import shutil
import subprocess
import sys
from pathlib import Path

from PIL import Image, ImageOps
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[1]
DEMO_PATH = ROOT / "artzoo" / "assets" / "demo.flac"
VIEWPORTS = ({"width": 1280, "height": 760}, {"width": 375, "height": 760})
POSITION_SECONDS = 0.9
GAP = 24  # pixels


def capture_page(browser, url, viewport):
    page = browser.new_page(viewport=viewport)
    page.set_default_timeout(120_000)
    page.goto(url)
    page.fill("#transcript", DEMO_PATH.with_suffix(".txt").read_text().strip())
    page.set_input_files("#file", DEMO_PATH)
    page.fill("#scrub", str(POSITION_SECONDS))
    page.evaluate("document.activeElement.blur(); scrollTo(0, 0)")
    return ImageOps.expand(Image.open(io.BytesIO(page.screenshot())), 1, "#b9aeaa")


def main():
    command = [sys.executable, "-m", "artzoo", "serve", "--port", "0"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            laptop, phone = (capture_page(browser, url, viewport) for viewport in VIEWPORTS)
        finally:
            server.terminate()
    image = Image.new("RGB", (laptop.width + GAP + phone.width, laptop.height), "white")
    image.paste(laptop)
    image.paste(phone, (laptop.width + GAP, 0))
    image.save(ROOT / "docs" / "server.png", optimize=True)


if __name__ == "__main__":
    main()
