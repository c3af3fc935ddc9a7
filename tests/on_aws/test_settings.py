"""The console's Environment through the real handlers, on Secrets Manager."""

import json
import threading

import pytest

from sayso.local.gateway import Gateway
from tests.console.site import Visitor, words
from tests.deploy.witness import witness
from tests.on_aws.stack import Stack
from tests.remote_tools.http_server import HttpServer
from tests.support.handlers import ROOT_KEY, TEMPLATE

pytestmark = pytest.mark.xdist_group("emulators")


@pytest.fixture
def bank():
    server = HttpServer()
    server.behaviour = lambda handler: handler.reply("OK")
    yield server
    server.stop()


@pytest.fixture
def stack(moto, bank, tmp_path):
    with witness() as proxy:
        proxy.upstream = moto.removeprefix("http://")
        with Stack(moto, proxy, {"BANK_URL": bank.url}, IMPORTERS=str(tmp_path)) as stack:
            yield stack


@pytest.fixture
def operator(stack):
    gateway = Gateway(0, TEMPLATE.routes, stack.invoke)
    threading.Thread(target=gateway.serve_forever, args=[0.01], daemon=True).start()
    with Visitor(f"http://127.0.0.1:{gateway.server_port}/console/") as visitor:
        visitor.post("sign-in", data={"key": ROOT_KEY}, follow_redirects=False)
        yield visitor
    gateway.shutdown()
    gateway.server_close()


def test_a_secret_is_set_removed_and_set_again_within_the_rights_and_a_worker_sends_it(stack, operator, bank):
    page, where = "setting?agent=teller&name=BANK_KEY", {"name": "BANK_KEY"}

    listed = words(operator.submit(page, "set", where, secret="first-key"))
    assert "BANK_KEY is set. Running functions follow within 5 minutes." in listed
    assert f"The project's {bank.url} in use From the vault" in listed
    assert "BANK_KEY missing" in words(operator.submit(page, "remove", where))
    assert "missing" not in words(operator.submit(page, "set", where, secret="second-key"))
    stack.run("teller", message=json.dumps([["balance", {}]]))

    assert [each.headers["authorization"] for each in bank.requests] == ["Bearer second-key"]
    assert {each for each in stack.actions("api") if each.startswith("secretsmanager")} == {
        f"secretsmanager:{action}"
        for action in ("GetSecretValue", "PutSecretValue", "CreateSecret", "DeleteSecret", "RestoreSecret")
    }
    assert stack.beyond_their_rights() == set()
