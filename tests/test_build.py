import base64
import io
import json
import subprocess
from contextlib import closing

import av
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from pictures import draw_rainbow
from screenasr.bench.build import builder
from screenasr.bench.build.annotators import Annotators
from screenasr.bench.build.case_store import CaseStore
from screenasr.bench.build.keyword_mining import find_hard_words, verify_reference
from screenasr.bench.build.spoken_form import to_spoken_form
from screenasr.bench.build.subtitle_text import read_subtitle_words
from screenasr.bench.cases import load_cases
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.bench.synthetic.example import write_recording
from screenasr.errors import CasesError
from screenasr.media.recording import Recording
from screenasr.text.lexicon import get_lexicon
from screenasr.utils.openai_client import OpenAiClient
from serving import MockServer, http_get, make_chat_reply
from support import (
    PLAIN,
    build_command,
    concatenate_audio,
    join_text,
    make_silence,
    require_program,
    run_cli,
    split_words,
    synthesize_speech,
    transcribe_audio,
)

TRAEFIK_TEXT = "We put Traefik at the edge of our twelve small networks, and it has served us well."
OPTUNA_TEXT = "Our models are tuned with Optuna every night, and then we look at the results."
OFF_SCREEN_TEXT = "Last of all, Istio passes each request on to the service that asked for it."
# The timestamps are wrong, and each has a different format.
SUBTITLES = f"""1
0:0:9,5 --> 0:0:3
<i>{TRAEFIK_TEXT.replace("twelve", "12")}</i>

2
00:07.1 -> 00:09.25
[applause] {PLAIN}
3
00:00:31:000-->00:00:39:000
{OPTUNA_TEXT}

4
00:00:40.000 --> 00:00:41.000 X1:40
{OFF_SCREEN_TEXT}
"""


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "talk.mp4"
    titles = {TRAEFIK_TEXT: "Traefik", PLAIN: "A break", OPTUNA_TEXT: "Optuna", OFF_SCREEN_TEXT: "Thank you"}
    write_recording(
        path,
        [
            (draw_slide(title, []), concatenate_audio(synthesize_speech(text), make_silence(1.2)))
            for text, title in titles.items()
        ],
    )
    path.with_suffix(".en.srt").write_text("\ufeff" + SUBTITLES, newline="\r\n")
    return path


@pytest.fixture(scope="module")
def case_directory(video):
    result = run_cli(
        "bench",
        "build",
        video,
        video.with_name("absent.mp4"),
        "-o",
        video.parent / "set",
        "--recognizer",
        "ctc",
    )
    assert (result.returncode, result.stderr.count("error:")) == (1, 1)
    return video.parent / "set"


def test_built_cases_match_their_audio_and_frames(case_directory, tdt):
    cases = load_cases(str(case_directory), case_directory)
    assert {"Traefik", "Optuna"} == {case.keyword for case in cases if case.level == "ETE"}
    assert "twelve" in cases[0].text
    for case in cases:
        hypothesis = join_text(
            transcribe_audio(tdt, Recording(case.audio).read_audio(), ["Istio"], screen=case.frame)
        )
        assert split_words(to_spoken_form(hypothesis, case.text, "en")) == split_words(case.text)
    assert {row["labelled_by"] for row in CaseStore(case_directory).read_rows()} == {"model"}
    assert "ETE      2" in run_cli("bench", "stats", case_directory).stdout


def test_build_resumes_and_uses_remote_annotators(video, tdt, tmp_path, monkeypatch):
    def handle_request(path, body):
        if path.endswith("/images/generations"):
            draw_rainbow().save(image := io.BytesIO(), "PNG")
            return {"created": 0, "data": [{"b64_json": base64.b64encode(image.getvalue()).decode()}]}
        prompt = json.dumps(body["messages"])
        if body["model"] == "vision":
            return make_chat_reply("Frame 1: ISE" if r"word \"Traefik" in prompt else "none")
        return make_chat_reply("No." if r"Is \"Optuna" in prompt else "Yes")

    with closing(MockServer(handle_request)) as endpoint:
        annotators = Annotators(*(OpenAiClient(endpoint.url, name) for name in ("llm", "vision", "image")))
        progress = builder.CaseBuilder(tmp_path, [tdt], annotators, "en").build_cases(video, None)
        assert [next(progress)[0], next(progress)[0]] == [0, 1]
        initial_rows = CaseStore(tmp_path).read_rows()
        calls, transcribe_clip = [], builder._transcribe_clip
        monkeypatch.setattr(
            builder,
            "_transcribe_clip",
            lambda *arguments: calls.append(arguments) or transcribe_clip(*arguments),
        )
        progress = list(builder.CaseBuilder(tmp_path, [tdt], annotators, "en").build_cases(video, None))
    rows = CaseStore(tmp_path).read_rows()
    assert (rows[: len(initial_rows)], len(calls)) == (initial_rows, len(progress) - 1)
    assert {row["keyword"]: (row["level"], row["generated"]) for row in rows} == {
        "Traefik": ("ISE", False),
        "Istio": ("EVE", True),
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.vtt",
            "WEBVTT - talk\nKind: captions\n\nNOTE not\nsaid\n\n"
            "intro\n00:01.000 --> 00:02.000 align:start\n<v Host>R&amp;D has\n\n"
            "00:02.000 --> 00:03.000\nR&amp;D has\n<00:02.5><c>42</c>\n",
        ),
        ("a.ass", "[Events]\nDialogue: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,{\\i1}R&D has\\N42\n"),
        ("a.sbv", "0:00:01.000,0:00:02.000\n>> R&D has\n\n0:00:02.000,0:00:03.000\n42\n"),
        (
            "a.SRT",
            "1\n00:00:01,000 --> 00:00:02,000\nHOST: R&D has\n42\n\n"
            "2\n00:00:03,000 --> 00:00:04,000\n♪ la la ♪\n",
        ),
    ],
)
def test_subtitle_formats_yield_only_spoken_words(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_subtitle_words(tmp_path / "a.mp4", None, "en") == ["R&D", "has", "42"]


def test_embedded_subtitles(tmp_path):
    (tmp_path / "text.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\n<i>Hello</i>\nthere\n\n")
    with av.open(tmp_path / "text.srt") as source, av.open(tmp_path / "a.mkv", "w") as target:
        track = target.add_stream_from_template(source.streams[0])
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = track
            target.mux(packet)
    assert read_subtitle_words(tmp_path / "a.mkv", None, "en") == ["Hello", "there"]
    write_recording(tmp_path / "b.mp4", [(draw_slide("Title", []), make_silence(0.5))])
    (tmp_path / "b.en.srt").write_text(SUBTITLES)
    with pytest.raises(CasesError, match="no subtitles"):
        read_subtitle_words(tmp_path / "b.mp4", None, "fr")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("in 1984, for $5", "in nineteen eighty four, for five dollars"),
        ("1984 people", "one thousand nine hundred eighty four people"),
        ("the 3rd of 1,200, or 2.5%", "the third of twelve hundred, or two point five percent"),
        ("R&D at gauge.org on k8s", "R and D at gauge dot org on k8s"),
    ],
)
def test_spoken_form_matches_the_hypothesis(written, expected):
    assert to_spoken_form(written, " ".join(split_words(expected)), "en") == expected


def test_reference_is_corrected_or_dropped_where_speech_deviates():
    def verify_text(reference, *hypotheses):
        return verify_reference(reference, hypotheses, get_lexicon("en"))

    assert verify_text("We cross the plain.", *["we cross the plane"] * 2) == "We cross the plain."
    assert verify_text("We cross the wide river.", *["so we cross the river"] * 2) == "so We cross the river."
    assert verify_text("We cross the river.", "we cross the mountain", "we cross the fountain") is None
    assert find_hard_words("The plain has a space bar.", ["the plane has a spacebar"], get_lexicon("en")) == [
        "plain"
    ]


@pytest.mark.slow
def test_review_decisions_are_saved_immediately(tmp_path):
    store = CaseStore(tmp_path / "set")
    for keyword, text in {"Traefik": TRAEFIK_TEXT, "Optuna": OPTUNA_TEXT, "Istio": OFF_SCREEN_TEXT}.items():
        row = {"id": keyword, "text": text, "keyword": keyword, "level": "ETE", "labelled_by": "model"}
        store.add_case(row | {"heard": {"tdt": text}}, make_silence(4), np.asarray(draw_slide(keyword, [])))
    with (
        subprocess.Popen(
            build_command("bench", "review", store.directory, "--no-browser"),
            stderr=subprocess.PIPE,
            text=True,
        ) as server,
        sync_playwright() as playwright,
    ):
        try:
            url = server.stderr.readline().split()[-1]
            page = playwright.chromium.launch(executable_path=require_program("chromium")).new_page()
            page.goto(url)
            expect(page.get_by_label("Keyword", exact=True)).to_have_value("Traefik")
            page.wait_for_function("() => audio.duration > 3 && frame.naturalWidth == 1280")
            page.get_by_label("Keyword", exact=True).fill("absent")
            page.get_by_role("button", name="Accept").click()
            expect(page.get_by_role("alert")).to_contain_text("must be in the reference")
            page.get_by_label("Keyword", exact=True).fill("Traefik")
            page.locator("#level").select_option("EVE")
            page.get_by_role("button", name="Accept").click()
            expect(page.locator("#position")).to_contain_text("2 of")
            page.get_by_label("The frame is relevant").uncheck()
            page.get_by_role("button", name="Reject").click()
            expect(page.locator("#counts")).to_contain_text("1 accepted, 1 rejected")
            assert http_get("ws" + url[4:].partition("/#")[0], "/cases")[0] == 401
        finally:
            server.kill()
    accepted, rejected, *rest = store.read_rows()
    assert (accepted["labelled_by"], accepted["level"], accepted["original"]["level"]) == (
        "person",
        "EVE",
        "ETE",
    )
    assert (rejected["labelled_by"], rejected["checks_passed"]) == ("model", ["hard", "level", "reference"])
    assert len(load_cases(str(store.directory), tmp_path)) == 1 + len(rest)
