import json
import subprocess

import pytest

from screenasr import Captioner
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.bench.synthetic.example import write_recording
from screenasr.bench.synthetic.generator import synthesize_cases
from screenasr.errors import ModelError
from screenasr.media.recording import Recording
from support import (
    JARGON,
    concatenate_audio,
    make_silence,
    require_program,
    run_cli,
    synthesize_speech,
    transcribe_audio,
)


@pytest.fixture(scope="module")
def whisper():
    return Captioner("whisper")


def test_screen_terms_become_hotwords(whisper, tmp_path):
    video_path = tmp_path / "talk.mp4"
    audio = concatenate_audio(
        make_silence(2),
        synthesize_speech("Requests come in through Traefik."),
        make_silence(9),
        synthesize_speech(JARGON),
    )
    write_recording(video_path, [(draw_slide("Traefik", []), audio)])
    assert "Traefik" not in whisper.caption(video_path, screen=False).text
    transcript = whisper.caption(video_path)
    assert [word.text.strip(".") for word in transcript.words if word.source == "ocr"] == ["Traefik"]
    assert transcript.words[0].start == pytest.approx(2, abs=0.4)
    assert transcribe_audio(whisper, make_silence(20), screen="Traefik") == []
    with pytest.raises(ModelError, match="files only"):
        whisper.stream()


def test_mandarin_transcript_has_the_screen_term_and_no_spaces(whisper, tmp_path):
    audio_path = tmp_path / "mandarin.wav"
    pinyin = "wo3 men5 jin1 tian1 qu4 bei3 jing1 kan4 yi2 he2 yuan2"
    subprocess.run(
        [require_program("espeak-ng"), "-v", "cmn-latn-pinyin", "-s", "130", "-w", audio_path, pinyin],
        check=True,
    )
    stream = whisper.stream(live=False, language="zh")
    stream.push_text("我们的行程：颐和园", 0)
    assert "颐和园" in [term.text for term in stream.active_terms]
    (caption,) = stream.push_audio(Recording(audio_path).read_audio()) + stream.close()
    assert "颐和园" in caption.text
    assert " " not in caption.text


def test_bench_runs_whisper(tmp_path):
    list(synthesize_cases(tmp_path, 2, seed=1))
    report_path = tmp_path / "report.json"
    result = run_cli(
        "bench", "run", tmp_path, "--system", "whisper", "--model", "tiny", "--json", report_path
    )
    assert result.returncode == 0, result.stderr
    report = json.loads(report_path.read_text())
    assert report["settings"]["model"] == "whisper:tiny"
    assert report["summary"]["overall"]["context"]["wer"] < 40
