"""Draws slides, editors and terminals with Pillow's bundled font."""

from collections.abc import Sequence
from functools import cache

from PIL import Image, ImageDraw, ImageFont

THEMES = {
    "light": ("#ffffff", "#1c2430", "#1d5fbf"),
    "dark": ("#1e1f26", "#e2e4ea", "#7fb4ff"),
    "dim": ("#2b303b", "#8d96a5", "#8fa1b3"),
    "paper": ("#f7f1e3", "#33302a", "#9c3d10"),
}


@cache
def _load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def draw_slide(
    title: str, bullets: Sequence[str], theme: str = "light", size: tuple[int, int] = (1280, 720)
) -> Image.Image:
    background, foreground, accent = THEMES[theme]
    image = Image.new("RGB", size, background)
    draw, scale = ImageDraw.Draw(image), size[1] / 720
    draw.text((80 * scale, 60 * scale), title, accent, _load_font(round(54 * scale)))
    for row, bullet in enumerate(bullets):
        top = (190 + 62 * row) * scale
        draw.circle((92 * scale, top + 20 * scale), 5 * scale, accent)
        draw.text((115 * scale, top), bullet, foreground, _load_font(round(32 * scale)))
    return image


def draw_editor(
    title: str,
    lines: Sequence[str],
    theme: str = "dark",
    size: tuple[int, int] = (1280, 720),
    text_size: int = 18,
    numbered: bool = True,
) -> Image.Image:
    """Draws an editor, or a terminal if `numbered` is false."""
    background, foreground, accent = THEMES[theme]
    image = Image.new("RGB", size, background)
    draw, font = ImageDraw.Draw(image), _load_font(text_size)
    draw.text((20, text_size / 2), title, accent, font)
    draw.line((0, 2.2 * text_size, size[0], 2.2 * text_size), accent)
    for row, line in enumerate(lines):
        top = 3 * text_size + row * round(1.5 * text_size)
        if numbered:
            draw.text((20, top), str(row + 1), accent, font)
        draw.text((20 + 4 * text_size * numbered, top), line, foreground, font)
    return image
