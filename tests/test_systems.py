"""Transcription is tested against the screenasr server, and multimodal chat against a mock."""

import json
import os
import sys
import time
from collections import Counter
from contextlib import closing

import pytest

from fakes import FakeBackend
from screenasr import Captioner
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.bench.synthetic.voices import write_wav
from screenasr.errors import ModelError, RemoteError
from screenasr.utils.openai_client import OpenAiClient
from serving import MockServer, make_chat_reply, to_http_url
from support import JARGON, PLAIN, run_cli, synthesize_speech

API_KEY = "sk-a-key-for-this-test"


@pytest.fixture
def cases_path(tmp_path):
    draw_slide("Optuna", []).save(tmp_path / "frame.png")
    rows = []
    for keyword, text in {"Optuna": JARGON, "market": PLAIN}.items():
        write_wav(tmp_path / f"{keyword}.wav", synthesize_speech(text))
        media = {
            "audio": f"{keyword}.wav",
            "frame": "frame.png",
            "caption": f"A slide about {keyword} today.",
        }
        rows.append(json.dumps({"id": keyword, "text": text, "keyword": keyword, "level": "ETE", **media}))
    (tmp_path / "cases.jsonl").write_text("\n".join(rows))
    return tmp_path / "cases.jsonl"


def run_benchmark(cases_path, name, *options):
    env = os.environ | {
        "SCREENASR_API_KEY": API_KEY,
        "SCREENASR_CACHE": str(cases_path.parent),
        "OPENAI_ORG_ID": "private",
    }
    result = run_cli(
        "bench",
        "run",
        cases_path,
        "--json",
        cases_path.with_name(f"{name}.json"),
        "--overwrite",
        *options,
        env=env,
    )
    report = cases_path.with_name(f"{name}.json").read_text()
    assert API_KEY not in report + result.stdout + result.stderr
    return result, json.loads(report)


def test_endpoints_are_scored_under_the_papers_conditions_and_compared(server, cases_path):
    _, report = run_benchmark(
        cases_path,
        "asr",
        "--system",
        "transcription",
        "--url",
        to_http_url(server.url),
        "--model",
        "whisper-1",
    )
    assert [report["summary"]["overall"][name]["recall"] for name in ("audio", "caption")] == [50, 100]

    call_counts, pending_failures = Counter(), {"market": True}

    def handle_request(_, body):
        parts = body["messages"][0]["content"]
        has_image = any(part["type"] == "image_url" for part in parts)
        call_counts[json.dumps(parts)] += 1
        if call_counts[json.dumps(parts)] == 1:
            return 429
        if "about market" in json.dumps(parts) and pending_failures.pop("market", False):
            return make_chat_reply("")
        return make_chat_reply("Optuna market" if has_image else "something else")

    with closing(MockServer(handle_request)) as endpoint:
        options = ["--system", "chat", "--url", endpoint.url, "--model", "omni"]
        result, report = run_benchmark(cases_path, "omni", *options)
        assert (result.returncode, report["summary"]["skipped"]) == (1, {"failed": 1})
        assert "empty or malformed" in result.stderr
        request_count = len(endpoint.requests)
        assert run_benchmark(cases_path, "omni", *options)[0].returncode == 0
    assert (
        len(endpoint.requests) - request_count == 3
    )  # The failed caption request, then the image request and its retry.
    _, headers, body = endpoint.requests[0]
    assert (headers["authorization"], headers["openai-organization"]) == (f"Bearer {API_KEY}", None)
    assert body["messages"][0]["content"][0]["input_audio"]["format"] == "wav"

    lines = [
        line.split()
        for line in run_cli("bench", "compare", *cases_path.parent.glob("*.json")).stdout.splitlines()
    ]
    assert ["ASR", "100.00"] in lines
    assert ["Omni", "50.00"] in lines  # The mean of its caption row and its image row.
    assert "not a report" in run_cli("bench", "compare", cases_path).stderr


@pytest.mark.parametrize(
    ("handler", "message", "attempt_count"),
    [
        (lambda *_: 500, "500", 3),
        (lambda *_: 401, "401", 1),
        (lambda *_: time.sleep(0.5) or 500, "timed out", 3),
        (lambda *_: {}, "malformed", 1),
    ],
)
def test_retries_are_bounded_and_errors_name_the_cause(handler, message, attempt_count):
    with closing(MockServer(handler)) as endpoint, pytest.raises(RemoteError, match=message):
        OpenAiClient(endpoint.url, "model", timeout=0.3, retries=2).complete_chat("hello")
    assert len(endpoint.requests) == attempt_count


@pytest.mark.parametrize(
    ("module", "options"),
    [
        ("faster_whisper", {"model": "whisper"}),
        ("paddleocr", {"ocr": "paddleocr"}),
        ("open_clip", {"model": FakeBackend(), "scene_model": "hf-hub:a/b"}),
    ],
)
def test_error_names_the_missing_extra(module, options, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModelError, match=r"pip install '\.\["):
        Captioner(**options)


def test_invalid_nemo_file_is_rejected(tmp_path):
    (tmp_path / "my.nemo").write_text("not a checkpoint")
    with pytest.raises(ModelError, match="cannot load the model"):
        Captioner(tmp_path / "my.nemo")
