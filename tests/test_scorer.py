"""The decision on each edit: its invariants on the fake backend, and its language model."""

import pytest
import torch

from fakes import FakeBackend, encode_tones
from screenasr import Term
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.biasing import language_model
from screenasr.biasing.candidates import Candidate, CandidateSet
from screenasr.biasing.hypothesis import HypothesisWord
from screenasr.biasing.pruning import MAX_ACOUSTIC_COST, TEXT_PRUNING
from screenasr.biasing.scorer import CandidateScorer, ScorerConfig, load_weights
from screenasr.biasing.trie import TermTrie
from screenasr.nn.device import resolve_device_config
from screenasr.terms.extraction import extract_terms
from screenasr.terms.history import TermHistory
from screenasr.terms.layout import CaptionFilter
from screenasr.terms.term import OCR, SCENE, TextRole
from screenasr.text.lexicon import get_lexicon, normalize_key
from screenasr.text.text_line import Box, TextLine, split_lines
from support import join_text, transcribe_audio


@pytest.mark.parametrize(
    ("speech", "term", "expected"),
    [
        ("Try GPT-4|GPT-4o today.", "GPT-4o", "Try GPT-4 today."),
        ("Try num2|num1 today.", "num1", "Try num2 today."),
        ("Try Python 3.11 today.", "Python31.1", "Try Python 3.11 today."),
        ("Try context seven thousand today.", "Context7", "Try context seven thousand today."),
        ("Try Zorp seven today.", "Zorp7", "Try Zorp7 today."),
        ("Try Log 4 J today.", "Log4J", "Try Log4J today."),
    ],
)
def test_a_number_keeps_its_value(fake_captioner, speech, term, expected):
    assert join_text(transcribe_audio(fake_captioner, encode_tones(speech), [Term(term, 1000)])) == expected


@pytest.mark.parametrize(
    ("speech", "terms", "expected"),
    [
        ("Visit the KVZ|KVZs today.", ["KVZ", "KVZs"], "Visit the KVZ today."),
        ("We are travelling|travel today.", ["travel"], "We are travelling today."),
        ("Ask Corinne|Corinn today.", ["Corinn"], "Ask Corinn today."),
    ],
)
def test_a_term_changes_a_spelling_but_not_an_inflection(fake_captioner, speech, terms, expected):
    assert join_text(transcribe_audio(fake_captioner, encode_tones(speech), terms)) == expected


def create_candidate(original, term):
    words = [HypothesisWord("", original, "", 0, 5, -0.5, 2)]
    lexicon = get_lexicon("en")
    trie = TermTrie([term], FakeBackend.vocabulary, lexicon, TEXT_PRUNING)
    return CandidateSet(words, lexicon), Candidate(0, 1, trie.entries[normalize_key(term.text)], 0.0)


@pytest.mark.parametrize(
    ("original", "term"), [("Tyco", "Taiko"), ("Grafona", "Grafana"), ("traffic", "Traefik")]
)
def test_the_search_is_as_wide_as_the_scorer_accepts(fake_captioner, original, term):
    for scale, expected in ((1.05, []), (0.95, [term])):
        utterance, candidate = create_candidate(original, Term(term, 0.01, source=OCR))
        max_cost = fake_captioner.scorer.compute_max_cost(utterance, candidate, is_final=True)
        assert 0 < max_cost < MAX_ACOUSTIC_COST
        utterance.add_substitution(candidate._replace(acoustic_cost=max_cost * scale))
        assert [edit.text for edit in fake_captioner.scorer.choose_edits(utterance, True)] == expected


def test_a_users_term_replaces_a_nonword_more_readily_without_a_second_pass(fake_captioner):
    strict = CandidateScorer(
        load_weights(), config=ScorerConfig(min_user_nonword_logit=ScorerConfig.min_logit)
    )
    utterance, candidate = create_candidate("Sertcher", Term("Saoirse"))
    strict_max_cost = strict.compute_max_cost(utterance, candidate, is_final=False)
    utterance.add_substitution(candidate._replace(acoustic_cost=1.1 * strict_max_cost))
    assert strict.choose_edits(utterance, False) == []
    assert [edit.text for edit in fake_captioner.scorer.choose_edits(utterance, False)] == ["Saoirse"]


@pytest.mark.parametrize(("original", "term"), [("theatre", "theater"), ("harbour", "harbor")])
def test_an_inferred_term_does_not_change_a_regional_spelling(fake_captioner, original, term):
    utterance, candidate = create_candidate(original, Term(term, 0.3, source=SCENE))
    utterance.add_substitution(candidate._replace(acoustic_cost=1.0))
    assert utterance.substitutions
    assert fake_captioner.scorer.choose_edits(utterance, True) == []


def test_a_declared_spoken_form_is_always_replaced(fake_captioner):
    words = transcribe_audio(fake_captioner, encode_tones("Ask John today."), [Term("Jon", spoken=("John",))])
    assert join_text(words) == "Ask Jon today."


@pytest.mark.parametrize(
    ("line", "role"),
    [
        ("Tests written with Taiko are short", TextRole.PROSE),
        ("Testing With Taiko", TextRole.HEADING),
        ("Taiko drives the browser", TextRole.HEADING),
        ("see https://example.org/taiko", TextRole.ADDRESS),
        ("runner = require(taiko)", TextRole.CODE),
    ],
)
def test_a_reading_has_the_role_of_its_position(line, role):
    terms = extract_terms(split_lines(line), get_lexicon("en"))
    assert [reading.role for term in terms if term.text.lower() == "taiko" for reading in term.readings] == [
        role
    ]


def test_only_the_word_at_a_frame_edge_is_clipped():
    terms = extract_terms(
        [TextLine("ideos about gardens", Box(0, 0, 400, 30))], get_lexicon("en"), frame_width=1280
    )
    clipped = {term.text: term.readings[0].is_clipped for term in terms}
    assert (clipped["ideos"], clipped["gardens"]) == (True, False)


def test_one_misreading_loses_to_the_other_readings():
    history = TermHistory()
    for time, text in ((0, "clean water"), (10, "Wäter"), (12, "more water")):
        history.observe_terms(extract_terms(split_lines(text), get_lexicon("en")), time)
    (term,) = [term for term in history.get_terms(10, 20) if term.text.lower() in ("water", "wäter")]
    assert (term.text, len(term.readings)) == ("water", 3)


def filter_bottom_lines(frames):
    """Each frame is a time, a title and a bottom line. Returns the bottom lines that are kept."""
    caption_filter, kept = CaptionFilter(), []
    for time, title, bottom in frames:
        lines = [TextLine(title, Box(50, 50, 600, 90)), TextLine(bottom, Box(300, 640, 900, 680))]
        kept += [line.text for line in caption_filter.drop_captions(lines, 720, time)[1:]]
    return kept


def test_prose_that_changes_under_a_static_screen_is_a_caption():
    cues = ["here are the links", "and the tests", "in Tyco.", "now the next slide"]
    assert filter_bottom_lines(zip((0, 3, 6, 9), "AAAB", cues, strict=True)) == cues[:1]


@pytest.mark.parametrize(
    "frames",
    [
        [(0, "A", "photo of the site"), (5, "B", "view from the river")],
        [(0, "A", "photo of the site"), (30, "A", "view from the river")],
        [(0, "A", "$ make all the tests"), (2, "A", "$ make some other tests")],
    ],
)
def test_footers_and_terminal_lines_are_not_captions(frames):
    assert filter_bottom_lines(frames) == [bottom for _, _, bottom in frames]


def test_burnt_in_captions_do_not_undo_a_fix(fake_captioner):
    stream = fake_captioner.stream(live=False)
    for time, cue in enumerate(["here are the links", "the tests run in Tyco every night"]):
        stream.push_frame(draw_slide("Tooling", ["Browser tests with Taiko", *[""] * 6, cue]), time)
    assert "Tyco" not in [term.text for term in stream.active_terms]
    stream.push_audio(encode_tones("The tests run in Tyco|Taiko every night."))
    assert stream.close()[0].text == "The tests run in Taiko every night."


@pytest.mark.models
@torch.inference_mode()
def test_the_language_model_matches_transformers(tdt):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(language_model.REPOSITORY)
    oracle = AutoModelForCausalLM.from_pretrained(language_model.REPOSITORY, dtype=torch.float32)
    prompt = "Slide: Browser tests with Taiko\nTranscript: we write them in"
    continuations = [" Tyco every night", " Taiko every night", " Taiko every day", " it"]
    expected = []
    for text in continuations:
        start, tokens = len(tokenizer.encode(prompt)), tokenizer.encode(prompt + text)
        scores = oracle(torch.tensor([tokens])).logits[0].log_softmax(1)
        expected.append(sum(float(scores[index - 1, tokens[index]]) for index in range(start, len(tokens))))
    fp32 = language_model.SmolLm(resolve_device_config("cpu", "fp32"))
    assert fp32.score_continuations(prompt, continuations) == pytest.approx(expected, abs=0.01)
    assert tdt.scorer.language_model.score_continuations(prompt, continuations) == pytest.approx(
        expected, rel=0.1, abs=1.0
    )
