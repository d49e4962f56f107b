"""Whose mail an address gets."""

from spamd.settings import Mail


def person(address: str, mail: Mail) -> str:
    """One name for all of a person's addresses: in lower case, without ``<>`` or ``+tag``, and after ``aliases``.

    An alias is an address, or ``@domain`` for a whole domain. It is followed once, so it names the person directly.
    An alias of a name to another spelling of itself keeps that spelling, for labels that are stored under it.
    """
    plain = _plain(address)
    local, at, domain = plain.partition("@")
    named = _plain(mail.folded_aliases.get(plain) or mail.folded_aliases.get(at + domain) or plain)
    name = local + named if named.startswith("@") else named
    return spelt if _plain(spelt := mail.folded_aliases.get(name, name)) == name else name


def _plain(address: str) -> str:
    local, at, domain = address.strip().removeprefix("<").removesuffix(">").lower().partition("@")
    return (local.partition("+")[0] or local) + at + domain
