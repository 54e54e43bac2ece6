import numpy as np
import pytest

from screenasr import ScreenASRError, Term
from screenasr.bench.synthetic.text_cases import load_keywords
from support import (
    JARGON,
    PLAIN,
    RATE,
    STORY,
    concatenate_audio,
    get_expected_words,
    join_text,
    make_noise,
    make_silence,
    split_words,
    synthesize_speech,
    transcribe_audio,
)

ALL_KEYWORDS = [term for terms in load_keywords().values() for term in terms]


def test_a_term_fixes_its_word_and_no_other(captioner):
    audio = synthesize_speech("Requests come in through Traefik and go on to Kustomize.")
    before, after = (
        transcribe_audio(captioner, audio),
        transcribe_audio(captioner, audio, ["Kustomize", "Traefik"]),
    )
    assert "Traefik" not in join_text(before)
    assert [word.text.strip(".,") for word in after if word.source == "terms"] == ["Traefik", "Kustomize"]
    assert {word for word in after if not word.source} <= set(before)


@pytest.mark.parametrize(
    ("speech", "screen"),
    [
        ("We must get help with the long part.", "Rust, Helm, Kong, Dart"),
        ("I will walk to the post office.", "Postgres"),
        ("This is valid, and it has to be done in time.", "isValid(x).toBe(true); inTime"),
        ("We wrote a unit test for it.", "class UnitTest"),
        ("They may be a part of the team.", "Maybe Apart Steam"),
    ],
)
def test_context_does_not_insert_unspoken_terms(captioner, speech, screen):
    assert split_words(
        join_text(transcribe_audio(captioner, synthesize_speech(speech), screen=screen))
    ) == get_expected_words(captioner, speech)
    assert split_words(
        join_text(transcribe_audio(captioner, synthesize_speech(speech), screen.split(", ")))
    ) == get_expected_words(captioner, speech)


@pytest.mark.parametrize("kind", ["zeros", "hiss", "clicks"])
def test_no_speech_gives_no_text_at_any_weight(captioner, kind):
    audio = make_noise(60, 0.05) if kind == "hiss" else make_silence(60)
    if kind == "clicks":
        audio[::7001] = 1
    assert transcribe_audio(captioner, audio, [Term(term, 1000) for term in ALL_KEYWORDS]) == []


def test_the_maximum_weight_neither_repeats_nor_drops_words(captioner):
    terms = [Term(term, 1000) for term in [*ALL_KEYWORDS, "very", "the", "and"]]
    assert split_words(
        join_text(transcribe_audio(captioner, synthesize_speech(STORY), terms))
    ) == split_words(join_text(transcribe_audio(captioner, synthesize_speech(STORY))))


@pytest.mark.parametrize("term", ["traefik", "Traefik", "TRAEFIK"])
def test_case_does_not_change_recall(captioner, term):
    words = transcribe_audio(captioner, synthesize_speech("We put Traefik at the edge."), [term])
    assert [word.text.casefold() for word in words if word.source] == ["traefik"]


def test_captions_take_the_screens_spelling_but_not_its_headings_capitals(captioner):
    audio = synthesize_speech("Here is an overview of pie torch and of the results.")
    text = join_text(
        transcribe_audio(captioner, audio, screen="OVERVIEW\nModels in PyTorch\nThe Main Results")
    )
    assert "an overview of PyTorch and of the results" in text


@pytest.mark.parametrize(
    ("speech", "term", "written"),
    [
        ("We wrote it in C plus plus last year.", "C++", "C++"),
        ("Now call get user I D from the handler.", "get_user_id", "get_user_id"),
        ("Our C I C D pipeline is slow.", "CI/CD", "CI/CD"),
        ("Please ask Zoe about it.", "Zoë", "Zoë"),
        ("Please ask Saoirse about it.", "Saoirse", "Saoirse"),
        ("We run engine X in front of it.", "nginx", "nginx"),
        ("Then run cube control to see the pods.", Term("kubectl", spoken=("cube control",)), "kubectl"),
        ("We have three stateful sets in the cluster.", "StatefulSet", "StatefulSets"),
        ("I like Grafana's new look.", "Grafana", "Grafana's"),
    ],
)
def test_spoken_forms_plurals_and_possessives(captioner, speech, term, written):
    assert (
        written
        in join_text(transcribe_audio(captioner, synthesize_speech(speech), [term])).replace(",", "").split()
    )


def test_the_screen_disambiguates_a_homophone(tdt):
    audio = synthesize_speech("This is the picture of the capital that I took.")
    assert {"capitol", "Capitol"} & set(
        split_words(join_text(transcribe_audio(tdt, audio, screen="The Capitol\nA picture from my trip")))
    )


def test_unusable_terms_are_returned_as_rejections(captioner):
    stream = captioner.stream()
    bad = ["漢字", "🎉", " ", "x" * 101, Term("heavy", float("nan"))]
    rejected = stream.set_terms(
        ["C++", "k8s", "CI/CD", "Zoë", "get_user_id", Term("東京", spoken=("Tokyo",)), *bad]
    )
    assert [each.term for each in rejected] == [*bad[:4], "heavy"]
    assert len(stream.active_terms) == 6
    with pytest.raises(ScreenASRError, match="not one string"):
        stream.set_terms("Grafana")


def test_replacing_the_list_in_mid_word_loses_nothing(captioner):
    stream, audio, captions = captioner.stream(), synthesize_speech(JARGON), []
    for index, block in enumerate(np.array_split(audio, 11)):
        stream.set_terms(["Optuna"] if index % 2 == 0 else ["modules", "Neptune"])
        captions += stream.push_audio(block)
    expected = [word.replace("optuna", "Optuna") for word in get_expected_words(captioner, JARGON)]
    assert split_words(" ".join(c.text for c in captions + stream.close() if c.final)) == expected


def test_terms_decay_after_their_slide(tdt):
    stream = tdt.stream(live=False)
    stream.push_text("Routing with Traefik", 0)
    stream.push_text("Questions", 5)
    weights = []
    for seconds in (10, 120):
        stream.push_audio(make_silence(seconds))
        weights.append(next(term.weight for term in stream.active_terms if term.text == "Traefik"))
    assert 1 > weights[0] > weights[1] > 0
    stream.push_audio(concatenate_audio(synthesize_speech("We put Traefik at the edge."), make_silence(0.1)))
    assert "Traefik" in stream.close()[0].text
    stream = tdt.stream(start=4000)
    stream.push_text("Traefik", 0)
    stream.push_text("", 5)
    assert stream.active_terms == []


def test_streams_share_no_terms(tdt):
    audio = synthesize_speech("We put Traefik at the edge.")
    alone = transcribe_audio(tdt, audio)
    other = tdt.stream()
    other.set_terms(["Traefik"])
    other.push_text("Traefik")
    other.push_audio(synthesize_speech(PLAIN)[:RATE])
    assert transcribe_audio(tdt, audio) == alone


def test_a_name_keeps_the_spelling_that_was_shown_longest(tdt):
    stream = tdt.stream(start=100)
    for time, text in ((0, "PantryWorks"), (80, "Pantry Works"), (90, "pantryworks")):
        stream.push_text(text, time)
    assert "PantryWorks" in [term.text for term in stream.active_terms]


@pytest.mark.parametrize(
    ("term", "ordinary", "name"),
    [
        ("Slack", "Leave some slack in the cable.", "I will post the link on Slack after the meeting."),
        ("Zoom", "Now zoom in on the second chart.", "The meeting is on Zoom as usual."),
    ],
)
def test_a_glossary_term_is_capitalized_only_in_its_own_sense(tdt, term, ordinary, name):
    for text, expected in ((ordinary, term.lower()), (name, term)):
        assert expected in split_words(join_text(transcribe_audio(tdt, synthesize_speech(text), [term])))


@pytest.mark.parametrize(
    ("speech", "screen"),
    [
        ("The plant uses renewable energy for its pumps.", "Renewable Energy\nPUMPS AND MOTORS"),
        ("We collect the rain water on the roof.", "Saving wäter\nreuse the water\nwater tanks"),
        ("You can watch the videos at home.", "IDEOS"),
        ("The assassination started the war.", "The Asassination of the duke"),
        ("They visited the garden city last week.", "https://www.gardencity.com/about"),
    ],
)
def test_headings_addresses_and_misreadings_do_not_change_correct_words(tdt, speech, screen):
    audio = synthesize_speech(speech)
    assert join_text(transcribe_audio(tdt, audio, screen=screen)) == join_text(transcribe_audio(tdt, audio))
