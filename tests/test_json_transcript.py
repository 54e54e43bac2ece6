"""The JSON transcript's writer, reader and /v1/subtitles."""

import json
import subprocess
import sys
from dataclasses import MISSING, asdict, fields

import httpx2
import pytest

from screenasr import Caption, ScreenASRError, Transcript, Word, read_transcript, render
from screenasr.server.serialization import convert_word
from screenasr.transcript import Origin
from screenasr_client import protocol
from serving import to_http_url

SCREEN_WORD = Word("Zoë.", 0.7, 1.5, 0.41, "ocr", Origin(0.0, (96, 210, 240, 252)))
TRANSCRIPT = Transcript(
    (Caption((Word("Ask", 0.1, 0.6, 0.99), SCREEN_WORD)), Caption((Word("東京", 2.0, 2.5, 0.5),))), 3.0
)
WORD = {"text": "Hello", "start": 0, "end": 1, "confidence": 1}


def make_document(**word_fields):
    return {"duration": 1, "segments": [{"words": [WORD | word_fields]}]}


def post_subtitles(server, content):
    return httpx2.post(f"{to_http_url(server.url)}/v1/subtitles", files={"file": content}, trust_env=False)


def test_the_json_layout_is_stable():
    word = {"text": "Zoë.", "start": 0.7, "end": 1.5, "confidence": 0.41, "source": "ocr"}
    word |= {"origin": {"time": 0.0, "box": [96, 210, 240, 252]}, "original": None}
    segment = {"start": 0.7, "end": 1.5, "text": "Zoë.", "words": [word]}
    expected = {"version": 1, "text": "Zoë.", "duration": 3, "segments": [segment]}
    actual = render(Transcript((Caption((SCREEN_WORD,)),), 3), "json")
    assert actual == json.dumps(expected, ensure_ascii=False, indent=1) + "\n"


@pytest.mark.parametrize("transcript", [TRANSCRIPT, Transcript((), 0.0)])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_transcript_round_trips(tmp_path, transcript, encoding):
    path = tmp_path / "talk.json"
    path.write_text(render(transcript, "json"), encoding)
    assert read_transcript(path) == read_transcript(str(path)) == transcript


@pytest.mark.parametrize(("library_type", "sdk_type"), [(Word, protocol.Word), (Origin, protocol.Origin)])
def test_the_sdk_has_the_same_fields(library_type, sdk_type):
    assert [(field.name, field.default is MISSING) for field in fields(library_type)] == [
        (name, field.is_required()) for name, field in sdk_type.model_fields.items()
    ]


def test_a_word_round_trips_through_the_protocol():
    assert convert_word(protocol.Word.model_validate(asdict(SCREEN_WORD))) == SCREEN_WORD


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("{", "document: Invalid JSON"),
        ([], "document: Input should be an object"),
        ({"segments": []}, "duration: Field required"),
        ({"duration": -1, "segments": []}, "duration: Input should be greater than or equal to 0"),
        ({"duration": 1, "segments": [{"words": []}]}, "segments.0.words: Tuple should have at least 1"),
        (make_document(confidence="high"), "segments.0.words.0.confidence: Input should be a valid number"),
        (make_document(text="two\nlines"), "text must be one non-empty line"),
        (make_document(text=""), "text must be one non-empty line"),
        (make_document(start=-1), "start must be between"),
        (make_document(end=float("nan")), "end must be between"),
    ],
)
def test_the_reader_and_the_route_name_the_cause(fake_server, tmp_path, document, cause):
    path = tmp_path / "talk.json"
    path.write_text(document if isinstance(document, str) else json.dumps(document))
    with pytest.raises(ScreenASRError, match=f"talk.json is not a JSON transcript: .*{cause}"):
        read_transcript(path)
    response = post_subtitles(fake_server, path.read_bytes())
    assert response.status_code == 400
    assert cause in response.json()["error"]["message"]


def test_the_reader_rejects_a_missing_file_and_a_newer_version(tmp_path):
    path = tmp_path / "talk.json"
    with pytest.raises(ScreenASRError, match=r"cannot read .*talk\.json: No such file"):
        read_transcript(path)
    path.write_text('{"version": 2, "turns": []}')
    with pytest.raises(ScreenASRError, match="version 2, but the newest supported is 1"):
        read_transcript(path)


def test_the_route_ignores_derived_and_unknown_fields(fake_server):
    document = make_document(start="0.5", speaker="A") | {"version": 2, "text": None, "language": "en"}
    document["segments"][0] |= {"start": "unknown", "text": "Stale"}
    response = post_subtitles(fake_server, json.dumps(document).encode())
    assert response.text == render(Transcript((Caption((Word("Hello", 0.5, 1, 1),)),), 1))


def test_importing_the_formats_does_not_import_pydantic():
    code = "import sys, screenasr.subtitles.formats; sys.exit('pydantic' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
