"""The tabs Rules and Try a call."""

# ruff: noqa: F401
from sayso.web.console.rules import editing, listing, trying
