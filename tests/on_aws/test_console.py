"""The console through the real handlers, on the AWS adapters."""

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


@pytest.fixture(scope="module")
def bank():
    server = HttpServer()
    server.behaviour = lambda handler: handler.reply("OK")
    yield server
    server.stop()


@pytest.fixture(scope="module")
def stack(moto, bank, tmp_path_factory):
    importers = str(tmp_path_factory.mktemp("importers"))
    with witness() as proxy:
        proxy.upstream = moto.removeprefix("http://")
        with Stack(moto, proxy, {"BANK_URL": bank.url}, IMPORTERS=importers) as stack:
            yield stack


@pytest.fixture
def operator(stack, bank):
    bank.requests.clear()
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


def test_a_tool_and_a_skill_are_built_and_a_worker_uses_both_within_the_rights(stack, operator, bank):
    declared = {
        "name": "nudge",
        "description": "Nudge the bank.",
        "method": "POST",
        "url": f"{bank.url}/nudges",
        "headers.0.name": "Authorization",
        "headers.0.value": "Bearer {secret:TOOL_KEY}",
    }
    form = operator.submit("http-tool?agent=teller", "try", **declared)
    assert "TOOL_KEY has no value yet" in words(form)
    stack.vault.put("TOOL_KEY", "tool-key")  # As another container would, unknown to this one's cache.
    shown = operator.submit(form, "try")
    for _ in range(2):
        assert "It worked" in words(operator.submit(shown, "send"))
    assert "Added the HTTP tool nudge" in operator.submit(shown, "save").text
    operator.submit("skill?agent=teller", "save", id="tone", text="Be kind to $ARGUMENTS.")

    stack.restart("run_step")  # A warm one would take some seconds to look again.
    parked = stack.run(
        "teller", message=json.dumps([["Skill", {"skill": "tone", "args": "Bo"}], ["nudge", {}]])
    )
    events = stack.events("teller", stack.decide(parked["pending"][0]))

    results = [each["data"]["content"] for each in events if each["type"] == "tool.finished"]
    assert ["Be kind to Bo." in results[0], results[1]] == [True, "OK"]
    assert [each.headers["authorization"] for each in bank.requests] == ["Bearer tool-key"] * 2
    assert stack.beyond_their_rights() == set()


def test_chat_bulk_decisions_grants_and_schedules_stay_within_the_rights(stack, operator, bank):
    def paying(*amounts):
        return json.dumps([["pay", {"amount": each}] for each in amounts])

    def waiting():
        stack.work()
        return stack.http("GET", "/agents/teller/pending")["pending"]

    chat = operator.submit("chat?agent=teller", "send", message=paying(1, 2, 3))
    first, second, _ = waiting()
    ticks = {f"tick.{each['id']}": "on" for each in (first, second)}
    operator.force("inbox", "decide-ticked", decision="approve", **ticks).raise_for_status()
    [third] = waiting()
    assert (len(bank.requests), third["args"]) == (2, {"amount": 3})
    operator.submit(str(chat.url), "stop").raise_for_status()
    assert waiting() == []

    at_night = {"kind": "cron", "cron": "0 3 * * *", "if_no_channel": "wait"}
    task = operator.submit("new-task?agent=teller", "create", message=paying(4), **at_night)
    operator.submit(task, "run").raise_for_status()
    [request] = waiting()
    operator.submit(f"request?id={request['id']}", "decide", decision="approve", remember="always")
    assert (waiting(), len(bank.requests)) == ([], 3)
    assert "Done." in words(operator.get(task.url))
    for do in ("pause", "resume", "cancel"):
        operator.submit(str(task.url), do).raise_for_status()
    assert stack.http("GET", f"/schedules/{task.url.params['id']}")["status"] == "cancelled"
    assert "The grant for pay is revoked." in words(operator.submit("grants?agent=teller", "revoke"))
    assert stack.beyond_their_rights() == set()
