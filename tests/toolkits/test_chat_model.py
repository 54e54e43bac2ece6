"""The OpenAI-compatible client against a real language model, served by `transformers` on loopback."""

import subprocess
import sys
from pathlib import Path

from screenasr.bench.build.annotators import Annotators
from screenasr.utils.openai_client import OpenAiClient
from serving import find_free_port, is_listening, wait_until

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_text_chat_with_a_small_model():
    port = find_free_port()
    executable = Path(sys.executable).with_name("transformers")
    with subprocess.Popen(
        [executable, "serve", CHAT_MODEL, "--host", "127.0.0.1", "--port", str(port)]
    ) as server:
        try:
            wait_until(lambda: is_listening(port), 120)
            client = OpenAiClient(f"http://127.0.0.1:{port}", CHAT_MODEL)
            assert "Paris" in client.complete_chat("What is the capital of France?", max_tokens=20)
            # A correct reference must be kept, whatever the model replies.
            assert (
                Annotators(client).normalize_text("We ran two tests.", "we ran two tests")
                == "We ran two tests."
            )
        finally:
            server.kill()
