"""Audience links: what subscribers get after a stop or a revocation, and the watch page."""

import json
import urllib.request
import uuid

import pytest
from playwright.sync_api import expect
from websockets import ConnectionClosed
from websockets.sync.client import connect

from chromium import click_button, open_page, share_slide
from fakes import encode_tones
from screenasr_client import Client
from screenasr_client.protocol import derive_channel
from serving import join_finals, to_http_url, wait_until
from support import PLAIN, STORY, encode_pcm

pytest_plugins = ["chromium"]

NOT_LIVE = 4404


@pytest.fixture
def disable_polling(monkeypatch):
    """An end must reach subscribers at once, not at their next poll."""
    monkeypatch.setattr("screenasr.server.broadcast._POLL_INTERVAL_SECONDS", 600)
    monkeypatch.setattr("screenasr.server.broadcast._CHANNEL_TTL_SECONDS", 600)


def send_text_as_audio(client, text):
    client.send_audio(encode_pcm(encode_tones(text)))
    client.flush()


def receive_update(subscriber):
    """The finals of the next message, or the close code."""
    try:
        return join_finals(json.loads(subscriber.recv(10))["captions"])
    except ConnectionClosed as error:
        return error.rcvd.code


def watch_once(server, channel):
    with connect(f"{server.url}/v1/watch") as subscriber:
        subscriber.send(json.dumps({"channel": channel}))
        return receive_update(subscriber)


def open_links_dialog(page):
    """Returns the channel."""
    click_button(page, "Audience link")
    expect(page.locator("#links-dialog")).to_be_visible()
    return page.locator("#link").input_value().rpartition("=")[2]


def test_a_revoked_channel_gives_nothing_while_its_stream_continues(fake_server):
    key = uuid.uuid4().hex
    revocation = urllib.request.Request(
        f"{to_http_url(fake_server.url)}/v1/watch", method="DELETE", headers={"X-Broadcast-Key": key}
    )
    with Client(fake_server.url, broadcast=key) as client, connect(f"{fake_server.url}/v1/watch") as viewer:
        send_text_as_audio(client, PLAIN)
        viewer.send(json.dumps({"channel": derive_channel(key)}))
        assert receive_update(viewer) == PLAIN
        urllib.request.urlopen(revocation).close()
        send_text_as_audio(client, PLAIN)
        assert receive_update(viewer) == NOT_LIVE
        assert watch_once(fake_server, derive_channel(key)) == NOT_LIVE


def test_an_ended_broadcast_delivers_its_last_words_and_admits_no_subscriber(fake_server, disable_polling):
    key = uuid.uuid4().hex
    with connect(f"{fake_server.url}/v1/watch") as viewer:
        with Client(fake_server.url, broadcast=key) as client:
            send_text_as_audio(client, PLAIN)
            viewer.send(json.dumps({"channel": derive_channel(key)}))
            assert receive_update(viewer) == PLAIN
            client.send_audio(encode_pcm(encode_tones("Thank you.")))
        assert "".join(iter(lambda: receive_update(viewer), NOT_LIVE)) == "Thank you."
    assert watch_once(fake_server, derive_channel(key)) == NOT_LIVE


@pytest.mark.slow
def test_enter_keeps_the_links_and_a_second_tab_turns_them_off(browser, fake_server):
    with open_page(browser, to_http_url(fake_server.url)) as page:
        channel = open_links_dialog(page)
        page.locator("#link").press("Enter")
        expect(page.locator("#links-dialog")).to_be_hidden()
        click_button(page, "Pause screen reading")
        share_slide(page)
        expect(page.locator(".finals")).to_contain_text("at the edge")
        assert "at the edge" in watch_once(fake_server, channel)
        second_tab = page.context.new_page()
        second_tab.goto(page.url)
        assert open_links_dialog(second_tab) == channel
        click_button(second_tab, "Turn the links off")
        expect(second_tab.get_by_role("alert")).to_have_text("The links no longer work.")
        assert watch_once(fake_server, channel) == NOT_LIVE


@pytest.mark.slow
def test_links_turned_off_while_a_share_starts_give_nothing(browser, fake_server):
    with open_page(browser, to_http_url(fake_server.url)) as page:
        channel = open_links_dialog(page)
        click_button(page, "Done")
        page.evaluate("""() => {
            const [devices, { promise, resolve }] = [navigator.mediaDevices, Promise.withResolvers()];
            const getUserMedia = devices.getUserMedia.bind(devices);
            window.allowMicrophone = resolve;
            devices.getUserMedia = (options) => promise.then(() => getUserMedia(options));
        }""")
        share_slide(page)
        open_links_dialog(page)
        click_button(page, "Turn the links off")
        expect(page.get_by_role("alert")).to_have_text("The links no longer work.")
        page.evaluate("allowMicrophone()")
        expect(page.locator("#state")).to_have_text("Live, reading the screen")
        assert watch_once(fake_server, channel) == NOT_LIVE


@pytest.mark.slow
def test_the_watch_page_follows_when_made_shorter_and_shows_the_stop(browser, fake_server, disable_polling):
    key = uuid.uuid4().hex
    is_at_end = "captions.scrollHeight - captions.scrollTop - captions.clientHeight < 2"
    with (
        Client(fake_server.url, broadcast=key) as client,
        open_page(browser, f"{to_http_url(fake_server.url)}/watch#channel={derive_channel(key)}") as page,
    ):
        send_text_as_audio(client, f"{STORY} {STORY} {STORY}")
        expect(page.locator("#state")).to_have_text("Live captions")
        page.set_viewport_size({"width": 1280, "height": 200})
        send_text_as_audio(client, PLAIN)
        expect(page.locator(".finals")).to_contain_text(PLAIN)
        wait_until(lambda: page.evaluate(f"captions.scrollTop > 0 && {is_at_end}"))
        page.evaluate("captions.scrollTop = 0")
        send_text_as_audio(client, "Thank you.")
        expect(page.locator(".finals")).to_contain_text("Thank you.")
        assert page.evaluate("captions.scrollTop") == 0
        client.close()
        expect(page.locator("#state")).to_have_text("Waiting for the presenter")
