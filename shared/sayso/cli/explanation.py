"""What `sayso rules explain` prints."""

import json
from collections.abc import Iterator

from sayso.core.record import Json
from sayso.project.call_report import part_in_words, request_in_words


def in_words(report: Json) -> Iterator[str]:
    yield _row("Call", f"{report['tool']} ({report['effect']}), started by {report['started_by']}")
    yield _row("Scope", "{tenant}/{environment}/{agent}".format(**report))
    yield _row("Arguments", json.dumps(report["args"], ensure_ascii=False))
    if preview := report["preview"]:
        yield _row("Preview", preview["title"])
        yield _row("Facts", json.dumps(preview["facts"], ensure_ascii=False))
    yield ""
    for number, step in enumerate(report["rules"], 1):
        yield from _step_in_words(number, step)
    if report["decision"] == "refused":
        yield "No rule is consulted."
    elif not report["rules"]:
        yield "No rule is for this tool."
    yield ""
    yield _row("Decision", f"{report['decision']}. {report['reason']}")
    if request := report["request"]:
        yield from (_row(*each) for each in request_in_words(request))
    yield "\nA deployed stack's overrides are not consulted: try the call in its console for those."
    yield "Grants are not consulted: in a run, a remembered decision may answer an ask."


def _step_in_words(number: int, step: Json) -> Iterator[str]:
    part = part_in_words(step)
    yield f"{number}. {step['name']} ({step['decision']}{', final' * step['final']}; {step['where']}): {part}"
    if step["scope"] != "*":
        yield f"     scope {step['scope']}: {'holds' if step['in_scope'] else 'does not hold'}"
    if step["unknown_because"]:
        yield f"     {step['condition']}: cannot be evaluated, because {step['unknown_because']}"
    elif step["in_scope"] and step["condition"] != "always":
        yield f"     {step['condition']}: {'holds' if step['holds'] else 'does not hold'}"


def _row(label: str, text: str) -> str:
    return f"{label:<11} {' '.join(text.splitlines())}"  # A preview's line break must not pass for a row.
