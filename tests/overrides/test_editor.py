import json
from dataclasses import replace

import pytest

from sayso.core import limits
from sayso.core.errors import EditConflict, Forbidden, InvalidInput, TooLarge, Unavailable
from sayso.engine import overrides
from sayso.engine.keys import Caller
from sayso.project.catalog import FolderCatalog
from sayso.project.editor import Editor
from sayso.testing import Harness

ASK = "{tool: pay, decision: ask}"
DENY = "{tool: pay, decision: deny}"
FILE = (
    "rules: [{name: gate, tool: pay, decision: ask}, {name: fixed, tool: email, decision: deny, final: true}]"
)


def http_tool(**more):
    return json.dumps({"description": "Look.", "url": "https://shop.example/", **more})


@pytest.mark.parametrize(
    ("texts", "complaint"),
    [
        ({"rules/a": "{tool: pai, decision: ask}"}, "no tool 'pai'; did you mean 'pay'"),
        ({"rules/a": "{tool: pay, decision: ask, approvers: [nobody]}"}, "nobody"),
        ({"rules/a": "{tool: pay, decision: ask, channels: [slack]}"}, "no channel 'slack'"),
        ({"rules/a": "{name: b, tool: pay, decision: ask}"}, "is named 'a'"),
        ({"rules/a": ""}, "is empty"),
        ({"rules/a\nb": ASK}, "one line"),
        ({"default_decision": "maybe"}, "allow, ask, deny"),
        ({"skills/a": "---\nname: a"}, "never ends"),
        ({"skills/../a": "Text"}, "id: letters"),
        ({"skills/a": "Text", "skills/A/b": "Text"}, "share a folder"),
        ({"http-tools/pay": http_tool()}, "taken by something in the agent's code"),
        ({"http-tools/system_ask_user": http_tool()}, "taken by something in the agent's code"),
        ({"http-tools/a": http_tool(name="b")}, "is 'a'"),
        ({"http-tools/../a": http_tool()}, "1 to 64 letters"),
        ({"http-tools/a": "{"}, "the declaration"),
        ({"slack-channels/C1": '{"events": ["all"]}'}, "events a list from"),
        ({"agent.py": "import os"}, "nothing that can be overridden"),
    ],
)
def test_a_change_that_would_break_the_agent_is_not_saved(desk, texts, complaint):
    desk = desk()
    with pytest.raises(InvalidInput, match=complaint):
        desk.save(texts)
    assert desk.editor.version.number == 0


@pytest.mark.parametrize("text", [None, "{tool: email, decision: allow}"])
def test_a_final_rule_is_neither_edited_nor_deleted(desk, text):
    with pytest.raises(Forbidden, match="final in the deployed file"):
        desk(rules=FILE).save({"rules/fixed": text})


def test_too_much_is_refused(desk):
    with pytest.raises(TooLarge, match="export some"):
        desk().save({"skills/a": "x" * limits.OVERRIDE_BYTES})


@pytest.mark.parametrize("caller", [Caller("a", roles=("run", "approve")), Caller("b", spans_tenants=False)])
def test_only_an_admin_of_all_tenants_edits(desk, caller):
    runtime = desk().harness.runtime
    with pytest.raises(Forbidden, match="admin for all tenants"):
        Editor(runtime, caller, "agent")
    with pytest.raises(Forbidden, match="admin for all tenants"):
        overrides.note(runtime, caller, "agent", "Set a secret")


def test_nobody_edits_when_editing_is_off(desk):
    desk = desk()
    desk.harness.runtime = replace(desk.harness.runtime, editing="off")
    with pytest.raises(Forbidden, match="ConsoleEditing"):
        desk.save({"rules/a": ASK})


@pytest.mark.parametrize("has_read_the_new_version", [False, True])
def test_the_second_of_two_editors_gets_a_conflict(desk, has_read_the_new_version):
    desk = desk()
    slow = desk.editor
    desk.editor.save(0, "Froze payments", {"rules/a": DENY})

    with pytest.raises(EditConflict, match="key:tester: Froze payments"):
        (desk.editor if has_read_the_new_version else slow).save(0, "Mine", {"rules/a": ASK})
    assert desk.editor.texts["rules/a"] == DENY


def test_the_same_form_sent_twice_makes_one_version(desk):
    desk = desk()
    for _ in range(2):
        desk.editor.save(0, "Froze payments", {"rules/a": DENY})
    assert desk.editor.version.number == 1


def test_a_save_whose_reply_is_lost_succeeds_once(desk, monkeypatch):
    desk = desk()
    table = desk.harness.runtime.store.table

    def write_and_lose_the_reply(writes, token):
        monkeypatch.undo()
        table.write(writes, token)
        raise Unavailable("no reply")

    monkeypatch.setattr(table, "write", write_and_lose_the_reply)
    desk.save({"rules/a": DENY})
    assert len(overrides.history(desk.harness.runtime, "agent", limit=9)) == 1


def test_an_override_outlasts_a_deployment_and_says_that_the_file_has_changed(desk, bank):
    desk = desk(rules=FILE)
    desk.save({"rules/gate": DENY})
    assert (desk.editor.origin("rules/gate"), desk.editor.is_outdated("rules/gate")) == ("edited", False)

    desk.harness.redeploy(bank.agent(), rules=FILE.replace("decision: ask", "decision: allow"))
    assert (desk.editor.rules.rules[0].decision, desk.editor.is_outdated("rules/gate")) == ("deny", True)

    desk.harness.redeploy(bank.agent(), rules=FILE.replace("decision: ask", "decision: ask, final: true"))
    assert (desk.editor.rules.rules[0].decision, desk.editor.origin("rules/gate")) == ("ask", "deployed")


def test_exported_files_make_the_same_agent_without_the_overrides(desk_at, tmp_path):
    folder = tmp_path / "shop"
    (folder / "skills/old").mkdir(parents=True)
    (folder / "skills/old/SKILL.md").write_text("Old.")
    (folder / "agent.py").write_text("from sayso import Agent\nagent = Agent(model='openai:m')")
    desk = desk_at(Harness(folder))
    desk.save(
        {
            "http-tools/look": http_tool(),
            "slack-channels/C1": "{}",
            "skills/old": None,
            "skills/billing/new": "New.",
            "rules/gate": "{tool: look, decision: ask, channels: [slack]}",
            "default_decision": "deny",
        }
    )
    for name, text in desk.editor.export().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).unlink() if text is None else (folder / name).write_text(text)

    def gist(agent, rules):
        return (
            agent.tool_specs,
            agent.system_prompt,
            list(agent.channels_by_name),
            rules.default,
            rules.rules[0].asking,
        )

    deployed = FolderCatalog(tmp_path)
    assert gist(deployed.agent("shop"), deployed.rules("shop")) == gist(desk.editor.agent, desk.editor.rules)
    assert list(deployed.agent("shop").shelf.skills) == ["billing/new"]
