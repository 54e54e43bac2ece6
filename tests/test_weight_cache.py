"""The int8 cache keeps no temporary file of a killed process."""

import subprocess
import sys

import pytest
import torch

from screenasr.asr.fastconformer import checkpoint
from screenasr.utils.files import remove_staged_files, write_staged

# Like safetensors, it writes to its own temporary file beside the path that it is given.
KILLED_WRITER = """
import os, pathlib, sys
from screenasr.utils.files import write_staged
with write_staged(pathlib.Path(sys.argv[1], "int8-other.safetensors")) as path:
    path.with_name(".tmpAbC123").write_bytes(b"partial")
    os._exit(9)
"""


@pytest.mark.parametrize("is_cached", [False, True])
def test_the_next_load_removes_a_killed_writers_files(tmp_path, monkeypatch, is_cached):
    monkeypatch.setenv("SCREENASR_CACHE", str(tmp_path))
    monkeypatch.setattr(checkpoint, "WeightConverter", lambda weights, *_: weights.items())

    def load_weights():
        return checkpoint._load_int8_weights(source_path, lambda _: {"bias": torch.ones(2)}, {})

    (source_path := tmp_path / "source").touch()
    if is_cached:
        load_weights()
    assert subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path]).returncode == 9
    assert list(tmp_path.rglob(".tmp*"))
    assert load_weights()["bias"].tolist() == [1, 1]
    assert [path.suffix for path in tmp_path.rglob("*") if path.is_dir() or path.stat().st_size] == [
        ".safetensors"
    ]


def test_a_running_writer_keeps_its_file(tmp_path):
    with write_staged(tmp_path / "weights") as temporary_path:
        temporary_path.write_bytes(b"complete")
        remove_staged_files(tmp_path)
    assert (tmp_path / "weights").read_bytes() == b"complete"
