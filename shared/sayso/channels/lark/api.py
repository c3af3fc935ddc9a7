"""The three calls that Sayso makes: get a tenant token, send a card, replace a card."""

import hashlib
import json
import time
from dataclasses import field
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from sayso.channels.lark import failures
from sayso.core.channel import Receipt
from sayso.core.errors import DeliveryError
from sayso.core.frozen import frozen
from sayso.core.record import Json

if TYPE_CHECKING:
    import httpx

TOKEN_MARGIN_SECONDS = 300
"""Lark issues a new token only in the old one's last 30 minutes."""
UUID_CHARACTERS = 50


@frozen
class _Token:
    value: str = field(repr=False)
    good_until: float


# Unlocked: threads that race are given the same token, while a lock would queue them behind one time-out.
_tokens: dict["Api", _Token] = {}


@frozen
class Api:
    url: str
    app_id: str
    app_secret: str = field(repr=False)

    def send_card(self, to: str, card: Json, *, once_for: str) -> Receipt:
        """To a chat or a person. For an hour, a repeat returns the same receipt and posts nothing."""
        uuid = hashlib.sha256(once_for.encode()).hexdigest()[:UUID_CHARACTERS]
        body = {"receive_id": to, "msg_type": "interactive", "content": _compact(card), "uuid": uuid}
        kind = "open_id" if to.startswith("ou_") else "chat_id"
        match self._call("POST", f"im/v1/messages?receive_id_type={kind}", body, self._token()):
            case {"data": {"message_id": str(message_id), "chat_id": str(chat_id)}}:
                return Receipt(platform="lark", conversation=chat_id, message=message_id)
        raise DeliveryError("Lark's answer has no message id; check LARK_API_URL", transient=True)

    def replace_card(self, message_id: str, card: Json) -> None:
        path = f"im/v1/messages/{quote(message_id, safe='')}"
        self._call("PATCH", path, {"content": _compact(card)}, self._token())

    def _token(self) -> str:
        now = time.time()  # Not the monotonic clock, which may stand still while Lambda is frozen.
        if (token := _tokens.get(self)) and now < token.good_until:
            return token.value
        credentials = {"app_id": self.app_id.strip(), "app_secret": self.app_secret.strip()}
        match self._call("POST", "auth/v3/tenant_access_token/internal", credentials):
            case {"tenant_access_token": str(value), "expire": int(seconds)}:
                _tokens[self] = _Token(value, now + seconds - TOKEN_MARGIN_SECONDS)
                return value
        raise DeliveryError("Lark's answer has no tenant token; check LARK_API_URL", transient=True)

    def _call(self, method: str, path: str, body: Json, token: str | None = None) -> Json:
        from sayso.channels import http  # httpx is slow to import, and every worker loads the channels.

        authorization = {"authorization": f"Bearer {token}"} if token else {}
        response = http.post(
            f"{self.url}/open-apis/{path}",
            method=method,
            content=_compact(body).encode(),
            headers={"content-type": "application/json; charset=utf-8", **authorization},
            service="Lark",
            timeout_seconds=10 if token else 5,
        )
        answer = _answer_in(response)
        code = answer.get("code")
        if code == 0 and response.is_success:
            return answer
        if code in failures.STALE_TOKEN:
            _tokens.pop(self, None)
        text = failures.explain(response.status_code, code, str(answer.get("msg", "")))
        by_status = http.refusal(response, text)
        reset = response.headers.get("x-ogw-ratelimit-reset", "")
        raise DeliveryError(
            text,
            transient=by_status.transient or code in failures.TRANSIENT,
            retry_after_seconds=float(reset) if reset.isdecimal() else by_status.retry_after_seconds,
        )


def _answer_in(response: "httpx.Response") -> Json:
    """Empty unless it is Lark's: a gateway on the way may answer with anything."""
    try:
        answer: Any = response.json()
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) and isinstance(answer.get("code"), int) else {}


def _compact(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
