"""Named tokens. Only their hashes are stored; they are random, so a plain hash is enough."""

import hashlib
import secrets
from typing import Literal, get_args

import msgspec
from msgspec import Struct

from spamd.errors import InputError
from spamd.store import scripts
from spamd.store.database import Database
from spamd.store.redis.client import as_dict

Role = Literal["producer", "moderator", "admin"]
"""Each may do all that those before it may."""

PREFIX = "spamd_"
ADMIN = "admin"
"""The name of the token that the settings give."""


class Holder(Struct, frozen=True):
    name: str
    role: Role
    time: float = 0

    def may(self, role: Role) -> bool:
        return get_args(Role).index(self.role) >= get_args(Role).index(role)


_decode = msgspec.json.Decoder(Holder).decode


def holder_of(database: Database, token: bytes) -> Holder | None:
    found = database.redis.call("HGET", database.keys.tokens, hashlib.sha256(token).hexdigest())
    return _decode(found) if found else None


def holders(database: Database) -> dict[bytes, Holder]:
    """By their tokens' hashes."""
    stored = as_dict(database.redis.call("HGETALL", database.keys.tokens))
    return {digest: _decode(each) for digest, each in stored.items()}


def add_token(database: Database, name: str, role: Role) -> str:
    if not (name.isprintable() and 0 < len(name) <= 64 and name == name.strip()):
        raise InputError("A token's name is 1 to 64 printable characters, with no space at either end.")
    if name == ADMIN or any(each.name == name for each in holders(database).values()):
        mend = "That is the token of the settings." if name == ADMIN else "Revoke that one first."
        raise InputError(f"There is a token named {name!r}. {mend}")
    token, key = PREFIX + secrets.token_urlsafe(32), database.keys.tokens
    holder = msgspec.json.encode(Holder(name, role, database.now()))
    database.redis.call(*scripts.FORCE([key], "HSET", key, hashlib.sha256(token.encode()).hexdigest(), holder))
    return token


def revoke_token(database: Database, name: str) -> None:
    if not (digests := [digest for digest, each in holders(database).items() if each.name == name]):
        raise InputError(f"There is no token named {name!r}. `spamd token list` shows them.")
    database.redis.call("HDEL", database.keys.tokens, *digests)
