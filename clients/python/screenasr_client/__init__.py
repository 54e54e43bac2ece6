"""Python SDK for a screenasr server."""

from screenasr_client.client import AsyncClient
from screenasr_client.errors import AudioLost, ClientError
from screenasr_client.protocol import ActiveTerms, Error, Event, Final, Partial, Progress, Term, Word
from screenasr_client.sync import Client
from screenasr_client.uploads import Transcript, Uploads

__all__ = [
    "ActiveTerms",
    "AsyncClient",
    "AudioLost",
    "Client",
    "ClientError",
    "Error",
    "Event",
    "Final",
    "Partial",
    "Progress",
    "Term",
    "Transcript",
    "Uploads",
    "Word",
]
