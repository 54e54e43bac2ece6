"""Stores the completed work of a run, so that an interrupted run can resume."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any


class Journal:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._entries: dict[str, list[Any]] = {}
        if path and path.exists():
            for line in path.read_bytes().splitlines():
                with suppress(ValueError):  # An interruption may have truncated a line.
                    self._entries.update(json.loads(line))
        self.resumed_count = len(self._entries)

    def get_entry(self, key: str) -> list[Any] | None:
        return self._entries.get(_hash_key(key))

    def put_entry(self, key: str, entry: list[Any]) -> None:
        self._entries[_hash_key(key)] = entry
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(0o600)
            with self._path.open("a") as file:
                file.write("\n" + json.dumps({_hash_key(key): entry}))

    def delete_file(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)


def _hash_key(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
