"""Commands about rules, the queue and tokens."""

from typing import TYPE_CHECKING, Any

import click

from spamd.cli import options
from spamd.cli.common import Call, local_time, printable, warning, with_call
from spamd.errors import InputError

if TYPE_CHECKING:
    from spamd.store.moderation.rules import Action, Rule
    from spamd.store.moderation.tokens import Role

_rule_options = with_call(
    click.option("--author", multiple=True, metavar="NAME", help="An author, or a mail's sender."),
    click.option("--domain", multiple=True, metavar="NAME", help="A domain of links or senders, with its subdomains."),
    click.option("--phrase", multiple=True, metavar="TEXT", help="Words in a row, in any letter case or disguise."),
    click.option("--remove", is_flag=True, help="Remove these rules."),
    options.by,
    options.model,
    options.json,
)


@click.command()
@_rule_options
def allow(call: Call, **given: Any) -> None:
    """Let messages pass, whatever their words. Each option may be repeated; - reads one value a line."""
    _change(call, "allow", **given)


@click.command()
@_rule_options
def block(call: Call, **given: Any) -> None:
    """Make messages sure spam, whatever their words. Each option may be repeated; - reads one value a line."""
    _change(call, "block", **given)


def _change(call: Call, action: "Action", model: str, remove: bool, by: str, **values: tuple[str, ...]) -> None:
    from msgspec.structs import replace

    from spamd.admin.rules import add_rules, remove_rules
    from spamd.moderation.rules import checked
    from spamd.store.moderation.rules import Rule, has_rules

    if not any(values.values()):
        raise click.UsageError("Give --author, --domain or --phrase.")
    lines = click.open_file("-", encoding="utf-8-sig", errors="replace")
    given = [
        (kind, each)
        for kind, own in values.items()
        for value in own
        for each in (filter(str.strip, lines) if value == "-" else [value])
    ]
    rules = [Rule(action, kind, value, by) for kind, value in given]  # type: ignore[arg-type]
    changed = (remove_rules if remove else add_rules)(call.database, call.models(model)[0], rules)
    verb = "removed" if remove else "added"
    call.report(
        {verb: len(changed), "model": model},
        f"{verb.capitalize()} {len(changed):,} of {len(rules):,} rules: model {model}",
    )
    blocks = [replace(checked(each), action="block") for each in rules] if action == "allow" and not remove else []
    for rule, is_there in zip(blocks, has_rules(call.database.model(model), blocks), strict=True):
        if is_there:
            click.echo(
                warning(
                    f"The {rule.kind} {printable(rule.value)} is also blocked, which wins. See `spamd block --remove`."
                ),
                err=True,
            )


@click.command()
@with_call(options.model, options.json)
def rules(call: Call, model: str) -> None:
    """List the rules, the oldest first. With --json, one object a line."""
    from spamd.store.moderation.rules import stored_rules

    found: list[Rule] = stored_rules(call.database.model(call.models(model)[0]))
    for each in found:
        by = f"  by {printable(each.by)}" if each.by else ""
        call.show(each, [f"{local_time(each.time * 1e6)}  {each.action} {each.kind} {printable(each.value)}{by}"])
    if not found:
        click.echo(f"The model {model} has no rules. Add one with `spamd allow` or `spamd block`.", err=True)


@click.command()
@with_call(options.limit, options.model, options.json)
def queue(call: Call, model: str, limit: int) -> None:
    """List the groups that wait for a person, the largest first. Decide one with `spamd learn LABEL --id ID`."""
    from spamd.admin.waiting import waiting_groups

    found = waiting_groups(call.database, call.models(model), 0, limit or 2**31)
    rows = [
        f"{each.size:>7,}  {'flood' if each.flood else '':<5}  {printable(each.id):<25} {printable(each.text, 60)}"
        for each in found.groups
    ]
    call.show(found, [f"{found.waiting:,} waiting", *rows])


@click.command()
@click.argument("identity", metavar="ID")
@with_call(options.model, options.json)
def why(call: Call, identity: str, model: str) -> None:
    """Say in words what the filter makes of a message, as it could be told to its author or recipient."""
    from msgspec.structs import asdict

    from spamd.admin.stored import body_by_id, stored_of
    from spamd.engine import why
    from spamd.engine.classify import Asked
    from spamd.engine.engine import Engine
    from spamd.message.identity import id_bytes

    engine, name = Engine(call.database, copy=False), id_bytes(identity)
    if not (found := body_by_id(call.database, call.models(model)[0], name)):
        raise InputError(f"No retained message or learnt example of the model {model} has the id {identity!r}.")
    (verdict,) = engine.classify(model, [(body := found[0]).document], {0: Asked(False, body.owner)})
    told = why.why(engine.model(model), body.document, verdict, is_personal=bool(body.owner))
    (stored,) = stored_of(call.database, model, [name], [body.content])
    by_person = {"labelled": "it", "grouped": "a group of messages like it"}.get(stored.state)
    lines = [f"A person has labelled {by_person} {stored.label}, which is what counts."] if by_person else []
    lines += ["".join(char if char.isprintable() else "?" for char in line) for line in told.text.split("\n")]
    call.show(
        {"id": identity, "label": verdict.label, "unsure": verdict.unsure, "decided": stored.label, **asdict(told)},
        lines,
    )


@click.group()
def token() -> None:
    """Named tokens for the HTTP API and the review page."""


@token.command("add")
@click.argument("name")
@click.option("--role", type=click.Choice(["producer", "moderator", "admin"]), required=True)
@with_call(options.json)
def _add(call: Call, name: str, role: "Role") -> None:
    """Make a token, and print it once."""
    from spamd.store.moderation.tokens import add_token

    made = add_token(call.database, name, role)
    call.show({"name": name, "role": role, "token": made}, [made])


@token.command("list")
@with_call(options.json)
def _list(call: Call) -> None:
    """List the tokens' names and roles. With --json, one object a line."""
    from spamd.store.moderation.tokens import holders

    for each in sorted(holders(call.database).values(), key=lambda each: each.name):
        call.show(each, [f"{local_time(each.time * 1e6)}  {each.role:<9}  {printable(each.name)}"])


@token.command("revoke")
@click.argument("name")
@with_call(options.json)
def _revoke(call: Call, name: str) -> None:
    """End a token at once. Its labels stay: see `spamd forget --since WHEN --by NAME`."""
    from spamd.store.moderation.tokens import revoke_token

    revoke_token(call.database, name)
    call.report({"revoked": name}, f"Revoked {printable(name)}")
