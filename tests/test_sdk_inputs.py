"""The SDKs' input types, uploads, and connections to loopback under proxy variables."""

import inspect
import os
import socket
from contextlib import closing

import numpy as np
import pytest

from fakes import encode_tones
from javascript import run_js_script
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.bench.synthetic.voices import write_wav
from screenasr_client import AsyncClient, Client, ClientError, Term, Uploads
from screenasr_client.options import ClientOptions
from screenasr_client.protocol import Start
from screenasr_client.urls import is_local_url
from serving import TERM_SENTENCE, TERM_TONES, TOKEN, join_finals, run_token_server
from support import PLAIN, encode_pcm

pytest_plugins = ["javascript"]


@pytest.fixture
def proxy_environment():
    """The proxy is a local port that refuses connections."""
    with closing(socket.socket()) as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        variables = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": ""}
        yield variables | {name.upper(): value for name, value in variables.items()}


def test_python_bypasses_the_proxy_on_loopback(fake_server, proxy_environment, monkeypatch, tmp_path):
    for name, value in proxy_environment.items():
        monkeypatch.setenv(name, value)
    with Client(fake_server.url) as client:
        client.send_audio(encode_pcm(encode_tones(PLAIN)))
    assert join_finals(client) == PLAIN
    (tmp_path / "terms.txt").write_text("Traefik\n")
    assert Uploads(fake_server.url).read_terms(tmp_path / "terms.txt") == [Term(text="Traefik")]


def test_only_this_machine_is_local():
    local_hosts = ["localhost", "app.LOCALHOST.", "127.0.0.2", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0"]
    hosts = [*local_hosts, "localhost.example", "127.0.0.1.example", "192.0.2.1"]
    assert [host for host in hosts if is_local_url(f"ws://{host}:8765")] == local_hosts


@pytest.mark.slow
def test_javascript_bypasses_the_proxy_on_loopback(fake_server, node_project, proxy_environment):
    script = """
        import { Client, Uploads } from "screenasr-client";
        await (await new Client(process.argv[1]).connect()).close();
        const file = new File(["Traefik"], "terms.txt");
        console.log(JSON.stringify(await new Uploads(process.argv[1]).readTerms(file)));
    """
    environment = os.environ | proxy_environment | {"NODE_USE_ENV_PROXY": "1"}
    (term,) = run_js_script(node_project, script, fake_server.url, env=environment)
    assert term["text"] == "Traefik"


@pytest.mark.slow
def test_javascript_converts_typed_arrays(fake_server, node_project):
    script = """
        import { buffer } from "node:stream/consumers";
        import { Client } from "screenasr-client";
        const floats = new Float32Array(new Uint8Array(await buffer(process.stdin)).buffer);
        const integers = Int16Array.from(floats, (sample) => sample * 32767);
        const inputs = [[floats, "s16le"], [Float64Array.from(floats), "f32le"], [integers, "f32le"]];
        const results = [];
        const invalidInputs = [[Int32Array.from(integers)], [Float32Array.from(integers)]];
        for (const [pcm, encoding] of [...inputs, ...invalidInputs]) {
            const client = await new Client(process.argv[1], { encoding }).connect();
            await client.sendAudio(pcm).catch((error) => results.push(error.name));
            await client.close();
            for await (const event of client) if (event.type === "final") results.push(event.text);
        }
        console.log(JSON.stringify(results));
    """
    results = run_js_script(node_project, script, fake_server.url, input=encode_tones(PLAIN).tobytes())
    assert results == [PLAIN, PLAIN, PLAIN, "TypeError", "RangeError"]


@pytest.mark.parametrize("encoding", ["s16le", "f32le"])
@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 1), (np.float64, 1), (np.int16, 32767)])
def test_python_converts_typed_arrays(fake_server, encoding, dtype, scale):
    with Client(fake_server.url, encoding=encoding) as client:
        client.send_audio((encode_tones(PLAIN) * scale).astype(dtype))
        with pytest.raises(TypeError, match="int16, float32 or float64"):
            client.send_audio(np.zeros(10, np.int64))
    assert join_finals(client) == PLAIN


def test_python_sends_a_frame_from_a_path(fake_server, tmp_path):
    draw_slide("Traefik", []).save(path := tmp_path / "slide.png")
    with Client(fake_server.url) as client:
        assert [client.send_frame(path), client.send_frame(str(path))] == [True, False]
        with pytest.raises(ClientError, match=r"cannot read the frame.*missing\.png"):
            client.send_frame(tmp_path / "missing.png")


def test_the_typed_options_match_the_protocol_and_the_async_client():
    named_parameters = set(inspect.signature(AsyncClient).parameters) - {"url", "options"}
    assert ClientOptions.__optional_keys__ == named_parameters | set(Start.model_fields) - {"type"}


def test_python_uploads_a_recording_and_renders_it(fake_captioner, tmp_path):
    write_wav(path := tmp_path / "talk.wav", encode_tones(TERM_TONES))
    progress = []
    with run_token_server(fake_captioner) as server:
        uploads = Uploads(server.url, token=TOKEN)
        transcript = uploads.caption(
            path, terms=["Traefik"], on_progress=lambda done, _: progress.append(done)
        )
        assert transcript.text == TERM_SENTENCE
        assert transcript.segments[0].words[2].source == "terms"
        assert progress[0] == 0
        assert uploads.render(transcript, "txt") == f"{TERM_SENTENCE}\n"
        with pytest.raises(ClientError, match="cannot be read as audio or video"):
            uploads.caption(__file__)
        with pytest.raises(ClientError) as error:
            Uploads(server.url).caption(path)
        assert error.value.code == "unauthorized"
    with pytest.raises(ClientError, match="cannot upload"):
        uploads.caption(path)
