"""Signing in and out, and choosing a tenant."""

from urllib.parse import quote, urlencode

from sayso.core.errors import Unauthorized
from sayso.engine import keys, sign_ins
from sayso.engine.runtime import Runtime
from sayso.web.console.knock import Knock
from sayso.web.console.rendering import render, render_bare
from sayso.web.console.replies import Reply, redirect
from sayso.web.console.routing import ANY_ROLE, action, own_address, page
from sayso.web.console.sections import HOME
from sayso.web.console.visit import Visit

PAGE = "sign-in"
COOKIE = "sayso_console"


def serve(runtime: Runtime, knock: Knock) -> Reply:
    onward = own_address(knock.query.get("next", "")) or HOME
    try:
        if knock.is_post:
            caller = keys.authenticate(runtime, knock.form.get("key", "").strip(), None)
        elif "ticket" in knock.query:
            caller = sign_ins.redeem(runtime, knock.query["ticket"])
        else:
            return render_bare(200, "sign_in", onward=onward, problem=None)
    except Unauthorized as error:
        return render_bare(401, "sign_in", onward=onward, problem=str(error).removeprefix("Authorization: "))
    return redirect(onward).with_cookie(COOKIE, sign_ins.begin(runtime, caller))


def send_there(knock: Knock) -> Reply:
    if knock.is_partial or (knock.page, knock.query) == (HOME, {}):
        return redirect(PAGE)
    return redirect(f"{PAGE}?next={quote(f'{knock.page}?{urlencode(knock.query)}', safe='')}")


@page("account", *ANY_ROLE)
def account(visit: Visit) -> Reply:
    return render(visit, "account", idle_seconds=sign_ins.IDLE_SECONDS)


@action("account", "choose-tenant", *ANY_ROLE)
def choose_tenant(visit: Visit) -> Reply:
    tenant = visit.form.get("tenant", "").strip()
    visit.sign_in.choose_tenant(tenant)
    return redirect(visit.url(HOME), f"You are now in the tenant {tenant}.")


@action("account", "sign-out", *ANY_ROLE)
def sign_out(visit: Visit) -> Reply:
    visit.sign_in.end()
    return redirect(PAGE).with_cookie(COOKIE, "")
