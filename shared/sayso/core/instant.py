"""A time as callers and channels get it."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import PlainSerializer, WithJsonSchema


def time_of(at: float) -> datetime:
    return datetime.fromtimestamp(round(at, 3), UTC)


def as_text(at: datetime) -> str:
    """With a fraction even on a whole second, so that times sort as text and one pattern parses them all."""
    return at.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


Instant = Annotated[
    datetime,
    PlainSerializer(as_text, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
