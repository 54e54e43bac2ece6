"""Option handling that the vendors' APIs share."""

from collections.abc import Sequence

from pydantic import ValidationError

from screenasr.asr.language_id import normalize_language
from screenasr.errors import ModelError
from screenasr.server.errors import HttpError
from screenasr.server.service import Service
from screenasr_client.protocol import MAX_PAUSE, MIN_PAUSE


def select_language(hints: Sequence[str], service: Service) -> str | None:
    """The one hint that the model supports. With no hints or several supported ones, None: detect it."""
    supported: set[str | None] = set()
    errors = []
    for hint in hints:
        try:
            supported.add(normalize_language(hint, service.captioner.backend.vocabulary))
        except ModelError as error:
            errors.append(str(error))
    if errors and not supported:
        raise HttpError(400, errors[0], "language")
    return supported.pop() if len(supported) == 1 else None


def convert_pause(milliseconds: int) -> float:
    """The nearest `pause`, in seconds, that the native protocol allows."""
    return min(max(milliseconds, MIN_PAUSE * 1000), MAX_PAUSE * 1000) / 1000


def convert_validation_error(error: ValidationError) -> HttpError:
    first_error = error.errors(include_input=False)[0]
    name = ".".join(part for part in first_error["loc"] if isinstance(part, str)) or "message"
    reason = "" if first_error["type"] == "extra_forbidden" else f" as given: {first_error['msg']}"
    return HttpError(400, f"{name} is not supported{reason}", name)
