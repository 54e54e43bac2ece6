"""Extracts terms from Chinese text: uncommon words, and out-of-vocabulary character sequences."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from screenasr.text.cjk import HAN
from screenasr.text.lexicon import COMMON_ZIPF, FUNCTION_WORD_ZIPF, get_lexicon

HAN_RUN = re.compile(f"[{HAN}\u30a1-\u30fc]+")  # Includes katakana, used for Japanese names and loanwords.


@dataclass(frozen=True)
class ChineseTermConfig:
    """Segmentation of a character run into terms.

    Attributes:
        word_lengths: The lengths that forward maximum matching tries, longest first.
        max_term_length: In characters; a longer sequence is split.
        common_word_zipf: A word of at least this Zipf frequency separates terms.
        common_character_zipf: The same threshold for a single character.
    """

    word_lengths: tuple[int, ...] = (4, 3, 2)
    max_term_length: int = 8
    common_word_zipf: float = COMMON_ZIPF + 0.5
    common_character_zipf: float = FUNCTION_WORD_ZIPF + 0.4


def extract_chinese_terms(text: str, config: ChineseTermConfig = ChineseTermConfig()) -> Iterator[str]:
    """Dictionary segmentation fragments names, so each sequence between common words is one term."""
    lexicon, term = get_lexicon("zh"), ""
    while text:
        prefixes = (text[:length] for length in config.word_lengths)
        word = next((prefix for prefix in prefixes if prefix in lexicon.frequencies), text[0])
        text = text[len(word) :]
        min_zipf = config.common_word_zipf if len(word) > 1 else config.common_character_zipf
        is_common = word in lexicon.frequencies and lexicon.get_zipf(word) >= min_zipf
        if is_common or len(term + word) > config.max_term_length:
            if len(term) > 1:
                yield term
            term = ""
        if not is_common:
            term += word
    if len(term) > 1:
        yield term
