"""screenasr serve"""

from pathlib import Path
from typing import Annotated

import typer

from screenasr.cli import common
from screenasr.cli.model_options import load_captioner, with_model_options
from screenasr.config import ModelConfig
from screenasr.server.settings import Settings


@with_model_options
def serve_requests(
    models: ModelConfig,
    port: Annotated[int, typer.Option(ge=0, le=65535, description="0 selects a free port.")] = Settings.port,
    host: Annotated[
        str, typer.Option(description="The address to bind. A non-loopback one needs a token.")
    ] = Settings.host,
    token: common.Token = None,
    allow_origin: Annotated[
        list[str] | None, typer.Option(description="A web origin that may connect.")
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(metavar="FILE", description="A PEM certificate.")] = None,
    tls_key: Annotated[
        Path | None, typer.Option(metavar="FILE", description="The certificate's private key.")
    ] = None,
    max_streams: Annotated[int, typer.Option(ge=1)] = Settings.max_streams,
    idle_timeout: Annotated[
        float, typer.Option(ge=1, description="Seconds without a message before a client is disconnected.")
    ] = Settings.idle_timeout,
    max_upload: Annotated[int, typer.Option(ge=1, metavar="MB")] = Settings.max_upload_mb,
) -> None:
    """Serve the page, live captions over a WebSocket, and the OpenAI and Deepgram routes."""
    origins = tuple(origin.rstrip("/").lower() for origin in allow_origin or ())
    settings = Settings(
        host, port, token, origins, tls_cert, tls_key, max_streams, idle_timeout, max_upload_mb=max_upload
    )

    from screenasr.server.runner import Server
    from screenasr.server.workers.vision import OCR_THREAD_COUNT

    captioner = load_captioner(models, OCR_THREAD_COUNT)
    server = Server(captioner, settings)
    common.print_status(f"The page is at http{server.url.removeprefix('ws')}/")
    common.print_status(f"Listening on {server.url}")
    server.serve_until_stopped()
