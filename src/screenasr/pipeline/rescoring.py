"""Contextual biasing of a backend's hypotheses: generate candidates, score them, and apply the edits."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice, pairwise

from screenasr.asr.backend import AsrBackend, DecodeRequest, SpanQuery
from screenasr.biasing.candidates import CandidateSet
from screenasr.biasing.hypothesis import DecodedWord, Hypothesis, HypothesisWord, format_words
from screenasr.biasing.scorer import CandidateScorer
from screenasr.biasing.selection import Edit
from screenasr.terms.term import Term

_MIN_QUERY_COST = 2.0  # Nats; the query of the whole trie finds cheaper candidates.


def recognize_batch(
    backend: AsrBackend, scorer: CandidateScorer, requests: Sequence[DecodeRequest]
) -> list[list[DecodedWord]]:
    hypotheses = backend.decode_batch(requests)
    utterances = {
        index: CandidateSet(hypothesis.words, request.tries[0].lexicon)
        for index, (request, hypothesis) in enumerate(zip(requests, hypotheses, strict=True))
        if request.tries and hypothesis.words and not backend.uses_prompt
    }
    queries = {
        index: list(_match_terms(scorer, requests[index], hypotheses[index], utterance))
        for index, utterance in utterances.items()
    }
    results = iter(backend.score_candidates([query for each in queries.values() for query in each]))
    edits: dict[int, list[Edit]] = {}
    for index, utterance in utterances.items():
        for candidates in islice(results, len(queries[index])):
            for candidate in candidates:
                utterance.add_substitution(candidate)
        edits[index] = scorer.choose_edits(utterance, is_final=not requests[index].partial_state)
    return [
        apply_edits(hypothesis.words, edits.get(index, ())) for index, hypothesis in enumerate(hypotheses)
    ]


def _match_terms(
    scorer: CandidateScorer, request: DecodeRequest, hypothesis: Hypothesis, utterance: CandidateSet
) -> Iterator[SpanQuery]:
    """Adds the exact and phonetic matches to `utterance`, and yields the queries for the acoustic search.

    Each word gets a narrow query of the whole trie. Each phonetic match gets a query of its own, as wide as
    the scorer could accept: an irregular spelling starts with a costly token, which a shared beam prunes.
    """
    for trie in request.tries:
        for index, (zipf, word) in enumerate(zip(utterance.zipfs, utterance.words, strict=True)):
            bonus = trie.pruning.compute_word_bonus(zipf, word.confidence)
            yield SpanQuery(hypothesis, index, trie, cost_scale=trie.pruning.get_cost_limit(bonus))
        utterance.add_exact_matches(trie)
        max_costs: dict[tuple[int, Term], float] = {}
        for candidate in filter(utterance.is_valid_substitution, utterance.find_phonetic_matches(trie)):
            max_cost = scorer.compute_max_cost(utterance, candidate, is_final=not request.partial_state)
            if max_cost > _MIN_QUERY_COST:
                utterance.add_substitution(candidate)  # In case the search finds no alignment for it.
                key = candidate.first, candidate.entry.term
                max_costs[key] = max(max_costs.get(key, 0.0), max_cost)
        for (index, term), max_cost in max_costs.items():
            yield SpanQuery(hypothesis, index, trie.get_subtrie(term), max_cost=max_cost)


def apply_edits(words: Sequence[HypothesisWord], edits: Sequence[Edit]) -> list[DecodedWord]:
    by_first_word = {edit.candidate.first: edit for edit in edits}
    decoded: list[DecodedWord] = []
    index = 0
    while index < len(words):
        edit = by_first_word.get(index)
        stop = edit.candidate.stop if edit else index + 1
        new_words = _split_phrase(_render_span(words[index:stop], edit))
        if decoded and words[index].continues_word:
            new_words[0] = _join_compound(decoded.pop(), new_words[0])
        decoded += new_words
        index = stop
    return decoded


def _render_span(span: Sequence[HypothesisWord], edit: Edit | None) -> DecodedWord:
    original = format_words(span).lstrip()
    text, term = original, span[0].prompted_term
    log_probability = sum(word.log_probability for word in span)
    if edit:
        text, term = span[0].prefix + edit.text + span[-1].suffix, edit.candidate.entry.term
        log_probability = min(log_probability - edit.candidate.acoustic_cost, 0.0)
    return DecodedWord(
        text=text,
        start=span[0].start_frame,
        end=span[-1].end_frame,
        confidence=math.exp(log_probability / sum(word.token_count for word in span)),
        source=term.source if term else None,
        origin=term.origin if term else None,
        original=original if text != original else None,
    )


def _join_compound(left: DecodedWord, right: DecodedWord) -> DecodedWord:
    is_changed = left.original is not None or right.original is not None
    originals = (word.text if word.original is None else word.original for word in (left, right))
    return DecodedWord(
        text=left.text + right.text,
        start=left.start,
        end=right.end,
        confidence=min(left.confidence, right.confidence),
        source=left.source or right.source,
        origin=left.origin or right.origin,
        original="".join(originals) if is_changed else None,
    )


def _split_phrase(word: DecodedWord) -> list[DecodedWord]:
    """Divides a multi-word term's duration among its words. The first word keeps the original text."""
    parts = word.text.split(" ") if word.source else [word.text]
    offsets = list(accumulate(map(len, parts), initial=0))
    edges = [word.start + round((word.end - word.start) * offset / offsets[-1]) for offset in offsets]
    originals = [word.original, *[word.original and ""] * (len(parts) - 1)]
    return [
        word._replace(text=part, start=start, end=end, original=original)
        for part, (start, end), original in zip(parts, pairwise(edges), originals, strict=True)
    ]
