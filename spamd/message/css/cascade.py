"""Which of an element's declarations win."""

from collections import ChainMap, defaultdict
from typing import Any

from spamd.message.css.declarations import Block, Pending, Values, longhands
from spamd.message.css.sheets import Rule
from spamd.message.css.values import Token, substituted

_MOST_SCOPES = 100

Rank = tuple[bool, tuple[int, int, int], int]
"""Whether a declaration is important, its rule's specificity, and its place."""
Ranked = dict[str, tuple[Rank, Any]]
Variables = tuple[dict[str, list[Token]], ...]


def ranked_of(rule: Rule, place: int) -> Ranked:
    normal, important, variables = rule.block
    ranked: Ranked = {name: ((False, rule.specificity, place), value) for name, value in normal.items()}
    ranked |= {name: ((True, rule.specificity, place), value) for name, value in important.items()}
    return ranked | ({"--": ((False, rule.specificity, place), variables)} if variables else {})


def indexed(rules: list[Rule]) -> tuple[dict[str, Ranked], dict[str, list[tuple[int, Rule]]]]:
    """The rules for one name, class or id are merged, so that any number of them costs an element the same."""
    by_key: dict[str, Ranked] = defaultdict(dict)
    others = defaultdict(list)
    variables: dict[str, dict[int, dict[str, list[Token]]]] = defaultdict(dict)
    for place, rule in enumerate(rules):
        if not rule.by_key_alone:
            others[rule.key].append((place, rule))
            continue
        merged = by_key[rule.key]
        for name, entry in ranked_of(rule, place).items():
            merged[name] = max(entry, merged.get(name, entry), key=lambda each: each[0])
        if rule.block.variables:
            variables[rule.key][id(rule.block)] = rule.block.variables
    for key, scopes in variables.items():
        if len(scopes) > 1:
            last = list(scopes.values())[-_MOST_SCOPES:]
            by_key[key]["--"] = by_key[key]["--"][0], ChainMap(*reversed(last))
    return by_key, others


def winners(ranked: list[Ranked]) -> list[Ranked]:
    """Without what is overridden, so that any number of classes costs an element the same."""
    if len(ranked) < 2:
        return ranked
    entries = sorted([entry for each in ranked for entry in each.items()], key=lambda entry: entry[1][0])
    scopes = [{name: entry} for name, entry in entries if name == "--"][-_MOST_SCOPES:]
    return [*scopes, dict(entries)]


def cascade(values: Values, ranked: list[Ranked], style: Block | None, variables: Variables, quirks: bool) -> Variables:
    """Put the winning declarations into the values. Gives the variables in force, the nearest first."""
    entries = sorted(
        [(rank, name, value) for each in ranked for name, (rank, value) in each.items()], key=lambda e: e[0]
    )
    for important in False, True:
        for rank, name, value in entries:
            if rank[0] == important and name == "--":
                variables = (value, *[each for each in variables[:_MOST_SCOPES] if each is not value])
            elif rank[0] == important:
                values[name] = value
        if style:
            values |= style.important if important else style.normal
    if style and style.variables:
        variables = (style.variables, *variables[:_MOST_SCOPES])
    for name, value in values.items():
        if isinstance(value, Pending):
            tokens = substituted(
                value.tokens, lambda name: next((each[name] for each in variables if name in each), None)
            )
            values[name] = longhands(value.name, tokens, quirks).get(name)
    return variables
