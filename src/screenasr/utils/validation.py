"""One-line messages for pydantic's validation errors."""

from pydantic import ValidationError

_MAX_MESSAGE_LENGTH = 300


def format_validation_error(error: ValidationError, root_name: str = "message") -> str:
    """The first error's path and cause, without the input. `root_name` replaces an empty path."""
    first = error.errors(include_input=False, include_url=False)[0]
    return f"{'.'.join(map(str, first['loc'])) or root_name}: {first['msg']}"[:_MAX_MESSAGE_LENGTH]
