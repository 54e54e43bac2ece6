import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager
from ctypes.util import find_library

import pytest
import srt

from fakes import encode_tones
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.bench.synthetic.example import write_recording
from screenasr.bench.synthetic.voices import write_wav
from serving import join_finals, wait_until
from support import (
    PLAIN,
    build_command,
    concatenate_audio,
    make_silence,
    run_cli,
    split_words,
    synthesize_speech,
    write_media,
)

TERM_SENTENCE = "We put Traefik at the edge."


@pytest.mark.slow
def test_jsonl_is_flushed_line_by_line(fake_server, tmp_path):
    audio = concatenate_audio(
        make_silence(1), encode_tones("Good morning, Zoë."), make_silence(1), encode_tones("Good morning,")
    )
    # FLAC, because FFmpeg's AAC encoder stalls on these pure tones.
    recording = write_media(tmp_path / "talk.mkv", [[(0, audio)]], [(0, draw_slide("Traefik", []))], "flac")
    arguments = build_command("live", "--server", fake_server.url, "--input", recording, "--format", "jsonl")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline()) == {"type": "ready"}
        assert process.poll() is None
        events = [json.loads(line) for line in process.stdout]
    assert process.returncode == 0
    assert {tuple(event) for event in events} == {("text", "start", "end", "type")}
    assert events[0]["type"] == "partial"
    finals = [event for event in events if event["type"] == "final"]
    assert [split_words(event["text"]) for event in finals] == [
        ["Good", "morning", "Zoë"],
        ["Good", "morning"],
    ]
    assert abs(finals[0]["start"] - 1) < 0.3


@pytest.mark.models
def test_an_embedded_server_transcribes_and_saves_subtitles(tmp_path):
    audio = concatenate_audio(
        make_silence(1), synthesize_speech(TERM_SENTENCE), make_silence(1), synthesize_speech(PLAIN)
    )
    write_recording(recording := tmp_path / "talk.mp4", [(draw_slide("Traefik", []), audio)])
    result = run_cli("live", "--input", recording, "-o", tmp_path / "talk.srt")
    # Whether the server sheds load depends on the machine's speed. It must lose no word either way.
    assert (result.returncode, re.sub(r"the server is .* is shedding \w+\n", "", result.stderr)) == (0, "")
    assert split_words(result.stdout) == split_words(f"{TERM_SENTENCE} {PLAIN}")
    cues = srt.parse((tmp_path / "talk.srt").read_text())
    assert " ".join(cue.content for cue in cues).split() == result.stdout.split()


@contextmanager
def run_process(*arguments, **options):
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture
def desktop(tmp_path):
    """Environment variables for a virtual display with a slide, and a microphone that records `paplay`."""
    if not (all(map(shutil.which, ("Xvfb", "hsetroot", "pulseaudio"))) and find_library("portaudio")):
        assert not os.environ.get("CI"), ".ci/run installs these"
        pytest.skip("needs Xvfb, hsetroot, PulseAudio and PortAudio")
    draw_slide("Taiko", ["Optuna"]).save(tmp_path / "slide.png")
    socket_path = tmp_path / "sound"
    modules = [
        "-L",
        f"module-native-protocol-unix socket={socket_path} auth-anonymous=1",
        "-L",
        "module-null-sink norewinds=1",
    ]
    pulse_environment = {**os.environ, "HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
    with (
        run_process("Xvfb", "-displayfd", "1", "-noreset", "-screen", "0", "1280x720x24") as screen,
        run_process("pulseaudio", "-n", "--exit-idle-time=-1", *modules, env=pulse_environment),
    ):
        environment = {
            **os.environ,
            "DISPLAY": f":{int(screen.stdout.readline())}",
            "PULSE_SERVER": str(socket_path),
        }
        subprocess.run(["hsetroot", "-full", tmp_path / "slide.png"], env=environment, check=True)
        wait_until(socket_path.exists)
        yield environment


@pytest.mark.slow
@pytest.mark.parametrize("mask_options", [["--ignore", "0,160,1280,300"], ["--region", "0,0,1280,160"]])
def test_the_microphone_and_the_unmasked_screen_are_captured_until_sigint(
    fake_server, desktop, tmp_path, mask_options
):
    write_wav(
        tmp_path / "speech.wav",
        concatenate_audio(
            make_silence(1.5),
            encode_tones("The tests run in Tyco|Taiko and Optuner|Optuna."),
            make_silence(0.3),
        ),
    )
    arguments = build_command(
        "live", "--server", fake_server.url, "--format", "jsonl", "--microphone", "pulse", *mask_options
    )
    with run_process(*arguments, env=desktop) as process:
        assert json.loads(process.stdout.readline()) == {"type": "ready"}
        subprocess.run(["paplay", tmp_path / "speech.wav"], env=desktop, check=True)
        process.send_signal(signal.SIGINT)
        text = join_finals(map(json.loads, process.stdout))
        assert process.wait() == 0
    assert text == "The tests run in Taiko and Optuner."
