"""The page keeps the user's work, and reports failures."""

import json
from contextlib import closing

import pytest
import srt
import webvtt
from playwright.sync_api import expect

from chromium import click_button, download_file, open_page, save_screenshot, share_slide
from fakes import encode_tones
from screenasr.bench.synthetic.voices import write_wav
from serving import TERM_SENTENCE, TOKEN, TcpProxy, run_token_server, to_http_url
from support import PLAIN, STORY

pytest_plugins = ["chromium"]
pytestmark = pytest.mark.slow


def open_recording(page, path, text):
    write_wav(path, encode_tones(text))
    page.locator("#recording-file").set_input_files(path)
    expect(page.locator(".finals")).to_have_text(text)
    expect(page.locator("#state")).to_have_text("Not sharing")


def correct_last_word(page, text):
    page.locator("#captions").press("ArrowLeft")
    page.keyboard.press("Enter")
    page.get_by_label("It should be").fill(text)
    page.keyboard.press("Enter")
    expect(page.locator(".finals")).to_contain_text(text)


def list_transcripts(page):
    click_button(page, "Transcripts")
    expect(page.locator("#transcripts-dialog")).to_be_visible()
    return page.locator("#transcript-list strong").all_inner_texts()


def test_transcripts_survive_a_reload_and_another_recording_until_deleted(browser, fake_server, tmp_path):
    with open_page(browser, to_http_url(fake_server.url)) as page:
        page.on("dialog", lambda dialog: dialog.accept())
        click_button(page, "Pause screen reading")
        share_slide(page)
        expect(page.locator(".finals")).to_have_text(TERM_SENTENCE)
        correct_last_word(page, "border")
        assert list_transcripts(page) == ["talk"]
        page.reload()  # During the share.
        expect(page.locator(".finals")).to_have_text("We put Traefik at the border.")
        expect(page.locator("#pause")).to_have_attribute("aria-pressed", "true")
        open_recording(page, tmp_path / "weather.wav", PLAIN)
        assert list_transcripts(page) == ["weather", "talk"]
        save_screenshot(page, "transcripts")
        click_button(page, "Open talk")
        expect(page.locator(".finals")).to_have_text("We put Traefik at the border.")
        list_transcripts(page)
        click_button(page, "Delete talk")
        expect(page.locator("#welcome")).to_be_visible()
        page.reload()
        assert list_transcripts(page) == ["weather"]


def test_corrections_in_two_tabs_are_both_kept(browser, fake_server, tmp_path):
    with open_page(browser, to_http_url(fake_server.url)) as page:
        open_recording(page, tmp_path / "edge.wav", TERM_SENTENCE)
        second_tab = page.context.new_page()
        second_tab.goto(page.url)
        list_transcripts(second_tab)
        click_button(second_tab, "Open edge")
        correct_last_word(second_tab, "border")
        list_transcripts(second_tab)
        correct_last_word(page, "gateway")
        assert sorted(list_transcripts(page)) == ["edge", "edge (copy)"]
        previews = page.locator("#transcript-list p").all_inner_texts()
        assert sorted(preview.split()[-1] for preview in previews) == ["border.", "gateway."]


def test_every_format_downloads_without_the_server(browser, fake_server, tmp_path):
    proxy = TcpProxy(fake_server.url)
    with open_page(browser, to_http_url(proxy.url)) as page:
        with closing(proxy):
            open_recording(page, tmp_path / "story.wav", STORY)
            correct_last_word(page, "R&D<T>")
            server_json, server_text = (download_file(page, name).read_text() for name in ("JSON", "Text"))
        assert json.loads(download_file(page, "JSON").read_text()) == json.loads(server_json)
        assert download_file(page, "Text").read_text() == server_text
        cues = list(srt.parse(download_file(page, "SRT").read_text()))
        assert " ".join(cue.content for cue in cues).replace("\u2060", "").split() == server_text.split()
        assert all(len(line) <= 42 for cue in cues for line in cue.content.splitlines())
        assert cues[0].start.total_seconds() == json.loads(server_json)["segments"][0]["start"]
        vtt_cues = webvtt.from_string(download_file(page, "VTT").read_text())
        assert len(vtt_cues) == len(cues)
        assert vtt_cues[-1].raw_text.endswith("R&amp;D&lt;T&gt;")
        expect(page.get_by_role("alert")).to_contain_text("Saved without the server")


def test_a_lost_connection_and_microphone_are_reported(browser, fake_server):
    proxy = TcpProxy(fake_server.url)
    with open_page(browser, to_http_url(proxy.url)) as page:
        with closing(proxy):
            page.evaluate("""() => {
                const devices = navigator.mediaDevices;
                const getUserMedia = devices.getUserMedia.bind(devices);
                devices.getUserMedia = async (options) => (window.microphone = await getUserMedia(options));
            }""")
            click_button(page, "Pause screen reading")
            share_slide(page)
            expect(page.locator("#state")).to_contain_text("Live")
        click_button(page, "Pause screen reading")
        expect(page.locator("#state")).to_contain_text("No connection; retrying")
        page.evaluate("microphone.getTracks()[0].dispatchEvent(new Event('ended'))")
        expect(page.get_by_role("alert")).to_contain_text("The microphone was disconnected")
        expect(page.locator("#state")).to_contain_text("keep this tab open")
        save_screenshot(page, "outage")
        click_button(page, "Discard held audio")
        expect(page.get_by_role("alert")).to_contain_text("was not transcribed")
        expect(page.locator("#state")).to_have_text("Not sharing")


def test_a_wrong_token_is_reported_and_a_terms_file_is_shown(browser, fake_captioner, tmp_path):
    (tmp_path / "terms.csv").write_text("term,weight,spoken\nKubernetes,2.5,k eights\nCeph,1,\n")
    with (
        run_token_server(fake_captioner) as server,
        open_page(browser, to_http_url(server.url)) as page,
    ):
        page.locator("#terms-file").set_input_files(tmp_path / "terms.csv")
        expect(page.locator("#token-dialog")).to_be_visible()
        expect(page.locator("#token-error")).to_be_hidden()
        for entered_token in ("wrong", "“quoted”"):
            page.get_by_label("Token", exact=True).fill(entered_token)
            click_button(page, "Continue")
            expect(page.get_by_role("alert")).to_contain_text("refused that token")
        save_screenshot(page, "token")
        page.get_by_label("Token", exact=True).fill(TOKEN)
        click_button(page, "Continue")
        expect(page.locator("#terms-preview td")).to_have_text(
            ["Kubernetes", "“k eights”", "2.5", "Ceph", "", "1"]
        )
        save_screenshot(page, "terms")
        page.reload()
        expect(page.locator("#term-lists small")).to_have_text("spoken as “k eights”")
