"""A client for a model at a user-supplied OpenAI-compatible URL."""

import base64
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from PIL import Image as Pillow

from screenasr.errors import RemoteError
from screenasr.utils.units import ImageArray, Seconds

if TYPE_CHECKING:
    import openai

API_KEY_VARIABLE = "SCREENASR_API_KEY"  # Not OPENAI_API_KEY, which must not be sent to arbitrary URLs.
_MAX_IMAGE_SIDE_PIXELS = 1536

ContentPart = dict[str, Any]


class OpenAiClient:
    def __init__(self, url: str, model: str, timeout: Seconds = 120.0, retries: int = 4) -> None:
        """The client backs off between retries, and obeys Retry-After."""
        import openai  # Slow to import, and most runs use no endpoint.

        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or parts.query:
            raise RemoteError(
                "the URL must be HTTP(S), with no credentials or query, as in http://localhost:8000/v1; "
                f"set any API key in {API_KEY_VARIABLE}"
            )
        self.url, self.model = url.rstrip("/") if parts.path.strip("/") else f"{url.rstrip('/')}/v1", model
        self._omit = openai.omit
        self._client = _create_sdk_client(self.url, timeout, retries)

    def complete_chat(self, *content: str | ContentPart, max_tokens: int = 500) -> str:
        parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]
        # Servers of text-only models may accept only string content.
        is_text_only = all(isinstance(part, str) for part in content)
        messages: Any = [
            {"role": "user", "content": "\n\n".join(map(str, content)) if is_text_only else parts}
        ]
        with self._translate_errors():
            response = self._client.chat.completions.create(
                model=self.model, messages=messages, temperature=0, max_tokens=max_tokens
            )
            return _require_text(response.choices[0].message.content)

    def transcribe_audio(self, wav: bytes, prompt: str | None) -> str:
        with self._translate_errors():
            response = self._client.audio.transcriptions.create(
                model=self.model, file=("audio.wav", wav, "audio/wav"), prompt=prompt or self._omit
            )
            return _require_text(response.text)

    def generate_image(self, prompt: str) -> bytes:
        with self._translate_errors():
            # OpenAI's current models always return base64, and reject the response_format parameter.
            response_format: Any = self._omit if self.model.startswith("gpt-image") else "b64_json"
            response = self._client.images.generate(
                model=self.model, prompt=prompt, response_format=response_format
            )
            return base64.b64decode(_require_text((response.data or [])[0].b64_json))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Raises `RemoteError`, without the response body, which may contain the API key or the request."""
        import openai

        try:
            yield
        except openai.APIStatusError as error:
            raise RemoteError(
                f"{self.url} answered {error.status_code} {error.response.reason_phrase}"
            ) from None
        except openai.APIError as error:
            raise RemoteError(f"{self.url}: {error.message}") from None
        except AttributeError, IndexError, TypeError, ValueError:  # The client does not validate responses.
            raise RemoteError(f"{self.url} gave an empty or malformed reply") from None


def _create_sdk_client(url: str, timeout: Seconds, retries: int) -> openai.OpenAI:
    import httpx2
    import openai

    from screenasr_client.urls import is_local_url

    class FixedHeaderClient(openai.OpenAI):
        @property
        def default_headers(self) -> dict[str, str | openai.Omit]:
            """Omits the SDK's headers from OPENAI_CUSTOM_HEADERS, OPENAI_ORG_ID and OPENAI_PROJECT_ID."""
            return {
                "Accept": "application/json",
                "Content-Type": "application/json",
                "User-Agent": self.user_agent,
            }

    # An explicit transport disables the proxy variables and, unlike trust_env=False, keeps SSL_CERT_FILE.
    transport = httpx2.HTTPTransport() if is_local_url(url) else None
    return FixedHeaderClient(
        base_url=url,
        api_key=os.environ.get(API_KEY_VARIABLE) or "none",
        timeout=timeout,
        max_retries=retries,
        http_client=openai.DefaultHttpxClient(transport=transport),
    )


def _require_text(text: str | None) -> str:
    if not (text or "").strip():
        raise ValueError
    return str(text).strip()


def make_image_part(pixels: ImageArray) -> ContentPart:
    image = Pillow.fromarray(pixels)
    image.thumbnail((_MAX_IMAGE_SIDE_PIXELS, _MAX_IMAGE_SIDE_PIXELS))
    image.save(data := io.BytesIO(), "JPEG", quality=90)
    return {
        "type": "image_url",
        "image_url": {"url": f"data:image/jpeg;base64,{_encode_base64(data.getvalue())}"},
    }


def make_audio_part(wav: bytes) -> ContentPart:
    return {"type": "input_audio", "input_audio": {"data": _encode_base64(wav), "format": "wav"}}


def _encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
