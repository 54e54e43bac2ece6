"""The verification stage: a local page on which a person accepts, corrects or rejects each case."""

from pathlib import Path
from typing import Literal

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.responses import FileResponse
from pydantic import BaseModel

from screenasr.bench.build.case_store import CaseStore
from screenasr.bench.scoring import contains_phrase, normalize_tokens
from screenasr.bench.tables import Row
from screenasr.errors import CasesError
from screenasr.server.base_app import create_base_app
from screenasr.server.errors import HttpError, check_access
from screenasr.server.page import PAGE_DIRECTORY, create_static_router
from screenasr.server.settings import Settings

_DATA_DIRECTORY = Path(__file__).parents[1] / "data"
_LABEL_FIELDS = ("text", "keyword", "level")


class Decision(BaseModel):
    id: str
    accept: bool
    text: str
    keyword: str
    level: Literal["ETE", "EVE", "ISE"]
    checks_passed: set[Literal["reference", "hard", "frame", "level"]]


def create_review_app(store: CaseStore, settings: Settings) -> FastAPI:
    if not store.read_rows():
        raise CasesError(f"{store.directory} has no cases; create them with `screenasr bench build`")

    def authorize_request(request: Request) -> None:
        check_access(request, settings)

    # The handlers are async and never await, so two decisions cannot interleave.
    router = APIRouter(dependencies=[Depends(authorize_request)])

    @router.get("/cases")
    async def list_cases() -> list[Row]:
        return store.read_rows()

    @router.get("/media/{kind}")
    async def get_media(kind: Literal["audio", "frame"], id: str) -> FileResponse:
        path = (store.directory / str(_find_row(store.read_rows(), id).get(kind))).resolve()
        if not path.is_file() or not path.is_relative_to(store.directory.resolve()):
            raise HttpError(404, f"the case's {kind} file is missing or outside the case directory")
        return FileResponse(path, headers={"Cache-Control": "no-store"})

    @router.post("/cases")
    async def save_decision(decision: Decision) -> Row:
        row = _find_row(rows := store.read_rows(), decision.id)
        _apply_decision(decision, row)
        store.write_rows(rows)
        return row

    app = create_base_app()
    files = {"": _DATA_DIRECTORY / "review.html"} | {
        name: _DATA_DIRECTORY / name for name in ("review.js", "review.css")
    }
    files |= {name: PAGE_DIRECTORY / name for name in ("captions.css", "app.css", "dom.js", "icon.svg")}
    app.include_router(create_static_router(files))
    app.include_router(router)
    return app


def _find_row(rows: list[Row], id: str) -> Row:
    if not (row := next((row for row in rows if str(row.get("id")) == id), None)):
        raise HttpError(404, f"no case has the id {id!r}")
    return row


def _apply_decision(decision: Decision, row: Row) -> None:
    if decision.accept:
        if not normalize_tokens(decision.keyword) or not contains_phrase(
            normalize_tokens(decision.text), normalize_tokens(decision.keyword)
        ):
            raise HttpError(400, "the keyword must be in the reference")
        if len(decision.checks_passed) < 4:
            raise HttpError(400, "a case must pass all four checks to be accepted")
        old_labels = {name: row.get(name) for name in _LABEL_FIELDS}
        if (new_labels := {name: getattr(decision, name).strip() for name in _LABEL_FIELDS}) != old_labels:
            row.setdefault("original", old_labels)
        row |= new_labels
    row["labelled_by"] = "person" if decision.accept else "model"
    row |= {"rejected": not decision.accept, "checks_passed": sorted(decision.checks_passed)}
