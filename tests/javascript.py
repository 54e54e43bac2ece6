"""The JavaScript SDK, installed as users install it, behind the Python SDK's interface.

Test modules both import this module and load it as a plugin, hence PYTEST_DONT_REWRITE.
"""

import base64
import io
import json
import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest
from PIL.Image import Image

from screenasr_client import AudioLost, Client, ClientError, protocol
from support import require_program


@pytest.fixture(scope="session")
def node_project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("node")

    def run_npm(*arguments):
        return subprocess.check_output(
            [require_program("npm"), *arguments], cwd=directory, text=True, timeout=300
        )

    (directory / "package.json").write_text("{}")
    package = run_npm("pack", "--silent", Path(__file__).parents[1] / "clients/js").strip()
    run_npm("install", "--no-audit", "--no-fund", f"./{package}", "typescript@7", "@types/node@26")
    shutil.copy(Path(__file__).with_name("driver.mjs"), directory)
    return directory


@pytest.fixture(params=["python", pytest.param("javascript", marks=pytest.mark.slow)])
def create_client(request):
    """Runs the test once with each SDK."""
    return Client if request.param == "python" else partial(JsClient, request.getfixturevalue("node_project"))


def run_js_script(project_directory, script, *arguments, **options):
    """Runs an ES module that can import the SDK, and returns its output parsed as JSON."""
    command = ["node", "--input-type=module", "--eval", script, *map(str, arguments)]
    return json.loads(subprocess.check_output(command, cwd=project_directory, timeout=60, **options))


def _to_camel_case(name):
    return re.sub("_(.)", lambda match: match[1].upper(), name)


def _encode_binary(value):
    if isinstance(value, Image):
        value.save(buffer := io.BytesIO(), "PNG")
        value = buffer.getvalue()
    return {"base64": base64.b64encode(value).decode()}


class JsClient:
    def __init__(self, project_directory, url, **options):
        self._project_directory, self._url = project_directory, url
        self._options = {_to_camel_case(name): value for name, value in options.items()}
        self._events = []

    def __enter__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen(["node", "driver.mjs"], cwd=self._project_directory, **pipes)
        try:
            self._call_method("connect", self._url, self._options)
        except ClientError:
            self._process.communicate()
            raise
        return self

    def __exit__(self, exception_type, *_):
        with self._process:
            if exception_type is None:
                self._call_method("close")
                self._events = self._call_method("getEvents")

    def __iter__(self):
        for event in self._events:
            yield AudioLost(**event) if "lost" in event else protocol.EVENT_ADAPTER.validate_python(event)

    def __getattr__(self, name):
        return lambda *arguments: self._call_method(_to_camel_case(name), *arguments)

    def _call_method(self, method, *arguments):
        print(json.dumps([method, *arguments], default=_encode_binary), file=self._process.stdin, flush=True)
        response = json.loads(self._process.stdout.readline())
        if "error" in response:
            raise ClientError(*response["error"])
        if method in ("setTerms", "addTerms"):
            return [protocol.Rejection(**fields) for fields in response["result"]]
        return response["result"]
