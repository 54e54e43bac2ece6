"""Synthetic cases whose frame shows the keyword (ETE), or only other terms of its field (ISE)."""

import random
from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import cycle
from typing import NamedTuple

from PIL.Image import Image

from screenasr.bench.synthetic import drawing

SENTENCES = (
    "The next thing I want to talk about is {term}, which comes up a lot in {field}.",
    "If you look at this slide, you can see where {term} fits into the bigger picture.",
    "People who are new to {field} often ask me about {term} first.",
    "We spent most of last week on {term}, so I will keep this part short.",
    "Now let us compare that with {term} and see what changes.",
    "There is a good chapter on {term} in the reading list.",
    "Somebody in the chat asked whether {term} will be on the test.",
    "I did not really understand {term} until I had to explain it to a friend.",
    "That brings us to {term}, the last item for today.",
    "You will hear about {term} again when we get to the examples.",
    "My notes on {term} are a little out of date, so bear with me.",
    "Before the break we said a few words about {term}.",
)
_BULLET_TEMPLATES = (
    "{}", "{} in practice", "Why {} matters", "A closer look at {}", "Common questions about {}",
    "Further reading on {}", "{}: background and examples", "Case study: {}",
)  # fmt: skip
_CODE_LINES = (
    "import json", "from pathlib import Path", "def load_notes(folder, topic):", "    entries = []",
    "    for path in sorted(folder.iterdir()):", "        entries.append(parse_entry(path))",
    "    return filter_by_topic(entries, topic)", "class Glossary:", "    cache_size = 256",
    "    raise ValueError(message)", "summary = build_summary(records)", "print(render_table(rows))",
)  # fmt: skip
_CODE_TEMPLATES = ('topics.append("{}")', "# revise the section on {}", 'notes = load_notes(root, "{}")')
_SHELL_LINES = (
    "$ git status", "On branch main", "nothing to commit, working tree clean", "$ make slides",
    "Finished building the handout", "$ ls lectures", "drafts   figures   outline   references",
)  # fmt: skip
_SHELL_TEMPLATES = ("$ grep -ri {} lectures", "outline: introduce {} with a diagram", "matched topic {}")


class CaseSpec(NamedTuple):
    """A case before speech synthesis."""

    keyword: str
    text: str
    frame: Image
    noisy: bool = False


def load_keywords(name: str = "keywords") -> dict[str, list[str]]:
    lines = files(__package__).joinpath(f"data/{name}.txt").read_text("utf-8").splitlines()
    pairs = (line.split(": ") for line in lines if not line.startswith("#"))
    return {field: terms.split(", ") for field, terms in pairs}


def generate_text_specs(rng: random.Random, shows_keyword: bool) -> Iterator[CaseSpec]:
    fields = load_keywords()
    choices = [(field, term) for field, terms in fields.items() for term in terms]
    rng.shuffle(choices)
    for field, term in cycle(choices):
        text = rng.choice(SENTENCES).format(term=term, field=field)
        screen_terms = [term] * shows_keyword + rng.sample(
            [other for other in fields[field] if other != term], rng.randint(3, 6)
        )
        yield CaseSpec(term, text, _draw_screen(field, rng.sample(screen_terms, len(screen_terms)), rng))


def _draw_screen(field: str, terms: Sequence[str], rng: random.Random) -> Image:
    theme, screen_type = (
        rng.choice(list(drawing.THEMES)),
        rng.choice(("slide", "slide", "editor", "terminal")),
    )
    if screen_type == "slide":
        return drawing.draw_slide(
            field.title(), [rng.choice(_BULLET_TEMPLATES).format(term) for term in terms], theme
        )
    filler, templates = (
        (_CODE_LINES, _CODE_TEMPLATES) if screen_type == "editor" else (_SHELL_LINES, _SHELL_TEMPLATES)
    )
    lines: list[str] = list(filler)
    for term in terms:
        lines.insert(rng.randint(0, len(lines)), rng.choice(templates).format(term))
    title = "notes.py" if screen_type == "editor" else "Terminal"
    return drawing.draw_editor(
        title, lines, theme, text_size=rng.randint(15, 21), numbered=screen_type == "editor"
    )
