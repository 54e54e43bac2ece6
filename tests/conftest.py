import os
import tempfile

import pytest
from hypothesis import settings

from fakes import create_fake_captioner
from screenasr import Captioner
from screenasr.server.runner import run_embedded_server
from screenasr.server.settings import Settings

_pack_directory = tempfile.TemporaryDirectory()  # the developer's own packs must not change the results
os.environ["SCREENASR_PACKS"] = _pack_directory.name

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")

_MODEL_FIXTURES = {"tdt", "ctc", "captioner"}


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(specs):
    """The workers inherit this. torch's threads stall each other when they share a core."""
    os.environ.setdefault("OMP_NUM_THREADS", str(max(os.process_cpu_count() // len(specs), 1)))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if _MODEL_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.models)


@pytest.fixture(scope="session")
def fake_captioner():
    return create_fake_captioner()


@pytest.fixture(scope="session")
def fake_server(fake_captioner):
    with run_embedded_server(fake_captioner, Settings(port=0)) as server:
        yield server


@pytest.fixture(scope="session")
def tdt():
    return Captioner("tdt", device="cpu")


@pytest.fixture(scope="session")
def ctc():
    return Captioner("ctc", device="cpu")


@pytest.fixture(params=["tdt", "ctc"])
def captioner(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def server(tdt):
    with run_embedded_server(tdt, Settings(port=0)) as running:
        yield running
