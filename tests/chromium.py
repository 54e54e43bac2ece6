"""Drives the page in Chromium. The microphone plays a WAV file, and the shared tab shows a slide.

Test modules both import this module and load it as a plugin, hence PYTEST_DONT_REWRITE.
"""

import base64
import io
import json
import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from fakes import encode_tones
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.bench.synthetic.voices import write_wav
from serving import TERM_SENTENCE
from support import concatenate_audio, make_silence, require_program

SLIDE = draw_slide("Our stack", ["Traefik at the edge", "Models tuned with Optuna", "Dashboards in Grafana"])
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--use-fake-device-for-media-stream",
    "--auto-accept-camera-and-microphone-capture",
    "--auto-select-tab-capture-source-by-title=Slides",
]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its microphone plays `TERM_SENTENCE`, for the fake backend."""
    path = tmp_path_factory.mktemp("microphone") / "audio.wav"
    write_wav(path, concatenate_audio(make_silence(1), encode_tones(TERM_SENTENCE), make_silence(60)))
    flags = [*CHROMIUM_FLAGS, f"--use-file-for-fake-audio-capture={path}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require_program("chromium"), args=flags)


@contextmanager
def open_page(browser, url, **options):
    """Fails on any error in the page, and on any request to another host."""
    errors = []

    def check_request(request):
        if "//127.0.0.1:" not in request.url and not request.url.startswith("data:"):
            errors.append(request.url)

    with browser.new_context(viewport={"width": 1280, "height": 720}, **options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        page.on("request", check_request)
        page.goto(url)
        yield page
        assert errors == []


def share_slide(page):
    """Opens the tab that Chromium selects by its title, and shares it."""
    SLIDE.save(png := io.BytesIO(), "PNG")
    image = f'<img src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'
    page.context.new_page().set_content(f'<title>Slides</title><body style="margin: 0">{image}')
    page.bring_to_front()
    click_button(page, "Share screen")


def save_screenshot(page, name):
    """Set SCREENSHOTS to a directory to save each state."""
    if directory := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(directory) / f"{name}.png", omit_background=name == "overlay")


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def download_file(page, button_name):
    with page.expect_download() as download:
        click_button(page, button_name)
    return Path(download.value.path())


def record_sent_messages(page):
    """Returns a list that grows with each JSON message that the page sends on a WebSocket."""
    messages = []

    def record_message(data):
        if isinstance(data, str):
            messages.append(json.loads(data))

    page.on("websocket", lambda socket: socket.on("framesent", record_message))
    return messages
