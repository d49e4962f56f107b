"""Files that people take for mail or training data, which spamd cannot read."""

import re

from spamd.errors import InputError

_NO_MESSAGES = "which holds no messages, so train from the mail itself"
_KINDS = {
    rb"v\t\d+\tdb_version|[\d. ]+non-token data: bayes": f"a SpamAssassin dump, {_NO_MESSAGES}",
    rb"(?:\S+ \d+ \d+ (?:19|20)\d{6}\r?\n){3}|(?:\S+ \d+ \d+(?: \d+)?\r?\n)*\.(?:MSG_COUNT|ENCODING) \d+ \d+": (
        f"a bogofilter dump, {_NO_MESSAGES}"
    ),
    # Berkeley DB's hash and B-tree in both byte orders, then the other stores that these two use.
    rb"(?s:.{12})(?:\x61\x15\x06\0|\0\x06\x15\x61|\x62\x31\x05\0|\0\x05\x31\x62)|SQLite format 3\0|"
    rb"[\xcd-\xcf]\x9a\x57\x13|ToKyO CaBiNeT|KC\n\0|(?s:.{16})\xde\xc0\xef\xbe": (
        f"a database such as SpamAssassin's or bogofilter's, {_NO_MESSAGES}"
    ),
    rb"From [^\r\n]*\r[\w-]+:": "an mbox with the line ends of old Macs. Convert it with `tr '\\r' '\\n'`",
    rb"CRYPTED\x03\x07": "encrypted by Dovecot. Train from a plain copy, which `doveadm backup` can make",
    rb"2 M[0-9a-f]+ C[0-9a-f]+\n\x01\x02|Dovecot-LZ4\r": (
        "in a format of Dovecot's own. Train from a Maildir copy, which `doveadm backup` can make"
    ),
    rb"!BDN(?s:.{4})SM|!BDN(?s:.{4})SO": "an Outlook data file. Convert it first, such as with `readpst -r`",
    rb"\xd0\xcf\x11\xe0": "an Outlook .msg or Office file, not text. Save mail as .eml, and a workbook as CSV",
}
_FOREIGN = re.compile(b"|".join(b"(%b)" % pattern for pattern in _KINDS))
_WORD_LISTS = ("bayes_toks", "bayes_seen", "bayes_journal", "wordlist.db")


def refuse_foreign(name: str, start: bytes) -> None:
    if found := _FOREIGN.match(start):
        raise InputError(f"{name} is {list(_KINDS.values())[(found.lastindex or 1) - 1]}.")
    if name.endswith(_WORD_LISTS):
        raise InputError(f"{name} is a SpamAssassin or bogofilter database, {_NO_MESSAGES}.")
