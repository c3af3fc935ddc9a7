"""The console's sections. Importing one adds its routes."""

# ruff: noqa: F401
import sayso.web.console.changes
import sayso.web.console.channels
import sayso.web.console.deliveries
import sayso.web.console.environment
import sayso.web.console.grants
import sayso.web.console.inbox
import sayso.web.console.rules
import sayso.web.console.runs
import sayso.web.console.schedules
import sayso.web.console.skills
import sayso.web.console.tools

HOME = "inbox"
