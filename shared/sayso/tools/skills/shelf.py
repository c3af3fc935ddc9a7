"""An agent's skills, and the two built-in tools that open them."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated

from pydantic import Field

from sayso.core.errors import NotFound
from sayso.tools.skills.document import Skill
from sayso.tools.skills.files import files_beside, read_beside
from sayso.tools.skills.index import entry, index
from sayso.tools.tool import AnyTool, Tool

READ_TOOL = "system_read_skill_file"
LISTED_FILES = 100
ARGUMENT_CHARACTERS = 50_000


class Shelf:
    def __init__(self, skills: Mapping[str, Skill], index_tokens: int) -> None:
        self.skills = dict(sorted(skills.items()))
        self.index = index(list(self.skills.values()), index_tokens)
        self.tools: list[AnyTool] = [
            Tool(self.load, name="Skill", effect="read"),
            Tool(self.read, name=READ_TOOL, effect="read"),
        ]

    def load(
        self,
        skill: Annotated[str, Field(description="Its id. A group, other words or * list skills instead.")],
        args: Annotated[str, Field(description="Its input, if any.", max_length=ARGUMENT_CHARACTERS)] = "",
    ) -> str:
        """Load a skill's instructions, to follow them."""
        if not (found := self._named(skill)):
            return "\n".join(["Load one of these by its id:", *map(entry, self._matching(skill))])
        text = found.filled_with(args)
        if found.folder and (files := files_beside(found.folder)):
            more = [f"and {len(files) - LISTED_FILES} more"] if len(files) > LISTED_FILES else []
            lines = (f"- {name}" for name in [*files[:LISTED_FILES], *more])
            return "\n".join([text, "", f"Files of {found.id}, which {READ_TOOL} opens:", *lines])
        return text

    def read(
        self,
        skill: Annotated[str, Field(description="Its id.")],
        path: Annotated[str, Field(description="From the skill's folder, such as references/fees.md.")],
    ) -> str:
        """Read a text file that comes with a skill."""
        if not (found := self._named(skill)):
            raise self._unknown(skill)
        if found.folder is None:
            raise NotFound(f"the skill has no file {path!r}")
        return read_beside(found.folder, path)

    def _named(self, name: str) -> Skill | None:
        """Skills refer to each other by their names, without knowing in which group they are."""
        if name in self.skills:
            return self.skills[name]
        wanted = name.strip().lstrip("/").casefold()
        found = [
            skill
            for skill in self.skills.values()
            if wanted in map(str.casefold, (skill.id, skill.id.rpartition("/")[2], skill.name))
        ]
        return found[0] if len(found) == 1 else None

    def _matching(self, query: str) -> list[Skill]:
        """Those with the most of its words."""
        words = query.replace("*", " ").casefold().split()
        texts = {key: entry(skill).casefold() for key, skill in self.skills.items()}
        scores = {key: sum(word in text for word in words) for key, text in texts.items()}
        best = max(scores.values())
        if words and not best:
            raise self._unknown(query)
        return [self.skills[key] for key, score in scores.items() if score == best]

    def _unknown(self, name: str) -> NotFound:
        close = get_close_matches(name, self.skills, n=1)
        hint = f"did you mean {close[0]!r}?" if close else "give the Skill tool * to list them"
        return NotFound(f"there is no skill {name!r}; {hint}")
