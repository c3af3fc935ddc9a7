"""Requests: all that wait, one in full, and deciding them."""

# ruff: noqa: F401
from sayso.web.console.inbox import listing, request
