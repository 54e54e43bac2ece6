"""Properties of the trie and the search, on a toy vocabulary and synthetic CTC scores."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from screenasr import Term
from screenasr.asr.backend import DecodeRequest
from screenasr.asr.fastconformer.beam_search import run_beam_search
from screenasr.asr.fastconformer.decoders import CtcDecoder
from screenasr.asr.fastconformer.greedy_search import GreedyPath, build_hypothesis, run_greedy_search
from screenasr.biasing.pruning import TEXT_PRUNING
from screenasr.biasing.scorer import CandidateScorer, load_weights
from screenasr.biasing.trie import TermTrie
from screenasr.pipeline.rescoring import recognize_batch
from screenasr.text.lexicon import get_lexicon, normalize_key
from screenasr.text.tokens import Vocabulary

SYLLABLES = ["k", "o", "z", "u", "ko", "zu", "Ko", "oz", "kuz"]
PIECES = [*SYLLABLES, *("▁" + syllable for syllable in SYLLABLES), "<blank>"]
VOCABULARY = Vocabulary(PIECES)
DECODER = CtcDecoder({"ctc_head.weight": torch.zeros(1, 1)}, {"pad_token_id": len(PIECES) - 1})

spellings = st.lists(st.sampled_from(SYLLABLES), min_size=2, max_size=5)
term_lists = st.lists(spellings.map("".join), min_size=1, max_size=20)


def build_trie(terms, weight=1.0):
    return TermTrie([Term(term, weight) for term in terms], VOCABULARY, get_lexicon("en"), TEXT_PRUNING)


class ScoreBackend:
    """A backend whose audio is already a matrix of CTC log-probabilities."""

    uses_prompt = False

    def decode_batch(self, requests):
        paths = [GreedyPath(request.audio, 0, DECODER.initial_state) for request in requests]
        run_greedy_search(paths, DECODER)
        return [build_hypothesis(path, VOCABULARY) for path in paths]

    def score_candidates(self, queries):
        return run_beam_search(queries, DECODER, VOCABULARY)


def decode_frames(frames, tries):
    return recognize_batch(
        ScoreBackend(), CandidateScorer(load_weights()), [DecodeRequest(frames, tries=tries)]
    )[0]


def make_random_frames(seed):
    logits = np.random.default_rng(seed).normal(0, 4, (40, len(PIECES)))
    logits[:, -1] += 6
    return (logits - np.logaddexp.reduce(logits, 1, keepdims=True)).astype(np.float32)


@given(spellings, term_lists)
def test_every_tokenization_of_a_term_is_a_path(syllables, others):
    trie, prefix = build_trie(["".join(syllables).upper(), *others]), ""
    for piece in ["▁" + syllables[0], *syllables[1:]]:
        assert PIECES.index(piece) in trie.get_arcs(prefix, opens_word=not prefix).tokens
        prefix += normalize_key(piece)
    assert prefix in trie.entries


@given(term_lists, st.data())
def test_arcs_are_exactly_the_tokens_that_lead_to_a_term(terms, data):
    trie = build_trie(terms)
    key = data.draw(st.sampled_from(sorted(trie.entries)))
    prefix = key[: data.draw(st.integers(1, len(key)))]
    expected = {
        token: max(trie.pruning.get_cost_limit(entry.bonus) for entry in reached)
        for token, token_key in enumerate(VOCABULARY.keys)
        if token_key
        and (reached := [e for key, e in trie.entries.items() if key.startswith(prefix + token_key)])
    }
    arcs = trie.get_arcs(prefix)
    assert sorted(arcs.tokens) == sorted(expected)
    assert np.allclose(arcs.cost_limits, [expected[token] for token in arcs.tokens])


@given(st.integers(0, 10_000))
def test_no_terms_is_greedy(seed):
    frames = make_random_frames(seed)
    best = frames.argmax(1)
    tokens = [t for t, before in zip(best, [None, *best], strict=False) if t not in (before, DECODER.blank)]
    expected = "".join(PIECES[token] for token in tokens).replace("▁", " ").split()
    assert [word.text for word in decode_frames(frames, [])] == expected


@given(st.integers(0, 10_000), term_lists, st.sampled_from([0.01, 1, 1000]))
def test_terms_change_only_the_words_that_they_replace(seed, terms, weight):
    frames, trie = make_random_frames(seed), build_trie(terms, weight)
    greedy, biased = decode_frames(frames, []), decode_frames(frames, [trie])
    assert {word[:4] for word in biased if not word.source} <= {word[:4] for word in greedy}
    assert all(normalize_key(word.text) in trie.entries for word in biased if word.source)
    assert len(biased) <= len(greedy)
    assert all(any(word.start <= old.start and old.end <= word.end for word in biased) for old in greedy)
    assert all(0 <= word.confidence <= 1 for word in biased)


def test_a_low_cost_term_wins_with_its_acoustic_confidence():
    frames = np.full((8, len(PIECES)), -20, np.float32)
    frames[:, -1] = 0
    for frame, choices in {1: {"▁ko": 1.0}, 2: {"zu": 1.0}, 3: {"ko": 0.8, "kuz": 0.2}}.items():
        frames[frame] = -20
        for piece, probability in choices.items():
            frames[frame, PIECES.index(piece)] = np.log(probability)
    (greedy,), (biased,) = decode_frames(frames, []), decode_frames(frames, [build_trie(["Kozukuz"])])
    assert (greedy.text, biased.text, biased.source) == ("kozuko", "Kozukuz", "terms")
    assert np.isclose(biased.confidence, 0.2 ** (1 / 3))
