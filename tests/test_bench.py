import csv
import json
import re
import shutil

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from fakes import encode_tones
from screenasr import ScreenASRError
from screenasr.bench import paper, runner
from screenasr.bench.build.case_store import CaseStore
from screenasr.bench.cases import Case, load_cases
from screenasr.bench.journal import Journal
from screenasr.bench.metrics import Result, summarize_results
from screenasr.bench.scoring import score_hypothesis
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.bench.synthetic.generator import get_split, synthesize_cases
from screenasr.bench.synthetic.text_cases import load_keywords
from screenasr.bench.synthetic.voices import write_wav
from screenasr.bench.systems import LocalSystem
from support import run_cli, synthesize_speech


@pytest.fixture(scope="module")
def synthetic_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("synth")
    list(synthesize_cases(directory, 6, seed=1))
    return directory


@pytest.fixture(scope="module")
def case_directory(tmp_path_factory):
    """Six cases in the layout of `bench synth`, with audio for the fake backend."""
    directory = tmp_path_factory.mktemp("tones")
    store = CaseStore(directory)
    for keyword in ("Grafana", "Optuna", "Redis", "Svelte", "Keras", "Istio"):
        row = {"id": keyword, "text": f"We use {keyword}.", "keyword": keyword, "level": "ETE"}
        store.add_case(row, encode_tones(row["text"]), np.asarray(draw_slide(keyword, [])))
    return directory


@pytest.fixture
def rows(case_directory, tmp_path):
    return copy_cases(case_directory, tmp_path)


def copy_cases(source, target):
    shutil.copytree(source / "media", target / "media")
    return CaseStore(source).read_rows()


def get_case_contents(cases):
    return [
        (case.text, case.keyword, case.level, case.audio.read_bytes(), case.frame.read_bytes())
        for case in cases
    ]


def test_table_2_follows_from_table_1():
    expected = {"ASR": [45.16, 15.13, 8.33], "LALM": [61.34, 13.37, 7.49], "Omni": [62.24, 27.08, 18.88]}
    gains = paper.compute_family_gains()
    assert {family: [round(gain, 2) for gain in gains[family].values()] for family in gains} == expected


@pytest.mark.parametrize(
    ("reference", "hypothesis", "keyword", "error_count", "word_count", "recalled"),
    [
        ("The Capitol, twenty five.", "the capitol 25", "capitol", 0, 3, True),
        ("a plain view", "a plainer view", "plain", 1, 3, False),
        ("we use C# (daily)", "we use C daily", "C#", 1, 5, False),
        ("打开 PyTorch 模型", "打开PyTorch魔型", "模型", 1, 5, False),
        ("这是平原", "这是 平原。", "平原", 0, 4, True),
    ],
)
def test_score_counts_errors_and_keyword_recall(
    reference, hypothesis, keyword, error_count, word_count, recalled
):
    result = score_hypothesis(reference, hypothesis, keyword, ())
    assert (result.error_count, result.word_count, result.recalled) == (error_count, word_count, recalled)


def test_summary_reports_gain_and_harm():
    hypotheses = [
        ("a gage", "a gauge"),
        ("a gage", "a gauge"),
        ("a gage", "a gage"),
        ("a gauge", "gauge gauge"),
    ]
    case = Case("x", "a gauge", keyword="gauge", level="ETE", terms=("gauge",))
    results = [Result(case, {"audio": audio, "context": context}) for audio, context in hypotheses]
    metrics = summarize_results(results)["levels"]["ETE"]["context"]
    expected = {
        "recall": 75,
        "delta": 50,
        "nvg": 66.67,
        "better": 2,
        "worse": 1,
        "false_insertions": 1,
        "b_wer": 25,
        "u_wer": 25,
    }
    assert {name: metrics[name] for name in expected} == expected
    assert metrics["nvg_interval"][0] < 66.67 < metrics["nvg_interval"][1]
    assert summarize_results(results[3:])["overall"]["context"]["nvg"] is None


def test_spreadsheet_csv_loads_like_jsonl(case_directory, rows, tmp_path):
    with (tmp_path / "set.csv").open("w", encoding="utf-8-sig", newline="") as file:
        table = [
            [row["audio"], row["frame"].replace("/", "\\"), row["text"], row["keyword"], "Level 1"]
            for row in rows
        ]
        header = ["Audio Path", "KEYFRAME", "Reference", "Target keyword", "Evidence level"]
        csv.writer(file, delimiter=";").writerows([["My cases"], [], header, *table, [""] * 5])
    assert get_case_contents(load_cases(str(tmp_path / "set.csv"), tmp_path)) == get_case_contents(
        load_cases(str(case_directory), tmp_path)
    )


def test_hub_layouts_load_like_jsonl(case_directory, rows, tmp_path, monkeypatch):
    expected = get_case_contents(load_cases(str(case_directory), tmp_path))
    embedded = [
        {
            "audio": {"bytes": (tmp_path / row["audio"]).read_bytes(), "path": "a.wav"},
            "image": {"bytes": (tmp_path / row["frame"]).read_bytes(), "path": None},
            "transcript": row["text"],
            "answer": row["keyword"],
            "category": "explicit_textual_evidence",
        }
        for row in rows
    ]
    (shards := tmp_path / "snapshot/data").mkdir(parents=True)
    for index in range(2):
        table = pyarrow.Table.from_pylist(embedded[3 * index : 3 * index + 3])
        pyarrow.parquet.write_table(table, shards / f"test-0000{index}-of-00002.parquet")
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, repo_type: shards.parent)
    with pytest.raises(
        ScreenASRError, match=r"columns are audio, image, transcript, answer.*--column keyword="
    ):
        load_cases(paper.DATASET_ID, tmp_path)
    assert get_case_contents(load_cases(paper.DATASET_ID, tmp_path, {"keyword": "answer"})) == expected

    shutil.move(tmp_path / "media", (split := tmp_path / "dataset/test") / "media")
    renamed = [
        {"file_name": row.pop("audio"), "image_file_name": row.pop("frame"), **row, "level": 1}
        for row in rows
    ]
    (split / "metadata.jsonl").write_text("\n".join(map(json.dumps, renamed)))
    assert get_case_contents(load_cases(str(split.parent), tmp_path)) == expected


@pytest.mark.models
def test_run_reports_every_case_and_score_agrees(synthetic_directory, tmp_path):
    rows = copy_cases(synthetic_directory, tmp_path)
    rows[0]["id"] = "<script>alert(1)</script>"
    # Whether audio alone misses a random keyword depends on the voice's version, so one is a known miss.
    rows[5] |= {"text": "We put Traefik at the edge.", "keyword": "Traefik"}
    write_wav(tmp_path / rows[5]["audio"], synthesize_speech(rows[5]["text"]))
    draw_slide("Routing", ["Traefik at the edge"]).save(tmp_path / rows[5]["frame"])
    invalid_rows = [
        {**rows[1], "id": "gone", "audio": "media/gone.wav"},
        {**rows[1], "id": "script", "text": "这是平原"},
        {**rows[1], "id": "column", "language": "sw"},
    ]
    (cases := tmp_path / "cases.jsonl").write_text(
        "\n".join([*map(json.dumps, rows + invalid_rows), "{broken"])
    )
    result = run_cli(
        "bench", "run", cases, "--control", "--json", tmp_path / "r.json", "--html", tmp_path / "r.html"
    )
    assert "6 of 10 synthetic cases scored; skipped: 2 language, 2 unreadable" in result.stdout
    report = json.loads((tmp_path / "r.json").read_text())
    overall = report["summary"]["overall"]
    assert overall["context"]["recall"] > overall["audio"]["recall"] == overall["control"]["recall"]
    assert list(report["cases"][0]["hypotheses"]) == ["audio", "context", "control"]
    page = (tmp_path / "r.html").read_text()
    assert "<script>" not in page
    assert "other data" in page
    assert page.count("data:audio/mpeg") == 8
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]{5})', page))

    assert (
        run_cli("bench", "score", cases, tmp_path / "r.json", "--json", tmp_path / "s.json").returncode == 0
    )
    scored = json.loads((tmp_path / "s.json").read_text())["summary"]["overall"]
    assert scored["context"] == overall["context"] | {"speed": None}


def test_resuming_is_keyed_on_media_and_settings(fake_captioner, rows, tmp_path, monkeypatch):
    cases = [Case("same", row["text"], tmp_path / row["audio"], tmp_path / row["frame"]) for row in rows[:2]]
    first = list(
        runner.BenchmarkRunner(LocalSystem(fake_captioner)).run_cases(
            cases[:1], Journal(tmp_path / "journal")
        )
    )
    with (tmp_path / "journal").open("a") as file:
        file.write('\n{"cut off')
    calls, transcribe = [], LocalSystem.transcribe
    monkeypatch.setattr(
        LocalSystem, "transcribe", lambda *arguments: calls.append(arguments[1]) or transcribe(*arguments)
    )
    assert (
        list(
            runner.BenchmarkRunner(LocalSystem(fake_captioner)).run_cases(
                cases, Journal(tmp_path / "journal")
            )
        )[:1]
        == first
    )
    assert first[0].hypotheses["audio"] == cases[0].text
    assert calls == [cases[1].audio] * 2
    live = list(
        runner.BenchmarkRunner(LocalSystem(fake_captioner, live=True)).run_cases(
            cases[:1], Journal(tmp_path / "journal")
        )
    )
    assert calls[2:] == [cases[0].audio] * 2
    assert live[0].hypotheses == first[0].hypotheses


@pytest.mark.models
def test_synth_is_seeded_and_split_by_keyword(synthetic_directory, tmp_path):
    list(synthesize_cases(tmp_path, 2, seed=1))
    assert (
        get_case_contents(load_cases(str(tmp_path), tmp_path))
        == get_case_contents(load_cases(str(synthetic_directory), tmp_path))[:2]
    )
    terms = [term for field in load_keywords().values() for term in field]
    assert len(set(terms)) == len(terms)
    assert 0.4 < sum(get_split(term) == "test" for term in terms) / len(terms) < 0.6
