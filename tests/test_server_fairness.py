"""One client's work must not stall another's."""

import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from itertools import count, islice, product
from unittest.mock import Mock

import pytest

from fakes import FakeBackend, encode_tones
from screenasr import Term
from screenasr.asr.language_id import LanguageTracker
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.pipeline import term_store
from screenasr.server.metrics import Metrics
from screenasr.server.runner import run_embedded_server
from screenasr.server.session import AudioBlock, Session
from screenasr.server.settings import Settings
from screenasr.server.workers.asr import AsrWorker, AsrWorkerConfig
from screenasr.server.workers.backlog import BacklogThrottle
from screenasr.server.workers.scheduler import Account, FairScheduler, SchedulerConfig
from screenasr.stream import Stream
from screenasr.text.text_line import Box
from screenasr.utils.preemption import run_checkpoint
from screenasr.vision.ocr.cache import LineCache
from screenasr.vision.ocr.rapidocr import RapidOcrEngine
from screenasr_client import Client, ClientError, Uploads
from screenasr_client.protocol import Start
from serving import connect_raw_client, join_finals, make_frame_message, wait_until
from support import encode_pcm, make_silence, write_media

DENSE_FRAME = draw_slide("Dense", [], size=(640, 360))
LONG_LIST = [
    "".join(letters) for letters in islice(product("bdgklm", "aeiou", "nprstv", "aeiou", "fx"), 1200)
]


@pytest.fixture
def dense_lines(monkeypatch):
    """Gives `DENSE_FRAME` 1,000 lines of 0.1 s each. Returns a list that grows as they are read."""
    detect_lines, get_cached, reads = RapidOcrEngine.detect_lines, LineCache.get, []
    box = Box(0, 0, 101, 11)

    def read_line(cache, line):
        if line.shape != (box.bottom, box.right):
            return get_cached(cache, line)
        reads.append(time.sleep(0.1))
        return "dense", 1.0

    monkeypatch.setattr(
        RapidOcrEngine,
        "detect_lines",
        lambda engine, grey: [box] * 1000 if len(grey) == DENSE_FRAME.height else detect_lines(engine, grey),
    )
    monkeypatch.setattr(LineCache, "get", read_line)
    return reads


def receive_terms(client):
    while not (terms := client.receive_until("active_terms")[-1]["terms"]):
        pass
    return [term["text"] for term in terms]


def test_a_slide_is_read_during_another_streams_dense_frame(fake_server, dense_lines):
    with connect_raw_client(fake_server.url, {}) as neighbour:
        neighbour.send(make_frame_message(DENSE_FRAME))
        wait_until(lambda: dense_lines)
        with connect_raw_client(fake_server.url, {"report_terms": True}) as client:
            client.send(make_frame_message(draw_slide("Traefik", [])))
            assert receive_terms(client) == ["Traefik"]
        read_count = len(dense_lines)
        wait_until(lambda: len(dense_lines) > read_count)
    wait_until(lambda: not fake_server.service.vision_worker.busy_core_count)
    assert len(dense_lines) < 1000  # The disconnection cancelled it.


@pytest.mark.slow
def test_a_shutdown_cancels_the_dense_frames_of_a_stream_and_an_upload(
    fake_captioner, dense_lines, tmp_path, monkeypatch
):
    monkeypatch.setattr("screenasr.server.runner._DRAIN_TIMEOUT_SECONDS", 0)
    path = write_media(tmp_path / "dense.mkv", [[(0, make_silence(1))]], [(0, DENSE_FRAME)], codec="flac")
    with ThreadPoolExecutor() as executor, run_embedded_server(fake_captioner, Settings(port=0)) as server:
        upload = executor.submit(Uploads(server.url).caption, path)
        wait_until(lambda: dense_lines)
        with connect_raw_client(server.url, {}) as client:
            client.send(make_frame_message(DENSE_FRAME))
            wait_until(lambda: server.service.vision_worker.busy_core_count)
            server.should_exit = True
            wait_until(lambda: not server.service.is_healthy, 60)
    assert isinstance(upload.exception(), ClientError)
    assert len(dense_lines) < 1000


def test_the_stream_with_the_least_recent_run_time_goes_first():
    clock, order = [0.0], []
    scheduler = FairScheduler(SchedulerConfig(max_running_tasks=1), get_time=lambda: clock[0])
    heavy, light = Account(), Account()

    def run_light_task():
        with scheduler.schedule_task(light):
            for _ in range(6):
                order.append("light")
                clock[0] += 0.11
                run_checkpoint()

    with ThreadPoolExecutor() as executor, pytest.raises(CancelledError), scheduler.schedule_task(heavy):
        clock[0] += 0.3
        light_task = executor.submit(run_light_task)
        wait_until(lambda: scheduler.waiting_count)
        for step in count():
            run_checkpoint()
            order.append("heavy")
            clock[0] += 0.11
            if step == 3:
                scheduler.close_account(heavy)
    light_task.result()
    assert order[:7] == ["light", "light", "light", "heavy", "light", "heavy", "light"]


def test_a_light_task_does_not_wait_for_a_heavy_tasks_checkpoint():
    scheduler = FairScheduler()

    def count_running_tasks():
        with scheduler.schedule_task(Account()):
            return scheduler.running_count

    with ThreadPoolExecutor() as executor, scheduler.schedule_task(Account(5, time.monotonic())):
        assert executor.submit(count_running_tasks).result(30) == 2


def test_costly_screen_text_is_spaced_out_beside_another_stream(fake_server, monkeypatch):
    intervals = []

    def push_text(*_):
        started_at, deadline = time.monotonic(), time.thread_time() + 0.2
        while time.thread_time() < deadline:
            pass
        intervals.append((started_at, time.monotonic()))

    monkeypatch.setattr(Stream, "push_text", push_text)
    with Client(fake_server.url), Client(fake_server.url) as client:
        for index in range(2):
            client.send_screen_text(f"test {index} PASS")
            wait_until(lambda index=index: len(intervals) > index)
    assert intervals[1][0] - intervals[0][1] >= 0.75


def test_a_stream_starts_while_another_compiles_a_long_list(fake_server, monkeypatch):
    generate_variants, compiled = term_store.generate_variants, []

    def generate_slowly(text, *arguments):
        if text in LONG_LIST:
            compiled.append(time.sleep(0.1))
        return generate_variants(text, *arguments)

    monkeypatch.setattr(term_store, "generate_variants", generate_slowly)
    with connect_raw_client(fake_server.url, {"terms": LONG_LIST}):
        wait_until(lambda: compiled)
        with Client(fake_server.url, terms=["Taiko"]) as client:
            client.send_audio(encode_pcm(encode_tones("Run Tyco|Taiko now.")))
        assert len(compiled) < len(LONG_LIST)
        monkeypatch.undo()
    assert join_finals(client) == "Run Taiko now."


def create_term_store(terms):
    vocabulary = FakeBackend.vocabulary
    store = term_store.TermStore(vocabulary, LanguageTracker(vocabulary, "en"))
    store.update_user_terms(terms, replace_all=True)
    return store


def get_entries(store):
    return [entry for trie in store.get_tries(0, 1, final=True) for entry in trie.entries.values()]


def test_an_addition_to_a_long_list_does_not_rebuild_its_trie():
    store = create_term_store(LONG_LIST)
    (initial_trie,) = store.get_tries(0, 1, final=True)
    for term in ("Taiko", "Istio", "Taiko", LONG_LIST[0]):
        store.update_user_terms([term], replace_all=False)
    base, added = store.get_tries(0, 1, final=True)
    assert base is initial_trie
    assert {entry.term.text for entry in added.entries.values()} == {"Taiko", "Istio"}


@pytest.mark.parametrize(
    "additions",
    [
        ["Taiko", "Istio"],
        ["Taiko", Term("Taiko", 2, ("tie co",))],
        ["Taiko", Term(LONG_LIST[0], 3)],
        [Term(LONG_LIST[0].upper(), 2)],
        [Term("Taiko", 1000)],
    ],
    ids=["new", "changed-addition", "changed-original", "same-key", "heavy"],
)
def test_additions_give_the_entries_of_the_whole_list(additions):
    store = create_term_store(LONG_LIST)
    for term in additions:
        store.update_user_terms([term], replace_all=False)
    actual, expected = (
        sorted(get_entries(each), key=lambda entry: entry.variant.key)
        for each in (store, create_term_store(LONG_LIST + additions))
    )
    assert [entry[:2] for entry in actual] == [entry[:2] for entry in expected]
    assert [entry.bonus for entry in actual] == pytest.approx([entry.bonus for entry in expected], abs=0.01)


def test_a_backlog_gets_its_share_of_the_time_and_no_more():
    throttle = BacklogThrottle()
    assert throttle.select_batch([], ["first", "second"], now=0) == ["first"]
    throttle.complete_batch(now=1)
    assert throttle.select_batch([], ["second"], now=3.9) == []
    assert throttle.select_batch(["live"], ["second"], now=4.1) == ["live"]
    throttle.complete_batch(now=4.6)
    assert throttle.select_batch(["live"], ["second"], now=4.6) == ["second"]


@pytest.mark.parametrize("has_live_stream", [False, True])
def test_backlogs_take_turns_only_beside_a_live_stream(has_live_stream):
    worker = AsrWorker(Metrics(), lambda: 0, AsrWorkerConfig(live_timeout_seconds=600))

    def submit_audio(seconds, lead_seconds):
        session, now = Session(Mock(), Start(), Mock(), received_seconds=seconds), time.monotonic()
        for end_time in range(seconds):
            worker.submit(session, AudioBlock(None, 1, end_time, now, now + lead_seconds))
        return session

    first, second = submit_audio(12, lead_seconds=600), submit_audio(12, lead_seconds=600)
    if has_live_stream:
        submit_audio(1, lead_seconds=0)
    batches = [[item.session for item in worker._wait_for_batch()] for _ in range(2)]
    assert batches == ([[first], [second]] if has_live_stream else [[first, second]] * 2)
