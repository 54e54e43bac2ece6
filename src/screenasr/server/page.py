"""Serves the page and the JavaScript SDK that it runs on."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from fastapi import APIRouter, Request, Response

PAGE_DIRECTORY = Path(__file__).parents[1] / "page"
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob:; media-src blob:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def create_page_router() -> APIRouter:
    files = _list_static_files(PAGE_DIRECTORY, "page")
    if not (PAGE_DIRECTORY / "sdk").is_dir():  # Only the wheel has a copy of the SDK in the page's directory.
        files |= _list_static_files(PAGE_DIRECTORY.parents[2] / "clients/js/src", "page/sdk")
    files |= {"": PAGE_DIRECTORY / "index.html", "watch": PAGE_DIRECTORY / "watch.html"}
    return create_static_router(files)


def create_static_router(files: Mapping[str, Path]) -> APIRouter:
    """Serves `files`, which maps URL paths to files. Each file is read once, here."""
    router = APIRouter()
    for url_path, path in files.items():
        router.add_route(f"/{url_path}", partial(_serve_file, path.read_bytes(), _MEDIA_TYPES[path.suffix]))
    return router


def _list_static_files(directory: Path, url_prefix: str) -> dict[str, Path]:
    paths = (path for path in directory.rglob("*") if path.suffix in _MEDIA_TYPES)
    return {f"{url_prefix}/{path.relative_to(directory).as_posix()}": path for path in paths}


async def _serve_file(content: bytes, media_type: str, _: Request) -> Response:
    return Response(content, headers=_HEADERS, media_type=media_type)
