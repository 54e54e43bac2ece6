"""Context that is likely to damage a correct transcript, generated from that transcript."""

import io
import re
import string

from PIL import Image, ImageDraw, ImageFont

from screenasr.bench.synthetic.drawing import THEMES
from screenasr.text.lexicon import FUNCTION_WORD_ZIPF, KNOWN_ZIPF, get_lexicon

_SIZE = (1280, 720)
_LOWERCASE_GLOSSARY_SHARE = 0.25
_ACCENTED = dict(zip("aeiou", "äéíöü", strict=True))
_SPELLING_VARIANTS = (("or$", "our"), ("er$", "re"), ("iz(?=[aei])", "is"), ("is(?=ation|ed|ing)", "iz"))


def _get_zipf(word):
    return get_lexicon("en").get_zipf(word)


def _split_words(text):
    return re.findall(r"[^\W\d_]+(?:'[a-z]+)?", text)


def _add_typo(word, rng):
    index = rng.randrange(1, len(word) - 1)
    start, letter, end = word[:index], word[index], word[index + 1 :]
    typos = [
        start + end,
        start + letter * 2 + end,
        start + end[0] + letter + end[1:],
        start + rng.choice(string.ascii_lowercase) + end,
        start + _ACCENTED.get(letter, "") + end,
        *(variant for pattern, new in _SPELLING_VARIANTS if (variant := re.sub(pattern, new, word)) != word),
    ]
    return rng.choice(typos)


def draw_hard_slide(text, rng):
    """A compressed slide of phrases from `text`: as headings and addresses, clipped, small and with typos."""
    words = _split_words(text)

    def pick_phrase(length):
        start = rng.randrange(max(len(words) - length, 0) + 1)
        return words[start : start + length]

    def pick_prose():
        # Only ordinary words get typos: nothing could tell a misspelled name from a correct one.
        return " ".join(
            _add_typo(word, rng) if len(word) > 4 and _get_zipf(word) > 3.3 and rng.random() < 0.12 else word
            for word in pick_phrase(rng.randint(3, 7))
        )

    background, foreground, accent = THEMES[rng.choice(list(THEMES))]
    image = Image.new("RGB", _SIZE, background)
    draw, heading = ImageDraw.Draw(image), " ".join(pick_phrase(rng.randint(2, 4)))
    address = "".join(word for word in pick_phrase(3) if _get_zipf(word) < FUNCTION_WORD_ZIPF).lower()
    rows = [
        (80, 52, rng.choice([heading.upper(), string.capwords(heading)])),
        (110, 32, string.capwords(" ".join(pick_phrase(3)))),
        (110, 32, (line := pick_prose())[0].upper() + line[1:]),
        (-rng.randint(10, 45), 28, pick_prose()),
        (110, rng.randint(9, 12), pick_prose()),
        (110, 22, rng.choice(["https://www.{}.com/about", "github.com/team/{}", "{}.org"]).format(address)),
    ]
    for index, (left, size, line) in enumerate(rows):
        draw.text(
            (left, 50 + 105 * index), line, foreground if index else accent, ImageFont.load_default(size)
        )
    image.save(data := io.BytesIO(), "JPEG", quality=rng.randint(12, 60))
    return data.getvalue()


def make_glossary(text, distractors, rng, ordinary_count=2):
    """The names and rare words of `text`, among ordinary words; capitalized, or all in lower case."""
    names = re.findall(r"(?<=[a-z,] )[A-Z][\w]+", text) + [
        w for w in _split_words(text) if _get_zipf(w) < KNOWN_ZIPF
    ]
    ordinary = [
        w for w in _split_words(text) if w.islower() and KNOWN_ZIPF < _get_zipf(w) < FUNCTION_WORD_ZIPF - 0.5
    ]
    entries = rng.sample(ordinary, min(len(ordinary), ordinary_count)) + rng.sample(
        distractors, rng.choice((5, 30, 200))
    )
    names = [name for name in names if _get_zipf(name) < FUNCTION_WORD_ZIPF]
    if rng.random() < _LOWERCASE_GLOSSARY_SHARE:
        return tuple(dict.fromkeys(map(str.lower, names + entries)))
    return tuple(dict.fromkeys([*names, *map(str.capitalize, entries)]))
