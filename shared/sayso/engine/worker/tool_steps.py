"""The steps of a lane that has calls: preview them, judge them, and start those that may run."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile
from typing import TYPE_CHECKING

from sayso.core import limits
from sayso.core.conversation import FileInfo
from sayso.core.errors import InvalidInput, OutcomeUnknown, describe, message_of
from sayso.core.policy.masking import secrets_in
from sayso.core.preview import Preview
from sayso.core.session import events as e
from sayso.core.session import transitions
from sayso.core.session.calls import BEFORE_START, Call
from sayso.core.session.draft import Draft
from sayso.core.session.lanes import Lane
from sayso.core.session.shared_thread import audience_of
from sayso.core.session.transcript import CallRecord, page
from sayso.core.values import clipped
from sayso.engine.config.watch import STARTING_SECONDS
from sayso.engine.judging.judge import Judge
from sayso.engine.judging.previews import Previews, Wanted
from sayso.engine.judging.recheck import Recheck
from sayso.engine.judging.toolset import Toolset
from sayso.engine.log.results import WholeResults
from sayso.engine.worker.context import WorkerContext
from sayso.engine.worker.jobs import Job
from sayso.tools.awaiting import is_failure
from sayso.tools.builtin import system_read_result
from sayso.tools.context import ToolContext, Waiting
from sayso.tools.delegation import Delegate
from sayso.tools.files import File
from sayso.tools.tool import AnyTool

if TYPE_CHECKING:
    from sayso.engine.deferred.waiters import Registration
    from sayso.engine.schedules.agent_tools import SessionTasks

_CAUSE_CHARACTERS = 1000

Returned = e.ToolFinished | e.ToolDeferred


class ToolSteps:
    def __init__(self, context: WorkerContext) -> None:
        self.context, self.log, self.host = context, context.log, context.host
        self.previews = Previews()
        self._effects = 0
        """The number of tools that have ended, not counting reads."""
        self._previewed_tool: Job | None = None
        self._results = WholeResults(context.session)
        self._judge = partial(Judge, context.runtime, context.session, self.previews)

    def advance(self, lane: Lane, toolset: Toolset) -> None:
        judge = self._judge(toolset, self.log.draft, self.log.transcript)
        if proposed := lane.proposed:
            if self._are_previewed(lane, judge, proposed):
                judge.judge_proposed(proposed)
            return
        first, *others = lane.runnable
        if first.phase == "started" and not self._is_repeatable(toolset, first):
            Recheck(judge).ask_what_happened(first)
            return
        unpaused = takewhile(lambda call: not self.context.pause_over(call.id), others)
        calls = self._concurrent_calls(toolset, first, unpaused)
        if self._previewed_tool in self.context.jobs.under_way and self._acts_on_facts(toolset, first):
            # Otherwise two lanes' calls could both be allowed by a fact that either of them changes.
            self.context.jobs.hold(lane.id, until=self._previewed_tool)
            return
        if self._takes_turn(toolset, first) and self.context.jobs.hold_for_turn(lane.id):
            return
        if not self._are_previewed(lane, judge, calls) or not all(map(Recheck(judge).may_start, calls)):
            return
        tools = {call.id: toolset.tools[self._name(call)] for call in judge.that_fit(calls)}
        if not tools:
            self.log.save()  # The commit has no room left for the counters.
        elif isinstance(tools[first.id], Delegate):
            holds_back = toolset.agent.run_approved == "together"
            started = (
                e.ChildStarted(call_id=i, chain=(*toolset.chain, t.name), holds_back=holds_back)
                for i, t in tools.items()
            )
            self.log.draft.add(*(charges := judge.charges(tools)), *started)
            if charges:  # No sub-agent may begin before its charge is in.
                self.log.save()
        elif self.context.fits(max(tool.timeout_seconds for tool in tools.values())):
            self._run(lane, judge, tools)

    def _concurrent_calls(self, toolset: Toolset, first: Call, others: Iterable[Call]) -> list[Call]:
        """Return the calls to start with `first`. Consecutive reads run at once, as do sub-agents."""

        def is_read(call: Call) -> bool:
            tool = toolset.tools.get(self._name(call))
            return tool is not None and tool.effect == "read" and not call.may_have_acted

        def may_join(call: Call) -> bool:
            unpacks_a_commit = self._name(call) == system_read_result.name
            return is_read(call) and not (unpacks_a_commit or self._takes_turn(toolset, call))

        def delegates(call: Call) -> bool:
            return isinstance(toolset.tools.get(self._name(call)), Delegate)

        if delegates(first):
            return [first, *takewhile(delegates, others)]
        joining = takewhile(may_join, islice(others, limits.CONCURRENT_READS - 1))
        return [first, *joining] if is_read(first) else [first]

    def _are_previewed(self, lane: Lane, judge: Judge, calls: list[Call]) -> bool:
        """Whether all the calls have their previews. If not, start making the missing ones."""
        wanted = list(islice(judge.previews_wanted(calls), limits.CONCURRENT_READS))
        if in_turn := next((each for each in wanted if each.deps.takes_turns), None):
            if self.context.jobs.hold_for_turn(lane.id):
                return False
            wanted = [each for each in wanted if each is in_turn or not each.deps.takes_turns]
        for each in wanted if wanted and self.context.may_prepare(limits.PREVIEW_SECONDS) else ():
            make = each.work(self._tool_context(judge, each.call_id))
            deadline = self.host.now() + limits.PREVIEW_SECONDS
            keep = partial(self._keep_preview, each, self._effects)
            self.context.jobs.start(lane.id, "preparation", make, deadline, keep, each.deps)
        return not wanted

    def _keep_preview(self, wanted: Wanted, effects_before: int, job: Future[Preview]) -> None:
        """Keep the preview, unless another lane's tool acted while it was being made."""
        if effects_before == self._effects:
            self.previews.keep(wanted, job)

    def _takes_turn(self, toolset: Toolset, call: Call) -> bool:
        tool = toolset.tools.get(self._name(call))
        return tool is not None and toolset.deps_of(tool).takes_turns

    def _acts_on_facts(self, toolset: Toolset, call: Call) -> bool:
        tool = toolset.tools.get(self._name(call))
        return tool is not None and tool.previewer is not None and tool.effect != "read"

    def _run(self, lane: Lane, judge: Judge, tools: dict[str, AnyTool]) -> None:
        starts = [
            e.ToolStarted(call_id=call_id, attempt=self._attempt(tool)) for call_id, tool in tools.items()
        ]
        before = [call for call in self.log.draft.run.calls if call.id in tools]
        self.log.draft.add(*(charges := judge.charges(tools)), *starts)
        if not self.log.save():
            if charges:  # A busy counter must not hold up earlier results, or the lease's renewal.
                self.log.save()
            return
        self.log.renew_lease()  # The commit may have been slow, and somebody else may have taken over since.
        if not self.log.holds_lease or self._is_overtaken(before, charges):
            return
        for start in starts:
            tool = tools[start.call_id]
            if start.attempt.read:
                self.context.note_read(start.call_id)
            story = self.log.transcript.calls[start.call_id]
            if len(story.started_at) > 1:  # An earlier attempt may have deferred.
                self.context.note_open_to_outside(start.call_id)
            record = partial(self._record, start, tool.timeout_seconds)
            work = self._work(judge, tool, start)
            if trace := self.context.trace:
                work = trace.tool_call(story, start.attempt, work)
            deps, deadline = judge.toolset.deps_of(tool), start.attempt.deadline
            job = self.context.jobs.start(lane.id, "tool", work, deadline, record, deps)
            if tool.previewer and not start.attempt.read:
                self._previewed_tool = job

    def _is_overtaken(self, calls: list[Call], charged: list[e.LimitCharged]) -> bool:
        """The last check for pauses. If one has come, or they cannot be read, take the starts back."""
        if self.context.look_again(STARTING_SECONDS) and not any(
            self.context.pause_over(call.id) for call in calls
        ):
            return False
        charges = {each.call_id: each.charges for each in charged}
        for call in calls:
            self.log.record(partial(_record_withheld, self.log.worker, call, charges.get(call.id, ())))
        self.log.save()
        return True

    def _work(self, judge: Judge, tool: AnyTool, start: e.ToolStarted) -> Callable[[], Returned]:
        call_id, toolset = start.call_id, judge.toolset
        record = self.log.transcript.calls[call_id]
        args = record.args
        secret_names: set[str] = set()
        registration = partial(self._registration, toolset, record, start, secret_names)
        waiting = Waiting(lambda: registration().callback_url())
        files: list[FileInfo] = []
        preview = self.previews.of(call_id)[1]
        tool_context = replace(
            self._tool_context(judge, call_id),
            secret_arguments=frozenset(secrets_in(args, tool.arguments.schema)),
            waiting=waiting,
            secret_names=secret_names,
            facts=deepcopy(preview.real_facts) if isinstance(preview, Preview) else {},
        )
        tool_context = replace(tool_context, keep_file=partial(self._keep_file, tool_context.hide, files))

        def run() -> Returned:
            began, by = self.host.now(), None
            outcome: e.Outcome
            try:
                outcome, content = "ok", toolset.deps_of(tool).run(partial(tool.run, args), tool_context)
                if waiting.seconds:
                    deferred = e.ToolDeferred(
                        call_id=call_id,
                        tool=tool.name,
                        key=waiting.key,
                        until=self.host.now() + waiting.seconds,
                        holds_back=toolset.agent.run_approved == "together",
                    )
                    if (early := registration().wait(deferred)) is None:
                        return deferred.but(key=waiting.key and tool_context.hide(waiting.key))
                    outcome, content, by = early.outcome, early.content, early.by
            except BaseException as error:
                if not is_failure(error):
                    raise
                if isinstance(error, OutcomeUnknown) and tool.effect != "read":
                    raise OutcomeUnknown(tool_context.hide(message_of(error))) from None
                outcome, content = "error", describe(error)
            content = tool_context.hide(content)
            duration_ms = round((self.host.now() - began) * 1000)
            result = e.ToolFinished(
                call_id=call_id,
                outcome=outcome,
                content=content,
                duration_ms=duration_ms,
                by=by,
                files=tuple(files),
            )
            return result if tool is system_read_result else result.cut_at(toolset.agent.result_characters)

        return run

    def _keep_file(self, hide: Callable[[str], str], kept: list[FileInfo], file: File) -> str:
        # Imported late to keep the cold start short: few tools return files.
        from sayso.engine.worker.tool_files import keep

        return keep(self.context.session, hide, kept, file)

    def _registration(
        self, toolset: Toolset, record: CallRecord, start: e.ToolStarted, secret_names: set[str]
    ) -> "Registration":
        # Imported late to keep the cold start short: few tools defer.
        from sayso.engine.deferred.waiters import Registration

        self.context.note_open_to_outside(start.call_id)
        runtime, head = self.context.runtime, self.context.session.head
        return Registration(runtime, head, record, start, toolset.agent.result_characters, secret_names)

    def _record(self, start: e.ToolStarted, seconds: float, job: Future[Returned]) -> None:
        self.previews.forget()
        self._effects += not start.attempt.read
        if job.done() and not isinstance(job.exception(), OutcomeUnknown):
            self.log.record(partial(self._record_result, start.attempt, job.result()))
        else:
            cause = clipped(str(job.exception()), _CAUSE_CHARACTERS) if job.done() else None
            self.log.record(partial(_record_time_out, start, seconds, cause))
            self.context.is_handing_over = True

    def _record_result(self, attempt: e.Attempt, result: Returned, draft: Draft) -> None:
        """Add the result to the draft, unless a write whose reply was lost has already saved it."""
        record = self.log.transcript.calls.get(result.call_id)
        [as_kept] = e.excerpts([result])
        if record and record.attempt == attempt and as_kept in (record.result, record.deferred):
            return
        if isinstance(result, e.ToolDeferred):
            transitions.record_deferral(draft, attempt, result)
        elif not (record and result.by and record.standing_of(result)):  # Its sender may have repeated it.
            transitions.record_result(draft, attempt, result, record.released if record else ())

    def _tool_context(self, judge: Judge, call_id: str) -> ToolContext:
        record = self.log.transcript.calls[call_id]
        if self.context.trace:
            self.context.trace.conceal_arguments([record])
        return replace(
            judge.context(call_id),
            approved_by=record.approved_by,
            payload=deepcopy(record.approval.payload) if record.approval else None,
            tasks=partial(self._tasks, record.run, call_id),
            read_result=partial(
                self._read_result, record.run, record.lane, judge.toolset.agent.result_characters
            ),
        )

    def _tasks(self, queued: e.RunQueued, call_id: str) -> "SessionTasks":
        # Imported late to keep the cold start short: few runs need the code for tasks.
        from sayso.engine.schedules.agent_tools import SessionTasks

        context = self.context
        return SessionTasks(
            context.runtime, context.agent, context.ref, context.session.head.log, queued, call_id
        )

    def _read_result(
        self, run: e.RunQueued, lane: str | None, characters: int, call_id: str, offset: int
    ) -> str:
        """Return a page of one of this lane's results.

        It is read from the log, because the result may be older than the latest summary.
        """
        result = self._results.find(call_id) if e.lane_of_call(call_id) == lane else None
        if result is None or not self._is_for(run, call_id):
            raise InvalidInput(f"there is no result {call_id!r}")
        return page(result, offset, characters)

    def _is_for(self, run: e.RunQueued, call_id: str) -> bool:
        """In a chat thread, another requester's result is not found."""
        run_id = call_id.partition("-")[0]
        if run.reply_to is None or run_id == run.run_id:
            return True
        events = self.context.session.events_newest_first()
        made_by = next(each for each in events if isinstance(each, e.RunQueued) and each.run_id == run_id)
        return audience_of(made_by) == audience_of(run)

    def _attempt(self, tool: AnyTool) -> e.Attempt:
        deadline = self.host.now() + tool.timeout_seconds
        read = tool.effect == "read"
        return e.Attempt(worker=self.log.worker, deadline=deadline, read=read, idempotent=tool.idempotent)

    def _name(self, call: Call) -> str:
        return self.log.transcript.calls[call.id].proposed.name

    def _is_repeatable(self, toolset: Toolset, call: Call) -> bool:
        """Whether an interrupted call may be repeated without asking.

        Its tool must have been idempotent when it started and still be, and it must not keep timing out.
        """
        if call.timed_out and call.attempts >= limits.UNASKED_ATTEMPTS:
            return False
        tool = toolset.tools.get(self._name(call))
        return bool(call.attempt and call.attempt.idempotent and tool and tool.idempotent)


def _record_withheld(worker: str, before: Call, charges: e.Charges, draft: Draft) -> None:
    call = draft.run.call(before.id) if draft.control.is_leased_to(worker) else None
    if call and call.attempt != before.attempt:
        draft.add(e.ToolWithheld(call_id=call.id, **{name: getattr(before, name) for name in BEFORE_START}))
        if charges:  # The pause may outlast a limit's window, so the call is judged afresh.
            draft.add(e.LimitReleased(call_id=call.id, charges=charges))


def _record_time_out(start: e.ToolStarted, seconds: float, cause: str | None, draft: Draft) -> None:
    if start.attempt.read:
        result = e.ToolFinished(
            call_id=start.call_id, outcome="error", content=f"Timed out after {seconds:g} s."
        )
        transitions.record_result(draft, start.attempt, result)
        return
    just_gave_the_lease_up = any(isinstance(event, e.ToolTimedOut) for event in draft.events)
    if draft.control.is_leased_to(start.attempt.worker) or just_gave_the_lease_up:
        draft.add(e.ToolTimedOut(call_id=start.call_id, cause=cause))
