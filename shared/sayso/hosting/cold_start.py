"""A quicker start for the handlers."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from types import ModuleType
from typing import Any

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
"""Enough for the first invocation to load botocore's service models, which are not garbage either."""


@contextmanager
def cold_start(*, runs_agents: bool = True) -> Iterator[None]:
    """Imports make many objects and almost no garbage, so collecting during or after them is wasted."""
    if not runs_agents:  # Only a user's code could have one, and looking reads every package's metadata.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    gc.disable()
    try:
        # Powertools imports asyncio for resolvers that Sayso does not use.
        with nullcontext() if runs_agents else _postponing("asyncio"):
            yield
    finally:
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()


@contextmanager
def _postponing(name: str) -> Iterator[None]:
    """Meanwhile `import NAME` gives a stand-in, which imports the module when something in it is wanted."""

    def withdraw() -> None:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]

    def look_up(attribute: str) -> Any:
        withdraw()
        return getattr(import_module(name), attribute)

    stand_in = ModuleType(name)
    vars(stand_in)["__getattr__"] = look_up
    sys.modules.setdefault(name, stand_in)
    try:
        yield
    finally:
        withdraw()
