"""Draws a frame's terms as an overlay."""

from collections.abc import Iterable, Mapping, Sequence

from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont, ImageOps

from screenasr.terms.term import CAPTION, DOMAIN, OCR, RELATED, SCENE, Term
from screenasr.utils.units import ImageArray

_COLOURS = {OCR: "#1d5fbf", CAPTION: "#7a3fb0", SCENE: "#c2410c", RELATED: "#0f766e", DOMAIN: "#4d7c0f"}
_FRAME_WIDTH_PIXELS, _FRAME_HEIGHT_PIXELS = 1280, 720
_COLUMN_WIDTH_PIXELS, _ROW_HEIGHT_PIXELS = 260, 22
_MAX_ROWS = 100


def group_by_source(terms: Iterable[Term]) -> dict[str, list[Term]]:
    """Each group is in descending order of weight."""
    ranked = sorted(terms, key=lambda term: -term.weight)
    return {
        source: group for source in _COLOURS if (group := [term for term in ranked if term.source == source])
    }


def draw_terms(frame: ImageArray, groups: Mapping[str, Sequence[Term]], max_terms: int) -> Pillow.Image:
    """Draws the terms' boxes on `frame`, and below it one column of terms per source."""
    canvas = Pillow.new(
        "RGB",
        (_FRAME_WIDTH_PIXELS, _FRAME_HEIGHT_PIXELS + _ROW_HEIGHT_PIXELS * (min(max_terms, _MAX_ROWS) + 2)),
        "white",
    )
    scale = min(_FRAME_WIDTH_PIXELS / frame.shape[1], _FRAME_HEIGHT_PIXELS / frame.shape[0])
    canvas.paste(ImageOps.scale(Pillow.fromarray(frame), max(scale, 1 / min(frame.shape[:2]))))
    draw, font = ImageDraw.Draw(canvas), ImageFont.load_default(16)
    for column, (source, terms) in enumerate(groups.items()):
        for origin in {term.origin for term in terms if term.origin and source != RELATED}:
            draw.rectangle([edge * scale for edge in origin.box], outline=_COLOURS[source], width=2)
        rows = [
            f"{source} ({len(terms)})",
            *(f"{term.weight:.3f}  {term.text[:24]}" for term in terms[:max_terms]),
        ]
        for row, text in enumerate(rows):
            position = (
                10 + column * _COLUMN_WIDTH_PIXELS,
                _FRAME_HEIGHT_PIXELS + 10 + row * _ROW_HEIGHT_PIXELS,
            )
            draw.text(position, text, _COLOURS[source], font)
    return canvas
