"""Runs a system on each case under each condition."""

import json
import time
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import langcodes

from screenasr.asr.language_id import LANGUAGE_NAMES, NON_LATIN_SCRIPTS
from screenasr.bench.cases import Case
from screenasr.bench.journal import Journal
from screenasr.bench.metrics import AUDIO, CAPTION, CONTEXT, CONTROL, IMAGE, Result
from screenasr.bench.systems import CaseContext, System
from screenasr.errors import CasesError, MediaError, RemoteError, TermsError
from screenasr.media.images import load_frame_image
from screenasr.utils.files import hash_file
from screenasr.utils.openai_client import OpenAiClient
from screenasr.utils.parallel import map_in_threads
from screenasr.vision.scene.captioning import describe_frame

_LANGUAGE_NAMES = {"english": "en", "chinese": "zh", "mandarin": "zh", "cn": "zh"}
_MAX_CONSECUTIVE_FAILURES = 10
_MAX_FOREIGN_LETTER_RATIO = 0.1


class BenchmarkRunner:
    def __init__(
        self,
        system: System,
        conditions: Sequence[str] = (AUDIO, CONTEXT),
        caption_client: OpenAiClient | None = None,
        max_workers: int = 1,
    ) -> None:
        """`caption_client` generates the caption of a case that has none."""
        self._system, self._conditions = system, conditions
        self._caption_client, self._max_workers = caption_client, max_workers

    @cached_property
    def settings(self) -> dict[str, Any]:
        caption_settings = {"caption_model": self._caption_client.model} if self._caption_client else {}
        return {**self._system.get_settings(), "control": CONTROL in self._conditions, **caption_settings}

    def run_cases(self, cases: Sequence[Case], journal: Journal | None = None) -> Iterator[Result]:
        contexts = [CaseContext(case.frame, case.terms, case.caption) for case in cases]
        active_journal = journal or Journal(None)
        if (
            CAPTION in self._conditions
            and not self._caption_client
            and not any(case.caption for case in cases)
        ):
            raise CasesError(
                "the cases have no captions; set --caption-url and --caption-model to generate them"
            )
        failure_count = 0
        for result in map_in_threads(
            lambda index: self._run_case(cases[index], contexts, index, active_journal),
            range(len(cases)),
            self._max_workers,
        ):
            failure_count = (
                failure_count + 1 if result.skipped == "failed" else failure_count * bool(result.skipped)
            )
            if failure_count == _MAX_CONSECUTIVE_FAILURES:
                raise RemoteError(
                    f"{failure_count} consecutive cases failed; rerun the command to resume: {result.reason}"
                )
            yield result

    def _run_case(self, case: Case, contexts: Sequence[CaseContext], index: int, journal: Journal) -> Result:
        if case.error or not case.audio:
            return Result(case, skipped="unreadable", reason=case.error)
        if unsupported := _find_unsupported_language(case, self._system.get_languages()):
            return Result(case, skipped="language", reason=f"the model does not support {unsupported}")
        if CAPTION in self._conditions and not case.caption and not (self._caption_client and case.frame):
            return Result(case, skipped="missing", reason="the case has no caption")
        hypotheses, seconds, duration = {}, {}, 0.0
        try:
            for condition in self._conditions:
                context = self._select_context(condition, contexts, index, journal)
                key = json.dumps(
                    [self.settings, _hash_media(case.audio), _hash_media(context.frame), *context[1:]]
                )
                if not (entry := journal.get_entry(key)):
                    start_time = time.perf_counter()
                    entry = [*self._system.transcribe(case.audio, context), time.perf_counter() - start_time]
                    journal.put_entry(key, entry)
                hypotheses[condition], duration, seconds[condition] = entry
        except RemoteError as error:
            return Result(case, skipped="failed", reason=str(error))
        except (MediaError, TermsError, OSError) as error:
            return Result(case, skipped="unreadable", reason=str(error))
        return Result(case, hypotheses, seconds, duration)

    def _select_context(
        self, condition: str, contexts: Sequence[CaseContext], index: int, journal: Journal
    ) -> CaseContext:
        case_context = contexts[index]
        if condition == CAPTION and not case_context.caption and self._caption_client and case_context.frame:
            key = json.dumps(
                [self._caption_client.url, self._caption_client.model, _hash_media(case_context.frame)]
            )
            if not (entry := journal.get_entry(key)):
                journal.put_entry(
                    key, entry := [describe_frame(self._caption_client, load_frame_image(case_context.frame))]
                )
            return CaseContext(caption=entry[0])
        if condition == CONTROL:
            return pick_mismatched_context(contexts, index)
        return {
            AUDIO: CaseContext(),
            CONTEXT: case_context,
            CAPTION: CaseContext(caption=case_context.caption),
            IMAGE: CaseContext(case_context.frame),
        }[condition]


def pick_mismatched_context(contexts: Sequence[CaseContext], index: int) -> CaseContext:
    """Returns another case's context, from half the list away: adjacent cases often share terms."""
    case_context = contexts[index]
    for offset in range(len(contexts)):
        other = contexts[(index + len(contexts) // 2 + offset) % len(contexts)]
        is_usable = other.frame.is_file() if other.frame else any(other)
        if is_usable and (
            other[1:] != case_context[1:] or _hash_media(other.frame) != _hash_media(case_context.frame)
        ):
            return other
    return CaseContext()


def _hash_media(path: Path | None) -> str | None:
    return hash_file(path) if path and path.is_file() else str(path) if path else None


def _find_unsupported_language(case: Case, supported_languages: Sequence[str] | None) -> str | None:
    if supported_languages is None:
        return None
    if case.language:
        tag = _LANGUAGE_NAMES.get(case.language.lower(), case.language)
        if langcodes.tag_is_valid(tag):
            return (
                None
                if langcodes.get(tag).language in supported_languages
                else f"the language {case.language}"
            )
    if not set(supported_languages) <= set(LANGUAGE_NAMES):  # Whisper, which supports every likely script.
        return None
    scripts = Counter(unicodedata.name(letter, "?").split()[0] for letter in case.text if letter.isalpha())
    supported_scripts = {NON_LATIN_SCRIPTS.get(language, "LATIN") for language in supported_languages}
    foreign_counts = {script: count for script, count in scripts.items() if script not in supported_scripts}
    # One Chinese character equals several letters, so a low ratio already indicates code-switching.
    if sum(foreign_counts.values()) > _MAX_FOREIGN_LETTER_RATIO * scripts.total():
        return f"the {max(foreign_counts, key=lambda script: foreign_counts[script])} script"
    return None
