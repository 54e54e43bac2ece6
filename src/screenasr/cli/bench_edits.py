"""screenasr bench edits"""

from pathlib import Path
from typing import Annotated

import typer

from screenasr.cli import common
from screenasr.cli.model_options import load_captioner, with_model_options
from screenasr.config import ModelConfig
from screenasr.errors import ScreenASRError
from screenasr.terms.parser import read_terms

_MAX_REFERENCE_LENGTH = 50


@with_model_options
def list_edits(
    models: ModelConfig,
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT...", description="Recordings or directories, with .srt, .vtt or .txt references."
        ),
    ],
    terms: common.TermsFile = None,
) -> None:
    """List every edit that context makes to recordings, and judge it against their references."""
    from screenasr.bench.build.subtitle_text import read_subtitle_words
    from screenasr.bench.edits import count_verdicts, get_original_words, judge_edits
    from screenasr.bench.scoring import score_hypothesis

    user_terms, references = read_terms(terms) if terms else [], {}
    for path in common.find_recordings(inputs):
        try:
            references[path] = " ".join(read_subtitle_words(path, None, models.language or "en"))
        except ScreenASRError as error:
            raise ScreenASRError(f"{path} needs a reference with the same name: {error}") from error
    captioner, all_edits, scores = load_captioner(models), [], []
    for path, reference in references.items():
        words = captioner.caption(path, terms=user_terms).words
        originals, texts = get_original_words(words), [text for word in words for text in word.text.split()]
        times = [word.start for word in words for _ in word.text.split()]
        all_edits += (judged := judge_edits(reference, originals, texts))
        scores.append([score_hypothesis(reference, " ".join(each), None, ()) for each in (originals, texts)])
        for edit in judged:
            time = times[min(edit.word_index, len(times) - 1)]
            row = f"{edit.verdict:9}  {path.name} {time:.1f} s  {edit.original} -> {edit.text}"
            print(
                common.sanitize_terminal_text(f"{row}  [{edit.reference[:_MAX_REFERENCE_LENGTH]}]"),
                flush=True,
            )
    before, after = (
        100 * sum(score.error_count for score in column) / max(sum(score.word_count for score in column), 1)
        for column in zip(*scores, strict=True)
    )
    counts = ", ".join(f"{name} {count}" for name, count in count_verdicts(all_edits).items())
    print(f"{counts}; WER {before:.2f} -> {after:.2f}")
