"""The hosts that links go to, and the domains that those are registered under."""

import re
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING
from urllib.parse import unquote

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

MOST_HOSTS = 100

# As browsers read an address: any slashes follow the scheme, and the host follows the last @.
_AUTHORITY = re.compile(r"[\x00- ]*+(?:(?:https?|ftp):[/\\]*+|[/\\]{2,}+)([^/\\?#]*+)", re.I)
# Each starts with a literal, which the regular expression engine finds many times faster than a class.
_AFTER_SCHEME = re.compile(r"://(?:[^\s/@]{1,100}+@)?([a-zA-Z0-9._%-]{3,253}+|[\w.-]{3,253}+)")
_AFTER_WWW = re.compile(r"\.(?<=[wW]{3}\.)(?<!/...\.)([a-zA-Z0-9._-]{3,253}+)")
_NAMED = re.compile(r"(?<![\w-])(?:[\w-]{1,63}+\.){1,10}(?:xn--[\w-]{1,59}+|[^\W\d_]{2,24}+)(?![\w@-])")
_HOST = re.compile(r"[a-z0-9_.-]{1,253}|\[[0-9a-f:.]{2,45}\]")
_RESERVED = (".example", ".test", ".invalid")
_NOT_IN_ADDRESSES = str.maketrans("", "", "\t\r\n")


def host_of(address: str) -> str:
    """Empty if the address has none."""
    found = _AUTHORITY.match(address if address.isprintable() else address.translate(_NOT_IN_ADDRESSES))
    return usual_host(found[1].rpartition("@")[2][:800]) if found else ""


def may_link(text: str) -> bool:
    return (":" in text and "://" in text) or ("." in text and "ww." in text)  # one character is quicker to find


def hosts_in(text: str) -> list[str]:
    """Of the addresses that a mail reader or a chat program would make links of."""
    return list(filter(None, map(usual_host, (_AFTER_SCHEME.findall(text) + _AFTER_WWW.findall(text))[:MOST_HOSTS])))


def domains_named_in(text: str) -> list[str]:
    return list(map(registered_domain, hosts_named_in(text)))


def hosts_named_in(text: str) -> list[str]:
    """What a reader takes for one, even without a scheme. So ``report.pdf`` is none."""
    return [
        host
        for host in map(usual_host, _NAMED.findall(text))
        if host.endswith(_RESERVED) or _suffixes().privatesuffix(host, accept_unknown=False)
    ]


@lru_cache(maxsize=20_000)
def usual_host(host: str) -> str:
    """In lower-case ASCII, without a port. Empty if it is not valid."""
    host = unquote(host if host.endswith("]") else host.rsplit(":", 1)[0])
    if not host.isascii():
        with suppress(UnicodeError):
            host = host[:253].encode("idna").decode()
    host = host.lower().strip(". ")
    return host if _HOST.fullmatch(host) else ""


@lru_cache(maxsize=20_000)
def registered_domain(host: str) -> str:
    """An IP address stands for itself."""
    return host if host[-1].isdigit() else _suffixes().privatesuffix(host) or host


@cache
def _suffixes() -> "PublicSuffixList":
    from publicsuffixlist import PSLFILE, PublicSuffixList  # slow to load, and many messages have no link

    with open(PSLFILE, encoding="utf-8") as lines:
        # Its own way encodes every rule, which takes ten times as long.
        return PublicSuffixList([_in_ascii(line) for line in lines], accept_encoded_idn=False)


def _in_ascii(rule: str) -> str:
    return rule if rule.isascii() or rule.startswith("//") else rule.strip().encode("idna").decode()
