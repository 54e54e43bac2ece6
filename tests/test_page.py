"""The page in Chromium, with a fake microphone that plays a WAV file, and a shared tab that shows a slide."""

import base64
import json
import math
import re
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from chromium import (
    click_button,
    download_file,
    open_page,
    record_sent_messages,
    save_screenshot,
    share_slide,
)
from fakes import WORD_SECONDS, encode_tones
from pictures import make_pptx
from screenasr import Term, read_terms
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.bench.synthetic.example import write_recording
from screenasr.bench.synthetic.voices import encode_wav
from screenasr.server.workers.asr import AsrWorkerConfig
from serving import TERM_SENTENCE, TOKEN, TcpProxy, run_token_server, to_http_url
from support import (
    JARGON,
    PLAIN,
    concatenate_audio,
    make_silence,
    split_words,
    synthesize_speech,
)

pytest_plugins = ["chromium"]


def replace_microphone(page):
    """Returns a function that plays audio in the page's own audio graph, where load causes no dropouts."""
    page.evaluate("""() => {
        AudioContext.prototype.createMediaStreamSource = function () {
            return (window.microphone = this.createGain());
        };
    }""")
    return lambda audio: page.evaluate(
        """async (wav) => {
            const { context } = microphone;
            const buffer = await context.decodeAudioData(Uint8Array.fromBase64(wav).buffer);
            const source = new AudioBufferSourceNode(context, { buffer });
            source.connect(microphone);
            source.start();
        }""",
        base64.b64encode(encode_wav(audio)).decode(),
    )


def test_a_share_is_captioned_broadcast_and_corrected(browser, server, monkeypatch):
    # On a slow machine, load shedding would defer the frame and reject the reconnection.
    config = AsrWorkerConfig(shed_partials_lag_seconds=math.inf, shed_frames_lag_seconds=math.inf)
    monkeypatch.setattr(server.service.asr_worker, "_config", config)
    with (
        closing(TcpProxy(server.url)) as proxy,
        open_page(browser, to_http_url(proxy.url)) as page,
    ):
        save_screenshot(page, "welcome")
        messages, play_audio = record_sent_messages(page), replace_microphone(page)
        click_button(page, "Audience link")
        expect(page.locator("#obs-link")).to_have_value(re.compile("channel=[0-9a-f]{32}"))
        link = page.locator("#obs-link").input_value()
        save_screenshot(page, "links")
        click_button(page, "Done")
        with open_page(browser, link) as overlay:
            share_slide(page)
            expect(page.get_by_role("button", name="Pin Traefik")).to_be_visible()
            frame_count = [message["type"] for message in messages].count("frame")
            play_audio(synthesize_speech(TERM_SENTENCE))
            word = page.locator(".word[data-source=ocr]", has_text="Traefik")
            expect(word).to_be_visible()
            assert [message["type"] for message in messages].count("frame") == frame_count
            play_audio(synthesize_speech(JARGON))
            proxy.drop_connections()
            expect(page.locator(".finals")).to_contain_text("every night")
            word.hover()
            expect(page.locator("#evidence canvas")).to_be_visible()
            save_screenshot(page, "live")
            expect(overlay.locator(".finals")).to_contain_text("Optuna")
            save_screenshot(overlay, "overlay")
        assert split_words(page.locator(".finals").inner_text()) == split_words(f"{TERM_SENTENCE} {JARGON}")

        click_button(page, "Ban Grafana")
        click_button(page, "Pin Traefik")
        expect(page.get_by_role("button", name="Allow Grafana")).to_be_visible()
        page.locator("#captions").press("ArrowLeft")
        page.keyboard.press("Enter")
        page.get_by_label("It should be").fill('<b>"K|night')
        save_screenshot(page, "correct")
        page.keyboard.press("Enter")
        expect(page.locator(".finals")).to_contain_text('every <b>"K|night.')
        click_button(page, "Stop")
        expect(page.locator("#state")).to_have_text("Not sharing")
        assert '&lt;b&gt;"K|night.' in download_file(page, "VTT").read_text()
        assert {"type": "terms", "action": "ban", "terms": ["Grafana"]} in messages
        page.reload()
        exported_terms = read_terms(download_file(page, "Export glossary"))
        assert [term.text for term in exported_terms] == ["Traefik", '<b>"K|night']


@pytest.mark.slow
@pytest.mark.parametrize(
    "stop_expression",
    ["document.getElementById('share').click()", "shared.getTracks()[0].onended()"],
    ids=["button", "browser"],
)
def test_stopping_keeps_the_last_word_and_pausing_sends_no_frame(browser, fake_server, stop_expression):
    with open_page(browser, to_http_url(fake_server.url)) as page:
        page.evaluate("""() => {
            const devices = navigator.mediaDevices;
            const getDisplayMedia = devices.getDisplayMedia.bind(devices);
            devices.getDisplayMedia = async (options) => (window.shared = await getDisplayMedia(options));
        }""")
        messages = record_sent_messages(page)
        click_button(page, "Pause screen reading")
        share_slide(page)
        # The timer runs in the page, so that the stop comes during the last word and not after the endpoint.
        stop_delay_seconds = (len(TERM_SENTENCE.split()) - 0.75) * WORD_SECONDS
        page.evaluate(f"""async () => {{
            while (level.value < 0.5) await new Promise((resolve) => setTimeout(resolve, 5));
            setTimeout(() => {stop_expression}, {stop_delay_seconds * 1000});
        }}""")
        expect(page.locator("#state")).to_have_text("Not sharing")
        assert page.locator(".finals").inner_text().split()[-3:] == ["at", "the", "edge."]
        assert "frame" not in [message["type"] for message in messages]


@pytest.mark.slow
def test_a_recording_and_its_slides_are_uploaded_with_a_token(browser, fake_captioner, tmp_path):
    sentences = [PLAIN, "We put Trafik|Traefik at the edge.", JARGON.replace("Optuna", "Optoona|Optuna")]
    audio = concatenate_audio(*(part for text in sentences for part in (encode_tones(text), make_silence(1))))
    write_recording(tmp_path / "talk.mp4", [(draw_slide("Routing", ["Traefik"]), audio)])
    (tmp_path / "deck.pptx").write_bytes(make_pptx("Training", "Optuna", ""))
    (tmp_path / "broken.mp4").write_bytes(b"not a video")
    with (
        run_token_server(fake_captioner) as server,
        open_page(browser, to_http_url(server.url), color_scheme="dark") as page,
    ):
        page.locator("#terms-file").set_input_files(tmp_path / "deck.pptx")
        page.get_by_label("Token", exact=True).fill(TOKEN)
        click_button(page, "Continue")
        expect(page.get_by_role("button", name="Pin Optuna")).to_be_visible()
        page.locator("#recording-file").set_input_files(tmp_path / "broken.mp4")
        expect(page.get_by_role("alert")).to_contain_text("cannot be read as audio or video")
        save_screenshot(page, "error")
        # The upload is blocked until the progress bar has been checked, since the fake backend is fast.
        page.evaluate("""() => {
            const [originalFetch, { promise, resolve }] = [fetch, Promise.withResolvers()];
            window.unblockFetch = resolve;
            window.fetch = (...parameters) => promise.then(() => originalFetch(...parameters));
        }""")
        page.locator("#recording-file").set_input_files(tmp_path / "talk.mp4")
        expect(page.locator("#progress")).to_be_visible()
        save_screenshot(page, "progress")
        page.evaluate("unblockFetch()")
        page.locator(".word", has_text="Traefik").click()
        expect(page.locator(".word.playing")).to_have_text("Traefik")
        page.locator(".word", has_text="weather").hover()
        page.locator(".word", has_text="Traefik").hover()
        expect(page.locator("#evidence canvas")).to_be_visible()
        save_screenshot(page, "recording")
        assert page.evaluate("document.getElementById('player').textTracks[0].cues.length") >= 3
        assert download_file(page, "Text").read_text().split() == f"{PLAIN} {TERM_SENTENCE} {JARGON}".split()
        assert json.loads(download_file(page, "JSON").read_text())["version"] == 1
        assert "-->" in download_file(page, "SRT").read_text()


@pytest.mark.slow
def test_a_share_without_audio_and_an_insecure_context_are_reported(browser, fake_server):
    with open_page(browser, to_http_url(fake_server.url)) as page:
        page.evaluate("""() => {
            const devices = navigator.mediaDevices;
            devices.getDisplayMedia = () => devices.getUserMedia({ video: true });
        }""")
        page.get_by_label("Listen to").select_option("shared")
        click_button(page, "Share screen")
        expect(page.get_by_role("alert")).to_contain_text("no sound")
        page.evaluate("Object.defineProperty(window, 'isSecureContext', {value: false}) && 0")
        click_button(page, "Share screen")
        expect(page.get_by_role("alert")).to_contain_text("HTTPS")


@pytest.mark.slow
def test_the_floating_window_shows_the_captions(browser, fake_server):
    with open_page(browser, to_http_url(fake_server.url)) as page:
        click_button(page, "Float")
        share_slide(page)
        expect(page.locator(".finals")).to_contain_text("at the edge")
        assert "at the edge" in page.evaluate("documentPictureInPicture.window?.document.body.textContent")


def test_a_version_1_glossary_loads_completely(browser, fake_server):
    # The sample maps each localStorage key to its value, as screenasr 0.2.0 stored it.
    sample = json.loads((Path(__file__).parent / "samples/v1/glossary.json").read_text(encoding="utf-8"))
    expected_terms = [
        Term("Kubernetes", 2.5, ("k eights", "koo ber net ees")),
        Term("Zoë"),
        Term("K|night", 0.5),
        Term("2001"),
        Term("Traefik"),
        Term("Optuna"),
    ]
    with open_page(browser, to_http_url(fake_server.url)) as page:
        page.evaluate("(sample) => void Object.assign(localStorage, sample)", sample)
        page.reload()
        expect(page.locator("#term-lists h3")).to_have_text(["Your glossary", "Banned"])
        glossary_rows, banned_rows = (rows.locator("span") for rows in page.locator("#term-lists ul").all())
        expect(glossary_rows).to_have_text([term.text for term in reversed(expected_terms)])
        expect(banned_rows).to_have_text(["Grafana"])
        assert read_terms(download_file(page, "Export glossary")) == expected_terms
        assert page.evaluate("({ ...localStorage })") == sample
