"""What an agent has been spending, and how long people take over its requests, from bounded reads."""

from datetime import UTC, date, datetime, timedelta

from sayso.core.conversation import Usage
from sayso.core.frozen import frozen
from sayso.engine import records, usage
from sayso.engine.paging import page_of
from sayso.engine.runtime import Runtime

DAYS = 14
UNSUMMED_RUNS = 100
DECISIONS = 50


@frozen
class Day:
    day: date
    runs: int
    usage: Usage
    is_whole: bool
    """If not, it may have had more."""


def tokens_by_day(runtime: Runtime, tenant: str, agent: str, *, in_full: bool = False) -> list[Day]:
    """Oldest first."""
    now = runtime.host.now()
    days = [datetime.fromtimestamp(now, UTC).date() - timedelta(back) for back in reversed(range(DAYS))]
    most = None if in_full else UNSUMMED_RUNS
    lines, unread = usage.spending(runtime, tenant, [agent], days[0], days[-1], most)
    found = {line.day: (line.runs, line.usage) for line in lines}

    def of(day: date) -> Day:
        runs, used = found.get(day.isoformat(), (0, Usage()))
        is_cut = most is not None and runs >= most and usage.is_unsummed(day, now)
        return Day(day, runs, used, not is_cut and day < (unread or date.max))

    return [of(day) for day in days]


def seconds_to_decide(runtime: Runtime, tenant: str, agent: str) -> list[float]:
    """Of the latest requests that a person settled."""
    lists = [records.request_list(tenant, agent, status) for status in ("approved", "denied", "answered")]
    page = page_of(runtime.store, records.StoredRequest, lists, None, DECISIONS, newest_first=True)
    return [
        each.settled_at - each.opened_at
        for _, each in page.entries
        if each.settled_at and each.settled and each.settled.by
    ]
