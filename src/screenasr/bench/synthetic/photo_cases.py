"""Synthetic cases whose frame has a photograph that depicts (EVE) or implies (ISE) the keyword."""

import random
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageOps

from screenasr.bench.cases import normalize_column_name
from screenasr.bench.synthetic import drawing
from screenasr.bench.synthetic.text_cases import SENTENCES, CaseSpec, load_keywords
from screenasr.bench.tables import read_rows
from screenasr.errors import CasesError, MediaError
from screenasr.media.images import IMAGE_SUFFIXES, load_frame_image

_PHOTO_SENTENCES = (
    "Here you can see the {} that I mentioned a moment ago.",
    "I took this picture of the {} last summer.",
    "Now look closely at the {} and tell me what you notice.",
    "The {} was the first thing that we saw that morning.",
    "Most people walk straight past the {} without a second thought.",
    "My favorite part of the whole trip was this {}, to be honest.",
    "We will come back to the {} at the end of the talk.",
    "Somebody asked me about the {} in this photo.",
)
_TITLES = ("Example", "Field notes", "From last week", "Discussion", "Figure 3", "What do you see?")
_BULLETS = ("Taken in the morning", "Compare with the next slide", "Note the details", "Questions welcome")
_IMAGE_COLUMNS = ("image", "filename", "file", "path", "photo")


class Photo(NamedTuple):
    path: Path
    label: str


def load_photos(directory: Path) -> list[Photo]:
    """Labels come from a table named `labels`, or else from each image's subdirectory name."""
    if not directory.is_dir():
        raise CasesError(f"{directory} is not a directory")
    photos = []
    for table in sorted(directory.glob("labels.*"))[:1]:
        for row in read_rows(table, lambda names: "label" in map(normalize_column_name, names)):
            if isinstance(row, str):
                raise CasesError(f"{table}: {row}")
            cells = {normalize_column_name(name): str(value).strip() for name, value in row.items() if value}
            image = next((cells[name] for name in _IMAGE_COLUMNS if name in cells), None)
            if not image or "label" not in cells:
                raise CasesError(f"{table}: every row needs an image and a label")
            photos.append(Photo(directory / image, cells["label"]))
    photos = photos or [
        Photo(path, path.parent.name.replace("_", " "))
        for path in sorted(directory.glob("*/*"))
        if path.suffix.lower() in IMAGE_SUFFIXES
    ]
    if not photos:
        raise CasesError(f"{directory} has neither a labels table nor subdirectories of images")
    return photos


def generate_depicted_specs(rng: random.Random, photos: Sequence[Photo]) -> Iterator[CaseSpec]:
    for photo in cycle(rng.sample(photos, len(photos))):
        yield CaseSpec(
            photo.label, rng.choice(_PHOTO_SENTENCES).format(photo.label), _draw_frame(photo, rng), noisy=True
        )


def generate_implied_specs(rng: random.Random, photos: Sequence[Photo]) -> Iterator[CaseSpec]:
    choices = [
        (term, matching)
        for subject, terms in load_keywords("implied").items()
        if (matching := [photo for photo in photos if f" {subject} " in f" {photo.label.lower()} "])
        for term in terms
    ]
    sentences = [sentence for sentence in SENTENCES if "{field}" not in sentence]
    for term, matching in cycle(rng.sample(choices, len(choices))):
        yield CaseSpec(term, rng.choice(sentences).format(term=term), _draw_frame(rng.choice(matching), rng))


def _draw_frame(photo: Photo, rng: random.Random) -> Image.Image:
    """With equal probability, the photograph fills the frame or is placed in a corner of a slide."""
    try:
        image = Image.fromarray(load_frame_image(photo.path).get_rgb())
    except MediaError as error:
        raise CasesError(f"{photo.path}: {error}") from error
    if rng.random() < 0.5:
        return ImageOps.contain(image, (1280, 720))
    slide = drawing.draw_slide(rng.choice(_TITLES), rng.sample(_BULLETS, 3), rng.choice(list(drawing.THEMES)))
    image = ImageOps.contain(image, (side := rng.randint(220, 420), side))
    slide.paste(image, (1240 - image.width, rng.choice((40, 680 - image.height))))
    return slide
