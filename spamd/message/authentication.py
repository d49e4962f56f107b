"""What our own mail server found of a sender: SPF, DKIM and DMARC, from Authentication-Results (RFC 8601).

Reading a mail notes the headers that its sender cannot have written. The engine, which has the settings, believes one.
"""

import re
from collections.abc import Collection, Iterator

from spamd import limits
from spamd.message.decoding import without_comments
from spamd.message.document import Authentication, Document
from spamd.message.headers import Headers
from spamd.message.links import registered_domain, usual_host

DMARC_FAILED = "dmarc=fail"
_NAME = b"authentication-results"
_MOST_HEADERS, _VALUE_BYTES = 8, 4000
_QUOTED = r'"(?>[^"\\]++|\\.)*+"'
_QUOTED_BYTES = re.compile(_QUOTED.encode(), re.S)
_ADDRESS = re.compile(rb"(?<![^\s<>,;:])[^\s<>,;:@]*+@[^\s<>,;:]*+")
_PROTOCOL = re.compile(rb"\swith\s++\w{0,8}([ls])mtp", re.I)
# Without comments. It ends before a quote or a comment that is never closed.
_CLAUSE = re.compile(rf'((?>[^;"()]++|{_QUOTED})*+)(?:;|\Z)', re.S)
_PAIR = re.compile(rf'([\w.-]++)(?:\s*+/\s*+\d++)?\s*+=\s*+((?>[^\s"]++|{_QUOTED})*+)|{_QUOTED}|[^\s"]++', re.S)
_DOMAIN_IN = {"spf": ("smtp.mailfrom",), "dkim": ("header.d", "header.i"), "dmarc": ("header.from",)}
_RESULTS = frozenset("pass fail softfail neutral none policy temperror permerror".split())


def authentication_of(headers: Headers, address: str) -> Authentication | None:
    """All that a sender writes stands below the Received line of the server that took the mail."""
    if not headers.first(_NAME):
        return None
    fields, values = headers.items(), list[str]()
    for name, value in fields:
        # Only delivery to a mailbox is passed over. A sender's greeting can add LMTP to a line, but not remove SMTP.
        if name == b"received" and {each.lower() for each in _PROTOCOL.findall(value)} != {b"l"}:
            break
        if name == _NAME and len(values) < _MOST_HEADERS:
            whole = value if len(value) <= _VALUE_BYTES else value[:_VALUE_BYTES].rpartition(b";")[0]
            values.append(without_comments(whole).decode(errors="replace"))
    senders = [value for name, value in fields if name == b"from"]
    is_sole = len(senders) == 1 and len(headers.block) < limits.HEADER_BYTES // 2 and _names_only(senders[0], address)
    return Authentication(tuple(values), address if is_sole else "") if values else None


def authenticate(document: Document, hosts: Collection[str]) -> None:
    """Turn the topmost header of these hosts into evidence, once. Its results then stay, whatever the settings."""
    found, document.authentication = document.authentication, None
    for value in found.headers if found and hosts else ():
        host, *clauses = [*_clauses(value)] or [""]
        if found and "".join(host.split()[:1]).strip('"').lower().rstrip(".") in hosts:
            results = [each for clause in clauses if (each := _result(clause))]
            checks = sorted({f"{method}={result}" for method, result, _ in results})
            own = usual_host(found.sender.rpartition("@")[2])
            is_proven = any(result == "pass" and _is_aligned(domain, own) for _, result, domain in results)
            if is_proven and DMARC_FAILED not in checks and found.sender == document.author:
                document.is_forgeable = False
                checks.append("sender=proven")
            document.checks = tuple(checks)
            return


def _names_only(sender: bytes, address: str) -> bool:
    """With several addresses, a reader may be shown another than the one that was checked."""
    found = _ADDRESS.findall(_QUOTED_BYTES.sub(b" ", without_comments(sender)))
    return {each.lower() for each in found} == {address.encode()} and address.count("@") == 1


def _clauses(value: str) -> Iterator[str]:
    at = 0
    while at < len(value) and (found := _CLAUSE.match(value, at)):
        yield found[1]
        at = found.end()


def _result(clause: str) -> tuple[str, str, str] | None:
    """The method, its result, and the domain that it is about."""
    (method, result), *rest = _PAIR.findall(clause.lower()) or [("", "")]
    if method not in _DOMAIN_IN or result not in _RESULTS:
        return None
    about = next((value for wanted in _DOMAIN_IN[method] for name, value in rest if name == wanted), "")
    return method, result, usual_host(about.rpartition("@")[2].strip('"'))


def _is_aligned(one: str, other: str) -> bool:
    """The same domain, or one within the other and of one owner."""
    if not (one and other and (f".{one}".endswith(f".{other}") or other.endswith(f".{one}"))):
        return False
    return one == other or registered_domain(one) == registered_domain(other)
