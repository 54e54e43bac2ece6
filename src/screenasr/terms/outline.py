"""Selects the terms of a list or a document, without its titles, list markers and definitions."""

import re
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from itertools import pairwise, takewhile
from typing import NamedTuple

from screenasr.terms.definitions import is_acronym_of, is_definition, is_prose

BOLD_HEADING_LEVEL = 10  # A paragraph that is all bold ranks below every real heading.

_MIN_WRAPPED_LINE_LENGTH = 55
_MIN_LETTER_HEADINGS = 3
_BULLET = re.compile(r"(?:[•◦▪▫●○■□‣⁃·➢►▶✓✔☐☑\uf0a7\uf0b7\uf0d8]\s*|[-*+–—]\s+|o\t\s*)(?=\S)")
_CHECKBOX = re.compile(r"\[[ xX]?\]\s+")
_LIST_NUMBER = re.compile(r"\(?(\d{1,5}|[a-z]|[A-Z](?=\)|\.\t))(?:[.)]\s++|[)、]|\.(?=[^\W\d]\w))(?=\S)")
_BARE_LIST_NUMBER = re.compile(r"(?:\d{1,3}\.)?(\d{1,4}) ++")
_HORIZONTAL_RULE = re.compile(r"[-=_*─]{3,}")
_GLOSSARY_TITLE = re.compile(
    r"\b(?:glossar\w*|vocab(?:ulary)?|terminology|terms|keywords|word ?list|lexique)\b", re.IGNORECASE
)
_SECTION_TITLE = re.compile(
    r"(?:week|chapter|unit|lecture|lesson|module|section|part|day) (\d{1,3})\b(?:\s*+[-–—:.].*)?",
    re.IGNORECASE,
)
_NOTE_LABEL = re.compile(r"notes?|tip|see also|sources?|(?:last )?updated", re.IGNORECASE)
_DEFINITION_SEPARATOR = re.compile(
    r"\s(?:--?|–|=|=>|->|→)\s|:\s|[—：]|(?<!:):(?=\w++,? \w++,? )"
    r"|,\s(?=an? \w{3})|(?<![;,| ])  ++(?![;,|])|(?<=[\"”])\s(?:means|shall mean)\s"
)
_PARENTHESIS = re.compile(r"([^()]+)\s\(([^()]+)\)\.?")
_TRAILING_FIELD = re.compile(r"[|\t]|[;,]\s*+[\d.]++$")


class BlockKind(Enum):
    PARAGRAPH = auto()
    LIST_ITEM = auto()
    HEADING = auto()
    TERM = auto()  # Formatting has already separated it from its definition.


class Block(NamedTuple):
    text: str
    kind: BlockKind = BlockKind.PARAGRAPH
    level: int = 0  # A heading's rank, or the indentation of anything else.


def make_formatted_block(block: Block, bold_prefix: str) -> Block:
    """Reads `bold_prefix`, the bold text that starts `block`, as the term if a definition follows it."""
    if block.kind is BlockKind.HEADING or not (term := bold_prefix.strip()):
        return block
    remainder = block.text.strip().removeprefix(term)
    if not remainder and block.kind is BlockKind.PARAGRAPH:
        return Block(term, BlockKind.HEADING, BOLD_HEADING_LEVEL)
    has_separator = term[-1] in ":–—" or _DEFINITION_SEPARATOR.match(remainder) or remainder.startswith("\t")
    if not has_separator and (len(remainder.split()) < 2 or "|" in remainder):
        return block
    term = term.rstrip(":–—- ")
    term = term.removesuffix(".") if term.count(".") == 1 else term
    return Block("" if _NOTE_LABEL.fullmatch(term) else term, BlockKind.TERM, block.level)


def make_text_blocks(lines: Iterable[str]) -> list[Block]:
    return [Block(line.strip(), level=len(line) - len(line.lstrip())) for line in lines]


def select_entries(blocks: Sequence[Block], has_table: bool = False) -> list[str]:
    """Returns each term's line, with any delimited fields. Beside a table, only list items count."""
    blocks = _detect_list_items(_detect_headings(blocks))
    if not has_table and (entries := _select_heading_entries(blocks)):
        return entries
    blocks = [block for block in blocks if block.kind is not BlockKind.HEADING]
    blocks = _remove_inline_definitions(_expand_labelled_lists(_join_wrapped_lines(blocks)))
    blocks = _remove_parentheses(_remove_indented_definitions(blocks))
    item_indices = [index for index, block in enumerate(blocks) if block.kind is not BlockKind.PARAGRAPH]
    if has_table:
        return [blocks[index].text for index in item_indices if not is_prose(blocks[index].text)]
    texts = [block.text for block in blocks]
    if not item_indices:
        return _remove_introduction(_remove_alternate_definitions(texts))
    paragraphs = [block.text for block in blocks if block.kind is BlockKind.PARAGRAPH]
    if 2 * sum(is_prose(texts[index]) for index in item_indices) > len(item_indices) and paragraphs:
        return paragraphs  # The items are their definitions.
    # Among a majority of items, a short paragraph is a section title, unless it was appended to the list.
    is_list = len(item_indices) > sum(not is_prose(text) for text in paragraphs)
    return [
        block.text
        for index, block in enumerate(blocks)
        if block.kind is not BlockKind.PARAGRAPH
        or not (is_prose(block.text) or (is_list and index < item_indices[-1]))
    ]


def _detect_headings(blocks: Sequence[Block]) -> list[Block]:
    """Marks titles, underlined lines and lines that end in a colon, and removes blank lines and rules."""
    result: list[Block] = []
    # "Chapter 11" is a term, unless the sections are numbered from 1.
    section_titles = {
        block.text: int(match[1]) for block in blocks if (match := _SECTION_TITLE.fullmatch(block.text))
    }
    has_sections = {1, 2} <= set(section_titles.values())
    letter_headings = {
        letter
        for letter, entry in pairwise(block.text for block in blocks if block.text)
        if len(letter) == 1 and letter.isupper() and entry.upper().startswith(letter)
    }
    for block, following in pairwise([*blocks, Block("")]):
        # A leading colon marks a definition in Markdown's definition lists.
        if not block.text or block.text.startswith(": ") or _HORIZONTAL_RULE.fullmatch(block.text):
            continue
        if block.kind is BlockKind.PARAGRAPH:
            if not result and _is_title(block.text, following.text):
                block = Block(block.text, BlockKind.HEADING)
            elif _HORIZONTAL_RULE.fullmatch(following.text) and len(following.text) == len(block.text):
                block = Block(block.text, BlockKind.HEADING, 1)
            elif (has_sections and block.text in section_titles) or (
                len(letter_headings) >= _MIN_LETTER_HEADINGS and block.text in letter_headings
            ):
                continue
            elif block.text.endswith(":"):
                block = Block(block.text[:-1], BlockKind.HEADING, BOLD_HEADING_LEVEL)
        result.append(block)
    return result


def _is_title(first_line: str, second_line: str) -> bool:
    if _HORIZONTAL_RULE.fullmatch(second_line):
        return True
    match = _GLOSSARY_TITLE.search(first_line)
    if not match or _TRAILING_FIELD.search(first_line):
        return False
    # "terms of service" and "controlled vocabulary" may be the first entry of a list.
    is_title_phrase = match.end() == len(first_line) or match[0].lower().startswith("glossar")
    return not second_line or (first_line[0].isupper() and is_title_phrase)


def _detect_list_items(blocks: list[Block]) -> list[Block]:
    """A number is a list marker only if some numbers are consecutive, so "1. FC Köln" stays whole."""
    number_matches = [_LIST_NUMBER.match(block.text) for block in blocks]
    if len(blocks) > 2 and _BARE_LIST_NUMBER.match(blocks[-1].text):
        number_matches = _match_bare_numbers(blocks) or number_matches
    numbers = [int(match[1]) if match[1].isdecimal() else ord(match[1]) for match in number_matches if match]
    is_numbered = any(second == first + 1 for first, second in pairwise(numbers))
    result = []
    for block, number_match in zip(blocks, number_matches, strict=True):
        match = number_match if is_numbered and number_match else _BULLET.match(block.text)
        if match:
            kind = BlockKind.LIST_ITEM if block.kind is BlockKind.PARAGRAPH else block.kind
            block = Block(block.text[match.end() :], kind, block.level)
        if block.kind is BlockKind.LIST_ITEM and (match := _CHECKBOX.match(block.text)):
            block = block._replace(text=block.text[match.end() :])
        result.append(block)
    return result


def _match_bare_numbers(blocks: list[Block]) -> list[re.Match[str] | None]:
    """Numbers with no punctuation are markers only if every entry has one, unlike "1 Kings" and "2 Kings"."""
    matches = [_BARE_LIST_NUMBER.match(block.text) for block in blocks]
    remainders = {match.string[match.end() :] for match in matches if match}
    return matches if len(remainders) == sum(block.kind is not BlockKind.HEADING for block in blocks) else []


def _select_heading_entries(blocks: list[Block]) -> list[str]:
    """The headings of the most frequent rank are the terms if definitions, or nothing, follow them."""
    sections: dict[int, list[tuple[str, list[Block]]]] = {}
    body: list[Block] = []
    for block in blocks:
        if block.kind is BlockKind.HEADING:
            sections.setdefault(block.level, []).append((block.text, body := []))
        else:
            body.append(block)
    candidates = max((sections[level] for level in sorted(sections, reverse=True)), key=len, default=[])
    if len(candidates) < 2:
        return []
    term_count = sum(_is_definition_body(title, body) for title, body in candidates)
    if 2 * term_count <= len(candidates) and any(body for _, body in candidates):
        return []
    return [title for title, _ in candidates]


def _is_definition_body(title: str, body: list[Block]) -> bool:
    if not body or any(block.kind is BlockKind.TERM for block in body):
        return False
    prose_count = sum(is_prose(block.text) for block in body)
    if _DEFINITION_SEPARATOR.search(body[0].text) or (len(body) > 2 and 2 * prose_count < len(body)):
        return False
    text = body[0].text
    return is_prose(text) or (len(body) == 1 and (is_definition(title, text) or is_acronym_of(title, text)))


def _expand_labelled_lists(blocks: list[Block]) -> list[Block]:
    """In `Tools: Ceph, Kafka, Redis`, the terms follow the label."""
    result = []
    for block in blocks:
        if "," in block.text and ": " in block.text and (pair := _split_definition(block.text)):
            items = [item.strip() for item in pair[1].removesuffix(".").split(",") if item.strip()]
            is_name_list = len(items) > 2 and all(
                not item.islower() and item.count(" ") < 3 for item in items
            )
            if is_name_list or _GLOSSARY_TITLE.fullmatch(pair[0]):
                result += [Block(item, BlockKind.TERM, block.level) for item in items]
                continue
        result.append(block)
    return result


def _remove_inline_definitions(blocks: list[Block]) -> list[Block]:
    """A separator may be part of a term ("Dune: Part Two"), so the whole list decides what it means."""
    pairs = {
        index: pair
        for index, block in enumerate(blocks)
        if block.kind is not BlockKind.TERM and (pair := _split_definition(block.text))
    }
    defined_indices = {
        index for index, (term, text) in pairs.items() if is_prose(text) or is_acronym_of(term, text)
    }
    description_count = sum(
        index in defined_indices or any(word.islower() and len(word) > 3 for word in text.split())
        for index, (_, text) in pairs.items()
    )
    if (
        2 < len(pairs) == len(blocks)
        or (description_count and 2 * len(pairs) >= len(blocks))
        or 1 < len(pairs) <= 2 * description_count
    ):
        defined_indices = set(pairs)
    return [
        block._replace(text=pairs[index][0]) if index in defined_indices else block
        for index, block in enumerate(blocks)
    ]


def _join_wrapped_lines(blocks: list[Block]) -> list[Block]:
    """Joins a hard-wrapped definition, which a full line that breaks mid-sentence identifies."""
    paragraphs: list[list[Block]] = []
    for block in blocks:
        previous = paragraphs[-1][-1].text if paragraphs else ""
        if (
            len(previous) >= _MIN_WRAPPED_LINE_LENGTH
            and not previous.endswith(".")
            and block.kind is BlockKind.PARAGRAPH
            and (block.text.endswith(".") or len(block.text) >= _MIN_WRAPPED_LINE_LENGTH)
            and (len(paragraphs[-1]) > 1 or _DEFINITION_SEPARATOR.search(previous))
            and not _DEFINITION_SEPARATOR.search(block.text)
        ):
            paragraphs[-1].append(block)
        else:
            paragraphs.append([block])
    return [lines[0]._replace(text=" ".join(line.text for line in lines)) for lines in paragraphs]


def _remove_parentheses(blocks: list[Block]) -> list[Block]:
    """A trailing parenthesis is a remark if it is a definition, or if most entries have one.

    In `Service Level Agreement (SLA)`, both are terms.
    """
    matches = [_PARENTHESIS.fullmatch(block.text) if "(" in block.text else None for block in blocks]
    is_usual = 2 * sum(map(bool, matches)) > max(len(blocks), 2)
    result = []
    for block, match in zip(blocks, matches, strict=True):
        if match and is_acronym_of(match[2], match[1]):
            result += [block._replace(text=text) for text in match.groups()]
        elif match and (is_usual or is_definition(*match.groups()) or is_acronym_of(*match.groups())):
            result.append(block._replace(text=match[1]))
        else:
            result.append(block)
    return result


def _split_definition(text: str) -> tuple[str, str] | None:
    if match := _DEFINITION_SEPARATOR.search(text):
        term, definition = text[: match.start()].strip(' \t"“”'), text[match.end() :].strip()
        is_delimited = _TRAILING_FIELD.search(definition) or _TRAILING_FIELD.search(term)
        return (term, definition) if term and not is_delimited else None
    return None


def _remove_indented_definitions(blocks: list[Block]) -> list[Block]:
    """Indented blocks are either definitions or the terms of a category."""
    min_level = min((block.level for block in blocks), default=0)
    indented = [block for block in blocks if block.level > min_level]
    if 3 * sum(is_prose(block.text) for block in indented) < len(indented):
        return blocks
    return [block for block in blocks if block.level == min_level]


def _remove_alternate_definitions(texts: list[str]) -> list[str]:
    """Handles a list in which each definition has its own line, below its term."""
    if len(texts) < 4:
        return texts
    for start in (0, 1):  # The first line may be a title.
        terms, definitions = texts[start::2], texts[start + 1 :: 2]
        if (
            len(terms) == len(definitions)
            and 3 * sum(map(is_prose, definitions)) >= len(definitions)
            and 2 * sum(map(is_definition, terms, definitions, strict=True)) > len(definitions)
            and 10 * sum(map(is_prose, terms)) <= len(terms)
        ):
            return terms
    return texts


def _remove_introduction(texts: list[str]) -> list[str]:
    """Removes the sentences above a list, unless it is a list of sentences."""
    sentences = list(takewhile(lambda text: text.endswith(".") and is_prose(text), texts))
    return texts[len(sentences) :] if 2 * len(sentences) < len(texts) else texts
