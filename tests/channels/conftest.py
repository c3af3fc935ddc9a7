import pytest

from tests.support.emulators import free_port, serving


@pytest.fixture(scope="module")
def redis_url(program):
    port = free_port()
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--requirepass", "hush"]
    with serving([program("redis-server"), *options], port):
        yield f"redis://:hush@127.0.0.1:{port}"
