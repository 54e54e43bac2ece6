"""The recordings and contexts that the scorer is fitted and evaluated on."""

import json
import random
import zlib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from accuracy import load_case_sets
from common import read_cases
from fitting.hard_context import draw_hard_slide, make_glossary
from screenasr.bench.build.subtitle_text import read_subtitle_words
from screenasr.bench.cases import Case
from screenasr.bench.synthetic.voices import Voice, write_wav
from screenasr.cli.common import find_recordings
from screenasr.media.recording import Recording

# Recordings whose names start alike have one speaker. So do the talks that are not listed.
_SHARED_SPEAKER_PREFIXES = ("igbc",)
_SINGLE_SPEAKER_TALKS = ("gauge", "cookies")
_KEYWORD_FOLD_COUNT = 4


@dataclass(frozen=True)
class Trial:
    """`fold` names a speaker, or a part of a set that has many speakers or keywords."""

    set_name: str
    fold: str
    case: Case

    def transcribe(self, captioner):
        if self.set_name.startswith("recordings"):
            return captioner.caption(self.case.audio, terms=self.case.terms, screen=not self.case.terms).words
        stream = captioner.stream(live=False)
        stream.set_terms(self.case.terms)
        if self.case.frame:
            stream.push_frame(self.case.frame, 0.0)
        captions = stream.push_audio(Recording(self.case.audio).read_audio()) + stream.close()
        return [word for caption in captions for word in caption.words]


def load_trials(data, synthetic_directory, work_directory):
    """The largest sets are subsampled. Generated media goes in `work_directory`."""
    sets, rng = load_case_sets(data, synthetic_directory), random.Random(0)
    rows = map(json.loads, (data / "talks/clips.jsonl").read_text().splitlines())
    speakers = {
        Path(row["audio"]).name: row["talk"] if row["talk"] in _SINGLE_SPEAKER_TALKS else "talks"
        for row in rows
    }

    def get_fold(case):
        if case.synthetic:
            return f"synthetic-{zlib.crc32(case.keyword.lower().encode()) % _KEYWORD_FOLD_COUNT}"
        return (
            speakers.get(case.audio.name) or f"librispeech-{zlib.crc32(case.id.split('-')[0].encode()) % 2}"
        )

    def add_hard_slide(case):
        path = work_directory / f"{case.audio.stem}.jpg"
        if not path.exists():
            path.write_bytes(draw_hard_slide(case.text, random.Random(case.id)))
        return replace(case, frame=path, terms=())

    synthetic, clips = read_cases(synthetic_directory / "cases.jsonl"), sets["own-frame"]
    pictures = [case.frame for case in synthetic if case.level != "ETE"]
    distractors = (data / "librispeech/distractors.txt").read_text().split()
    keywords = [case.keyword for case in synthetic]
    sets |= {
        "synthetic": synthetic,
        "lists-2000": sets["lists-2000"][::8],
        "hard-slide": [add_hard_slide(case) for case in clips + sets["lists"][::8]],
        "wrong-picture": [replace(case, frame=rng.choice(pictures)) for case in clips[::2] + synthetic[::4]],
        "glossary": [
            replace(case, frame=None, terms=make_glossary(case.text, distractors, rng)) for case in clips
        ]
        + [
            replace(case, frame=None, terms=(case.keyword, *rng.sample(keywords, rng.choice((3, 10, 100)))))
            for case in synthetic
            if case.level == "ETE"
        ],
        "sentences": list(_synthesize_sentences(work_directory)),
    }
    trials = [Trial(name, get_fold(case), case) for name, cases in sets.items() for case in cases]
    for path in find_recordings([data / "recordings"]):
        speaker = next(
            (prefix for prefix in _SHARED_SPEAKER_PREFIXES if path.stem.startswith(prefix)), path.stem
        )
        case = Case(path.stem, " ".join(read_subtitle_words(path, None, "en")), path)
        glossary = make_glossary(case.text, distractors, rng, ordinary_count=20)
        trials += [
            Trial("recordings", speaker, case),
            Trial("recordings-glossary", speaker, replace(case, terms=glossary)),
        ]
    return trials


def _synthesize_sentences(directory):
    load_voice = cache(Voice)
    lines = Path(__file__).with_name("sentences.tsv").read_text("utf-8").splitlines()[1:]
    for index, (term, text, *spoken) in enumerate(line.split("\t") for line in lines):
        path = directory / f"sentence-{zlib.crc32(text.encode())}.wav"
        if not path.exists():
            voice = load_voice(("ljspeech", "john")[index % 2])
            write_wav(
                path, voice.synthesize_speech(text.replace(term, spoken[0]) if spoken else text, steady=True)
            )
        yield Case(path.stem, text, path, terms=(term,), keyword=term, synthetic=True)
