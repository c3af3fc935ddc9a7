"""The settings that one call has read, so that whatever comes back can be cleared of the secret ones."""

import re
from collections.abc import Callable
from urllib.parse import unquote

from sayso.core.errors import DefinitionError
from sayso.tools.http.confinement import check_settings

HIDDEN = "[hidden]"
_ENTITIES = {
    "&": "&amp;",
    "<": "&lt;",
    ">": "&gt;",
    '"': "&quot;",
    "'": "&apos;",
    " ": r"\+",
    "\n": r"\\{1,2}n",
}


class Secrets:
    def __init__(self, setting: Callable[[str], str | None], *, confined: bool = False) -> None:
        self._setting, self.confined = setting, confined
        self._hidden: set[str] = set()

    def read(self, name: str, *, hidden: bool) -> str:
        if self.confined:
            check_settings([name])
        value = (self._setting(name) or "").strip()
        if not value:
            raise DefinitionError(f"the {'secret' if hidden else 'setting'} {name} is not set")
        if hidden:
            self._hidden |= {value, unquote(value), *_tokens_in(value)}
        return value

    def hide(self, text: str) -> str:
        if not self._hidden:
            return text
        longest_first = sorted(self._hidden, key=len, reverse=True)
        return re.sub("|".join("".join(map(_spellings, each)) for each in longest_first), HIDDEN, text)


def _tokens_in(secret: str) -> list[str]:
    """A server may echo only the key in a URL, or the token after `Bearer`. Plain words are not keys."""
    text, is_url = re.subn(r"^https?://[^/?]*", "", secret)
    if is_url:  # Nor are the names in a query, which a result or a schema is likely to have too.
        text = re.sub(r"(?<=[?&])[\w.-]+(?==[^=&])", "", text)
    parts = re.split(r"[/?&=#:;\s]", f"{text} {unquote(text)}")
    return [part for part in parts if len(part) >= (16 if part.isalpha() else 8)]


def _spellings(character: str) -> str:
    """A pattern for it as it is, and as a URL, JSON or HTML would escape it."""
    if character.isascii() and character.isalnum():
        return character
    in_url = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace"))
    code = ord(character)
    escapes = [in_url, rf"\\{{1,2}}u{code:04x}", f"&#0*{code};", f"&#x0*{code:x};"]
    if character in _ENTITIES:
        escapes.append(_ENTITIES[character])
    return rf"(?:(?i:{'|'.join(escapes)})|\\{{0,3}}{re.escape(character)})"
