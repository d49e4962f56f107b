"""The signs that a mail shows one thing and is another."""

import re

from spamd.message.links import domains_named_in, registered_domain, usual_host

HIDDEN, LINK, SENDER, ATTACHMENT = KINDS = "hidden", "link", "sender", "attachment"
"""The disguises that only a mail can have."""

_WORD, _PREHEADER_WORDS = re.compile(r"[^\W_]{1,12}"), 40
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}+@[\w-]++(?>\.[\w-]++)++")
_DOCUMENTS = frozenset(
    "pdf doc docx xls xlsx ppt pptx odt ods rtf txt csv jpg jpeg png gif tif tiff bmp mp3 mp4 wav avi mpg".split()
)
_WRAPPERS = frozenset("gz bz2 xz zst asc sig gpg pgp p7s p7m bak orig".split())
_LAST_TWO = re.compile(r"\.([a-z0-9]{2,4})[\W_]*\.([a-z0-9]{2,10})[\s.]*$")


def is_more_than_a_preheader(hidden: str) -> bool:
    """Newsletters hide a line for the inbox's preview, and pad it with invisible characters."""
    return len(_WORD.findall(hidden[:20_000])) > _PREHEADER_WORDS


def shows_another_domain(shown: str, host: str) -> bool:
    """Of a link's text, and the host that it goes to."""
    named = domains_named_in(shown)
    return bool(named) and registered_domain(host) not in named


def shows_another_address(name: str, address: str) -> bool:
    """Of a sender's name, and the address that it stands for."""
    if named := _ADDRESS.findall(name.lower()):
        return address not in named
    host = usual_host(address.rpartition("@")[2])
    # In lower case only, or else "J.Li" would be a domain.
    return bool(host) and shows_another_domain(" ".join(re.findall(r"\S+\.[a-z]{2,}\b", name)), host)


def has_double_extension(filename: str) -> bool:
    """As in ``invoice.pdf.exe``, which many systems show as a document."""
    found = _LAST_TWO.search(filename[-300:].lower())
    return bool(found and found[1] in _DOCUMENTS and found[2] not in _DOCUMENTS | _WRAPPERS)
