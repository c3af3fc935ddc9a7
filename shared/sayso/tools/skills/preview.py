"""What a model would get of a skill that has not been saved."""

from collections.abc import Mapping
from typing import NamedTuple

from sayso.tools.skills.document import Skill
from sayso.tools.skills.shelf import Shelf


class SkillPreview(NamedTuple):
    index_line: str | None
    """None if the index has no room for it."""
    is_index_shortened: bool
    loaded: str


def preview(skill: Skill, arguments: str, others: Mapping[str, Skill], index_tokens: int) -> SkillPreview:
    shelf = Shelf({**others, skill.id: skill}, index_tokens)
    lines, start = shelf.index.split("\n"), f"- {skill.id}"
    own = next(
        (line for line in lines if line == start or line.startswith((f"{start}:", f"{start} ("))), None
    )
    return SkillPreview(own, not lines[-1].startswith("- "), shelf.load(skill.id, arguments))
