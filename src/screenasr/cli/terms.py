"""screenasr terms"""

import io
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from screenasr.cli import common
from screenasr.terms.parser import format_terms, read_terms


def show_terms(
    file: Annotated[Path, typer.Argument(description="A terms file, or a PDF or PPTX deck.")],
    as_json: Annotated[bool, typer.Option("--json", description="Print the terms as JSON.")] = False,
) -> None:
    """Show the terms, weights and spoken forms that are read from a file."""
    terms = read_terms(file)
    if as_json:
        rows = [{"text": term.text, "weight": term.weight, "spoken": term.spoken} for term in terms]
        print(json.dumps({"terms": rows}))
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # The output is a terms file, whatever the locale.
    for line in format_terms(terms).splitlines():
        print(common.sanitize_terminal_text(line))
    common.print_status(
        f"terms: {len(terms):,}; with spoken forms: {sum(bool(term.spoken) for term in terms):,}"
    )
