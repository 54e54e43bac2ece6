"""Stores built cases on disk: one JSONL table and a media directory."""

import json
from pathlib import Path

from PIL import Image

from screenasr.bench.synthetic.voices import write_wav
from screenasr.bench.tables import Row, read_rows
from screenasr.errors import CasesError
from screenasr.utils.files import write_atomically, write_text
from screenasr.utils.units import ImageArray, Samples


class CaseStore:
    def __init__(self, directory: Path) -> None:
        self.directory, self.table_path = directory, directory / "cases.jsonl"

    def read_rows(self) -> list[Row]:
        rows = []
        for row in read_rows(self.table_path, bool) if self.table_path.exists() else ():
            if isinstance(row, str):  # Rewriting the table would drop this row.
                raise CasesError(f"{self.table_path}: {row}")
            rows.append(row)
        return rows

    def write_rows(self, rows: list[Row]) -> None:
        write_text(self.table_path, "".join(map(_format_row, rows)))

    def add_case(self, row: Row, audio: Samples, frame: ImageArray) -> None:
        """Appends the row last, so that an interruption leaves no case without its media."""
        media = {"audio": f"media/{row['id']}.wav", "frame": f"media/{row['id']}.jpg"}
        (self.directory / "media").mkdir(parents=True, exist_ok=True)
        with write_atomically(self.directory / media["audio"]) as temporary_path:
            write_wav(temporary_path, audio)
        with write_atomically(self.directory / media["frame"]) as temporary_path:
            Image.fromarray(frame).save(temporary_path, "JPEG", quality=92, subsampling=0)
        with self.table_path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            separator = "" if file.read() in (b"", b"\n") else "\n"
            file.write((separator + _format_row({"id": row["id"]} | media | row)).encode())


def _format_row(row: Row) -> str:
    return json.dumps(row, ensure_ascii=False) + "\n"
