"""screenasr explain"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from screenasr.cli import common
from screenasr.cli.model_options import load_captioner, with_model_options
from screenasr.config import ModelConfig
from screenasr.errors import MediaError, ScreenASRError
from screenasr.utils.files import write_atomically


@with_model_options
def explain_frame(
    models: ModelConfig,
    image: Annotated[Path, typer.Argument(description="A JPEG, PNG or WebP frame.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", description="Write a PNG of the frame with its terms.")
    ] = None,
    top: Annotated[int, typer.Option(ge=1, description="The maximum number of terms per source.")] = 15,
    as_json: Annotated[bool, typer.Option("--json", description="Print every term as JSON.")] = False,
    overwrite: common.Overwrite = False,
) -> None:
    """Show the terms extracted from a frame, with source and weight."""
    from screenasr.media.images import load_frame_image
    from screenasr.vision.scene.overlay import draw_terms, group_by_source

    try:
        frame = load_frame_image(image)
    except MediaError as error:
        raise MediaError(f"{image}: {error}") from error
    if output:
        if output.exists() and output.samefile(image):
            raise ScreenASRError("the output would replace the frame itself")
        common.check_writable(output, overwrite)
    stream = load_captioner(models).stream(live=False)
    stream.push_frame(frame, 0.0)
    terms_by_source = group_by_source(stream.active_terms)
    if as_json:
        rows = [
            {
                "text": term.text,
                "source": term.source,
                "weight": round(term.weight, 5),
                "origin": term.origin and asdict(term.origin),
            }
            for terms in terms_by_source.values()
            for term in terms
        ]
        print(
            json.dumps(
                {"domains": dict(stream.frame_processor.domains), "terms": rows}, ensure_ascii=False, indent=1
            )
        )
    else:
        if stream.frame_processor.domains:
            print(
                common.sanitize_terminal_text(
                    "domains: "
                    + ", ".join(
                        f"{name} {probability:.0%}" for name, probability in stream.frame_processor.domains
                    )
                )
            )
        for source, terms in terms_by_source.items():
            for term in terms[:top]:
                print(f"{source:8} {term.weight:7.4f}  {common.sanitize_terminal_text(term.text)}")
            if len(terms) > top:
                print(f"{source:8} and {len(terms) - top} more")
        if not terms_by_source:
            print("no terms")
    if output:
        with write_atomically(output) as temporary_path:
            draw_terms(frame.get_rgb(), terms_by_source, top).save(temporary_path, "PNG")
        common.print_status(f"wrote {output}")
