import re
from itertools import pairwise

import pytest
import srt
import webvtt
from hypothesis import given
from hypothesis import strategies as st

from screenasr import Caption, Transcript, Word, render
from screenasr.subtitles.cues import make_cues

word_entries = st.tuples(
    st.from_regex(r"[a-z]{1,14}[.,]?", fullmatch=True),
    st.sampled_from([0.08, 0.16, 0.32, 0.64]),
    st.sampled_from([0, 0, 0, 0, 0.08, 0.4, 1.5, 9]),
)


def make_words(entries):
    words, time = [], 0.0
    for text, duration, pause in entries:
        words.append(Word(text, time + pause, time := time + pause + duration, 1.0))
    return words


def make_evenly_paced_words(text):
    return make_words((word, 0.06 * (len(word) + 1), 0) for word in text.split(" "))


@given(st.lists(word_entries, max_size=80))
def test_cues_keep_every_word_within_the_limits(entries):
    words = make_words(entries)
    cues = make_cues(words)
    assert " ".join(line for cue in cues for line in cue.lines) == " ".join(word.text for word in words)
    assert all(len(cue.lines) <= 2 and max(map(len, cue.lines)) <= 42 for cue in cues)
    assert all(5 / 6 - 1e-6 <= cue.end - cue.start <= 7 + 1e-6 for cue in cues)
    assert all(first.end <= second.start for first, second in pairwise(cues))
    for before, after in pairwise(words):
        if after.start - before.end > 1:
            assert not any(cue.start < before.end and cue.end > after.start for cue in cues)


def test_cues_break_at_phrase_boundaries_with_balanced_lines():
    text = "We measured the speed of every part on a laptop. "
    text += "Then we fixed the slowest part, and measured it all again."
    assert [cue.lines for cue in make_cues(make_evenly_paced_words(text))] == [
        ("We measured the speed", "of every part on a laptop."),
        ("Then we fixed the slowest part,", "and measured it all again."),
    ]


def test_a_word_longer_than_a_line_is_kept():
    assert [cue.lines for cue in make_cues(make_evenly_paced_words("see " + "x" * 60))][-1] == ("x" * 60,)


@pytest.mark.parametrize("text", ["Vec<T>", "R&D", "a --> b", "<b>bold</b>", "{\\an8}", "&amp;"])
def test_text_round_trips_through_independent_parsers(text):
    transcript = Transcript((Caption(tuple(make_evenly_paced_words(f"see {text} here"))),), 5)
    (cue,) = srt.parse(render(transcript, "srt"))
    assert cue.content.replace("\u2060", "") == f"see {text} here"
    assert "<b>" not in cue.content
    assert "{\\" not in cue.content
    (cue,) = webvtt.from_string(render(transcript, "vtt"))
    assert cue.text == f"see {text} here"


def test_chinese_cues_are_unspaced_and_short_and_break_at_punctuation():
    sentence = "今天 我们 用 Kubernetes 部署 一个 很 小 的 服务， 然后 看看 它 在 高 负载 下面 的 表现。"
    texts = f"{sentence} 最后 总结 一下。".split()
    cues = make_cues([Word(text, 0.3 * index, 0.3 * index + 0.3, 1.0) for index, text in enumerate(texts)])
    lines = [line for cue in cues for line in cue.lines]
    assert re.sub(" ?(Kubernetes) ?", r"\1", "".join(lines)) == "".join(texts)
    assert all(sum(not letter.isascii() for letter in line) <= 16 for line in lines)
    assert all(cue.lines[-1][-1] in "，。" for cue in cues)
