"""Synthetic images and slide decks."""

import io

from PIL import Image, ImageDraw


def draw_chessboard(side=448):
    image = Image.new("RGB", (side, side), "#6b4423")
    draw, square = ImageDraw.Draw(image), side // 9
    for row in range(8):
        for column in range(8):
            left, top = (square // 2 + index * square for index in (column, row))
            draw.rectangle(
                (left, top, left + square, top + square), ("#f0d9b5", "#b58863")[(row + column) % 2]
            )
    return image


def draw_rainbow(side=448):
    image = Image.new("RGB", (side, side), "#8fd0ff")
    draw = ImageDraw.Draw(image)
    for index, colour in enumerate(("red", "orange", "yellow", "green", "blue", "purple", "#8fd0ff")):
        draw.circle((side / 2, side * 0.8), side * (0.48 - 0.03 * index), colour)
    draw.rectangle((0, side * 0.8, side, side), "#4c9a2a")
    return image


def make_pptx(*lines):
    from pptx import Presentation

    deck = Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    slide.shapes.title.text, slide.placeholders[1].text = lines[0], "\n".join(lines[1:-1])
    slide.notes_slide.notes_text_frame.text = lines[-1]
    deck.save(data := io.BytesIO())
    return data.getvalue()


def make_pdf(*lines):
    """Omits the cross-reference table, which PDF readers rebuild."""
    text = "BT /F 20 Tf 24 TL 50 700 Td " + " ".join(f"({line}) '" for line in lines) + " ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 800 800]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>",
        f"<</Length {len(text)}>>stream\n{text}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    body = "".join(f"{number} 0 obj\n{content}\nendobj\n" for number, content in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R/Size 6>>\n%%EOF".encode()
