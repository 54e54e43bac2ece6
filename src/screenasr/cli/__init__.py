"""The command line. Commands import slow modules lazily, so that --help and --version are fast."""

import logging
import sys
from typing import Annotated

import typer

from screenasr.cli import bench, caption, demo, explain, live, packs, serve, terms
from screenasr.cli.common import print_error
from screenasr.errors import ScreenASRError

app = typer.Typer(
    description="Speech recognition that reads the screen.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # They would print local variables, which contain users' text.
)
app.command("caption")(caption.caption_recordings)
app.command("serve")(serve.serve_requests)
app.command("live")(live.caption_live)
app.command("explain")(explain.explain_frame)
app.command("demo")(demo.run_demo)
app.command("terms")(terms.show_terms)
app.add_typer(bench.app, name="bench")
app.add_typer(packs.app, name="packs")


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(f"screenasr {version('screenasr')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, description="Print the version and exit."
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    logger = logging.getLogger("screenasr")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    try:
        app()
    except ScreenASRError as error:
        print_error(error)
        sys.exit(1)
    except OSError as error:
        print_error(f"{error.filename}: {error.strerror}" if error.filename else error)
        sys.exit(1)
