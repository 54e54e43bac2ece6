import json
import os
import zipfile
from pathlib import Path

import docx
import openpyxl
import pytest
from openpyxl.styles import Font

from screenasr import ScreenASRError, Term, read_terms
from screenasr.terms.parser import format_terms
from screenasr.vision.scene import packs
from support import run_cli

EXPECTED_TERMS = [
    Term("Grafana"),
    Term("kubectl", 2.5, ("cube control", "cube cuttle")),
    Term("C#", spoken=("see sharp",)),
]


@pytest.mark.parametrize(
    "text",
    [
        "# glossary\nGrafana\nkubectl | 2.5 | cube control | cube cuttle\n\nC# | see sharp",
        "\ufeffGrafana\r\nkubectl\t2.5\tcube control\tcube cuttle\r\n\t\r\nC#\t\tsee sharp",
        "My terms;;\n;;\nTERM;Weight;Spoken\nGrafana\nkubectl;2,5;cube control;cube cuttle\nC#;;see sharp\n",
        "Note|Weight|Term|Spoken\nok||Grafana\n|2.5|kubectl|cube\xa0control|cube cuttle\n||C#|see sharp",
        'Grafana,,\n"kubectl", 2.5, "cube control",cube cuttle\nC#,,see sharp\n',
    ],
)
def test_delimiters_headers_and_line_endings(tmp_path, text):
    (path := tmp_path / "terms.txt").write_bytes(text.encode())
    assert read_terms(path) == EXPECTED_TERMS


def test_a_comma_can_be_part_of_a_term(tmp_path):
    (path := tmp_path / "terms.txt").write_text("Washington, D.C.\n#hashtag\n")
    assert read_terms(path) == [Term("Washington, D.C."), Term("#hashtag")]


GLOSSARY = {
    "Kafka": "A distributed event log",
    "etcd": "Consistent, replicated store; written in Go",
    "Bloom filter": "Tests set membership",
    "Leslie Lamport": "Author of Paxos",
}
GLOSSARY_TERMS = [Term(text) for text in GLOSSARY]


def format_glossary(template):
    return "".join(
        template.format(n=number, term=term, meaning=meaning) + "\n"
        for number, (term, meaning) in enumerate(GLOSSARY.items(), 1)
    )


@pytest.fixture
def parse_file(tmp_path):
    def parse(text, suffix="txt", encoding="utf-8"):
        (path := tmp_path / f"terms.{suffix}").write_bytes(text.encode(encoding))
        return read_terms(path)

    return parse


@pytest.mark.parametrize("suffix", ["txt", "md"])
@pytest.mark.parametrize("title", ["", "# Streams\n\n", "Course glossary\n\n", "Streams\n=======\n"])
@pytest.mark.parametrize(
    "template",
    [
        "{term}",
        "- {term}",
        "* [ ] {term}",
        "•\t{term}",
        "{n}. {term}",
        "{n}.\t{term}",
        "({n}) {term}",
        "{n} {term}",
        "2.{n} {term}",
        "{term:20}{meaning}",
        "{n}\t{term}",
        "{term}: {meaning}",
        "{term} - {meaning}",
        "{term} – {meaning}",
        "{term}—{meaning}",
        "{term} = {meaning}",
        "{term}\t{meaning}",
        "{term} | {meaning}",
        "{term} ({meaning})",
        "{term} (n.) - {meaning}",
        "“{term}” means {meaning}.",
        "{term}: {meaning}, as the second lecture of the course\nexplains.",
        "{n}) {term}: {meaning}",
        "- **{term}**: {meaning}",
        "**{term}:** {meaning}",
        "**{term}** {meaning}\n",
        "**{term}**\n{meaning}\n",
        "{term}\n{meaning}\n",
        "{term}:\n    {meaning}",
        "{term}\n: {meaning}\n",
        "- {term}\n  - {meaning}",
    ],
)
def test_a_list_yields_only_its_terms(parse_file, suffix, title, template):
    assert parse_file(title + format_glossary(template), suffix) == GLOSSARY_TERMS


@pytest.mark.parametrize(
    ("suffix", "header", "template"),
    [
        ("csv", "Term\n", "{term}"),
        ("txt", "Keywords\n", "{term}"),
        ("csv", "Streams 101\n\nTerm\n", "{term}"),
        ("csv", "Term,Meaning\n", '{term},"{meaning}"'),
        ("csv", "Term,Meaning\n", "{term},{meaning}"),
        ("csv", "sep=;\nBegriff;Bedeutung\n", '{term};"{meaning}"'),
        ("csv", "Streams 101,\n,\nConcept,Short definition\n", '{term},"{meaning}\nSee week 2"'),
        ("csv", "No.,Term,Week\n", "{n},{term},{n}"),
        ("csv", "#,Tool,Notes\n", "{n},{term},storage"),
        ("csv", "Category,Key term (English),Owner\n", "storage,{term},Ada"),
        ("csv", "Tool,Vendor name\n", "{term},Acme"),
        ("csv", "", '{term},"{meaning}"'),
        ("csv", "Streams 101,\n,\n", '{term},"{meaning}"'),
        ("txt", "Streams 101\n\n", "{term} – {meaning}"),
        ("txt", "Glossary, week 3\n\n", "- {term}"),
        ("txt", "Streams vocabulary\n", "{term}"),
        ("txt", "Term: Meaning\n", "{term}:{meaning}"),
        ("csv", "", "{term},Databases,{n}"),
        ("txt", "", "Week {n}\n{term}\n"),
        ("md", "", "-\xa0\x1b[32m{term}\x1b[0m"),
        ("md", "", "- [[{term}|a label]]"),
        ("txt", "#separator:tab\n#html:false\n", "{term}\t{meaning}"),
        ("csv", "Drug,Dose\n", "{term},{n}00"),
        ("csv", "Held on,Subject,Room\n", "2026-03-0{n},{term},Aula"),
        ("csv", "word,count\n", "{term},{n}"),
        ("csv", "en,de\n", "{term},{term}e"),
        ("csv", "Word,Pronunciation\n", "{term},/\u02c8k\u0251fk\u0259/"),
        ("md", "| Term | Meaning | Week\n|---|---|\n", "| {term} | {meaning} |"),
        ("csv", "", '{n},{term},"{meaning}",{n}'),
        ("tsv", "Word\tTranslation\n", "{term}\tmot"),
        ("md", "These come up in every lecture.\n\n| Tool | Layer |\n|---|---|\n", "| `{term}` | storage |"),
        ("txt", "| Term | Meaning |\n|:--|--:|\n", "| **{term}** | {meaning} |"),
        ("md", "# Glossary\n", "## {term}\n\n{meaning}\n"),
        ("md", "---\ntitle: Streams\n---\nRead these before the exam.\n", "## Week {n}\n- [{term}](a.md)"),
    ],
)
def test_other_columns_and_headings_are_ignored(parse_file, suffix, header, template):
    assert parse_file(header + format_glossary(template), suffix) == GLOSSARY_TERMS


@pytest.mark.parametrize(("suffix", "separator"), [("txt", ", "), ("txt", "; "), ("csv", ","), ("tsv", "\t")])
def test_one_line_of_terms(parse_file, suffix, separator):
    assert parse_file(separator.join(GLOSSARY), suffix) == GLOSSARY_TERMS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_unicode_encodings(parse_file, encoding):
    assert parse_file("Zoë\r\n東京\r\n", encoding=encoding) == [Term("Zoë"), Term("東京")]


@pytest.mark.parametrize(
    "texts",
    [
        ["1 Kings", "2 Kings", "3 John"],
        ["A. Lincoln", "B. Obama"],
        ["Dune: Part Two", "Arrival", "Mission: Impossible"],
        ["Crosby, Stills, Nash & Young", "Yes", "10,000 Maniacs"],
        ["Word", "Excel", "Name"],
        ["terms of service", "habeas corpus", "the tragedy of the commons", "tort"],
        ["-Wall", "*args", "__init__", ".NET", "Vec<T>", "std::vector"],
        ["Mercury (planet)", "Venus"],
    ],
)
@pytest.mark.parametrize("suffix", ["txt", "md"])
def test_punctuation_in_a_term_is_kept(parse_file, texts, suffix):
    assert parse_file("\n".join(texts), suffix) == [Term(text) for text in texts]


def test_numbers_that_are_not_consecutive_are_not_list_markers(parse_file):
    assert parse_file("1. FC Köln\n1. FC Nürnberg") == [Term("1. FC Köln"), Term("1. FC Nürnberg")]


@pytest.mark.parametrize("delimiter", ["|", "\t", ";", ","])
@pytest.mark.parametrize(
    "cells",
    [
        ("DoD", "Department of Defense"),
        ("IEEE", "eye triple e"),
        ("A*", "a star"),
        ("AWS", "a double you s"),
        ("Dvořák", "Duh vor zhahk"),
        ("name", "naym"),
        ("kubectl", "cube control", "cube cuttle"),
    ],
)
def test_a_headerless_spoken_form_is_not_a_definition(parse_file, cells, delimiter):
    assert parse_file(delimiter.join(cells), "csv") == [Term(cells[0], spoken=cells[1:])]


@pytest.mark.parametrize("header", ["", "Term,Weight\n"])
def test_code_fences_placeholders_and_a_total_are_ignored(parse_file, header):
    text = f"```csv\n{header}Kafka,2\nGo,n/a\netcd,0.5\nTotal,2.5\n```\n"
    assert parse_file(text, "csv") == [Term("Kafka", 2), Term("Go"), Term("etcd", 0.5)]


def test_terms_that_resemble_structure_are_kept(parse_file):
    terms = parse_file("Chapter 11 | 2\nChapter 7\nShell | 2\nTotal | 3")
    assert terms == [Term("Chapter 11", 2), Term("Chapter 7"), Term("Shell", 2), Term("Total", 3)]


def test_a_one_column_csv_has_no_other_delimiter(parse_file):
    assert parse_file("Term\nTL;DR\nKafka\n", "csv") == [Term("TL;DR"), Term("Kafka")]


@pytest.mark.parametrize(
    "text",
    [
        "Kafka, etcd, Bloom filter, and Leslie Lamport.",
        "Kafka; etcd; Bloom filter;\nLeslie Lamport; Paxos; Zab",
    ],
)
def test_a_run_of_terms_may_wrap_or_end_as_a_sentence(parse_file, text):
    assert parse_file(text)[:4] == GLOSSARY_TERMS


@pytest.mark.parametrize("delimiter", ["\t", ";", ","])
def test_irregular_spoken_forms_need_no_header(parse_file, delimiter):
    forms = {"Niamh": "Neev", "Nguyen": "Win", "Caoimhe": "Keeva", "Xi": "Shee", "nginx": "engine x"}
    text = "\n".join(delimiter.join(pair) for pair in forms.items())
    assert parse_file(text, "csv") == [Term(term, spoken=(form,)) for term, form in forms.items()]


def test_lower_case_definitions_need_no_header(parse_file):
    text = "metformin,lowers blood sugar\nlisinopril,treats high blood pressure\n"
    assert parse_file(text, "csv") == [Term("metformin"), Term("lisinopril")]


def test_a_labelled_run_of_terms(parse_file):
    terms = parse_file("Keywords: etcd, kubectl\nTools: Ceph, Kafka, Redis\n")
    assert [term.text for term in terms] == ["etcd", "kubectl", "Ceph", "Kafka", "Redis"]


@pytest.mark.parametrize(
    ("suffix", "text", "expected_texts"),
    [
        (
            "txt",
            "Mean Time To Repair (MTTR)\nRunbook\nPager",
            ["Mean Time To Repair", "MTTR", "Runbook", "Pager"],
        ),
        ("txt", "SLA (Service Level Agreement)\nRunbook\nPager", ["SLA", "Runbook", "Pager"]),
        ("txt", "Siobhan (shiv-AWN)\nNguyen (win)\nRaj", ["Siobhan", "Nguyen", "Raj"]),
        (
            "txt",
            "Ophelia – his daughter\nYorick\nOsric\nLaertes – her brother\nHoratio",
            ["Ophelia", "Yorick", "Osric", "Laertes", "Horatio"],
        ),
        ("txt", "A\nAnsible\n\nB\nBazel\n\nC\nCilium\nConsul", ["Ansible", "Bazel", "Cilium", "Consul"]),
        ("txt", "C\nC++\nR\nRust\nD", ["C", "C++", "R", "Rust", "D"]),
        ("txt", "卷积、池化，激活函数", ["卷积", "池化", "激活函数"]),
        ("csv", "Last name,First name,Company\nNg,Siobhan,Acme", ["Siobhan Ng"]),
        ("csv", "Surname,Company\nNg,Acme", ["Ng"]),
    ],
)
def test_the_whole_list_determines_each_entry(parse_file, suffix, text, expected_texts):
    assert parse_file(text, suffix) == [Term(expected) for expected in expected_texts]


def test_a_spoken_form_above_weights_is_not_a_header(parse_file):
    terms = parse_file("Nguyen,Win\nKafka,2\netcd,3\n", "csv")
    assert terms == [Term("Nguyen", spoken=("Win",)), Term("Kafka", 2), Term("etcd", 3)]


def test_a_named_column_holds_weights_or_spoken_forms(parse_file):
    text = (
        "| Term | Week | Sounds like | Weight |\n|-|-|-|-|\n"
        "| etcd | 4 | et see dee; etsy dee | 2 |\n| Go | 5 | – ||"
    )
    assert parse_file(text, "md") == [Term("etcd", 2, ("et see dee", "etsy dee")), Term("Go")]


def test_an_unmatched_quotation_mark_affects_only_its_line(parse_file):
    assert parse_file('"Kafka,2\netcd,3\n', "csv")[1:] == [Term("etcd", 3)]


def test_exported_terms_are_read_back_unchanged(parse_file):
    terms = [Term("1. a", 2, ("one, a",)), Term("2. b: the second of two"), Term('a|"b"'), Term("**c")]
    assert parse_file(format_terms(terms)) == terms


def test_each_line_of_a_builtin_pack_is_a_term():
    for path in Path(packs.__file__).parent.glob("packs/*/*.txt"):
        lines = [line for line in path.read_text().splitlines() if line and not line.startswith("# ")]
        assert [term.text for term in read_terms(path)] == [line.split("|")[0].strip() for line in lines]


def test_a_workbook_yields_the_terms_of_its_visible_glossaries(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["Streams 101"], [], [None, "Term", "Week", "Weight", "Pronunciation"]):
        workbook.active.append(row)
    workbook.active.append([None, "etcd", 4, 2.5, "et see dee"])
    workbook.active.append([None, 1099, 5])
    sheet = workbook.create_sheet("People")
    for row in (["Person", "Employer"], ["Leslie Lamport", "Microsoft"]):
        sheet.append(row)
    sheet["A1"].font = sheet["B1"].font = Font(bold=True)
    workbook.create_sheet("Notes").append(["Ask before editing"])
    hidden_sheet = workbook.create_sheet("Old")
    hidden_sheet.sheet_state = "hidden"
    for row in (["Term", "Meaning"], ["ZooKeeper", "Replaced"]):
        hidden_sheet.append(row)
    workbook.save(path := tmp_path / "terms.xlsx")
    assert read_terms(path) == [Term("etcd", 2.5, ("et see dee",)), Term("1099"), Term("Leslie Lamport")]


def test_a_headerless_workbook_has_no_weights_or_spoken_forms(tmp_path):
    workbook = openpyxl.Workbook()
    for number, term in enumerate(GLOSSARY, 1):
        workbook.active.append([number, term, "storage", 3])
    workbook.save(path := tmp_path / "terms.xlsx")
    assert read_terms(path) == GLOSSARY_TERMS


@pytest.mark.parametrize("layout", ["bullets", "plain", "bold", "dashes", "headings", "table"])
def test_a_word_document_yields_only_its_terms(tmp_path, layout):
    document = docx.Document()
    document.add_heading("Streams 101")
    if layout != "plain":
        document.add_paragraph("These come up in every lecture.")
    rows = {"Term": "Meaning", **GLOSSARY} if layout == "table" else GLOSSARY
    table = document.add_table(0, 2)
    for term, meaning in rows.items():
        match layout:
            case "bullets" | "plain":
                document.add_paragraph(term, "List Bullet" if layout == "bullets" else None)
            case "bold":
                paragraph = document.add_paragraph()
                paragraph.add_run(term).bold = True
                paragraph.add_run(f" {meaning}")
            case "dashes":
                document.add_paragraph(f"{term} – {meaning}")
            case "headings":
                document.add_heading(term, 2)
                document.add_paragraph(meaning)
            case "table":
                for cell, text in zip(table.add_row().cells, (term, meaning), strict=True):
                    cell.text = text
    document.save(path := tmp_path / "terms.docx")
    assert read_terms(path) == GLOSSARY_TERMS


@pytest.mark.parametrize(
    ("suffix", "data", "cause"),
    [
        ("txt", "Ada\nZoë\n".encode("latin-1"), "not UTF-8.*0xeb on line 2"),
        ("txt", b"a|1|2", "more than one weight"),
        ("csv", b"Term,Weight\nKafka,high", "'high', which is not a number"),
        ("csv", b"Kafka,#DIV/0!\netcd,2", "'#DIV/0!', which is not a number"),
        ("txt", b"nginx; redis; etcd", "only line is ambiguous"),
        ("xlsx", b"Kafka", "cannot read it as an Excel workbook"),
        ("docx", b"Kafka", "cannot read it as a Word document"),
        ("rtf", rb"{\rtf1 Kafka}", "rtf files are not supported"),
        pytest.param("txt", b"a\n" * 200_001, "200,000 lines", id="lines"),
        pytest.param("md", b"a" * 1_000_001, "1,000,000 characters", id="markdown"),
    ],
)
def test_errors_name_the_cause(tmp_path, suffix, data, cause):
    (path := tmp_path / f"terms.{suffix}").write_bytes(data)
    with pytest.raises(ScreenASRError, match=cause):
        read_terms(path)


@pytest.mark.parametrize("suffix", ["xlsx", "docx"])
def test_a_zip_bomb_is_rejected(tmp_path, suffix):
    with zipfile.ZipFile(path := tmp_path / f"terms.{suffix}", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("document.xml", bytes(20_000_001))
    with pytest.raises(ScreenASRError, match="unpacks to more than 20 MB"):
        read_terms(path)


def test_a_workbook_with_too_many_rows_is_rejected(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A100001"] = "Kafka"
    workbook.save(path := tmp_path / "terms.xlsx")
    with pytest.raises(ScreenASRError, match="100,000 rows"):
        read_terms(path)


@pytest.mark.slow
def test_the_terms_command_shows_weights_and_spoken_forms(tmp_path):
    (path := tmp_path / "terms.csv").write_text(
        "Term,Meaning,Sounds like\netcd,A store,et see dee\nZoë\x07\n"
    )
    result = run_cli("terms", path, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert result.stdout == "term|weight|spoken\netcd|1|et see dee\nZoë?|1\n"
    terms = json.loads(run_cli("terms", path, "--json").stdout)["terms"]
    assert terms[0] == {"text": "etcd", "weight": 1, "spoken": ["et see dee"]}
