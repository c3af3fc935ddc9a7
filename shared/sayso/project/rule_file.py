"""Finding and loading an agent's rule file, and the people that all agents share."""

from dataclasses import replace
from pathlib import Path

from sayso.core.errors import DefinitionError
from sayso.core.people import People
from sayso.core.rules import Rules

_RULE_FILES = ("rules.yml", "rules.yaml", "actauth.yml", "actauth.yaml")
_PEOPLE_FILES = ("people.yml", "people.yaml")


def parse_rules(text: str | bytes, source: str = "rules.yml", people: People | None = None) -> Rules:
    # Imported here so that an agent without rules does not pay for PyYAML at every cold start.
    from sayso.project.rule_syntax import read_rules
    from sayso.project.yaml_file import read_yaml

    return replace(read_rules(read_yaml(text, source), people or People()), source=text)


def parse_people(text: str | bytes, source: str = "people.yml") -> People:
    from sayso.project.people_syntax import read_people
    from sayso.project.yaml_file import read_yaml

    return read_people(read_yaml(text, source))


def with_ability_rules(rules: Rules, text: str) -> Rules:
    return rules.then(parse_rules(text, "an ability's rules", rules.people))


def load_rules(folder: Path, people: People | None = None) -> Rules:
    people = people or load_people(folder.parent)
    found = _read_one(folder, _RULE_FILES, "rule file")
    return parse_rules(*found, people) if found else Rules(people=people)


def load_people(agents_folder: Path) -> People:
    found = _read_one(agents_folder, _PEOPLE_FILES, "file of people")
    return parse_people(*found) if found else People()


def _read_one(folder: Path, names: tuple[str, ...], what: str) -> tuple[bytes, str] | None:
    try:
        # Passing over `Rules.yml` or a broken link would quietly drop its rules.
        paths = sorted(path for path in folder.iterdir() if path.name.lower() in names)
        if len(paths) > 1:
            raise DefinitionError(f"{paths[1]}:1: there is also {paths[0].name}; keep one {what}")
        return (paths[0].read_bytes(), str(paths[0])) if paths else None
    except OSError as error:
        raise DefinitionError(f"{error.filename}:1: cannot be read: {error.strerror}") from None
