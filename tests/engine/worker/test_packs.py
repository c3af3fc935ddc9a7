"""A worker reads a long log from packs, which are only a copy of it."""

from statistics import mean

import pytest

from benchmarks.on_sayso import crowds
from benchmarks.on_sayso.long_chats import chat_turns
from sayso.core.errors import Unavailable
from sayso.engine.audit.stretches import Batch
from sayso.engine.log import packs, records
from sayso.engine.log.session import Session
from sayso.engine.ports import Delete, Put
from sayso.testing import call
from tests.engine.audit.looking import delete, wait


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr("sayso.engine.log.session.SNAPSHOT_COMMITS", 3)
    monkeypatch.setattr(records, "LOOSE_COMMITS", 4)
    monkeypatch.setattr(packs, "FULL_BYTES", 1000)
    monkeypatch.setattr(packs, "MOST_CHARACTERS", 4000)


def packs_of(harness, log=None):
    return list(harness.runtime.store.table.range(records.pack_partition(log or harness._open().head.log)))


def prompts_of_a_chat(bank, between=lambda harness: None, **options):
    harness = bank.harness(
        *[call("balance"), "Seen.", call("pay", amount=1), "Paid.", "Hello."] * 4, **options
    )
    for turn in range(12):
        for request in harness.send(f"Turn {turn}. " * 20).pending:
            harness.approve(request)
        between(harness)
    return harness, [each.history for each in bank.model.prompts]


def test_a_late_turn_reads_and_writes_as_much_as_an_early_one(monkeypatch):
    monkeypatch.setattr(packs, "FULL_BYTES", 5000)
    spent = chat_turns(turns=64, words=10)
    assert max(spent["items"][60:]) <= max(spent["items"][19:23]) + 2 < 20
    assert mean(spent["kilobytes"][44:]) <= mean(spent["kilobytes"][20:40]) + 1


@pytest.mark.parametrize(
    ("work", "how"),
    [
        (crowds.one_by_one, {"run_approved": "as_decided"}),
        (crowds.unparking, {}),
        (crowds.step_by_step, {}),
    ],
)
def test_a_run_that_is_woken_often_reads_few_items_each_time(work, how, monkeypatch):
    monkeypatch.setattr("sayso.engine.log.session.SNAPSHOT_COMMITS", 8)
    assert work(24, **how)["items"] < 24 * 20


def test_a_worker_that_reads_packs_stores_the_same_batches_for_the_audit(bank, eager, monkeypatch):
    def batches():
        steps = [[call("pay", amount=step), call("pay", amount=step + 10)] for step in range(1, 5)]
        harness = bank.harness(*steps, "Paid.", run_approved="as_decided")
        run = harness.send("Go")
        while run.pending:
            run = harness.approve(run.pending[0])
        store, log = harness.runtime.store, harness._open().head.log
        found = (store.unpack(Batch, each) for each in store.table.range(records.batch_key(log, 1).partition))
        return bool(packs_of(harness)), [[(x.place, x.entry.args) for x in each.entries] for each in found]

    has_packs, packed = batches()
    monkeypatch.setattr(records, "LOOSE_COMMITS", 1000)
    assert (has_packs, len(packed), batches()) == (True, 4, (False, packed))


@pytest.mark.parametrize(
    "spans",
    [[(1, 9), (5, 7), (8, 20)], [(1, 4), (6, 20)], [(2, 20)], [(1, 99)], [(1, 12), (3, 5), (13, 14)]],
)
def test_packs_that_overlap_or_leave_a_gap_or_are_ahead_give_the_log(bank, eager, monkeypatch, spans):
    monkeypatch.setattr(packs.Packs, "extend", lambda self, loose: None)
    harness, _ = prompts_of_a_chat(bank)
    head, whole = harness._open().head, harness._open().history()
    for first, last in spans:
        packs.Packs(harness.runtime, head.log, 1)._write(whole[first - 1 : last])
    behind = Session(harness.runtime, head.but(control=head.control.but(seq=30)))
    assert (behind.since_summary(), harness._open().since_summary()) == (whole[:30], whole)


@pytest.mark.parametrize("options", [{}, {"context_budget": 1000}], ids=["whole", "summarised"])
def test_the_model_is_shown_the_same_as_without_packs(bank, eager, monkeypatch, options):
    harness, packed = prompts_of_a_chat(bank, **options)
    assert len(packs_of(harness)) > 1
    monkeypatch.setattr(records, "LOOSE_COMMITS", 1000)
    harness, plain = prompts_of_a_chat(bank, **options)
    assert (packs_of(harness), packed) == ([], plain)
    assert ("summarised them" in str(plain[-1])) == bool(options)


def test_a_pack_that_is_lost_or_put_back_or_not_written_changes_no_prompt(bank, eager, monkeypatch):
    def lose_the_second(harness):
        for item in packs_of(harness)[1:2]:
            harness.runtime.store.table.write([Delete(item.key)], harness.runtime.new_id())

    def put_the_first_back(harness):
        earliest.extend(packs_of(harness)[:1])
        for item in earliest[:1]:
            harness.runtime.store.table.write([Put(item)], harness.runtime.new_id())

    def refuse(self, commits):
        raise Unavailable("the table is busy")

    earliest, (_, expected) = [], prompts_of_a_chat(bank)
    assert prompts_of_a_chat(bank, lose_the_second)[1] == expected
    assert prompts_of_a_chat(bank, put_the_first_back)[1] == expected
    monkeypatch.setattr(packs.Packs, "_write", refuse)
    assert prompts_of_a_chat(bank)[1] == expected


def test_a_purge_erases_the_packs(bank, eager):
    harness, _ = prompts_of_a_chat(bank)
    assert packs_of(harness, log := harness._open().head.log)
    delete(harness)
    wait(harness)
    assert packs_of(harness, log) == []
