"""The implementation of the built-in scheduling tools.

One item, a `TaskIndex`, lists the tasks that an agent has created in a tenant. A new task is written together
with that item, on condition that the item is unchanged. So the limit on tasks holds however many runs
schedule at once. The same write leaves a mark that lasts as long as the session's log, so a call that is
repeated after a crash cannot bring back a task that somebody has deleted.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Final

from sayso.core.errors import Conflict, InvalidInput, NotFound
from sayso.core.people import is_personal
from sayso.core.record import Json, Record
from sayso.core.schedule import calendar
from sayso.core.schedule.task import TaskSpec
from sayso.core.schedule.timetable import read_timezone
from sayso.core.session import events as e
from sayso.core.values import clipped
from sayso.engine.log.records import SessionRef, task_marks_partition
from sayso.engine.ports import Item, Key, Put
from sayso.engine.retrying import with_retries
from sayso.engine.runtime import Runtime
from sayso.engine.schedules.commands import change, load_task, save
from sayso.engine.schedules.records import StoredTask, task_id_from, task_key
from sayso.engine.schedules.views import task_view

if TYPE_CHECKING:
    from sayso.agent.agent import Agent

FINISHED_KEPT = 10
CHAIN_SECONDS = 60
"""A task created by a scheduled run waits at least this long, so that runs cannot chain at full speed."""
PAST_SECONDS = 300
"""How far in the past a one-off time may be, since "in a minute" can pass while the model writes."""

_NOTIFIED: Final = ("run_finish", "approval", "question")
_SUMMARY_FIELDS = {"task_id", "task_name", "description", "status", "next_run_at", "run_count"}


class TaskIndex(Record):
    task_ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class SessionTasks:
    runtime: Runtime
    agent: "Agent"
    ref: SessionRef
    log: str
    run: e.RunQueued
    call_id: str

    def clock(self) -> Json:
        zone = self._timezone
        now = datetime.fromtimestamp(int(self.runtime.host.now()), calendar.zone_of(zone))
        return {"now": now.isoformat(), "weekday": f"{now:%A}", "timezone": zone or "unknown; ask the user"}

    def schedule(self, spec: TaskSpec) -> Json:
        run, now, when = self.run, self.runtime.host.now(), spec.schedule
        when = when.but(timezone=(when.timezone or "").strip() or self._timezone)
        spec = spec.but(
            schedule=when, state=run.state, shadow=run.shadow, notify=spec.notify and not run.shadow
        )
        spec = spec.but(on_behalf_of=run.on_behalf_of, labels=run.labels or None)
        origin = {"tenant": self.ref.tenant, "agent": self.ref.agent, "by": run.started_by}
        task = StoredTask.new(task_id_from(self.call_id), spec, now, source="agent", **origin)
        task = task.but(owner=self._owner, role_names=run.role_names)
        task = task.but(token_budget=run.token_budget, cost_budget=run.cost_budget)
        if run.task and task.next_run_at:
            task = task.but(next_run_at=max(task.next_run_at, int(now) + CHAIN_SECONDS))
        made = self._summary(with_retries(self.runtime, partial(self._add, task)))
        if spec.notify and not any(self.agent.destinations(each, self.ref.tenant) for each in _NOTIFIED):
            made["warning"] = "You have no channel, so your reply will be kept but sent to nobody."
        return made

    def list(self) -> Json:
        return {"tasks": [self._summary(task) for task in self._read_index()[1] if self._is_own(task)]}

    def check(self, task_id: str) -> Json:
        task = self._require_own(load_task(self.runtime, self.ref.tenant, task_id))
        outcome = {"last_result": task.last_result, "last_error": task.last_error}
        return self._summary(task) | {"message": task.spec.message} | outcome

    def cancel(self, task_id: str) -> Json:
        def cancelled(task: StoredTask) -> StoredTask:
            if self._require_own(task).spec.shadow < self.run.shadow:
                raise Conflict("not cancelled: this is a shadow run, and that task is real")
            return task.cancelled()

        return self._summary(
            with_retries(self.runtime, partial(change, self.runtime, self.ref.tenant, task_id, cancelled))
        )

    def _add(self, task: StoredTask) -> StoredTask:
        """Save the task and add it to the index. Raise `Conflict` if the agent has too many tasks."""
        runtime, own_task = self.runtime, self.run.task and self.run.task.id
        mark = runtime.store.pack(Key(task_marks_partition(self.log), task.id), Record())
        while True:
            item, listed = self._read_index()
            if made_before := runtime.store.get(StoredTask, task.key):
                return made_before
            if runtime.store.table.get(mark.key):
                raise Conflict("the task was made, but somebody has deleted it since")
            self._refuse_past(task.timetable.run_at)  # Not earlier: a repeated call must find its task.
            unfinished = [
                each.id
                for each in listed
                if each.state in ("scheduled", "paused") or (each.active and each.id != own_task)
            ]
            if len(unfinished) >= self.agent.max_scheduled_tasks:
                raise Conflict(
                    f"the limit of {self.agent.max_scheduled_tasks} active tasks is reached, "
                    "counting those of other conversations; cancel one first"
                )
            kept = {*unfinished, *[each.id for each in listed if each.id not in unfinished][-FINISHED_KEPT:]}
            index = TaskIndex(task_ids=(*(each.id for each in listed if each.id in kept), task.id))
            packed = runtime.store.pack(self._index_key, index, revision=runtime.new_id())
            if save(runtime, task, [Put.replacing(item, packed), Put(mark)]):
                return task

    def _refuse_past(self, run_at: float | None) -> None:
        """Refuse a time that has passed. Models guess the date, and the task would run at once."""
        if run_at is not None and run_at < self.runtime.host.now() - PAST_SECONDS:
            raise InvalidInput(f"schedule.run_at: that time has passed; it is now {self.clock()['now']}")

    def _read_index(self) -> tuple[Item | None, Sequence[StoredTask]]:
        store = self.runtime.store
        item = store.table.get(self._index_key)
        keys = [task_key(each) for each in (store.unpack(TaskIndex, item).task_ids if item else ())]
        return item, [task for task in store.get_many(StoredTask, keys) if not task.deleted]

    def _require_own(self, task: StoredTask) -> StoredTask:
        if not self._is_own(task):
            raise NotFound(f"task_id: there is no task {task.id!r}")
        return task

    def _is_own(self, task: StoredTask) -> bool:
        """Whether this run may see the task: a person's in any of their sessions, and a key's in just one."""
        if (task.agent, task.source) != (self.ref.agent, "agent"):
            return False
        if is_personal(task.requester) or is_personal(self.run.requester):
            person = self.runtime.catalog.rules(self.ref.agent).people.behind(self.run.requester)
            return is_personal(self.run.requester) and task.requester in filter(
                is_personal, person.identities
            )
        return (task.owner or task.key.partition) == self._owner

    @property
    def _owner(self) -> str:
        """The session's id or, since each scheduled run is a new session, its task's owner or key."""
        task = self.run.task
        return self.ref.id if task is None else task.owner or task_key(task.id).partition

    def _summary(self, task: StoredTask) -> Json:
        shown = _SUMMARY_FIELDS | {"shadow"} if task.spec.shadow else _SUMMARY_FIELDS
        summary = task_view(self.runtime, task).model_dump(mode="json", include=shown)
        return summary | {"message": clipped(task.spec.message, 200)}

    @property
    def _index_key(self) -> Key:
        return Key(f"task/roster/{self.ref.tenant}/{self.ref.agent}")

    @property
    def _timezone(self) -> str | None:
        """The zone in the run's `state`, or else the agent's.

        `state` may use the key `timezone` for something else, so an invalid zone is ignored.
        """
        for name in (self.run.state.get("timezone"), self.agent.timezone):
            if isinstance(name, str):
                with suppress(ValueError):
                    return read_timezone(clipped(name.strip(), 100))
        return None
