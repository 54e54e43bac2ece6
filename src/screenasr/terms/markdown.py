"""Converts Markdown to a `Document`."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from markdown_it import MarkdownIt
from markdown_it.token import Token

from screenasr.terms.documents import Document, Table
from screenasr.terms.outline import Block, BlockKind, make_formatted_block, make_text_blocks

_MAX_CHARACTERS = 1_000_000
_FRONT_MATTER = re.compile(r"\A---\r?\n(?:[\w-]+:.*\n)(?:.*\n){0,50}?---\r?\n")
_WIKI_LINK = re.compile(r"\[\[([^][|\n]++)[^][\n]*+\]\]")  # [[page]] or [[page|label]].
# Any other tag is part of a term, as in Vec<T>.
_HTML_TAG = re.compile(r"<!--|</?(?:a|b|br|code|em|i|kbd|span|strong|sub|sup|u)[\s/>]")

type _Span = tuple[str, bool]  # Text, and whether it is bold.


def parse_markdown(text: str) -> Document:
    if len(text) > _MAX_CHARACTERS:
        raise ValueError(f"Markdown is limited to {_MAX_CHARACTERS:,} characters")
    document, list_depth = Document(), 0
    tokens = MarkdownIt().enable("table").parse(_WIKI_LINK.sub(r"\1", _FRONT_MATTER.sub("", text)))
    for index, token in enumerate(tokens):
        match token.type:
            case "list_item_open" | "list_item_close":
                list_depth += token.nesting
            case "table_open":
                document.tables.append(Table([], has_header=True))
            case "tr_open":
                document.tables[-1].rows.append([])
            case "tr_close" if not any(document.tables[-1].rows[-1]):
                document.tables[-1].rows.pop()
            case "tbody_open" if not document.tables[-1].rows:
                document.tables[-1] = Table([], has_header=False)
            case "fence" | "code_block":
                document.blocks += make_text_blocks(token.content.splitlines())
            case "inline" if tokens[index - 1].type in ("th_open", "td_open"):
                document.tables[-1].rows[-1].append("\n".join(map(_join_spans, _split_lines(token))))
            case "inline" if tokens[index - 1].type == "heading_open":
                title = " ".join(map(_join_spans, _split_lines(token)))
                document.blocks.append(Block(title, BlockKind.HEADING, int(tokens[index - 1].tag[1])))
            case "inline":
                starts_item = index > 1 and tokens[index - 2].type == "list_item_open"
                document.blocks += _iter_paragraph_blocks(token, list_depth, starts_item)
    return document


def _iter_paragraph_blocks(token: Token, list_depth: int, starts_item: bool) -> Iterator[Block]:
    """Each line is a block, since a plain list of terms is one Markdown paragraph."""
    for index, spans in enumerate(_split_lines(token)):
        text = _join_spans(spans)
        if starts_item and index == 0:
            block = Block(text, BlockKind.LIST_ITEM, list_depth - 1)
        elif list_depth:  # An item's continuation.
            continue
        else:
            block = Block(text)
        block = make_formatted_block(block, _join_spans(list(takewhile(lambda span: span[1], spans))))
        yield block
        if block.kind is BlockKind.TERM and "\n**" not in token.content:
            return  # The remaining lines are the wrapped definition.


def _split_lines(token: Token) -> list[list[_Span]]:
    lines: list[list[_Span]] = [[]]
    is_bold = False
    children = token.children or []
    for index, child in enumerate(children):
        if child.type in ("softbreak", "hardbreak") or re.fullmatch(r"<br\s*/?>", child.content):
            lines.append([])
        elif child.type in ("strong_open", "strong_close"):
            is_bold = child.nesting > 0
        elif child.type == "text" and index and children[index - 1].markup == "__" and is_bold:
            # Unescaped, __init__ is an identifier more often than it is bold.
            is_identifier = child.content.isidentifier() and child.content.islower()
            lines[-1].append((f"__{child.content}__", False) if is_identifier else (child.content, True))
        elif child.content and not (
            child.type == "image" or (child.type == "html_inline" and _HTML_TAG.match(child.content))
        ):
            lines[-1].append((child.content, is_bold))
    return lines


def _join_spans(spans: Sequence[_Span]) -> str:
    return "".join(text for text, _ in spans).strip()
