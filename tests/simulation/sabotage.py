"""Ways to take one safeguard out of the engine, each with the complaint that must come of it."""

from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace
from typing import NamedTuple

from sayso.core import limits
from sayso.core.policy import approval, call_limits, grants, panel
from sayso.core.policy.approvers import Parties
from sayso.core.policy.call import Call
from sayso.core.policy.panel import Panel, Voter
from sayso.core.session import events, shared_thread, side_talk, state, transitions
from sayso.core.session.state import Control, Run
from sayso.core.session.transcript import Transcript
from sayso.engine import shards
from sayso.engine.access import revocations, sign_ins
from sayso.engine.approvals import recount, refusals, validate
from sayso.engine.audit import archive, erasure, remnants, stretches
from sayso.engine.config import secret_changes
from sayso.engine.config.watch import Watch
from sayso.engine.deferred import waiters
from sayso.engine.delivery.plan import PlannedDelivery
from sayso.engine.gateway import calls as served_calls
from sayso.engine.judging import call_limits as limit_check
from sayso.engine.judging import judge, recheck, shadow
from sayso.engine.judging.call_limits import LimitCheck
from sayso.engine.judging.judge import Judge
from sayso.engine.judging.previews import Previews
from sayso.engine.log import counters, packs, projections, uploads
from sayso.engine.log import grants as session_grants
from sayso.engine.log.records import SessionRef, Tombstone
from sayso.engine.outside import commands as outside
from sayso.engine.outside.judge import OutsideJudge
from sayso.engine.pausing import commands as pausing
from sayso.engine.pausing import runs as paused_runs
from sayso.engine.ports import Put
from sayso.engine.reports import audit
from sayso.engine.schedules import agent_tools, fire
from sayso.engine.schedules import records as task_records
from sayso.engine.threads import inbox
from sayso.engine.worker import model_steps, releasing, tool_steps
from sayso.engine.worker.committer import Committer
from sayso.engine.worker.model_attempt import ModelAttempt
from sayso.engine.worker.tool_steps import ToolSteps


def without_the_slot_condition(patch):
    is_allowed_over = Put.is_allowed_over
    patch.setattr(
        Put,
        "is_allowed_over",
        lambda put, old: put.item.key.partition[:4] == "log/" or is_allowed_over(put, old),
    )


def without_remembering_a_chat_message(patch):
    patch.setattr(inbox, "Put", lambda item, if_absent: Put(item))


def without_a_dialogue_for_each_requester(patch):
    patch.setattr(shared_thread, "audience_of", lambda run: None)


def without_hiding_a_run_from_bystanders(patch):
    patch.setattr(Run, "is_bystander", lambda run, sent: False)


def without_telling_overtaken_bystanders(patch):
    patch.setattr(transitions, "_tell_bystanders", lambda draft: None)


def without_telling_a_thread_of_a_delay(patch):
    patch.setattr(transitions, "_delay", lambda runs: None)


def without_waking_for_an_aside(patch):
    patch.setattr(transitions, "reply_due_at", lambda control: transitions.NEVER)


def without_joining_a_parked_run(patch):
    patch.setattr(Control, "joining", None)


def without_keeping_others_words_out_of_a_run(patch):
    patch.setattr(side_talk, "heeded", lambda exchanges, requester: exchanges)


def without_finding_the_same_call(patch):
    patch.setattr(served_calls, "_is_outdated_read", lambda run, now: True)


def without_marking_a_result_as_sent(patch):
    patch.setattr(served_calls, "_mark_sent", lambda *_: True)


def without_barring_the_models_key(patch):
    patch.setattr(Panel, "model_refusal", lambda self, voter: None)


def without_the_started_mark(patch):
    save = Committer.save

    def save_unless_starting(self):
        is_starting = any(isinstance(event, events.ToolStarted) for event in self.draft.events[-1:])
        return (is_starting and self._host.now() < self.renew_at) or save(self)

    patch.setattr(Committer, "save", save_unless_starting)


def without_the_lease_check(patch):
    patch.setattr(Control, "is_leased_to", lambda self, worker: self.lease is not None)


def without_saving_the_lease_before_a_preview(patch):
    patch.setattr(Committer, "is_lease_saved", True)


def without_dropping_an_overtaken_lease(patch):
    def once_more(self, lease):
        tries = [lease, lease]  # With no end to them, two workers would take it from each other for ever.
        self.record(lambda draft: tries and draft.control.run and draft.add(tries.pop()))

    patch.setattr(Committer, "take_lease", once_more)


def without_the_list_of_approvers(patch):
    refusal = Panel.refusal
    patch.setattr(
        Panel, "refusal", lambda self, *args, **how: refusal(self.but(approvers=None), *args, **how)
    )


def without_excluding_the_starter(patch):
    refusal = Panel.refusal
    patch.setattr(
        Panel, "refusal", lambda self, identity, approving: refusal(self, identity, approving=False)
    )


def without_counting_a_person_once(patch):
    void = Panel.void

    def by_identity(self, voters, revoked=()):
        first = {each.identity: place for place, each in reversed(list(enumerate(voters)))}
        return tuple(
            n for n, each in enumerate(voters) if first[each.identity] < n or void(self, [each], revoked)
        )

    patch.setattr(Panel, "void", by_identity)


def without_excluding_the_requester(patch):
    anybody = Parties.anybody
    patch.setattr(Parties, "anybody", lambda self, **how: anybody(self, **how).but(excluded_requester=None))


def without_closing_a_place_that_names_nobody(patch):
    place = Parties.place

    def open_if_empty(self, *args, **how):
        found = place(self, *args, **how)
        return found.but(approvers=found.approvers or None)

    patch.setattr(Parties, "place", open_if_empty)


def without_keeping_else_in_reserve(patch):
    place = Parties.place

    def at_once(self, needed, *args, **how):
        return place(self, replace(needed, approvers=needed.approvers + needed.otherwise), *args, **how)

    patch.setattr(Parties, "place", at_once)


def without_one_place_for_each_person(patch):
    is_met_by = Panel.is_met_by
    patch.setattr(
        Panel, "is_met_by", lambda self, by: all(is_met_by(each, by) for each in self.places or [self])
    )


def without_moving_a_voter_to_another_place(patch):
    is_met_by = Panel.is_met_by

    def first_come(self, identities):
        seats = [place for place in self.places for _ in range(place.quorum)]
        for identity in identities:
            for seat in [each for each in seats if not each.refusal(identity, approving=True)][:1]:
                seats.remove(seat)
        return not seats if self.places else is_met_by(self, identities)

    patch.setattr(Panel, "is_met_by", first_come)


def without_refusing_links_for_a_sign_in(patch):
    patch.setattr(panel, "SIGNED_IN", (*panel.SIGNED_IN, "link"))


def without_refusing_delegates_for_a_sign_in(patch):
    refusal = Panel.sign_in_refusal
    patch.setattr(Panel, "sign_in_refusal", lambda self, via, relayed_by=None: refusal(self, via))


def without_a_sign_in_ending_earlier_votes(patch):
    void = Panel.void
    patch.setattr(Panel, "void", lambda self, *args: void(self.but(sign_in=False), *args))


def without_a_sign_in_ending_earlier_grants(patch):
    approves, signed_in = grants.approves, {"via": "sign_in", "relayed_by": None}
    patch.setattr(grants, "approves", lambda grant, *rest: approves(grant.but(**signed_in), *rest))


def without_a_delegates_revocation_ending_its_votes(patch):
    patch.setattr(Voter, "rests_on", property(lambda self: {self.identity}))


def without_a_delegates_revocation_ending_its_grants(patch):
    ended = session_grants.without_revoked_givers

    def as_if_direct(runtime, stored):
        return ended(runtime, [each.but(grant=each.grant.but(relayed_by=None)) for each in stored])

    patch.setattr(session_grants, "without_revoked_givers", as_if_direct)


def without_asking_whether_a_giver_could_approve_this_call(patch):
    approves = grants.approves
    patch.setattr(grants, "approves", lambda *args: approves(*args[:-1], Panel()))


def without_tying_a_requesters_grant_to_its_starter(patch):
    patch.setattr(validate, "_trusted_starter", lambda opened, principal: "*")


def without_keeping_an_owners_denial_to_their_calls(patch):
    patch.setattr(grants, "is_asked_only_at_times", lambda identity, askings: False)


def without_the_grants_revision_check(patch):
    patch.setattr(session_grants, "Put", lambda item, if_revision=None: Put(item))


def without_a_keys_revocation_ending_its_grants(patch):
    patch.setattr(session_grants, "without_revoked_givers", lambda runtime, grants: list(grants))


def without_a_grants_narrowing(patch):
    approves, wide = grants.approves, {"args": None, "no_other_args": False, "principal": None}
    patch.setattr(grants, "approves", lambda grant, *rest: approves(grant.but(**wide), *rest))


def without_trying_denials_first(patch):
    with_grants = judge.with_grants

    def approvals_first(found, call, rules, given):
        first = with_grants(found, call, rules, [each for each in given if each.decision == "allow"])
        return first if first.grant else with_grants(found, call, rules, given)

    patch.setattr(judge, "with_grants", approvals_first)


def without_the_guard_against_repeats(patch):
    verdict = judge.verdict
    patch.setattr(judge, "verdict", lambda call, rules, repeats=(): verdict(call, rules))


def without_checking_a_grant_again_at_the_start(patch):
    with_grants = Judge.with_grants

    def as_cleared(self, case, is_starting=False):
        held = is_starting and case.verdict.decision == "ask" and case.record.judged.grant
        cleared = held and replace(case, verdict=replace(case.verdict, decision="allow", grant=held))
        return cleared or with_grants(self, case, is_starting=is_starting)

    patch.setattr(Judge, "with_grants", as_cleared)


def without_comparing_previews(patch):
    patch.setattr(approval, "shown_changes", lambda *versions: [])


def without_comparing_costs(patch):
    changes = approval.shown_changes

    def at_the_old_cost(then, now, *targets):
        return changes(then, now and now.but(estimated_cost=then.estimated_cost), *targets)

    patch.setattr(approval, "shown_changes", at_the_old_cost)


def without_counting_the_votes_again_at_the_start(patch):
    still_valid = recheck.still_valid

    def whoever_voted(*args):
        return approval.Validity(
            tuple(each for each in still_valid(*args).changes if each.kind != "approvers")
        )

    patch.setattr(recheck, "still_valid", whoever_voted)


def without_a_keys_revocation_ending_its_votes(patch):
    patch.setattr(
        recheck, "still_valid", lambda *a: approval.still_valid(*a[:4], lambda voter: False, *a[5:])
    )


def without_refusing_a_disabled_person(patch):
    patch.setattr(revocations.Revocations, "require_active", lambda self, identity: None)


def without_keeping_ended_what_a_disabling_ended(patch):
    patch.setattr(revocations.Leavers, "since", lambda self, identity, moment: None)


def without_an_approvals_expiry(patch):
    patch.setattr(approval, "has_expired", lambda *args: False)


def without_the_approvers_of_now(patch):
    patch.setattr(recount, "_changed_terms", lambda *args, **options: None)


def without_a_fresh_preview(patch):
    patch.setattr(Previews, "forget", lambda self, call_id=None: None)


def without_waking_for_reminders(patch):
    due_at = transitions.due_at

    def hours_later(control, now):
        is_waiting = control.run and control.run.status == "waiting" and not control.run.ending
        return max(due_at(control, now), now + 7000 if is_waiting else 0)

    patch.setattr(transitions, "due_at", hours_later)


def without_holding_back_shadow_calls(patch):
    patch.setattr(shadow, "holds", lambda run, tool, judgement: run.shadow and judgement.decision != "allow")


def without_redrawing_a_card_for_progress(patch):
    patch.setattr(PlannedDelivery, "_progress", 0)


def without_the_audits_look_back(patch):
    patch.setattr(audit, "LOOK_BACK_SECONDS", -600)


def without_archiving_a_deleted_log(patch):
    patch.setattr(Tombstone, "awaits_archive", False)


def without_waiting_for_late_results_to_batch(patch):
    patch.setattr(stretches.Call, "is_over", property(lambda self: self.record.result is not None))


def without_deleting_what_is_erased(patch):
    patch.setattr(erasure, "_delete", lambda runtime, ref, log: True)


def without_erasing_the_archive_last(patch):
    patch.setattr(erasure, "_await_purges", lambda runtime, found: found.but(stage="archive"))


def without_erasing_tasks_and_grants(patch):
    patch.setattr(remnants, "erase", lambda runtime, erasure, key: None)


def without_erasing_blobs(patch):
    erase = archive.erase
    patch.setattr(
        archive, "erase", lambda runtime, item, *rest: erase(runtime, replace(item, blob=None), *rest)
    )


def without_removing_unclaimed_files(patch):
    put = uploads.Unclaimed.put
    patch.setattr(uploads.Unclaimed, "put", lambda self, *where: put(self.but(folder="nothing"), *where))


def without_the_audits_retention(patch):
    patch.setattr(archive, "expire", lambda runtime: None)


def without_a_parents_rules(patch):
    scopes = Call.scopes.fget
    patch.setattr(Call, "scopes", property(lambda self: [*scopes(self)][-1:]))


def without_counting_a_childs_tokens(patch):
    counted = state._with_usage
    patch.setattr(state, "_with_usage", lambda run, lane, usage: run if lane else counted(run, lane, usage))


def without_counting_an_overtaken_call(patch):
    patch.setattr(ModelAttempt, "_count_unused", lambda *args: None)


def without_cost_budgets(patch):
    overspent = model_steps.overspent
    patch.setattr(model_steps, "overspent", lambda used, budgets: overspent(used.but(cost=0), budgets))


def without_carrying_instructions_over_a_summary(patch):
    to_carry = Transcript.to_carry
    patch.setattr(Transcript, "to_carry", lambda *args: to_carry(*args).but(instructions=None))


def without_the_replies_in_a_pack(patch):
    in_packs = packs._in_packs

    def forgetful(commit):
        kept = (each for each in commit.events if each.type != "model.replied" or each.reply.calls)
        return commit.but(events=tuple(kept))

    patch.setattr(packs, "_in_packs", lambda commits: in_packs(map(forgetful, commits)))


def without_the_turns_that_a_summary_kept(patch):
    from_summary = Transcript.from_summary

    def forgetful(commits):
        transcript = from_summary(commits)
        del transcript.dialogue(None).entries[1:2]
        return transcript

    patch.setattr(Transcript, "from_summary", forgetful)


def without_the_tasks_revision_check(patch):
    patch.setattr(task_records, "Put", SimpleNamespace(over=lambda revision, item: Put(item)))


def without_the_task_index_revision_check(patch):
    def put(item):
        return Put(item)

    put.replacing = lambda earlier, item: Put(item)
    patch.setattr(agent_tools, "Put", put)


def without_removing_a_schedule(patch):
    patch.setattr(fire._TaskProcessor, "_remove_timer", lambda self, slot: None)


def without_the_due_index_behind_scheduler(patch):
    due_at = fire._TaskProcessor._due_at
    patch.setattr(
        fire._TaskProcessor,
        "_due_at",
        lambda self, task: (
            transitions.NEVER if task.timer_is_set and task.next_run_at else due_at(self, task)
        ),
    )


def without_telling_claimants_apart(patch):
    digest = outside.digest
    patch.setattr(outside, "digest", lambda *parts: digest(*parts[:1] if len(parts) == 2 else parts))


def without_keeping_shared_sessions_apart(patch):
    patch.setattr(SessionRef, "shared_id", lambda self, run: run.shared_session and self.tenant)


def without_judging_again_at_a_claim(patch):
    patch.setattr(OutsideJudge, "may_start", lambda self: True)


def without_the_overrides_revision_check(patch):
    patch.setattr(Put, "replacing", lambda earlier, item: Put(item))


def without_watching_for_overrides(patch):
    patch.setattr(Watch, "keep_within", lambda self, seconds: None)


def without_the_last_check_for_pauses(patch):
    patch.setattr(ToolSteps, "_is_overtaken", lambda self, calls, charged: False)


def without_copying_what_was_stored_before_the_shards(patch):
    start = shards.start
    patch.setattr(shards, "start", lambda table, host, keys: start(table, host, []))


def without_reading_every_shard(patch):
    patch.setattr(shards, "_names", lambda partition, count: [partition])


def without_holding_a_claim(patch):
    patch.setattr(Watch, "now_over", lambda self, tool: [])


def without_the_pauses_revision_check(patch):
    patch.setattr(pausing, "Put", type("Put", (Put,), {"replacing": lambda earlier, item: Put(item)}))


def without_looking_again_after_a_resume(patch):
    patch.setattr(releasing, "release_if_lifted", lambda session: None)
    patch.setattr(releasing, "PASSES_AFTER_SECONDS", (0,))


def without_stopping_runs_by_their_markers(patch):
    patch.setattr(paused_runs._Search, "held", lambda self, start: iter(()))


def without_waiting_for_a_settings_write(patch):
    patch.setattr(secret_changes, "_BUSY_SECONDS", -60)


def without_the_sign_ins_revision_check(patch):
    patch.setattr(sign_ins, "Put", SimpleNamespace(replacing=lambda earlier, item: Put(item)))


def without_waiting_for_a_mended_deployment(patch):
    patch.setattr(limits, "LOAD_ATTEMPTS", 0)


def without_outlasting_a_models_outage(patch):
    patch.setattr(limits, "MODEL_ATTEMPTS", 10)


def without_the_counters_revision_check(patch):
    patch.setattr(counters, "Put", SimpleNamespace(replacing=lambda earlier, item: Put(item)))


def without_sharing_a_limit_within_a_commit(patch):
    patch.setattr(LimitCheck, "fitting", lambda self, call_ids: len(call_ids))


def without_keeping_ordinary_approvals_within_limits(patch):
    patch.setattr(approval, "_not_lifted", lambda charges, shown: [])


def without_one_counter_for_all_spellings(patch):
    patch.setattr(call_limits, "common_spelling", lambda place: place.content)


def without_refusing_negative_amounts(patch):
    amount = call_limits._amount
    patch.setattr(
        call_limits,
        "_amount",
        lambda limit, inputs: Decimal(inputs.args["amount"]) if limit.sum else amount(limit, inputs),
    )


def without_charging_a_repeat_once(patch):
    patch.setattr(limit_check, "less", lambda wanted, charged, now: wanted)


def without_releasing_a_withheld_start(patch):
    record = tool_steps._record_withheld
    patch.setattr(
        tool_steps, "_record_withheld", lambda worker, call, _, draft: record(worker, call, (), draft)
    )


def without_taking_an_early_completion(patch):
    wait = waiters.Registration.wait
    patch.setattr(waiters.Registration, "wait", lambda self, deferred: wait(self, deferred) and None)


def without_telling_attempts_apart(patch):
    record = transitions.record_result

    def for_the_latest(draft, attempt, result, released=()):
        call = draft.control.run and draft.run.call(result.call_id)
        return record(draft, call.attempt if call and result.by else attempt, result, released)

    patch.setattr(transitions, "record_result", for_the_latest)


def without_charging_a_claim(patch):
    charges = Judge.charges
    patch.setattr(Judge, "charges", lambda self, ids: [] if self.run.queued.outside else charges(self, ids))


def without_keeping_the_charge_of_a_tool_that_raised(patch):
    finish = Transcript._finish

    def releasing(self, call, result, at):
        finish(self, call, result, at)
        if call.charges and result.outcome == "error":
            self.to_release[call.id] = call

    patch.setattr(Transcript, "_finish", releasing)


def without_an_action_in_its_deeds_transaction(patch):
    actions_in = projections.actions_in

    def written_apart(runtime, *commit):
        for put in actions_in(runtime, *commit):
            runtime.store.table.write([put], "apart")
        return ()

    patch.setattr(projections, "actions_in", written_apart)


def without_remembering_a_refusal(patch):
    patch.setattr(refusals, "_REMEMBERED_SECONDS", 0)


class Catch(NamedTuple):
    complaint: str
    mix: str
    seed: int
    """One that has caught it. A change to the engine can spoil that, and the test then searches on."""


SABOTAGES = {
    without_the_slot_condition: Catch(r"^\d", "", 3),
    without_the_started_mark: Catch(r"^2", "", 3),
    without_the_lease_check: Catch(r"^\d", "", 3),
    without_saving_the_lease_before_a_preview: Catch("preview without the lease", "", 10),
    without_dropping_an_overtaken_lease: Catch("lease that another had", "", 8),
    without_the_list_of_approvers: Catch("without a say", "", 1),
    without_excluding_the_starter: Catch("without a say", "", 10),
    without_counting_a_person_once: Catch("without its quorum|no longer counted", "", 14),
    without_excluding_the_requester: Catch("without a say|without its quorum", "people", 27),
    without_closing_a_place_that_names_nobody: Catch("without a say", "people", 5),
    without_keeping_else_in_reserve: Catch("without a say", "people", 3),
    without_one_place_for_each_person: Catch("without its quorum|no longer counted", "people", 1),
    without_moving_a_voter_to_another_place: Catch("nothing came of it", "people", 1),
    without_refusing_links_for_a_sign_in: Catch("without signing in", "people", 10),
    without_refusing_delegates_for_a_sign_in: Catch("without signing in", "people", 11),
    without_a_sign_in_ending_earlier_votes: Catch("without its quorum|no longer counted", "people", 1),
    without_a_sign_in_ending_earlier_grants: Catch("more than its giver", "people grants", 297),
    without_a_delegates_revocation_ending_its_votes: Catch("no longer counted", "people", 121),
    without_a_delegates_revocation_ending_its_grants: Catch("revoked by then", "people grants", 83),
    without_asking_whether_a_giver_could_approve_this_call: Catch("more than its giver", "people grants", 8),
    without_tying_a_requesters_grant_to_its_starter: Catch("somebody else", "people grants", 93),
    without_keeping_an_owners_denial_to_their_calls: Catch("has no say in", "people grants", 1),
    without_the_grants_revision_check: Catch("used too often|count of uses|revo", "grants", 13),
    without_a_keys_revocation_ending_its_grants: Catch("revoked by then", "grants", 75),
    without_a_grants_narrowing: Catch("other arguments|somebody else", "grants", 7),
    without_trying_denials_first: Catch("denied in advance", "grants", 27),
    without_the_guard_against_repeats: Catch("repeated a call", "grants", 26),
    without_checking_a_grant_again_at_the_start: Catch("^8: .*grant", "grants", 29),
    without_comparing_previews: Catch("another preview", "grants", 19),
    without_comparing_costs: Catch("higher cost", "grants", 10),
    without_counting_the_votes_again_at_the_start: Catch("no longer counted", "", 144),
    without_a_keys_revocation_ending_its_votes: Catch("no longer counted", "", 192),
    without_refusing_a_disabled_person: Catch("while disabled", "leavers grants", 39),
    without_keeping_ended_what_a_disabling_ended: Catch("no longer counted|revoked by then", "leavers", 5),
    without_an_approvals_expiry: Catch("approval that had expired", "", 8),
    without_the_approvers_of_now: Catch("without a say|without its quorum|turned away", "", 28),
    without_a_fresh_preview: Catch("fresh preview", "grants", 10),
    without_waking_for_reminders: Catch("late, or never", "", 0),
    without_holding_back_shadow_calls: Catch("shadow run reached outside", "", 4),
    without_redrawing_a_card_for_progress: Catch("out of date", "", 41),
    without_an_action_in_its_deeds_transaction: Catch("actions are not the deeds", "grants", 6),
    without_remembering_a_refusal: Catch("recorded again", "", 14),
    without_the_audits_look_back: Catch("gap or a repeat", "", 9),
    without_taking_an_early_completion: Catch("had come early", "deferring", 6),
    without_telling_attempts_apart: Catch("result of another", "deferring", 264),
    without_archiving_a_deleted_log: Catch("gap or a repeat", "erasures", 0),
    without_waiting_for_late_results_to_batch: Catch("audit is not the log", "outside", 27),
    without_deleting_what_is_erased: Catch("erasure left content", "erasures", 0),
    without_erasing_the_archive_last: Catch("erasure left content", "erasures", 0),
    without_erasing_tasks_and_grants: Catch("erasure left a", "erasures grants tasks own_tasks", 1),
    without_removing_unclaimed_files: Catch("outlasted its session", "files retries", 0),
    without_erasing_blobs: Catch("blob was left behind", "erasures", 0),
    without_the_audits_retention: Catch("outlived its retention", "erasures expiry", 0),
    without_a_parents_rules: Catch("against the rules|nobody had approved", "children", 5),
    without_counting_an_overtaken_call: Catch("a paid answer was not counted", "children", 1),
    without_cost_budgets: Catch("a budget was overrun", "children", 7),
    without_counting_a_childs_tokens: Catch("usage is not", "children", 0),
    without_carrying_instructions_over_a_summary: Catch("computed twice", "compaction", 1),
    without_the_replies_in_a_pack: Catch("prompt is not the log", "", 1),
    without_the_turns_that_a_summary_kept: Catch("prompt is not the log", "compaction", 1),
    without_the_tasks_revision_check: Catch(
        "two runs|two active runs|count of runs|after it was", "tasks", 0
    ),
    without_the_task_index_revision_check: Catch("limit of tasks", "tasks own_tasks", 121),
    without_removing_a_schedule: Catch("outlived its task", "tasks", 2),
    without_the_due_index_behind_scheduler: Catch("neither fired nor skipped|never settled", "tasks", 43),
    without_the_overrides_revision_check: Catch("had not seen", "overrides", 14),
    without_watching_for_overrides: Catch("override forbade", "overrides", 7),
    without_the_last_check_for_pauses: Catch("long after a pause", "pauses", 6),
    without_copying_what_was_stored_before_the_shards: Catch("pause was lost", "pauses", 39),
    without_reading_every_shard: Catch("still owed", "", 7),
    without_holding_a_claim: Catch("long after a pause", "pauses outside", 12),
    without_the_pauses_revision_check: Catch("pause was lost", "pauses", 23),
    without_looking_again_after_a_resume: Catch("waited for nobody|never ended", "pauses", 43),
    without_stopping_runs_by_their_markers: Catch("left a held run", "pauses", 28),
    without_waiting_for_a_settings_write: Catch("overwrote a later one", "console", 114),
    without_the_sign_ins_revision_check: Catch("after its sign-out", "console", 37),
    without_waiting_for_a_mended_deployment: Catch("broken deployment ended", "", 28),
    without_outlasting_a_models_outage: Catch("outage ended", "", 3),
    without_the_counters_revision_check: Catch("beyond a limit|counter differs", "limits", 19),
    without_sharing_a_limit_within_a_commit: Catch("beyond a limit", "limits", 6),
    without_keeping_ordinary_approvals_within_limits: Catch("beyond a limit", "limits", 63),
    without_one_counter_for_all_spellings: Catch("beyond a limit", "limits", 80),
    without_refusing_negative_amounts: Catch("could not be counted", "limits", 7),
    without_charging_a_repeat_once: Catch("counter differs", "limits", 1),
    without_releasing_a_withheld_start: Catch("counter differs|beyond a limit", "limits pauses", 1),
    without_charging_a_claim: Catch("beyond a limit", "limits outside", 1),
    without_keeping_the_charge_of_a_tool_that_raised: Catch("may have acted was released", "limits", 1),
    without_remembering_a_chat_message: Catch("taken twice|bought two runs", "chat", 1),
    without_a_dialogue_for_each_requester: Catch("another requester's calls", "chat", 0),
    without_hiding_a_run_from_bystanders: Catch("a bystander's prompt", "chat", 0),
    without_telling_overtaken_bystanders: Catch("dropped without a word", "chat", 36),
    without_telling_a_thread_of_a_delay: Catch("not told of a pause", "chat pauses", 0),
    without_waking_for_an_aside: Catch("got no reply", "converse", 0),
    without_joining_a_parked_run: Catch("behind a parked run", "converse", 4),
    without_keeping_others_words_out_of_a_run: Catch("prompt is not the log", "converse", 1),
    without_finding_the_same_call: Catch("under way twice", "mcp", 0),
    without_marking_a_result_as_sent: Catch("stale result", "mcp", 1),
    without_barring_the_models_key: Catch("approved its own call", "mcp", 4),
    without_keeping_shared_sessions_apart: Catch("outside its session", "outside grants", 1),
    without_telling_claimants_apart: Catch("two claimants", "outside", 10),
    without_judging_again_at_a_claim: Catch(
        "against the rules|nobody had approved|fresh preview|no longer counted", "outside", 3
    ),
}
