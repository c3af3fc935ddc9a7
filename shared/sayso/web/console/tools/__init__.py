"""An agent's tools, and the forms that build HTTP tools and connect MCP servers."""

# ruff: noqa: F401
import sayso.web.console.tools.building
import sayso.web.console.tools.listing
