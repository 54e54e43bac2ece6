"""Gains and harms of the scene model: EVE and ISE, each source alone, mismatched frames, and real talks."""

from dataclasses import replace
from pathlib import Path

from accuracy import print_results
from common import create_parser, read_cases
from screenasr import Captioner
from screenasr.bench.journal import Journal
from screenasr.bench.runner import BenchmarkRunner, pick_mismatched_context
from screenasr.bench.systems import CaseContext, LocalSystem
from screenasr.terms.term import INFERRED_SOURCES
from screenasr.text.lexicon import normalize_key
from screenasr.vision.scene import packs
from screenasr.vision.scene.concepts import CONCEPTS_PATH


def print_coverage(cases):
    vocabularies = {
        "packs": {normalize_key(term.text) for pack in packs.load_builtin_packs() for term in pack.terms},
        "concepts": {
            normalize_key(name)
            for row in CONCEPTS_PATH.read_text().splitlines()
            for name in row.split("\t")[1].split(",")
        },
    }
    for level in ("EVE", "ISE"):
        keywords = {normalize_key(case.keyword) for case in cases if case.level == level}
        print(
            level,
            {name: f"{len(keywords & words)} of {len(keywords)}" for name, words in vocabularies.items()},
        )


def restrict_sources(captioner, sources):
    """Discards inferred terms whose source is not in `sources`."""
    engine = captioner.scene.load_engine()

    def infer_filtered_terms(*arguments):
        inferred = type(engine).infer_terms(engine, *arguments)
        return inferred._replace(terms=[term for term in inferred.terms if term.source in sources])

    engine.infer_terms = infer_filtered_terms


def main():
    parser = create_parser(__doc__)
    parser.add_argument(
        "cases", type=Path, nargs="+", help="parts of `screenasr bench synth --photos DATA/photos`"
    )
    parser.add_argument("--sets", nargs="+", help="by default, all")
    arguments = parser.parse_args()
    cases, captioner = read_cases(*arguments.cases), Captioner()
    levels = {level: [case for case in cases if case.level == level] for level in ("EVE", "ISE")}
    scene_cases = [*levels["EVE"], *levels["ISE"]]
    frames, clips = (
        [CaseContext(case.frame) for case in scene_cases],
        read_cases(arguments.data / "talks/clips.jsonl"),
    )
    runs = {level: (level_cases, INFERRED_SOURCES) for level, level_cases in levels.items()}
    runs |= {
        f"{level}-{source}": (level_cases, [source])
        for level, level_cases in levels.items()
        for source in INFERRED_SOURCES
    }
    runs |= {f"{level}-ocr": (level_cases, []) for level, level_cases in levels.items()}
    runs["wrong-frame"] = (
        [
            replace(case, frame=pick_mismatched_context(frames, index).frame)
            for index, case in enumerate(scene_cases)
        ],
        INFERRED_SOURCES,
    )
    runs["talks-with-photos"] = (
        [replace(case, frame=frames[index].frame) for index, case in enumerate(clips)],
        INFERRED_SOURCES,
    )
    print_coverage(cases)
    for name, (run_cases, sources) in runs.items():
        if name in (arguments.sets or [name]):
            restrict_sources(captioner, sources)
            print_results(name, BenchmarkRunner(LocalSystem(captioner)).run_cases(run_cases, Journal(None)))


if __name__ == "__main__":
    main()
