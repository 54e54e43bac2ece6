"""Keeps the models' outputs on disk, by a hash of their inputs, so that a repeated run only searches."""

import hashlib
import pickle
import sqlite3

import numpy as np
import torch

from screenasr.asr.fastconformer import model
from screenasr.asr.fastconformer.encoder import Encoder
from screenasr.asr.fastconformer.greedy_search import run_greedy_search
from screenasr.biasing.language_model import SmolLm
from screenasr.text.text_line import Box, TextLine
from screenasr.vision.ocr.rapidocr import RapidOcrEngine
from screenasr.vision.scene.siglip import Siglip


def _hash_inputs(model_name, *inputs):
    digest = hashlib.sha1(model_name.encode())
    for each in inputs:
        digest.update(
            each.encode()
            if isinstance(each, str)
            else repr(each.shape).encode() + np.ascontiguousarray(each).tobytes()
        )
    return digest.hexdigest()


def install_model_cache(path):
    """For finals only. The keys do not include the weights, so use one file for each set of models."""
    database = sqlite3.connect(path, timeout=120, isolation_level=None)
    database.execute("pragma synchronous = off")
    database.execute("create table if not exists m(k primary key, v)")

    def get_or_compute(key, compute):
        if row := database.execute("select v from m where k = ?", (key,)).fetchone():
            return pickle.loads(row[0])
        database.execute("insert or replace into m values(?, ?)", (key, pickle.dumps(value := compute())))
        return value

    encode, read_lines, score = Encoder.__call__, RapidOcrEngine.read_lines, SmolLm.score_continuations
    embed_images, embed_texts = Siglip.embed_images, Siglip.embed_texts

    def encode_cached(self, inputs):
        return [
            torch.from_numpy(
                get_or_compute(
                    _hash_inputs("enc", each.features.numpy()),
                    lambda each=each: encode(self, [each])[0].numpy(),
                )
            )
            for each in inputs
        ]

    def run_greedy_search_cached(paths, decoder):
        keys = [_hash_inputs("greedy", path.frames, repr(path.suppressed_tokens)) for path in paths]
        query = "select 1 from m where k = ?"
        missing = [
            path
            for path, key in zip(paths, keys, strict=True)
            if not database.execute(query, (key,)).fetchone()
        ]
        run_greedy_search(missing, decoder)
        for path, key in zip(paths, keys, strict=True):
            path.steps = get_or_compute(key, path.steps.copy)

    def read_lines_cached(self, image, cache):
        rows = get_or_compute(
            _hash_inputs("ocr", image), lambda: [*map(tuple, read_lines(self, image, cache))]
        )
        return [TextLine(text, Box(*box), confidence) for text, box, confidence in rows]

    model.run_greedy_search = run_greedy_search_cached
    Encoder.__call__, RapidOcrEngine.read_lines = encode_cached, read_lines_cached
    Siglip.embed_images = lambda self, x: get_or_compute(
        _hash_inputs("img", *x), lambda: embed_images(self, x)
    )
    Siglip.embed_texts = lambda self, x: get_or_compute(_hash_inputs("txt", *x), lambda: embed_texts(self, x))
    SmolLm.score_continuations = lambda self, *query: get_or_compute(
        _hash_inputs("lm", repr(query)), lambda: score(self, *query)
    )
