"""Judges the edits that context made against a reference, as a reader sees them.

WER's normalizer ignores case, accents and spacing, and so misses about half of the damage.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from enum import IntEnum, StrEnum, auto
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from screenasr.text.cjk import HAN, KANA
from screenasr.text.lexicon import normalize_key
from screenasr.transcript import Word

_TOKEN = re.compile(rf"[{HAN}{KANA}]|[^\W{HAN}{KANA}]+(?:['.&][^\W{HAN}{KANA}]+)*[+#]*")
_SENTENCE_END = re.compile(r"[.?!:…][\"”')]*$")


class Verdict(StrEnum):
    FIX = auto()  # The new text is the reference's, and the original was not.
    DAMAGE = auto()  # The original was closer to the reference.
    UNDECIDED = auto()


class Agreement(IntEnum):
    NONE = 0
    LETTERS = 1  # The same word, with other case, accents or spacing.
    AS_WRITTEN = 2


class Token(NamedTuple):
    text: str
    key: str
    word_index: int
    starts_sentence: bool


class JudgedEdit(NamedTuple):
    word_index: int  # In the text with context.
    original: str
    text: str
    reference: str
    verdict: Verdict


def tokenize_words(words: Sequence[str]) -> list[Token]:
    """Splits at hyphens and slashes too, and drops the punctuation around each token."""
    return [
        Token(
            text,
            normalize_key(text),
            index,
            not part and (not index or bool(_SENTENCE_END.search(words[index - 1]))),
        )
        for index, word in enumerate(words)
        for part, text in enumerate(_TOKEN.findall(word.replace("’", "'")))
    ]


class ReferenceAlignment:
    """Finds the part of a reference that corresponds to a span of the words from audio alone."""

    def __init__(self, reference: Sequence[Token], words: Sequence[str]) -> None:
        self._reference, self._tokens = reference, tokenize_words(words)
        self._is_cased = any(not token.text.islower() and token.text.isalpha() for token in reference)
        self._word_indices = [token.word_index for token in self._tokens]
        keys = [[token.key for token in tokens] for tokens in (self._tokens, reference)]
        self._anchors = [
            (block.a + offset, block.b + offset)
            for block in Levenshtein.opcodes(*keys).as_matching_blocks()
            for offset in range(block.size)
        ]

    def get_window(self, first: int, stop: int) -> tuple[Sequence[Token], Sequence[Token]]:
        """The hypothesis's and the reference's tokens between the nearest matching words around a span."""
        before, after = (
            bisect_left(self._anchors, (bisect_left(self._word_indices, index), 0)) for index in (first, stop)
        )
        left = self._anchors[before - 1] if before else (-1, -1)
        right = self._anchors[after] if after < len(self._anchors) else (None, None)
        return self._tokens[left[0] + 1 : right[0]], self._reference[left[1] + 1 : right[1]]

    def compare_text(self, first: int, stop: int, text: str) -> Agreement:
        """How well `text` agrees with the reference, in place of the words from `first` to `stop`."""
        tokens, window = self._tokenize_text(first, text), self.get_window(first, stop)[1]
        key, best = "".join(token.key for token in tokens), Agreement.NONE
        for start in range(len(window)):
            joined, end = "", start
            while end < len(window) and key.startswith(joined) and len(joined) < len(key):
                joined, end = joined + window[end].key, end + 1
            if key and joined == key:
                pairs = zip(tokens, window[start:end], strict=False)
                if end - start == len(tokens) and all(self._is_same_token(*pair) for pair in pairs):
                    return Agreement.AS_WRITTEN
                best = Agreement.LETTERS
        return best if tokens or window else Agreement.AS_WRITTEN

    def judge_edit(self, first: int, stop: int, original: str, text: str) -> Verdict:
        old, new = (self.compare_text(first, stop, each) for each in (original, text))
        if new == Agreement.AS_WRITTEN:
            return Verdict.FIX if old < new else Verdict.UNDECIDED
        window = self.get_window(first, stop)[1]
        old_count, new_count = (
            sum(
                any(self._is_same_token(token, other) for other in window)
                for token in self._tokenize_text(first, each)
            )
            for each in (original, text)
        )
        return Verdict.DAMAGE if (new, new_count) < (old, old_count) else Verdict.UNDECIDED

    def _tokenize_text(self, first: int, text: str) -> list[Token]:
        tokens, index = tokenize_words(text.split()), bisect_left(self._word_indices, first)
        if tokens:
            starts_sentence = index < len(self._tokens) and self._tokens[index].starts_sentence
            tokens[0] = tokens[0]._replace(starts_sentence=starts_sentence)
        return tokens

    def _is_same_token(self, token: Token, expected: Token) -> bool:
        """The capital of a sentence's first word does not count, since sentences may be split differently."""
        if not self._is_cased:
            return token.text.lower() == expected.text
        if token.starts_sentence or expected.starts_sentence:
            return token.text[0].lower() + token.text[1:] == expected.text[0].lower() + expected.text[1:]
        return token.text == expected.text


def judge_edits(reference: str, original_words: Sequence[str], words: Sequence[str]) -> list[JudgedEdit]:
    """Each run of words that differs between the text from audio alone and the text with context."""
    runs: list[list[int]] = []
    for opcode in Levenshtein.opcodes(original_words, words):
        if opcode.tag != "equal":
            if runs and (runs[-1][1], runs[-1][3]) == (opcode.src_start, opcode.dest_start):
                runs[-1][1::2] = opcode.src_end, opcode.dest_end
            else:
                runs.append([opcode.src_start, opcode.src_end, opcode.dest_start, opcode.dest_end])
    alignment, edits = ReferenceAlignment(tokenize_words(reference.split()), original_words), []
    for first, stop, new_first, new_stop in runs:
        original, text = " ".join(original_words[first:stop]), " ".join(words[new_first:new_stop])
        expected = " ".join(token.text for token in alignment.get_window(first, stop)[1])
        edits.append(
            JudgedEdit(new_first, original, text, expected, alignment.judge_edit(first, stop, original, text))
        )
    return edits


def count_verdicts(edits: Sequence[JudgedEdit]) -> dict[str, int]:
    verdicts = [edit.verdict for edit in edits]
    names = {"fixes": Verdict.FIX, "damages": Verdict.DAMAGE, "undecided": Verdict.UNDECIDED}
    return {name: verdicts.count(verdict) for name, verdict in names.items()}


def get_original_words(words: Sequence[Word]) -> list[str]:
    """The words as they were before context changed them."""
    return " ".join(word.text if word.original is None else word.original for word in words).split()
