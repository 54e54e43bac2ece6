"""Replays the default requests of apps that switch to this server by URL.

They are from pipecat-ai 1.19.0, livekit-plugins-deepgram and -openai 1.8.9, and open-webui 0.12.4.
"""

import base64

import httpx
import pytest
from websockets.sync.client import connect

from fakes import encode_tones
from screenasr.bench.synthetic.voices import encode_wav
from serving import RawClient, to_http_url
from support import PLAIN, concatenate_audio, encode_pcm, make_silence, resample_audio

PIPECAT_LIVE_QUERY = (
    "model=nova-3-general&language=en&detect_entities=false&diarize=false&dictation=false&interim_results=true"
    "&numerals=false&punctuate=true&smart_format=false&encoding=linear16&channels=1&multichannel=false"
    "&sample_rate=16000"
)
DEEPGRAM_LIVE_QUERIES = {
    "pipecat": PIPECAT_LIVE_QUERY,
    "pipecat-profanity-filter": f"{PIPECAT_LIVE_QUERY}&profanity_filter=true",
    "livekit": (
        "model=nova-3&punctuate=true&smart_format=false&no_delay=true&interim_results=true&encoding=linear16"
        "&vad_events=true&sample_rate=16000&channels=1&endpointing=25&filler_words=true"
        "&profanity_filter=false&numerals=false&mip_opt_out=false&language=en-US"
    ),
}
DEEPGRAM_UPLOAD_QUERIES = {
    "pipecat": (
        "model=nova-3-general&language=en&detect_entities=false&detect_language=false&dictation=false"
        "&filler_words=false&numerals=false&punctuate=true&smart_format=false"
    ),
    "livekit": (
        "model=nova-3&punctuate=true&detect_language=false&smart_format=false&profanity_filter=false"
        "&numerals=false&mip_opt_out=false&language=en-US"
    ),
    "open-webui": "smart_format=true",
}
OPENAI_UPLOAD_FIELDS = {
    "pipecat": {"model": "gpt-transcribe", "language": "en"},
    "livekit": {"model": "gpt-4o-mini-transcribe", "language": "en", "response_format": "json"},
    "open-webui": {"model": ""},
}
REALTIME_AUDIO_INPUTS = {
    "pipecat": {"transcription": {"model": "gpt-realtime-whisper", "language": "en"}, "turn_detection": None},
    "livekit": {
        "transcription": {"model": "gpt-4o-mini-transcribe", "language": "en"},
        "turn_detection": {
            "type": "server_vad", "threshold": 0.5, "prefix_padding_ms": 600, "silence_duration_ms": 350,
        },
    },
}  # fmt: skip


@pytest.mark.parametrize("app", DEEPGRAM_LIVE_QUERIES)
def test_deepgram_live(fake_server, app):
    url = f"{fake_server.url}/v1/listen?{DEEPGRAM_LIVE_QUERIES[app]}"
    with connect(url, additional_headers={"Authorization": "Token any"}) as socket:
        client = RawClient(socket)
        for message in (
            {"type": "KeepAlive"},
            encode_pcm(encode_tones(PLAIN)),
            {"type": "Finalize"},
            {"type": "CloseStream"},
        ):
            client.send(message)
        *_, result, _ = client.receive_until("Metadata")
    assert (result["is_final"], result["speech_final"], result["from_finalize"]) == (True, True, True)
    alternative = result["channel"]["alternatives"][0]
    assert (alternative["transcript"], alternative["languages"]) == (PLAIN, ["en"])
    assert [word["punctuated_word"] for word in alternative["words"]] == PLAIN.split()
    assert result["metadata"]["request_id"]


@pytest.mark.parametrize("app", DEEPGRAM_UPLOAD_QUERIES)
def test_deepgram_upload(fake_server, app):
    body = httpx.post(
        f"{to_http_url(fake_server.url)}/v1/listen?{DEEPGRAM_UPLOAD_QUERIES[app]}",
        content=encode_wav(encode_tones(PLAIN)),
        headers={"Authorization": "Token any", "Content-Type": "audio/wav"},
        timeout=60,
    ).json()
    channel = body["results"]["channels"][0]
    assert (channel["alternatives"][0]["transcript"], channel["detected_language"]) == (PLAIN, "en")
    assert body["metadata"]["request_id"]


@pytest.mark.parametrize("app", OPENAI_UPLOAD_FIELDS)
def test_openai_upload(fake_server, app):
    url, file = f"{to_http_url(fake_server.url)}/v1/audio/transcriptions", encode_wav(encode_tones(PLAIN))
    form = httpx.Request("POST", url, data=OPENAI_UPLOAD_FIELDS[app], files={"file": ("audio.wav", file)})
    body = httpx.post(
        url,
        content=iter([form.read()]) if app == "open-webui" else form.read(),  # Chunked, with no length.
        headers={"Authorization": "Bearer any", "Content-Type": form.headers["Content-Type"]},
        timeout=60,
    ).json()
    assert (body["text"], body["languages"]) == (PLAIN, [{"code": "en"}])


@pytest.mark.parametrize("app", REALTIME_AUDIO_INPUTS)
def test_openai_realtime(fake_server, app):
    query = "intent=transcription" + ("&model=gpt-4o-mini-transcribe" if app == "livekit" else "")
    audio_input = {"format": {"type": "audio/pcm", "rate": 24_000}, **REALTIME_AUDIO_INPUTS[app]}
    pcm = encode_pcm(resample_audio(concatenate_audio(encode_tones(PLAIN), make_silence(1)), 24_000))
    with connect(
        f"{fake_server.url}/v1/realtime?{query}", additional_headers={"Authorization": "Bearer any"}
    ) as socket:
        client = RawClient(socket)
        client.send(
            {"type": "session.update", "session": {"type": "transcription", "audio": {"input": audio_input}}}
        )
        for start in range(0, len(pcm), 2400):
            client.send(
                {
                    "type": "input_audio_buffer.append",
                    "audio": base64.b64encode(pcm[start : start + 2400]).decode(),
                }
            )
        if app == "pipecat":
            client.send({"type": "input_audio_buffer.commit"})
        events = client.receive_until("conversation.item.input_audio_transcription.completed", "error")
    assert [event["type"] for event in events[:2]] == ["session.created", "session.updated"]
    assert events[-1]["transcript"] == PLAIN
