"""Where bars go. Every position is a percentage."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from sayso.core.frozen import frozen
from sayso.engine.timeline import Step

_THINNEST = 0.6
_ONE_PAUSE, _ALL_PAUSES = 0.25, 0.8
"""The most room that they get, as a share of the time in which something was at work."""
_BANDS = {"Under 1 min": 60, "1 to 10 min": 600, "10 min to 1 h": 3600, "1 to 24 h": 86400}


@frozen
class Bar:
    left: float
    width: float
    is_shortened: bool


def bars(steps: Sequence[Step], now: float) -> list[Bar]:
    """Work is to scale. A long pause in it is shortened, or a day's wait would leave the rest no room."""
    spans = [(step.began, max(step.began, end_of(step, now))) for step in steps]
    changes: Counter[float] = Counter()
    for step, (began, ended) in zip(steps, spans, strict=True):
        is_work = step.kind not in ("wait", "agent") and step.ended is not None
        changes[began] += is_work
        changes[ended] -= is_work
    moments, at_work, stretches = sorted(changes), 0, []
    for start, end in pairwise(moments):
        at_work += changes[start]
        stretches.append((end - start, at_work > 0))
    work = sum(length for length, is_work in stretches if is_work) or 1
    long_pauses = sum(not is_work and length > work / 20 for length, is_work in stretches)
    longest = work * min(_ONE_PAUSE, _ALL_PAUSES / (long_pauses or 1))
    drawn = [0.0]
    for length, is_work in stretches:
        drawn.append(drawn[-1] + (length if is_work else min(length, longest)))
    places, scale = dict(zip(moments, drawn, strict=False)), (100 - _THINNEST) / (drawn[-1] or 1)

    def bar(began: float, ended: float) -> Bar:
        left, length = places[began], places[ended] - places[began]
        width = max(length * scale, _THINNEST)
        return Bar(round(left * scale, 2), round(width, 2), ended - began - length > 0.001)

    return [bar(*span) for span in spans]


def end_of(step: Step, now: float) -> float:
    """A call that has yet to start takes no time."""
    return step.ended or (now if step.attempts or step.kind == "wait" else step.began)


def banded(seconds: Sequence[float]) -> dict[str, int]:
    counts = Counter(bisect_right(list(_BANDS.values()), each) for each in seconds)
    return {label: counts[place] for place, label in enumerate([*_BANDS, "Over a day"])}
