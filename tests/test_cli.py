import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import srt

from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.bench.synthetic.example import write_recording
from support import PLAIN, make_silence, run_cli, split_words, synthesize_speech, write_media


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "talk.mp4"
    write_recording(
        path,
        [
            (
                draw_slide("Routing", ["Traefik at the edge"]),
                synthesize_speech("We put Traefik before Kustomize."),
            )
        ],
    )
    return path


def test_version_is_printed_without_importing_torch():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    command = [sys.executable, "-X", "importtime", "-m", "screenasr", "--version"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout == f"screenasr {project['version']}\n"
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in modules
    assert not modules & {"torch", "onnxruntime"}


@pytest.mark.models
def test_subtitles_are_written_next_to_the_input_without_overwriting(recording, tmp_path):
    input_path = shutil.copy(recording, tmp_path / "my [talk] 1:2.mp4")
    assert run_cli("caption", input_path).returncode == 0
    (cue,) = srt.parse(input_path.with_suffix(".srt").read_text())
    assert "Traefik" in cue.content
    input_path.with_suffix(".srt").write_text("my edits")
    second_run = run_cli("caption", input_path)
    assert (second_run.returncode, input_path.with_suffix(".srt").read_text()) == (1, "my edits")
    assert "--overwrite" in second_run.stderr
    assert run_cli("caption", input_path, "-o", input_path, "--overwrite").returncode == 1
    assert input_path.read_bytes() == recording.read_bytes()
    assert len(list(tmp_path.iterdir())) == 2


def test_json_reports_word_sources_offline(recording, tmp_path, monkeypatch, tdt):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (terms := tmp_path / "terms.txt").write_text("Kustomize | 2\n漢字\n", "utf-8")
    result = run_cli("caption", recording, "-o", "-", "--format", "json", "--terms", terms)
    document = json.loads(result.stdout)
    assert list(document) == ["version", "text", "duration", "segments"]
    (segment,) = document["segments"]
    assert list(segment) == ["start", "end", "text", "words"]
    assert list(segment["words"][0]) == ["text", "start", "end", "confidence", "source", "origin", "original"]
    assert [word["source"] for word in segment["words"]] == [None, None, "ocr", None, "terms"]
    assert "cannot use the term '漢字'" in result.stderr


def test_invalid_file_does_not_stop_a_batch(tmp_path, tdt):
    (directory := tmp_path / "in" / "week").mkdir(parents=True)
    (directory / "a.mp4").write_text("not a video")
    write_media(directory / "b.mp4", frames=[(0, draw_slide("Mute", []))])
    write_media(directory / "c.WAV", [[(0, synthesize_speech(PLAIN))]], codec="pcm_s16le")
    write_media(directory / "c.m4a", [[(0, synthesize_speech(PLAIN))]])
    model = tdt.backend.path.parent
    result = run_cli(
        "caption",
        directory.parent,
        tmp_path / "gone.mp4",
        "-o",
        tmp_path / "out",
        "--format",
        "txt",
        "--model",
        model,
    )
    assert result.returncode == 1
    errors = [line for line in result.stderr.splitlines() if line.startswith("error:")]
    for line, expected_message in zip(
        errors, ("cannot be read", "no audio track", "no such file"), strict=True
    ):
        assert expected_message in line
    for name in ("c.WAV.txt", "c.m4a.txt"):
        assert split_words((tmp_path / "out/week" / name).read_text()) == split_words(PLAIN)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--model", "."], "does not contain config.json"),
        (["--device", "tpu"], "unknown device"),
        pytest.param(["--language", "zh"], "does not know the language", marks=pytest.mark.models),
        (["--terms", "absent.txt"], "cannot read absent.txt"),
    ],
)
def test_invalid_option_prints_one_error_line(tmp_path, options, expected_message):
    path = write_media(tmp_path / "silence.m4a", [[(0, make_silence(1))]])
    result = run_cli("caption", path, "-o", "-", *options)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert expected_message in line


@pytest.mark.models
def test_demo_prints_corrected_words():
    result = run_cli("demo")
    assert "-> Traefik" in result.stdout
    assert "-> Optuna" in result.stdout
