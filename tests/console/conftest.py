from contextlib import ExitStack

import pytest

from tests.console.site import Site


@pytest.fixture
def serve():
    """Takes a harness, and maybe `editing` and settings."""
    with ExitStack() as sites:
        yield lambda harness, **options: sites.enter_context(Site(harness, **options))


@pytest.fixture
def site(serve, bank):
    return serve(bank.harness())
