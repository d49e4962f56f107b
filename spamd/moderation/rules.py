"""Which rule, if any, decides for a message."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from spamd import limits
from spamd.errors import InputError
from spamd.message.document import Document, usual_author, well_formed
from spamd.message.links import host_of, hosts_in, hosts_named_in, usual_host
from spamd.message.phishing import as_seen
from spamd.moderation.phrases import Phrases, has_words
from spamd.store.moderation.rules import Rule
from spamd.text.words import Tokens

TEST_RULE = Rule("block", "phrase", "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X")
"""GTUBE, which every filter takes for spam, to test a set-up with."""
_ESCAPED_HOST = re.compile(r"://[^\s/%]{0,253}+%")


def checked(rule: Rule) -> Rule:
    """With its value as it is compared."""
    value = " ".join(well_formed(rule.value).split())
    if len(value) > limits.ID_BYTES:
        raise InputError(f"The {rule.kind} has {len(value):,} characters, and the limit is {limits.ID_BYTES:,}.")
    if rule.kind == "author" and not (value := usual_author(rule.value)):
        raise InputError("The author is empty.")
    if rule.kind == "domain" and not (value := host_of(value) or usual_host(value.lstrip("*@.").partition("/")[0])):
        raise InputError(f"{rule.value[:80]!a} is no domain. Give one such as example.com.")
    if rule.kind == "phrase" and not has_words(value := value.lower()):
        raise InputError("A phrase needs a letter or a digit, since punctuation and symbols are passed over.")
    return replace(rule, value=value)


class Rules:
    def __init__(self, rules: Sequence[Rule]) -> None:
        rules = sorted(rules, key=lambda each: each.action)  # so that block replaces allow
        self._authors = {each.value: each for each in rules if each.kind == "author"}
        self._domains = {each.value: each for each in rules if each.kind == "domain"}
        # A domain's words only say that it is worth looking for.
        self._worded = [(each, text) for each in rules if each.kind != "author" for text in _spellings(each)]
        self._phrases = Phrases([text for _, text in self._worded]) if self._worded else None

    def deciding(self, documents: Sequence[Document], tokens: Tokens) -> dict[int, Rule]:
        """By the places of the documents that have one."""
        test = TEST_RULE.value  # one of its characters is much quicker to look for
        found = {n: [TEST_RULE] for n, each in enumerate(documents) if "*" in each.text and test in each.text}
        worded = self._phrases.found_in(tokens, len(documents)) if self._phrases else {}
        for n, numbers in worded.items():
            found.setdefault(n, []).extend(self._worded[m][0] for m in numbers if self._worded[m][0].kind == "phrase")
        for n in [n for n, each in enumerate(documents) if each.author in self._authors] if self._authors else ():
            found.setdefault(n, []).append(self._authors[documents[n].author])
        if self._domains:
            named = {n for n, numbers in worded.items() if any(self._worded[m][0].kind == "domain" for m in numbers)}
            # An escape in a link hides its words.
            named.update(n for n, each in enumerate(documents) if "%" in each.text and _ESCAPED_HOST.search(each.text))
            for n in named.union([n for n, each in enumerate(documents) if each.envelope or each.hosts]):
                found.setdefault(n, []).extend(self._by_domain(documents[n], n in named))
        held = {n: [each for each in own if _holds(each, documents[n])] for n, own in found.items() if own}
        return {n: max(own, key=lambda each: each.action) for n, own in held.items() if own}

    def _by_domain(self, document: Document, may_name: bool) -> Iterator[Rule]:
        """One allowed link must not vouch for another."""
        text = as_seen(f"{document.subject} {document.text}") if may_name else ""
        hosts = [*document.hosts, *hosts_in(text), *hosts_named_in(text)] if text else document.hosts
        rules = list(map(self._of_host, hosts))
        yield from (
            each for each in rules if each and (each.action == "block" or (all(rules) and not document.envelope))
        )
        if document.envelope and (rule := self._of_host(usual_host(document.author.rpartition("@")[2]))):
            yield rule

    def _of_host(self, host: str) -> Rule | None:
        found = None
        while host:
            rule, host = self._domains.get(host), host.partition(".")[2]
            found = rule if rule and (not found or rule.action == "block") else found
        return found


def _holds(rule: Rule, document: Document) -> bool:
    """A mail is allowed only for who sent it, since any sender can write a phrase."""
    return rule.action == "block" or not (document.is_forgeable or (document.envelope and rule.kind == "phrase"))


def _spellings(rule: Rule) -> Iterator[str]:
    yield rule.value
    if rule.kind == "domain" and "xn--" in rule.value:
        with suppress(UnicodeError):
            yield rule.value.encode().decode("idna")
