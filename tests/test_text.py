import pytest

from screenasr.terms.chinese import ChineseTermConfig, extract_chinese_terms
from screenasr.text.cjk import get_display_width, join_words
from screenasr.text.lexicon import get_lexicon, normalize_key
from screenasr.text.text_line import Box, split_lines, split_sentences


@pytest.mark.parametrize(
    ("text", "key"), [("Node.js", "nodejs"), ("Zoë’s", "zoe's"), ("max_len 2", "maxlen2")]
)
def test_keys_ignore_case_accents_and_separators(text, key):
    assert normalize_key(text) == key


def test_the_lexicon_ranks_words_and_matches_homophones():
    lexicon = get_lexicon("en")
    assert lexicon.get_zipf("The") > lexicon.get_zipf("weather") > lexicon.get_zipf("qzxvwk") == 0
    assert lexicon.get_phonemes("night") == lexicon.get_phonemes("knight") != lexicon.get_phonemes("note")


def test_cjk_text_has_no_spaces_and_wider_characters():
    assert join_words(["我们", "使用", "Docker", "容器"]) == "我们使用 Docker 容器"
    assert get_display_width("字" * 16) == get_display_width("a" * 42) == 42


def test_plain_text_is_laid_out_in_rows():
    assert [line[:2] for line in split_lines("One\n\nThree")] == [
        ("One", Box(0, 0, 30, 20)),
        ("Three", Box(0, 48, 50, 68)),
    ]
    assert [line.text for line in split_sentences("Use Node.js. Why? Speed")] == [
        "Use Node.js.",
        "Why?",
        "Speed",
    ]


def test_chinese_terms_are_the_sequences_between_common_words():
    assert list(extract_chinese_terms("我们的饕餮貔貅是")) == ["饕餮貔貅"]
    assert list(extract_chinese_terms("饕餮貔貅", ChineseTermConfig(max_term_length=2))) == ["饕餮", "貔貅"]
