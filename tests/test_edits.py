"""Judging the edits that context made, and recording their original text."""

import json

import pytest

from fakes import encode_tones
from screenasr import render
from screenasr.bench.edits import Verdict, get_original_words, judge_edits
from support import join_text, run_cli, synthesize_speech, transcribe_audio, write_media


@pytest.mark.parametrize(
    ("reference", "original", "text", "verdict"),
    [
        ("Taiko", "Tyco", "Taiko", Verdict.FIX),
        ("PyTorch", "pie torch", "PyTorch", Verdict.FIX),
        ("Gauge", "gauge", "Gauge", Verdict.FIX),
        ("Ada Byron", "Adabyron", "Ada Byron", Verdict.FIX),
        ("water", "water", "Wäter", Verdict.DAMAGE),
        ("renewable", "renewable", "Renewable", Verdict.DAMAGE),
        ("Berners-Lee", "Berners-Lee", "BERNERS-LEE", Verdict.DAMAGE),
        ("Garden City", "Garden city", "gardencity", Verdict.DAMAGE),
        ("sh", "SH", "SSH", Verdict.DAMAGE),
        ("Taiko", "Tyco", "taiko", Verdict.UNDECIDED),
        ("something else", "Tyco", "Taiko", Verdict.UNDECIDED),
    ],
)
def test_an_edit_is_judged_as_written(reference, original, text, verdict):
    sentences = [
        f"Taiko is fast. We talk about {words}, and then stop." for words in (reference, original, text)
    ]
    (edit,) = judge_edits(sentences[0], sentences[1].split(), sentences[2].split())
    assert (edit.word_index, edit.original, edit.text, edit.verdict) == (
        6,
        f"{original},",
        f"{text},",
        verdict,
    )


@pytest.mark.parametrize("reference", ["We stop. Gauge runs it.", "we stop gauge runs it"])
def test_case_is_undecided_where_the_reference_cannot_tell(reference):
    (edit,) = judge_edits(
        reference, ["We", "stop", "gauge", "runs", "it."], ["We", "stop", "Gauge", "runs", "it."]
    )
    assert edit.verdict == Verdict.UNDECIDED


def test_changed_words_keep_their_original_text(fake_captioner):
    audio = encode_tones("Ask Adabyron about Tyco|Taiko and git lab, today.")
    words = transcribe_audio(fake_captioner, audio, ["Ada Byron", "Taiko", "GitLab", "today"])
    assert join_text(words) == "Ask Ada Byron about Taiko and GitLab, today."
    assert [word.original for word in words] == [None, "Adabyron", "", None, "Tyco", None, "git lab,", None]
    assert " ".join(get_original_words(words)) == join_text(transcribe_audio(fake_captioner, audio))


def test_the_json_transcript_has_the_original_text(fake_captioner, tmp_path):
    path = write_media(tmp_path / "talk.wav", [[(0, encode_tones("Run Tyco|Taiko now."))]], codec="pcm_s16le")
    document = json.loads(render(fake_captioner.caption(path, terms=["Taiko"]), "json"))
    assert [word["original"] for word in document["segments"][0]["words"]] == [None, "Tyco", None]


@pytest.mark.models
def test_the_command_lists_each_edit_and_the_totals(tmp_path):
    text = "We put Traefik at the edge."
    write_media(tmp_path / "talk.m4a", [[(0, synthesize_speech(text))]])
    (tmp_path / "terms").write_text("Traefik")
    missing = run_cli("bench", "edits", tmp_path)
    assert missing.returncode == 1
    assert "talk.m4a needs a reference" in missing.stderr
    (tmp_path / "talk.txt").write_text(text)
    edit, totals = run_cli("bench", "edits", tmp_path, "--terms", tmp_path / "terms").stdout.splitlines()
    assert edit.split()[:2] == ["fix", "talk.m4a"]
    assert edit.endswith("-> Traefik  [Traefik]")
    assert totals.startswith("fixes 1, damages 0, undecided 0; WER")
    assert totals.endswith("-> 0.00")
