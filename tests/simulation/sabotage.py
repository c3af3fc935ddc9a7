"""Ways to take one safeguard out of the engine, each with the complaint that must come of it."""

from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple

from sayso.core import events, state, transitions
from sayso.core.people import Panel
from sayso.core.state import Control
from sayso.core.transcript import Transcript
from sayso.engine import (
    audit,
    firing,
    judging,
    outside,
    purse,
    session,
    setting_changes,
    shadow,
    sign_ins,
    task_desk,
    task_records,
)
from sayso.engine.ballots import Ballot
from sayso.engine.committer import Committer
from sayso.engine.errands import Errand
from sayso.engine.outside_judging import OutsideJudge
from sayso.engine.overrides import Watch
from sayso.engine.ports import Put
from sayso.engine.previews import Previews


def without_the_slot_condition(patch):
    def put(item, if_absent=False):
        return Put(item, if_absent and not item.key.partition.startswith("log/"))

    patch.setattr(session, "Put", put)


def without_the_started_mark(patch):
    save = Committer.save

    def save_unless_starting(self):
        is_starting = any(isinstance(event, events.ToolStarted) for event in self.draft.events[-1:])
        return (is_starting and self._host.now() < self.renew_at) or save(self)

    patch.setattr(Committer, "save", save_unless_starting)


def without_the_lease_check(patch):
    patch.setattr(Control, "is_leased_to", lambda self, worker: self.lease is not None)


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
    patch.setattr(Ballot, "is_from_voter_of", lambda self, vote: vote.by == self.settlement.by)


def without_the_grants_revision_check(patch):
    patch.setattr(purse, "Put", lambda item, if_revision=None: Put(item))


def without_a_keys_revocation_ending_its_grants(patch):
    patch.setattr(purse, "without_revoked_givers", lambda runtime, grants: list(grants))


def without_a_grants_narrowing(patch):
    is_covered_by = purse.Ask.is_covered_by
    wide = {"args": None, "no_other_args": False, "principal": None}
    patch.setattr(purse.Ask, "is_covered_by", lambda self, grant: is_covered_by(self, grant.but(**wide)))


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
    patch.setattr(Errand, "_progress", 0)


def without_the_audits_look_back(patch):
    patch.setattr(audit, "SHIFT_SECONDS", -600)


def without_a_parents_rules(patch):
    judge_through = judging.judge_through

    def judge_alone(rules, scope, chain, **call):
        return judge_through(rules, replace(scope, agent=(scope.agent, *chain)[-1]), (), **call)

    patch.setattr(judging, "judge_through", judge_alone)


def without_counting_a_childs_tokens(patch):
    spending = state._spending
    patch.setattr(state, "_spending", lambda run, lane, usage: run if lane else spending(run, lane, usage))


def without_the_turns_that_a_summary_kept(patch):
    from_summary = Transcript.from_summary

    def forgetful(commits):
        transcript = from_summary(commits)
        del transcript.dialogue(None).entries[1:2]
        return transcript

    patch.setattr(Transcript, "from_summary", forgetful)


def without_the_tasks_revision_check(patch):
    patch.setattr(task_records, "Put", SimpleNamespace(over=lambda revision, item: Put(item)))


def without_the_rosters_revision_check(patch):
    patch.setattr(task_desk, "Put", SimpleNamespace(replacing=lambda earlier, item: Put(item)))


def without_removing_a_schedule(patch):
    patch.setattr(firing._Tender, "_remove_timer", lambda self, slot: None)


def without_the_due_index_behind_scheduler(patch):
    due_at = firing._Tender._due_at
    patch.setattr(
        firing._Tender,
        "_due_at",
        lambda self, task: (
            transitions.NEVER if task.timer_is_set and task.next_run_at else due_at(self, task)
        ),
    )


def without_telling_claimants_apart(patch):
    digest = outside.digest
    patch.setattr(outside, "digest", lambda *parts: digest(*parts[:1] if len(parts) == 2 else parts))


def without_judging_again_at_a_claim(patch):
    patch.setattr(OutsideJudge, "may_start", lambda self: True)


def without_the_overrides_revision_check(patch):
    patch.setattr(Put, "replacing", lambda earlier, item: Put(item))


def without_watching_for_overrides(patch):
    patch.setattr(Watch, "is_outdated", lambda self: False)


def without_waiting_for_a_settings_write(patch):
    patch.setattr(setting_changes, "_BUSY_SECONDS", -60)


def without_the_sign_ins_revision_check(patch):
    patch.setattr(sign_ins, "Put", SimpleNamespace(replacing=lambda earlier, item: Put(item)))


class Catch(NamedTuple):
    complaint: str
    mix: str
    seed: int
    """One that has caught it. A change to the engine can spoil that, and the test then searches on."""


SABOTAGES = {
    without_the_slot_condition: Catch(r"^\d", "", 1),
    without_the_started_mark: Catch(r"^2", "", 3),
    without_the_lease_check: Catch(r"^\d", "", 1),
    without_the_list_of_approvers: Catch("without a say", "", 6),
    without_excluding_the_starter: Catch("without a say", "", 5),
    without_counting_a_person_once: Catch("counted twice", "", 38),
    without_the_grants_revision_check: Catch("used too often|count of uses|revo", "grants", 59),
    without_a_keys_revocation_ending_its_grants: Catch("revoked by then", "grants", 13),
    without_a_grants_narrowing: Catch("other arguments|somebody else", "grants", 3),
    without_a_fresh_preview: Catch("fresh preview", "grants", 10),
    without_waking_for_reminders: Catch("late, or never", "", 5),
    without_holding_back_shadow_calls: Catch("shadow run reached outside", "", 16),
    without_redrawing_a_card_for_progress: Catch("out of date", "", 163),
    without_the_audits_look_back: Catch("gap or a repeat", "", 10),
    without_a_parents_rules: Catch("against the rules|without leave", "children", 11),
    without_counting_a_childs_tokens: Catch("usage is not", "children", 1),
    without_the_turns_that_a_summary_kept: Catch("prompt is not the log", "compaction", 1),
    without_the_tasks_revision_check: Catch(
        "two runs|two active runs|count of runs|after it was", "tasks", 14
    ),
    without_the_rosters_revision_check: Catch("limit of tasks", "tasks own_tasks", 46),
    without_removing_a_schedule: Catch("outlived its task", "tasks", 1),
    without_the_due_index_behind_scheduler: Catch("neither fired nor skipped|never settled", "tasks", 65),
    without_the_overrides_revision_check: Catch("had not seen", "overrides", 1),
    without_watching_for_overrides: Catch("override forbade", "overrides", 143),
    without_waiting_for_a_settings_write: Catch("overwrote a later one", "console", 17),
    without_the_sign_ins_revision_check: Catch("after its sign-out", "console", 4),
    without_telling_claimants_apart: Catch("two claimants", "outside", 0),
    without_judging_again_at_a_claim: Catch(
        "against the rules|without leave|past another rule", "outside", 15
    ),
}
