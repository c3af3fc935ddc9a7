"""What `sayso doctor` says of one agent's or sub-agent's abilities and skills."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from sayso.agent import Agent
from sayso.project.catalog import skill_folders
from sayso.tools.builtin import ASK_USER
from sayso.tools.skills.files import belongs_to
from sayso.tools.skills.finding import load_skills, skill_files
from sayso.tools.source import ToolSource

_OWN = "the agent"


def clashes(agent: Agent) -> list[str]:
    return [*_tool_clashes(agent), *_skill_clashes(agent)]


def stray_skills(agent_folder: Path) -> Iterator[str]:
    """Markdown under `skills` that no model will ever see."""
    for folder in skill_folders(agent_folder):
        homes = [path.parent for path in skill_files(folder)]
        for path in sorted(folder.rglob("*.[mM][dD]*")):
            is_in_a_skill = any(map(path.is_relative_to, homes))
            if belongs_to(folder, path) and not is_in_a_skill and path.stem.lower() != "readme":
                yield f"{path} is in no skill; a skill is a folder with a SKILL.md"


def _tool_clashes(agent: Agent) -> Iterator[str]:
    tools = [(_OWN, each) for each in agent.tools]
    lent = [(f"ability {ability.name}", each) for ability in agent.abilities for each in ability.tools]
    own_names = [*(each.name for each in agent.tools), *(each.name or "" for each in agent.subagents)]
    yield from _clashes("tool", [*((_OWN, name) for name in own_names), *((by, t.name) for by, t in lent)])

    built_in = {ASK_USER.name, *(each.name for each in agent.built_in_functions)}
    for owner, each in lent:
        if each.name in built_in and agent.tools_by_name.get(each.name) is each:
            yield f"{owner} has a tool {each.name}, which replaces the built-in one"

    used = [(by, t) for by, t in [*tools, *lent] if t in agent.sources or t in agent.tools_by_name.values()]
    sources = [(owner, each) for owner, each in used if isinstance(each, ToolSource)]
    for lender, source in sources:
        for owner, each in used:
            if owner != lender and not isinstance(each, ToolSource) and source.may_have(each.name):
                yield (
                    f"{owner} has a tool {each.name}, which wins over any of that name "
                    f"from {source.name}, a source of {lender}"
                )


def _skill_clashes(agent: Agent) -> Iterator[str]:
    own = [(_OWN, key) for key in load_skills(agent.skills or ())]
    lent = [(f"ability {ability.name}", key) for ability in agent.abilities for key in ability.skills_by_id]
    return _clashes("skill", [*own, *lent])


def _clashes(kind: str, claims: Iterable[tuple[str, str]]) -> Iterator[str]:
    """`claims` are owners and names, in order of precedence."""
    winners: dict[str, str] = {}
    for owner, name in claims:
        if (winner := winners.setdefault(name, owner)) != owner:
            yield f"{winner} and {owner} both have a {kind} {name}; that of {winner} wins"
