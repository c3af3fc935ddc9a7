"""An approver's edit: checked against the stored schema and judged afresh, without the agent's code."""

from sayso.core import events as e
from sayso.core.binding import judge_through
from sayso.core.conditions import FACTS_PREFIX
from sayso.core.errors import InvalidInput
from sayso.core.record import Json
from sayso.core.rules import Scope
from sayso.core.values import identical, storable
from sayso.engine.overrides import in_force
from sayso.engine.session import Session

_ONLY_A_PREVIEW_COULD_TELL = (
    "Only the tool's preview could tell whether they fall under {rule}, and it does not run when you decide. "
    "Approve the call as it is, or deny it and give the values that you want as the reason."
)


def complete(request: e.RequestOpened, edited: Json | None) -> Json | None:
    """The arguments after an edit, or None if it changes nothing. An optional one left out stays as shown."""
    if edited is None:
        return None
    schema = request.args_schema or {}
    required = schema.get("required", ())
    args = {name: value for name, value in request.args.items() if name not in required} | storable(
        edited, "edited_args"
    )
    if identical(args, request.args):
        return None
    from sayso.engine import edit_schema  # jsonschema is slow to import, and few decisions are edits.

    changed = {
        name: value
        for name, value in args.items()
        if name not in request.args or not identical(value, request.args[name])
    }
    edit_schema.check_schema(schema, args, changed)
    args = request.args | edit_schema.respelled(changed, schema, schema.get("$defs", {}))
    return None if identical(args, request.args) else args


def check(session: Session, request: e.RequestOpened, args: Json) -> None:
    """An approval under one rule must not carry a call past a stricter one.

    Only the agent's code can make a preview, so here the edit's facts are unknown. The worker has them.
    """
    runtime, ref = session.runtime, session.head.ref
    catalog, more = in_force(runtime, ref.agent).catalog, request.ability_rules
    judgement = judge_through(
        catalog.rules_with(ref.agent, more) if more else catalog.rules(ref.agent),
        Scope(ref.tenant, runtime.environment, ref.agent),
        request.chain,
        tool=request.tool,
        category=request.category,
        effect=request.effect or "external",
        args=args,
        schema=request.args_schema or {},
        state=_state_of(session, request.run_id),
    )
    if judgement.decision == "deny" or (judgement.decision == "ask" and judgement.rule != request.rule):
        hangs_on_facts = request.preview and not judgement.certain and FACTS_PREFIX in judgement.reason
        rule = f"rule '{judgement.rule}'" if judgement.rule else "the default"
        why = _ONLY_A_PREVIEW_COULD_TELL.format(rule=rule) if hangs_on_facts else judgement.reason
        raise InvalidInput(f"edited_args: this request cannot approve them. {why}")


def _state_of(session: Session, run_id: str) -> Json:
    for run in session.control.runs:
        if run.id == run_id:
            commit = next(session.read(after=run.queued_seq - 1, page=1))
            return next(event.state for event in commit.events if isinstance(event, e.RunQueued))
    return {}
