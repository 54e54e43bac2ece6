"""screenasr packs"""

from pathlib import Path
from typing import Annotated

import typer

from screenasr.cli import common
from screenasr.errors import TermsError
from screenasr.terms.parser import read_terms
from screenasr.vision.scene import packs

app = typer.Typer(
    description="Vocabularies that are activated when the screen matches their domain.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command("add")
def add_pack(
    file: Annotated[Path, typer.Argument(description="A terms file, or a PDF or PPTX deck.")],
    name: Annotated[str | None, typer.Option(description="By default, the file name.")] = None,
    shows: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", description="A typical image: 'a dive computer'.")
    ] = None,
    cue: Annotated[
        list[str] | None,
        typer.Option(metavar="WORD", description="An on-screen word that activates the pack."),
    ] = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Add a user pack."""
    name = name or file.stem
    pack = (
        packs.Pack(name, (), (), tuple(read_terms(file)))
        if file.suffix.lower() != ".txt"
        else packs.read_pack(file)
    )
    common.check_writable(packs.get_pack_path(name), overwrite)
    cues = [*pack.cues, *(cue or ())] or name.replace("-", " ").replace("_", " ").split()
    packs.save_pack(name, [*pack.shows, *(shows or ())], cues, pack.terms)
    common.print_status(f"added {len(pack.terms)} terms as {packs.get_pack_path(name)}")


@app.command("list")
def list_packs() -> None:
    """List each pack's name, term count and owner."""
    for owner, group in (("built in", packs.load_builtin_packs()), ("yours", packs.load_user_packs())):
        for pack in group:
            print(f"{common.sanitize_terminal_text(pack.name)}\t{len(pack.terms)}\t{owner}")


@app.command("remove")
def remove_pack(name: str) -> None:
    """Remove a user pack."""
    if not packs.get_pack_path(name).is_file():
        raise TermsError(f"there is no user pack named {name!r}")
    packs.get_pack_path(name).unlink()
