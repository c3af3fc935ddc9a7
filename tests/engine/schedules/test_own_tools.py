"""An agent that schedules for itself."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

import pytest

from sayso import Agent
from sayso.channels import Email
from sayso.core.errors import Conflict, DefinitionError
from sayso.core.schedule.task import TaskSpec
from sayso.core.session import events as e
from sayso.engine.log.records import SessionRef, task_marks_partition
from sayso.engine.schedules import commands
from sayso.engine.schedules.agent_tools import FINISHED_KEPT, SessionTasks
from sayso.engine.worker.model_steps import SCHEDULED_RUN_NOTE
from sayso.models import ModelTurn, Reply, ToolCall, Usage
from sayso.testing import call
from tests.support.bank import outcomes, results

MAY_REPEAT = "rules: [{tool: system_schedule_task, decision: allow}]"
AGAIN = call("system_schedule_task", message="Again.", schedule={"run_at": "2027-03-01 10:07Z"})
"""For the time at which the office opens."""


def does_as_told(prompt):
    """Each message is a tool's name and its arguments."""
    if isinstance(last := prompt.history[-1], ModelTurn):
        return last.results[0].content
    name, args = json.loads(last.text) if last.text.startswith("[") else (None, None)
    return call(name, **args) if name else f"Doing: {last.text}"


def tell(office, name, *, state=None, shadow=False, **args):
    session = office.harness.send(json.dumps([f"system_{name}", args]), state=state, shadow=shadow)
    return json.loads(session.text) if outcomes(session)[-1] == "ok" else session.text


def hourly(office, **options):
    return tell(office, "schedule_task", message="Look.", schedule={"every": "1h"}, **options)


@pytest.fixture
def obedient(open_office):
    return lambda rules=MAY_REPEAT, **options: open_office(*[does_as_told] * 40, rules=rules, **options)


def desk(office, call_id):
    harness = office.harness
    run = e.RunQueued(run_id="run", message="", state={}, started_by="key:app")
    ref = SessionRef(tenant="default", agent="agent", id="s")
    return SessionTasks(harness.runtime, harness.runtime.catalog.deployed, ref, "log", run, call_id)


def test_remind_me_tomorrow_at_nine(open_office, bank):
    def first(prompt):
        return "Call Bob." if prompt.history[0].text.startswith("Tell") else call("system_current_time")

    def schedule(prompt):
        now = datetime.fromisoformat(json.loads(prompt.history[-1].results[0].content)["now"])
        when = {"run_at": f"{now + timedelta(days=1):%Y-%m-%d} 09:00"}
        return call("system_schedule_task", message="Tell the user to call Bob.", schedule=when)

    office = open_office(first, schedule, "I will.", channels=[Email(to=["me@example.com"])], timezone="UTC")
    session = office.harness.send(
        "Remind me tomorrow at 9 to call Bob", state={"timezone": "Pacific/Kiritimati"}
    )
    clock = {"now": "2027-03-02T00:07:00+14:00", "weekday": "Tuesday", "timezone": "Pacific/Kiritimati"}
    assert json.loads(results(session)[0].content) == clock
    [task] = office.harness.tasks()
    assert task.description == "Once, on 2027-03-03 at 09:00 (Pacific/Kiritimati)"

    office.harness.advance("34h")
    [(_, notice)] = office.harness.notices
    assert (notice.ending.text, notice.at.isoformat()[:16]) == ("Call Bob.", "2027-03-02T19:00")
    *asked, due = bank.model.prompts
    assert {(prompt.instructions, repr(prompt.tools)) for prompt in asked} == {
        (asked[0].instructions, repr(due.tools))
    }
    assert due.instructions == f"{asked[0].instructions}\n\n{SCHEDULED_RUN_NOTE}"


def test_a_time_that_has_passed_is_refused_so_that_the_model_can_correct_it(obedient):
    office = obedient(timezone="UTC")
    said = tell(office, "schedule_task", message="Publish.", schedule={"run_at": "2026-06-05 09:00"})
    assert "schedule.run_at: that time has passed; it is now 2027-03-01T10:07" in said
    assert office.harness.tasks() == []


def test_a_run_that_reaches_its_limit_of_steps_says_so_in_its_task(open_office):
    harness = open_office(call("balance"), "Done.", max_steps=1).harness
    task = harness.schedule("Look.", run_at="2027-03-01 10:07Z")
    assert "max_steps" in harness.task(task.task_id).last_error


def test_the_agents_zone_serves_where_the_state_has_none(obedient):
    office = obedient(timezone="europe/paris")
    assert tell(office, "current_time", state={"timezone": 5})["now"] == "2027-03-01T11:07:00+01:00"


def test_with_no_zone_the_model_is_told_so_and_a_bare_time_is_refused(obedient):
    office = obedient()
    assert tell(office, "current_time")["timezone"].startswith("unknown")
    assert "ambiguous" in tell(
        office, "schedule_task", message="Go.", schedule={"run_at": "2027-03-02 09:00"}
    )
    assert office.harness.tasks() == []


def test_it_lists_checks_and_cancels_its_tasks(obedient):
    office = obedient()
    task_id = hourly(office, task_name="look")["task_id"]
    office.harness.advance("61m")
    assert [task["task_name"] for task in tell(office, "list_scheduled_tasks")["tasks"]] == ["look"]
    assert tell(office, "check_scheduled_task", task_id=task_id)["last_result"] == "Doing: Look."
    assert tell(office, "cancel_scheduled_task", task_id=task_id)["status"] == "cancelled"


def test_its_task_runs_as_whoever_started_the_run_with_their_state(obedient):
    office = obedient()
    task = office.harness.task(hourly(office, state={"user": 7})["task_id"])
    assert (task.created_by, task.state, task.source) == ("key:tester", {"user": 7}, "agent")


def test_it_reaches_neither_a_callers_task_nor_another_tenants(obedient):
    office = obedient()
    callers, mine = office.create(every="1h"), hourly(office)
    for name in ("check_scheduled_task", "cancel_scheduled_task"):
        assert "there is no task" in tell(office, name, task_id=callers["task_id"])
    assert len(tell(office, "list_scheduled_tasks")["tasks"]) == 1

    office.harness.caller = type(office.harness.caller)("tester", "other")
    assert "there is no task" in tell(office, "cancel_scheduled_task", task_id=mine["task_id"])
    assert tell(office, "list_scheduled_tasks") == {"tasks": []}


def test_a_shadow_run_makes_only_shadow_tasks_and_cancels_no_real_one(obedient):
    office = obedient()
    real, pretended = hourly(office), office.harness.task(hourly(office, shadow=True)["task_id"])
    assert (pretended.shadow, pretended.notify) == (True, False)
    assert "that task is real" in tell(office, "cancel_scheduled_task", task_id=real["task_id"], shadow=True)


def test_the_limit_counts_only_active_tasks(obedient):
    office = obedient(max_scheduled_tasks=2)
    first, _ = hourly(office), hourly(office)
    assert "the limit of 2 active tasks" in hourly(office)
    office.act(first, "cancel")
    assert hourly(office)["status"] == "scheduled"


def test_the_limit_is_exact_under_races(obedient):
    office, spec = obedient(), TaskSpec(message="Go.", schedule={"every": "1h"})

    def attempt(number):
        try:
            return bool(desk(office, f"call-{number}").schedule(spec))
        except Conflict:
            return False

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(attempt, range(60))) == len(office.harness.tasks()) == 25


def test_a_call_that_is_repeated_after_a_crash_makes_one_task(obedient):
    office, spec = obedient(), TaskSpec(message="Go.", schedule={"every": "1h"})
    assert desk(office, "call").schedule(spec) == desk(office, "call").schedule(spec)
    assert len(office.harness.tasks()) == 1


def test_a_repeated_call_does_not_bring_back_a_task_that_was_deleted_meanwhile(obedient):
    office, spec = obedient(), TaskSpec(message="Go.", schedule={"every": "1h"})
    harness, made = office.harness, desk(office, "call").schedule(spec)
    commands.delete(harness.runtime, harness.caller, made["task_id"])
    for number in range(FINISHED_KEPT + 2):
        desk(office, "cancel").cancel(desk(office, f"other {number}").schedule(spec)["task_id"])
    harness.advance("5m")
    with pytest.raises(Conflict, match="deleted"):
        desk(office, "call").schedule(spec)
    assert made["task_id"] not in [each.task_id for each in harness.tasks()]


def test_a_run_that_schedules_itself_again_at_once_waits_a_minute_each_time(open_office):
    office = open_office(AGAIN, "Done.", rules=MAY_REPEAT, max_scheduled_tasks=1)
    office.harness.send("Go.")
    office.harness.advance("4m")
    assert sum(task.run_count for task in office.harness.tasks()) == 5


def test_self_scheduling_off_removes_the_tools(obedient, bank):
    assert "there is no tool named" in hourly(obedient(rules=None, self_scheduling=False))
    assert not [
        spec for spec in bank.model.prompts[0].tools if "schedule" in spec.name or "time" in spec.name
    ]


def test_a_reminder_skips_the_rules(obedient):
    office, when = obedient(rules="default_decision: deny"), {"run_at": "2027-03-02 09:00Z"}
    assert tell(office, "schedule_task", message="Call.", schedule=when)["status"] == "scheduled"


@pytest.mark.parametrize("schedule", [{"every": "1m"}, {"cron": "* * * * *"}])
def test_a_repeating_task_asks_by_default(obedient, schedule):
    harness = obedient(rules=None).harness
    order = ["system_schedule_task", {"message": "Look.", "schedule": schedule}]
    [request] = harness.send(json.dumps(order)).pending
    assert harness.tasks() == []
    harness.approve(request)
    assert len(harness.tasks()) == 1


def test_a_scheduled_run_makes_no_task_unasked(open_office):
    harness = open_office(AGAIN, "Done.", channels=[Email(to=["me@example.com"])]).harness
    harness.send("Go.")
    harness.advance("5m")
    assert (len(harness.tasks()), [each.tool for each in harness.pending()]) == (1, ["system_schedule_task"])


def test_a_session_reaches_only_the_tasks_that_it_made(obedient):
    office = obedient()
    mine = hourly(office)["task_id"]
    office.harness.session_id = "another-customer"
    assert tell(office, "list_scheduled_tasks") == {"tasks": []}
    for name in ("check_scheduled_task", "cancel_scheduled_task"):
        assert "there is no task" in tell(office, name, task_id=mine)
    assert office.harness.task(mine).status == "scheduled"


@pytest.mark.parametrize(
    ("options", "says"),
    [({"timezone": "PST"}, "America/Los_Angeles"), ({"max_scheduled_tasks": 0}, "from 1")],
)
def test_a_bad_option_fails_at_load(options, says):
    with pytest.raises(DefinitionError, match=says):
        Agent(instructions="", model="openai:x", **options)


@pytest.mark.parametrize(("budget", "most"), [("token_budget", 50), ("cost_budget", 0.5)])
def test_a_task_keeps_the_budget_of_the_run_that_made_it(open_office, monkeypatch, budget, most):
    monkeypatch.setattr("sayso.testing.ScriptedModel.price", lambda *args: 1)

    def spends(name, **args):
        return Reply(calls=(ToolCall(name=name, arguments=json.dumps(args)),), usage=Usage(input_tokens=60))

    def first(prompt):
        if prompt.history[0].text == "Look.":
            return spends("system_current_time")
        return spends("system_schedule_task", message="Look.", schedule={"every": "1h"})

    office = open_office(first, "Went on.", rules=MAY_REPEAT)
    assert office.harness.send("Go.", **{budget: most}).stop_reason == budget
    office.harness.advance("61m")
    [task] = office.harness.tasks()
    assert [run.stop_reason for run in task.history] == [budget]


@pytest.mark.parametrize(
    ("in_state", "in_code", "zone"),
    [("EST", "Asia/Tokyo", "Asia/Tokyo"), (None, "America/New York", "America/New_York")],
)
def test_the_zone_is_read_as_a_schedules_is(obedient, in_state, in_code, zone):
    office, state = obedient(timezone=in_code), {"timezone": in_state}
    assert tell(office, "current_time", state=state)["timezone"] == zone
    assert hourly(office, state=state)["description"].endswith(f"({zone})")


def test_the_model_is_told_of_a_reminder_that_would_reach_nobody(obedient):
    assert "no channel" in hourly(obedient())["warning"]
    assert "warning" not in hourly(obedient(), notify=False)
    assert "warning" not in hourly(obedient(channels=[Email(to=["me@example.com"])]))


def test_a_shadow_task_does_not_pass_for_a_real_one(obedient):
    office = obedient()
    hourly(office), hourly(office, shadow=True)
    assert [task.get("shadow") for task in tell(office, "list_scheduled_tasks")["tasks"]] == [None, True]


def test_its_finished_tasks_are_kept_no_longer_than_sessions(obedient):
    office = obedient()
    office.harness.runtime = replace(office.harness.runtime, retention_seconds=86400)
    tell(office, "schedule_task", message="Once.", schedule={"run_at": "2027-03-01 11:00Z"})
    later = tell(office, "schedule_task", message="Later.", schedule={"run_at": "2028-01-01 11:00Z"})
    office.create(message="A caller's.", run_at="2020-01-01 00:00Z")

    def kept_after(duration):
        office.harness._sent_to.clear()  # Its session goes too.
        office.harness.advance(duration)
        return {task.message for task in office.harness.tasks()}

    assert kept_after("24h") == {"Once.", "Later.", "A caller's."}
    assert kept_after("2h") == {"Later.", "A caller's."}
    office.act(later, "cancel")
    assert kept_after("23h") == {"Later.", "A caller's."}
    assert kept_after("2h") == {"A caller's."}


def test_the_marks_of_its_tasks_go_with_the_session(obedient):
    office = obedient()
    harness = office.harness
    harness.runtime = replace(harness.runtime, retention_seconds=3600)
    made = tell(office, "schedule_task", message="Later.", schedule={"run_at": "2028-01-01 11:00Z"})
    marks = partial(harness.runtime.store.table.range, task_marks_partition(harness._open().head.log))
    assert [each.key.sort for each in marks()] == [made["task_id"]]
    harness._sent_to.clear()
    harness.advance("3h")
    assert list(marks()) == []
