"""Files from screenasr 0.2.0 still open, with all their values.

That release wrote the samples in samples/v1, except the terms files, which are inputs that it accepted.
Never regenerate them: add a directory for a new version of a format.
"""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from screenasr import Term, Word, read_terms, read_transcript, render
from screenasr.bench.build.case_store import CaseStore
from screenasr.bench.cases import Case, load_cases
from screenasr.bench.synthetic.voices import write_wav
from screenasr.transcript import Origin
from screenasr.vision.scene.packs import load_user_packs
from support import make_silence, run_cli

SAMPLE_DIRECTORY = Path(__file__).parent / "samples/v1"
REPORT_PATH = SAMPLE_DIRECTORY / "report.json"
EXPECTED_TERMS = [
    Term("Grafana"),
    Term("PyTorch", 3),
    Term("kubectl", spoken=("cube control", "cube cuttle")),
    Term("東京", 0.5, ("Tokyo",)),
]


def copy_cases(name, output_directory):
    """Copies a sample table, creates the media that it names, and returns its rows."""
    table_path = shutil.copy(SAMPLE_DIRECTORY / name / "cases.jsonl", output_directory)
    rows = [json.loads(line) for line in Path(table_path).read_text().splitlines()]
    (output_directory / "media").mkdir()
    for row in rows:
        write_wav(output_directory / row["audio"], make_silence(1))
        Image.new("RGB", (16, 16)).save(output_directory / row["frame"])
    return rows


def get_stdout(*arguments):
    result = run_cli(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def parse_without_added_fields(text):
    """Drops the optional fields that are newer than the samples."""
    added = {"original", "fixes", "damages", "undecided"}
    return json.loads(text, object_hook=lambda fields: {key: fields[key] for key in fields.keys() - added})


def test_transcript_has_every_word_and_field():
    path = SAMPLE_DIRECTORY / "transcript.json"
    transcript = read_transcript(path)
    assert transcript.duration == 11.008
    assert len(transcript.words) == 26
    assert transcript.words[4] == Word("Traefik,", 1.52, 2.0, 0.0227, "ocr", Origin(0.0, (73, 183, 395, 241)))
    assert transcript.words[20] == Word("PyTorch", 8.16, 8.96, 0.988, "terms")
    assert parse_without_added_fields(render(transcript, "json")) == json.loads(path.read_text())


def test_report_is_accepted_by_bench_compare():
    rows = [line.split() for line in get_stdout("bench", "compare", REPORT_PATH).splitlines()]
    assert rows[0][:2] == ["3", "cases"]
    assert [row[-3:] for row in rows if "tdt" in row] == [
        ["audio", "11.63", "0.00"],
        ["context", "2.33", "100.00"],
        ["control", "11.63", "0.00"],
    ]


def test_report_is_reproduced_by_bench_score(tmp_path):
    copy_cases("synth", tmp_path)
    get_stdout("bench", "score", tmp_path / "cases.jsonl", REPORT_PATH, "--json", tmp_path / "report.json")
    actual, expected = (json.loads(path.read_text()) for path in (tmp_path / "report.json", REPORT_PATH))
    for group in (expected["summary"]["overall"], *expected["summary"]["levels"].values()):
        for condition in ("audio", "context", "control"):
            group[condition]["speed"] = None  # Scoring decodes nothing, so it measures no speed.
    assert actual["cases"] == expected["cases"]
    assert parse_without_added_fields(json.dumps(actual["summary"])) == expected["summary"]


@pytest.mark.parametrize(
    ("name", "keywords", "language", "is_synthetic"),
    [
        ("synth", ["harissa", "Supabase", "Wireshark"], None, True),
        ("built", ["Traefik", "Istio", "Optuna", "Grafana"], "en", False),
    ],
)
def test_cases_have_every_row_and_column(name, keywords, language, is_synthetic, tmp_path):
    rows = copy_cases(name, tmp_path)
    assert load_cases(str(tmp_path), tmp_path) == [
        Case(
            row["id"],
            row["text"],
            tmp_path / row["audio"],
            tmp_path / row["frame"],
            keyword=keyword,
            level="ETE",
            language=language,
            synthetic=is_synthetic,
        )
        for row, keyword in zip(rows, keywords, strict=True)
    ]
    assert get_stdout("bench", "stats", tmp_path).startswith(f"{len(keywords)} cases, and 0 ")


def test_built_cases_are_unchanged_when_the_review_store_rewrites_them(tmp_path):
    copy_cases("built", tmp_path)
    store = CaseStore(tmp_path)
    store.write_rows(store.read_rows())
    assert store.table_path.read_text() == (SAMPLE_DIRECTORY / "built/cases.jsonl").read_text()


@pytest.mark.parametrize(
    "name", ["pipes.txt", "tabs.tsv", "semicolons.txt", "commas.txt", "no_header.csv", "header.csv"]
)
def test_terms_file_has_its_weights_and_spoken_forms(name):
    assert read_terms(SAMPLE_DIRECTORY / "terms" / name) == EXPECTED_TERMS


def test_plain_terms_file_keeps_commas_and_hashes():
    expected = [Term("Washington, D.C."), Term("C#"), Term("New York")]
    assert read_terms(SAMPLE_DIRECTORY / "terms/plain.txt") == expected


def test_pack_has_its_descriptions_cues_and_terms(monkeypatch):
    monkeypatch.setenv("SCREENASR_PACKS", str(SAMPLE_DIRECTORY / "packs"))
    assert get_stdout("packs", "list").splitlines()[-1].startswith("diving\t3\t")
    (pack,) = load_user_packs()
    assert pack.shows == ("a scuba diver", "a dive computer")
    assert pack.cues == ("dive", "reef")
    assert pack.terms == (Term("nitrox", 2), Term("BCD", spoken=("buoyancy compensator",)), Term("Narcosis"))
