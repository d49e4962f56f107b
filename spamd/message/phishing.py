"""The signs that a mail shows one thing and is another."""

import re
import unicodedata

from spamd.message.links import domains_named_in, registered_domain, usual_host
from spamd.text.direction import as_shown

HIDDEN, LINK, SENDER, ATTACHMENT = KINDS = "hidden", "link", "sender", "attachment"
"""The disguises that only a mail can have."""

_WORD, _PREHEADER_WORDS = re.compile(r"[^\W_]{1,12}"), 40
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}+@[\w-]++(?>\.[\w-]++)++")
_DOCUMENTS = frozenset(
    """pdf doc docx xls xlsx ppt pptx odt ods rtf txt csv json xml patch diff jpg jpeg png gif tif tiff bmp webp heic
    mp3 mp4 mov wav avi mpg""".split()
)
_WRAPPERS = frozenset("gz bz2 xz zst asc sig gpg pgp p7s p7m bak orig".split())
_PROGRAMS = frozenset("exe scr pif bat cmd msi lnk hta vbs vbe jse wsf ps1 cpl".split())
_OTHER_DECOYS = frozenset("htm html zip rar docm xlsm eml msg".split())
_PATH = re.compile(r"(?<=\w)[/?#]\S*+")
_LAST_TWO = re.compile(r"\.([a-z0-9]{2,4})[\W_]*\.([a-z0-9]{2,10})[\s.]*$")


def is_more_than_a_preheader(hidden: str) -> bool:
    """Newsletters hide a line for the inbox's preview, and pad it with invisible characters."""
    return len(_WORD.findall(hidden[:20_000])) > _PREHEADER_WORDS


def shows_another_domain(shown: str, host: str) -> bool:
    """Of a link's text, and the host that it goes to."""
    shown = as_seen(shown)
    named = domains_named_in(_PATH.sub("", shown)) if "." in shown else []  # a path can name any domain
    return bool(named) and registered_domain(host) not in named


def shows_another_address(name: str, address: str) -> bool:
    """Of a sender's name, and the address that it stands for."""
    name, (user, _, host) = as_seen(name), address.rpartition("@")
    if named := _ADDRESS.findall(name.lower()):
        return address not in named
    # Surnames look like countries' domains: "J.Li", "J.LI", or "john.li" before john.li@corp.example.
    words = re.findall(r"\S+\.(?:[a-z]{2,}|COM|NET|ORG|GOV)\b", name)
    shown = " ".join([each for each in words if each.lower().lstrip("\"'(") != user or each[-3] != "."])
    return bool(host := usual_host(host)) and shows_another_domain(shown, host)


def has_double_extension(filename: str) -> bool:
    """As in ``invoice.pdf.exe``, which many systems show as a document."""
    name = filename[-300:].lower()
    stored, seen = _without_invisibles(name), as_seen(name)
    if stored != seen:  # a direction override shows another extension
        shown, real = seen.rpartition(".")[2], stored.rpartition(".")[2]
        if shown in _DOCUMENTS and real not in _DOCUMENTS:
            return True
    if not (found := _LAST_TWO.search(stored)):
        return False
    if found[1] in _OTHER_DECOYS:
        return found[2] in _PROGRAMS
    return found[1] in _DOCUMENTS and found[2] not in _DOCUMENTS | _WRAPPERS


def as_seen(text: str) -> str:
    return text if text.isascii() else _without_invisibles(as_shown(text)[0])


def _without_invisibles(text: str) -> str:
    """Also with plain letters and dots for wide or styled ones."""
    return "".join([char for char in unicodedata.normalize("NFKC", text) if unicodedata.category(char) != "Cf"])
