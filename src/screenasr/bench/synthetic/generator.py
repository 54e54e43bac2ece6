"""Generates seeded cases: a synthetic voice says a keyword that a frame prints, depicts or implies."""

import json
import random
import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from screenasr.bench.synthetic.photo_cases import Photo, generate_depicted_specs, generate_implied_specs
from screenasr.bench.synthetic.text_cases import CaseSpec, generate_text_specs
from screenasr.bench.synthetic.voices import VOICES, Voice, add_noise, write_wav
from screenasr.errors import CasesError
from screenasr.utils.files import write_text

SPLITS = ("cases", "tune", "test")
_SNR_RANGE_DB = (-2.0, 6.0)  # Without noise, object names are rarely misrecognized.
_VOICE_WEIGHTS = (3, 3, 1)  # The last voice is five times slower to run.
_PACE_RANGE = (0.9, 1.1)
_PADDING_SAMPLES = 3200


def get_split(keyword: str) -> str:
    """Depends only on `keyword`, so that no seed can move a test keyword into the tuning split."""
    return "test" if zlib.crc32(keyword.lower().encode()) % 2 else "tune"


def synthesize_cases(
    output_directory: Path,
    count: int,
    seed: int,
    levels: Sequence[str] = ("ETE",),
    photos: Sequence[Photo] = (),
) -> Iterator[str]:
    """Writes `count` cases per level, then one JSONL file for each of `SPLITS`. Yields each case id."""
    if "EVE" in levels and not photos:
        raise CasesError("EVE cases need images; set --photos to a directory of labelled images")
    voices: dict[str, Voice] = {}
    (output_directory / "media").mkdir(parents=True, exist_ok=True)
    cases: list[dict[str, Any]] = []
    for level in levels:
        rng = random.Random(f"{seed} {level}")
        for keyword, text, frame, noisy in islice(_generate_specs(level, rng, photos), count):
            case_id = f"{len(cases):04}-" + re.sub(r"\W+", "-", keyword.lower())[:40]
            speaker = rng.choices(list(VOICES), weights=_VOICE_WEIGHTS)[0]
            if speaker not in voices:
                voices[speaker] = Voice(speaker, seed)
            audio = np.pad(
                voices[speaker].synthesize_speech(text, rng.uniform(*_PACE_RANGE)), _PADDING_SAMPLES
            )
            if noisy:
                audio = add_noise(audio, rng.uniform(*_SNR_RANGE_DB), rng.getrandbits(32))
            media = {"audio": f"media/{case_id}.wav", "frame": f"media/{case_id}.jpg"}
            write_wav(output_directory / media["audio"], audio)
            frame.save(output_directory / media["frame"], quality=85)
            cases.append(
                {"id": case_id, **media, "text": text, "keyword": keyword, "level": level, "synthetic": True}
            )
            yield case_id
    for split in SPLITS:
        rows = [case for case in cases if split in ("cases", get_split(case["keyword"]))]
        write_text(output_directory / f"{split}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def _generate_specs(level: str, rng: random.Random, photos: Sequence[Photo]) -> Iterator[CaseSpec]:
    if level == "EVE":
        return generate_depicted_specs(rng, photos)
    text_specs = generate_text_specs(rng, shows_keyword=level == "ETE")
    if level == "ETE":
        return text_specs
    # Only text cases remain if no photograph has a subject with implied keywords.
    return chain(
        chain.from_iterable(zip(generate_implied_specs(rng, photos), text_specs, strict=False)), text_specs
    )
