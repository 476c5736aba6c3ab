"""Hiding the passwords in addresses, so that they reach no file and no message.

An address is hidden where it enters, so that configs, pickled jobs and results only ever hold a form such as
`https://***@host`. The whole address travels in the environment, which every launcher hands to its jobs, and
is revealed to the one call that connects.
"""

import json
import os
import re
from urllib.parse import quote, unquote

ADDRESS_KEYS = ("tracking.uri", "scheduler")
MASK = "***"
_VARIABLE = "SLFN_ADDRESSES"
_SCHEME = re.compile(r"[\w+.-]+://")
_INNER_ADDRESS = re.compile(
    rf"""(?<=['"]){_SCHEME.pattern}[^'"]*|(?<=[:\s(\[,]){_SCHEME.pattern}[^,}})\s]*"""
)
_FILES = ("sqlite:///", "file:", "/", "~", ".")


def _known() -> dict[str, str]:
    """Return the whole addresses, by their hidden forms."""
    return json.loads(os.environ.get(_VARIABLE, "{}"))


def _split(address: str) -> tuple[str, str, str, str]:
    """Split an address into its scheme, login, location and query.

    A password may hold any character, so the last @ ends the login.
    """
    match = _SCHEME.match(address)
    scheme = match[0] if match else ""
    rest = address.removeprefix(scheme)
    if address.startswith(_FILES) or not (scheme or re.match(r"[^/\\]{2,}:.*@", rest)):
        return "", "", address, ""
    login, _, location = rest.rpartition("@")
    if "?" in login and "=" in login.partition("?")[2]:  # that @ may lie in the query
        return scheme, login, "", rest.partition("?")[2]
    location, _, query = location.partition("?")
    return scheme, login, location, query


def hide(address: str) -> str:
    """Return the address with its login and query masked, and remember them for `reveal`."""
    scheme, login, location, query = _split(address)
    hidden = scheme + (f"{MASK}@" if login else "") + location + (f"?{MASK}" if query else "")
    if not (login or query) or hidden == address:
        return address
    os.environ[_VARIABLE] = json.dumps(_known() | {hidden: address})
    return hidden


def reveal(address: str) -> str:
    """Return the whole address for one that `hide` has masked."""
    return _known().get(address, address)


def hide_word(word: str) -> str:
    """Hide any address in a command-line argument, even under a mistyped setting."""
    argument = re.fullmatch(r"(?s)([\w+~.-]+=)?(['\"]?)(.*)\2", word)
    assert argument
    key, quotes, value = argument.groups("")
    if value.startswith(("{", "choice(")):  # such as tracking={uri:ADDRESS}
        return _INNER_ADDRESS.sub(lambda match: hide(match[0]), word)
    if _SCHEME.match(value) or key.strip("+-=") in (*ADDRESS_KEYS, "uri"):
        return f"{key}{quotes}{hide(value)}{quotes}"
    return word


def _secrets(address: str) -> set[str]:
    """Return an address's password and query values, whole and in pieces, with and without URL escapes."""
    _, login, _, query = _split(address)
    whole = [login.partition(":")[2] or login, *re.split(r"(?:^|&)\w+=", query)]
    pieces = [piece for secret in whole for piece in re.split(r"[/\\?#@:&=;\[\]]", secret)]
    return {spell(secret) for secret in whole + pieces if secret for spell in (str, quote, unquote)}


def redact(text: str) -> str:
    """Mask the passwords that a library's message may quote."""
    known = _known()
    for hidden, address in known.items():
        text = text.replace(address, hidden)
    for secret in sorted(set().union(*map(_secrets, known.values())), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, text, flags=re.IGNORECASE)
    return text
