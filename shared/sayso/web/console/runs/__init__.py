"""Sessions and their runs: looking back on them, and talking to an agent."""

# ruff: noqa: F401
from sayso.web.console.runs import chat, pages
