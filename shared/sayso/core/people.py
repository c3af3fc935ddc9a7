"""Who is who, and who may decide a request.

An identity is something that a channel has verified, such as `slack:U01` or `key:ana`. A person has any
number of them, and counts once.
"""

from collections.abc import Iterable, Mapping
from dataclasses import field
from functools import cached_property

from sayso.core.frozen import frozen
from sayso.core.record import Record

PLATFORMS = ("key", "email", "slack", "lark")
SHARED_LINK = "link:"
"""Starts the identity of a link that many can see, and so names nobody."""


class Person(Record):
    name: str
    identities: tuple[str, ...]


@frozen
class People:
    """`people.yml`."""

    people: Mapping[str, Person] = field(default_factory=dict)
    groups: Mapping[str, tuple[Person, ...]] = field(default_factory=dict)
    where: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The file and line of each identity."""

    def behind(self, identity: str) -> Person:
        """Somebody who is not listed goes by their one identity."""
        return self._by_identity.get(identity) or Person(name=identity, identities=(identity,))

    @cached_property
    def _by_identity(self) -> dict[str, Person]:
        return {identity: person for person in self.people.values() for identity in person.identities}


class Panel(Record):
    """Who may decide one request, and how many it takes."""

    approvers: tuple[Person, ...] | None = None
    """None is anybody who can reach the request."""
    excluded: Person | None = None
    """The run's starter, who may deny but not approve."""
    quorum: int = 1

    @property
    def needs_identity(self) -> bool:
        return self.approvers is not None or self.excluded is not None or self.quorum > 1

    def member(self, identity: str) -> Person | None:
        return next((person for person in self.approvers or () if identity in person.identities), None)

    def joined_by(self, people: Iterable[Person]) -> "Panel":
        return self if self.approvers is None else self.but(approvers=distinct([*self.approvers, *people]))

    def may_approve(self, person: Person) -> bool:
        return self.refusal(person.identities[0], approving=True) is None

    def refusal(self, identity: str, *, approving: bool) -> str | None:
        """Why that identity has no say, if it has none."""
        if self.needs_identity and identity.startswith(SHARED_LINK):
            return "This link is shared, so it does not say who you are. It can only show the request."
        if self.approvers is not None and not self.member(identity):
            return f"You ({identity}) are not an approver of this request."
        if approving and self.excluded and identity in self.excluded.identities:
            return "You started this run, so somebody else has to approve it."
        return None


def distinct(people: Iterable[Person]) -> tuple[Person, ...]:
    return tuple({person.name: person for person in people}.values())
