from contextlib import ExitStack

import pytest

from tests.console.site import Site
from tests.console.tools import KEY
from tests.remote_tools.http_server import HttpServer


@pytest.fixture
def serve():
    """Takes a harness, and maybe `editing` and settings."""
    with ExitStack() as sites:
        yield lambda harness, **options: sites.enter_context(Site(harness, **options))


@pytest.fixture
def site(serve, bank):
    return serve(bank.harness())


@pytest.fixture
def api():
    server = HttpServer()
    yield server
    server.stop()


@pytest.fixture
def ready(serve, bank, api):
    """A site whose settings lead to `api`."""
    return lambda *lines, **options: serve(bank.harness(*lines, **options), TOOL_URL=api.url, TOOL_KEY=KEY)
