from dataclasses import FrozenInstanceError, dataclass, field, replace

import pytest

from sayso.core.frozen import frozen

pytestmark = pytest.mark.parametrize("decorator", [frozen, dataclass(frozen=True)], ids=["ours", "python's"])


def login_class(decorator):
    @decorator
    class Login:
        name: str
        secret: str = field(default="", repr=False)
        note: str = field(default="", compare=False)

    return Login


def test_it_is_compared_and_hashed_by_its_class_and_compared_fields(decorator):
    login, namesake = login_class(decorator), login_class(decorator)
    assert len({login("ana", note="a"), login("ana", note="b")}) == 1
    assert login("ana") not in (login("bo"), login("ana", "other"), namesake("ana"), ("ana", ""))


def test_its_repr_leaves_out_a_hidden_field(decorator):
    assert repr(login_class(decorator)("ana", "hunter2")).endswith(".Login(name='ana', note='')")


def test_it_can_be_copied_with_a_change_but_not_changed(decorator):
    ana = login_class(decorator)("ana")
    assert replace(ana, name="bo").name == "bo"
    with pytest.raises(FrozenInstanceError):
        ana.name = "bo"
