import json
import re
from contextlib import nullcontext

import pytest

from sayso import Ability, Agent, HttpTool, McpServer
from sayso.core.errors import Unavailable
from sayso.project import tool_inventory, trial
from sayso.project.data_files import with_files_beside
from sayso.testing import ScriptedModel, call
from tests.console.browsing import HOSTILE, SHOWN, assert_only_text_got_in, press
from tests.console.site import words
from tests.remote_tools import mcp_server
from tests.remote_tools.http_server import HttpServer

KEY = "sk-live-4f9aZq77"
REFUND = {
    "name": "refund",
    "description": "Refund an order.",
    "method": "POST",
    "url": "{setting:TOOL_URL}/refunds",
    "fields.0.name": "amount",
    "fields.0.type": "number",
    "headers.0.name": "Authorization",
    "headers.0.value": "Bearer {secret:TOOL_KEY}",
    "body": '{"amount": "{amount}"}',
}
LOOK = json.dumps({"description": "Look.", "url": "https://shop.example", "category": "returns"})
EVERYTHING = {
    "name": "odd",
    "description": " Two\r\nlines,\0 \u202e and \ud83d ",
    "method": "PUT",
    "url": "https://shop.example/{id}",
    "fields": {
        "id": "string",
        "note": {"type": "string", "default": "", "description": "One\nmore", "pattern": "^a? *$"},
        "count": {"type": "integer", "enum": [1, 2], "default": 2, "required": True},
        "fee": {"type": "decimal", "minimum": 0.01, "maximum": 5, "default": 1.5},
        "maybe": {"type": "boolean", "default": None},
        "lines": {"type": "array", "max_length": 3, "items": {"type": "object", "fields": {"sku": "string"}}},
        "to": {"type": "object", "required": False, "fields": {}},
    },
    "query": {"limit": 10, "all": True, " spaced": "", "note": "{note}"},
    "headers": {"X-Count": "{count}"},
    "body": [{"fee": "{fee}", "none": None}, "{maybe}", "{lines}", "{to}"],
    "response_path": "data.0",
    "effect": "write",
    "timeout": 12.5,
    "idempotent": True,
    "idempotency_header": None,
    "category": "odds",
}


@pytest.fixture
def api():
    server = HttpServer()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def running_shop():
    with mcp_server.stopping() as serve:
        yield serve(mcp_server.shop())


@pytest.fixture
def shop(running_shop):
    running_shop.done.clear()
    running_shop.intercept = lambda *_: None
    return running_shop


@pytest.fixture
def ready(serve, bank, api):
    """A site whose settings lead to `api`."""
    return lambda *lines, **options: serve(bank.harness(*lines, **options), TOOL_URL=api.url, TOOL_KEY=KEY)


def entries(response):
    """What is said of each tool, in order."""
    items = re.findall(r'(?s)<li class="tools-entry">.*?</li>', response.text)
    return [re.sub(r" ,", ",", " ".join(re.sub(r"<[^>]*>", " ", item).split())) for item in items]


def entry(response, name, number=0):
    return [each for each in entries(response) if each.startswith(f"{name} ")][number]


def about_to_refund(site, shop):
    listed = site.root.submit("mcp-server", "list", name="shop", url=shop.url)
    return site.root.submit(listed, "try", tool="shop_refund", arguments='{"order_id": "A-1", "amount": 5}')


def history(site):
    return words(site.root.get("changes"))


def deploy_file(site, bank, folder, text, **options):
    (folder / "http-tools").mkdir()
    (folder / "http-tools/look.json").write_text(text)
    site.harness.redeploy(with_files_beside(bank.agent(), folder), **options)


def test_each_tool_has_its_source_its_effect_and_what_the_rules_make_of_it(serve, bank):
    rules = """rules:
      - {name: large, tool: pay, when: {field: amount, op: gt, value: 100}, decision: deny}
      - {name: for-acme, scope: acme, tool: pay, decision: allow}
      - {name: no-mail, scope: "*/*/agent", tool: email, decision: deny}
      - {name: clerks-mail, scope: "*/*/clerk", tool: email, decision: allow}"""
    clerk = Agent(name="clerk", description="Writes.", model=ScriptedModel(), tools=[bank.email])
    returns = Ability(
        name="returns", tools=[bank.void], rules="rules: [{name: ok, tool: void, decision: allow}]"
    )
    options = {"subagents": [clerk], "abilities": [returns], "show_tool": lambda name, *_: name != "balance"}
    site = serve(bank.harness(rules=rules, **options))
    shown = site.root.get("tools")

    assert re.search("Code · read Not offered .* Runs By default", entry(shown, "balance"))
    assert "external Depends asks or denied By large, or else by default" in entry(shown, "pay")
    assert "Ability returns · destructive · category returns Runs By ok (ability)" in entry(shown, "void")
    assert "Sub-agent Runs" in entry(shown, "clerk")
    assert "Denied By no-mail Try" in entry(shown, "email", 1)
    assert entry(shown, "system_ask_user").endswith("Runs")
    assert 'href="try-call?agent=agent&amp;tool=clerk%2Femail"' in shown.text
    assert 'href="rule?agent=agent&amp;name=large"' in shown.text

    site.root.submit("account", "choose-tenant", tenant="acme")
    assert "Runs By for-acme Try" in entry(site.root.get("tools"), "pay")


def test_a_tool_built_in_the_form_is_called_by_the_agent_and_can_be_deleted(ready, api):
    site = ready(call("refund", amount=5), "Done.")
    shown = site.root.submit("http-tool", "save", **REFUND)
    assert "HTTP tool from the console · external · Edit Asks" in entry(shown, "refund")

    site.harness.approve(site.harness.send("Go").pending[0])
    assert [(each.json, each.headers["authorization"]) for each in api.requests] == [
        ({"amount": 5}, f"Bearer {KEY}")
    ]

    assert site.root.submit("http-tool", "save", **REFUND).status_code == 200
    assert site.root.submit("http-tool", "save", **REFUND | {"method": "PUT"}).status_code == 409
    site.root.submit("http-tool?name=refund", "delete")
    assert site.editor.overrides.by_path == {}


def test_a_round_trip_through_the_form_changes_only_what_was_changed(site):
    site.editor.save(0, "Added", {"http-tools/odd": json.dumps(EVERYTHING)})
    assert "Edited" in words(site.root.submit("http-tool?name=odd", "save"))
    assert site.editor.version.number == 1

    typed = {"timeout": "", "fields.0.name": "ref", "url": "https://shop.example/{ref}", "query.1.name": ""}
    redrawn = site.root.submit("http-tool?name=odd", "more-rows", **typed, **{"fields.2.required": None})
    site.root.submit(redrawn, "save")

    wanted = json.loads(json.dumps(EVERYTHING).replace('"id"', '"ref"').replace("{id}", "{ref}"))
    del wanted["timeout"], wanted["query"]["all"]
    wanted["fields"]["count"]["required"] = False
    assert json.loads(site.editor.texts["http-tools/odd"]) == wanted


def test_a_refused_form_says_why_and_keeps_what_was_typed(site):
    for typed, complaint in [
        ({"headers.0.value": "{secret:SAYSO_API_KEY}"}, "start with TOOL_"),
        ({"name": "pay"}, "taken by something in the agent's code"),
        ({"body": "{"}, "body: not valid JSON"),
        ({"fields.0.minimum": "ten"}, "fields.amount.minimum: not valid JSON"),
        ({"fields.1.name": "amount", "fields.1.type": "string"}, "two rows are named amount"),
    ]:
        for do in ("save", "try"):
            refused = site.root.submit("http-tool", do, **REFUND | typed)
            assert refused.status_code in (400, 422)
            assert complaint in words(refused)
            assert 'name="fields.0.name" value="amount"' in refused.text


def test_the_second_of_two_editors_gets_a_conflict_and_loses_nothing(site):
    form = site.root.get("http-tool")
    site.editor.save(0, "Added a skill", {"skills/tone": "Be kind."})
    refused = site.root.submit(form, "save", **REFUND)

    assert refused.status_code == 409
    assert "Added the HTTP tool refund" in words(site.root.submit(refused, "save"))


def test_a_deployed_file_stays_unconfined_until_changed_and_can_be_deleted_and_brought_back(
    site, bank, tmp_path
):
    deploy_file(site, bank, tmp_path, LOOK.replace("https://shop.example", "{secret:SHOP_URL}"))
    assert "HTTP tool in a file" in entry(site.root.submit("http-tool?name=look", "save"), "look")
    for do in ("save", "try"):
        assert "so not SHOP_URL" in words(site.root.submit("http-tool?name=look", do, timeout="5s"))

    deleted = site.root.submit("http-tool?name=look", "delete")
    assert "was deleted here" in words(deleted)
    assert "in a file" in entry(site.root.submit(deleted, "restore"), "look")


def test_a_tool_that_a_rule_names_is_not_deleted(site):
    site.editor.save(0, "Added", {"http-tools/look": LOOK, "rules/gate": "{tool: look, decision: ask}"})
    refused = site.root.submit("http-tool?name=look", "delete")

    assert re.search("It was not deleted, .*gate.* no tool 'look'", words(refused))
    assert 'value="https://shop.example"' in refused.text


def test_an_override_that_the_code_has_displaced_is_shown_and_can_be_removed(site, bank):
    site.editor.save(0, "Added", {"http-tools/look": LOOK})
    site.harness.redeploy(bank.agent(tools=[HttpTool(name="look", **json.loads(LOOK))]))
    shown = site.root.get("tools")

    assert "Code · read" in entry(shown, "look")
    assert "code now has one of that name" in words(shown)
    assert "Not in use" not in words(site.root.submit(shown, "restore"))


def test_a_read_is_tried_at_once_with_its_secrets_hidden_and_is_audited(ready, api):
    site, read = ready(), REFUND | {"method": "GET", "body": "", "url": "{setting:TOOL_URL}/{amount}"}
    api.answer(f"Hello, {KEY}")
    shown = site.root.submit("http-tool", "try", **read, arguments='{"amount": 5}')

    assert "Hello, [hidden]" in words(shown)
    assert KEY not in shown.text
    assert (
        'Tried refund for the tenant default, at GET {setting:TOOL_URL}/{amount}, with {"amount": 5.0}'
        in history(site)
    )
    assert site.editor.version.number == 0
    assert "TOOL_OTHER has no value" in words(
        site.root.submit(shown, "try", url="{setting:TOOL_OTHER}/{amount}")
    )


def test_what_may_act_is_shown_first_and_sent_once_and_only_as_shown(ready, api):
    site = ready()
    shown = site.root.submit("http-tool", "try", **REFUND, effect="read", arguments='{"amount": 5}')
    assert "POST {setting:TOOL_URL}/refunds content-type" in words(shown)
    assert "authorization: Bearer {secret:TOOL_KEY}" in words(shown)

    changed = site.root.submit(shown, "send", arguments='{"amount": 500}')
    assert '"amount": 500' in words(changed).partition("Send this request?")[2]
    assert api.requests == []

    for _ in range(2):
        assert '{"ok": true}' in words(site.root.submit(shown, "send"))
    assert [each.json for each in api.requests] == [{"amount": 5}]
    assert history(site).count("Tried refund") == 1


def test_a_second_click_during_the_call_sends_nothing(ready, api, monkeypatch):
    site = ready()
    shown, seen = site.root.submit("http-tool", "try", **REFUND, arguments='{"amount": 5}'), []
    api.behaviour = lambda handler: (seen.append(site.root.submit(shown, "send")), handler.reply("Oops", 500))
    monkeypatch.setattr(site, "_lock", nullcontext())  # Two requests at once.

    assert "It may have acted" in words(site.root.submit(shown, "send"))
    assert "It has been sent already" in words(seen[0])
    assert len(api.requests) == 1


def test_a_try_is_cut_off_whatever_the_tools_own_timeout(ready, api, monkeypatch):
    monkeypatch.setattr(trial, "CALL_SECONDS", 0.5)
    api.behaviour = lambda handler: handler.drip(b"HTTP/1.1 200 OK\r\nSlow: ")
    shown = ready().root.submit("http-tool", "try", name="a", description="A.", url=api.url, timeout="10m")

    assert re.search("It failed .*timed out after 0.5 s", words(shown))


def test_a_try_is_no_way_round_the_rules(ready, api, bank, tmp_path):
    site = ready()
    declared = {"description": "Look.", "url": "{setting:TOOL_URL}/{n}", "fields": {"n": "integer"}}
    rules = """rules:
      - {name: large, category: returns, when: {field: n, op: gt, value: 100}, decision: ask, final: true}
      - {name: none, tool: look, when: {field: n, op: eq, value: 0}, decision: deny}
      - {name: some, tool: look, when: {field: n, op: eq, value: 1}, decision: ask}
      - {name: few, category: returns, when: {field: n, op: eq, value: 2}, decision: ask}"""
    deploy_file(site, bank, tmp_path, json.dumps(declared | {"category": "returns"}), rules=rules)

    def tried(arguments, **typed):
        return site.root.submit("http-tool?name=look", "try", arguments=json.dumps(arguments), **typed)

    assert "Rule 'none' denies this call" in words(tried({"n": 0}))
    assert "the final rule 'large' requires approval" in words(tried({"n": 101}, category=""))
    assert tried({"m": 101}, url="{setting:TOOL_URL}/{m}", **{"fields.0.name": "m"}).status_code == 403
    assert "it would wait for approval" in words(tried({"n": 2}, category=""))
    asking = tried({"n": 1})
    assert "it would wait for approval" in words(asking)
    site.editor.save(0, "Denied", {"rules/some": "{tool: look, decision: deny}"})
    assert site.root.submit(asking, "send").status_code == 403
    assert api.requests == []


def test_a_server_is_tried_connected_listed_apart_and_removed(site, shop):
    listed = site.root.submit("mcp-server", "list", name="shop", url=shop.url, tools="refund\nfind_order")
    assert "Connected 2 tools" in words(listed)
    shown = site.root.submit(listed, "try", tool="shop_refund", arguments='{"order_id": "A-1", "amount": 5}')
    assert shop.done == []
    sent = site.root.submit(shown, "send")
    assert "Refunded 5 USD." in words(sent)

    shop.requests.clear()
    assert "MCP server shop added here" in words(site.root.submit(sent, "save"))
    assert shop.requests == []
    assert "MCP server shop · external Asks" in entry(site.root.get("mcp-tools?server=shop"), "shop_refund")
    assert "MCP server shop added" not in words(site.root.submit("mcp-server?name=shop", "delete"))


def test_a_second_click_gets_the_firsts_result_though_the_server_is_down_or_a_rule_now_denies(site, shop):
    shown = about_to_refund(site, shop)
    site.root.submit(shown, "send")
    site.editor.save(0, "Added", {"mcp-servers/shop": json.dumps({"url": shop.url})})
    site.editor.save(1, "Denied", {"rules/none": "{tool: shop_refund, decision: deny}"})
    denied = site.root.submit(shown, "send")
    shop.answer("tools/list", status=503, body=b"")
    down = site.root.submit(shown, "send")
    changed = site.root.submit(shown, "send", arguments='{"order_id": "A-1", "amount": 500}')

    for again in (down, denied):
        assert re.search("It worked .*Refunded 5 USD", words(again))
        assert (again.status_code, 'role="alert"' in again.text) == (200, False)
    assert ("is unavailable" in words(changed), "It worked" in words(changed)) == (True, False)
    assert shop.done == [("A-1", 5, "USD")]


def test_a_second_click_gets_the_firsts_result_though_the_history_cannot_be_written(site, shop, monkeypatch):
    def fail(*_):
        raise Unavailable("throttled")

    shown = about_to_refund(site, shop)
    site.root.submit(shown, "send")
    monkeypatch.setattr(trial.overrides, "note", fail)
    assert re.search("It worked .*Refunded 5 USD", words(site.root.submit(shown, "send")))


def test_a_read_that_was_shown_is_sent_once_though_its_rule_has_gone(ready, api):
    site, look = ready(), json.dumps({"description": "Look.", "url": "{setting:TOOL_URL}/a"})
    site.editor.save(0, "Added", {"http-tools/look": look, "rules/gate": "{tool: look, decision: ask}"})
    shown = site.root.submit("http-tool?name=look", "try")
    site.root.submit(shown, "send")
    site.editor.save(1, "Removed", {"rules/gate": None})
    assert "It worked" in words(site.root.submit(shown, "send"))
    assert len(api.requests) == 1


def test_trying_a_call_to_a_server_that_is_down_says_so(site, shop):
    site.editor.save(0, "Added", {"mcp-servers/shop": json.dumps({"url": shop.url})})
    shop.answer("tools/list", status=503, body=b"")
    refused = site.root.submit("try-call", "try", tool="shop_refund")
    assert (refused.status_code, "shop is unavailable" in words(refused)) == (422, True)


def test_once_a_click_was_told_that_the_server_is_unavailable_an_earlier_one_sends_nothing(
    site, shop, monkeypatch
):
    shown, seen = about_to_refund(site, shop), []

    def listing(*args):
        """The second click comes, and fails, when the first has just had the server's list."""
        tools = tool_inventory.listing(*args)
        shop.answer("tools/list", status=503, body=b"")
        seen.append(site.root.submit(shown, "send"))
        return tools

    with monkeypatch.context() as patch:
        patch.setattr(site, "_lock", nullcontext())
        patch.setattr(trial, "listing", listing)
        first = site.root.submit(shown, "send")

    assert ("is unavailable" in words(seen[0]), shop.done) == (True, [])
    assert re.search("It failed .*It was not sent.* is unavailable", words(first))
    shop.intercept = lambda *_: None
    assert "Refunded 5 USD." in words(site.root.submit(site.root.submit(first, "try"), "send"))


def test_a_server_that_is_down_is_said_to_be(serve, bank, api):
    api.answer("", 503)
    clerk = Agent(
        name="clerk", description="Shops.", model=ScriptedModel(), tools=[McpServer(name="shop", url=api.url)]
    )
    site = serve(bank.harness(subagents=[clerk]))

    assert "shop is unavailable: HTTP 503" in words(site.root.get("mcp-tools?server=shop&chain=clerk"))
    assert "is unavailable" in words(site.root.submit("mcp-server", "list", name="other", url=api.url))
    assert site.root.get("mcp-tools?server=shop").status_code == 404


def test_only_an_operator_looks_and_with_editing_off_nothing_is_saved_or_tried(ready, api):
    site = ready()
    site.editor.save(0, "Added", {"http-tools/look": LOOK})
    ana, pages = site.visitor("ana", "admin"), ("tools", "http-tool", "mcp-server", "mcp-tools")
    assert {ana.get(each).status_code for each in pages} == {403}

    site.use(editing="off")
    assert not {"Save", "Try", "Delete"} & set(words(site.root.get("http-tool?name=look")).split())
    form = {"name": "a", "description": "A.", "url": api.url, "method": "GET", "version": "1"}
    for visitor in (ana, site.root):
        assert {visitor.force("http-tool", do, **form).status_code for do in ("save", "try", "send")} == {403}
    assert api.requests == []


def test_building_and_trying_in_a_browser_with_hostile_text(ready, api, page):
    api.answer(HOSTILE)
    with mcp_server.stopping() as serve:
        site, server = ready(), serve(mcp_server.listing([{"name": "odd", "description": HOSTILE}]))
        site.editor.save(0, "Added", {"mcp-servers/shop": json.dumps({"url": server.url})})
        site.open(page, "http-tool")
        page.fill("[name=name]", "note")
        page.fill("[name=description]", HOSTILE)
        for name in ("dropped", "text"):
            page.get_by_role("button", name="Add a field").click()
            page.keyboard.type(name)
        page.get_by_role("button", name="Remove this field").first.click()
        page.fill("[name$='.description']", HOSTILE)
        page.select_option("[name=method]", "POST")
        page.fill("[name=url]", "{setting:TOOL_URL}/notes")
        page.fill("[name=body]", '{"text": "{text}"}')
        page.fill("[name=arguments]", json.dumps({"text": HOSTILE}))
        press(page, "Try")
        assert_only_text_got_in(page)
        press(page, "Send it")
        assert SHOWN in page.inner_text(".tools-result")
        assert_only_text_got_in(page)
        press(page, "Save")
        page.get_by_text("shop_odd").wait_for()
        assert_only_text_got_in(page)

    assert [each.json for each in api.requests] == [{"text": HOSTILE}]
    assert json.loads(site.editor.texts["http-tools/note"])["fields"] == {
        "text": {"type": "string", "description": HOSTILE}
    }
