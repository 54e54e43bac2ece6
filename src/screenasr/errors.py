"""Errors that the user can correct. Each message is one line that names the cause."""


class ScreenASRError(Exception):
    """Base of every error that screenasr raises deliberately."""


class ModelError(ScreenASRError):
    """A model cannot be found, read or run with the given options."""


class MediaError(ScreenASRError):
    """A recording, an image or a block of audio cannot be used."""


class TermsError(ScreenASRError):
    """A list of terms cannot be used."""


class CasesError(ScreenASRError):
    """A set of benchmark cases cannot be read."""


class RemoteError(ScreenASRError):
    """A remote model is unreachable, or returns an unusable response."""


def summarize_error(error: Exception) -> str:
    """The first line of a library's error message, or the error's type if the message is empty."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]
