"""The promises as they apply to grants. What one covers is worked out from what its giver asked for."""

from collections import Counter
from decimal import Decimal

from sayso.engine.grants import StoredGrant
from tests.simulation.policies import CATEGORIES, SHARED_LINK, person_behind
from tests.simulation.world import MOST_SKEW_SECONDS, require


def grants_cover_only_what_was_given(logs, approvers, deployment):
    given = {}
    for entry in logs.by_type["request.settled"]:
        wish = entry.event.by and approvers.sent[entry.event.reason][0].remember
        require(
            bool(wish) == bool(entry.event.grant), "4: a plain decision made a grant, or a grant was lost"
        )
        if wish:
            given[entry.event.grant.id] = entry, wish

    used = Counter()
    for use in logs.by_type["tool.judged"]:
        if grant := use.event.grant:
            used[grant.id] += 1
            gift, wish = given[grant.id]
            require(used[grant.id] <= (wish.uses or used[grant.id]), "4: a grant was used too often")
            _is_covered(logs, use, gift, wish)
            _is_not_revoked(logs, use, gift, approvers.people.revoked)
            narrowings = [name for name, value in wish if value and name != "scope"]
            elsewhere = ["another session"] * (use.log != gift.log)
            deployment.world.seen.update(
                f"grant used: {what}" for what in [wish.scope, use.event.decision, *narrowings, *elsewhere]
            )

    for grant_id, (gift, wish) in given.items():
        stored = deployment.stored(StoredGrant, f"grant/{grant_id}")
        is_purged = wish.scope == "session" and gift.log in logs.deleted
        require((stored is None) == is_purged, "3: a grant was lost, or outlived its session")
        if stored:
            require(stored.used == used[grant_id], "5: a grant's count of uses is not the logs'")
            require(stored.revoked_at or grant_id not in approvers.people.revoked, "3: a revocation was lost")


def _is_covered(logs, use, gift, wish):
    opened, by = logs.opened[gift.event.request_id], gift.event.by
    run, its_run = logs.run_of(use.event.call_id), logs.run_of(gift.event.call_id)
    require(run.tenant == its_run.tenant, "7: a grant was used for another tenant")
    require(wish.scope == "always" or use.log == gift.log, "4: a grant was used outside its session")
    is_same_chain = logs.chain_of(use.event.call_id) == logs.chain_of(gift.event.call_id)
    require(is_same_chain, "4: a grant passed from one agent to another")
    require(gift.order <= use.order, "4: a grant was used before it was given")

    policy, its_policy = logs.policy(use), logs.policy(opened)
    require((policy.name, policy.above) == (its_policy.name, its_policy.above), "4: a grant left its rule")
    allows = gift.event.status == "approved"
    require(use.event.decision == ("allow" if allows else "deny"), "4: a grant was turned around")
    could_alone = policy.quorum == 1 and policy.gives_a_say(by, run.starter, approving=allows)
    require(could_alone and by != SHARED_LINK, "4: a grant did more than its giver could")

    tool, its_tool = logs.proposed[use.event.call_id], opened.event.tool
    is_alike = tool == its_tool or (wish.category and CATEGORIES.get(tool) == CATEGORIES[its_tool])
    require(is_alike, "4: a grant was used for another tool")
    principal = its_run.starter if wish.principal is True else wish.principal
    require(principal in (False, run.starter, person_behind(run.starter)), "4: a grant served somebody else")

    args, its_args = typed(use.event.args), typed(gift.event.edited_args or opened.event.args)
    if isinstance(wish.args, bool):
        are_covered = not wish.args or args == its_args
    else:
        fixed = typed(wish.args) if isinstance(wish.args, dict) else its_args
        are_covered = all(args[name] == fixed[name] for name in wish.args)
    require(are_covered, "4: a grant was used for other arguments")

    # A worker judges after it has seen the commit before, and may be frozen until it writes its own.
    age = use.previous.at - gift.at - 2 * MOST_SKEW_SECONDS
    require(not wish.expires_in or age < wish.expires_in, "4: a grant was used after it had expired")


def _is_not_revoked(logs, use, gift, revoked):
    never, call_id = float("inf"), use.event.call_id
    require(use.order < revoked.get(gift.event.grant.id, never), "4: a revoked grant was used")
    acknowledged = min(revoked.get(gift.event.grant.id, never), revoked.get(gift.event.by, never))
    starts = logs.of_call(call_id, "tool.started") if use is logs.of_call(call_id, "tool.judged")[-1] else []
    # By its start, a deployment may have brought a rule that allows the call without any grant.
    starts = [start for start in starts if logs.policy(use, start.writer.release).decision != "allow"]
    for step in [use, *starts]:
        require(step.previous.order < acknowledged, "4: a worker relied on a grant that was revoked by then")


def typed(args):
    return {name: Decimal(str(value)) if name == "amount" else value for name, value in args.items()}
