"""From a model's outbox to the partitions' streams of decisions.

A decision is written with its effect, in the model's slot. Any process may then relay it, since each partition
remembers how far it has come.
"""

import hashlib
from itertools import chain

import msgspec

from spamd.store import scripts
from spamd.store.model.store import Decided, ModelStore
from spamd.store.streams.partitions import Partitions

decode_decided = msgspec.msgpack.Decoder(list[Decided]).decode


def relay(store: ModelStore, partitions: Partitions) -> None:
    name = hashlib.sha256(store.keys.outbox.encode()).hexdigest()[:16]  # which spells no recipient
    while found := store.redis.call("XRANGE", store.keys.outbox, "-", "+", "COUNT", 10):
        for entry, (_, packed) in found:
            decisions, commands = decode_decided(packed), []
            for partition, places in partitions.by_partition([each.id for each in decisions]):
                rows = [(each.id, each.label, each.cause, each.by) for each in map(decisions.__getitem__, places)]
                keys = [partition.keys.decisions, partition.keys.relayed]
                commands.append(scripts.DECIDE(keys, name, entry, store.name, store.recipient, *chain(*rows)))
            store.redis.pipeline(commands)
        store.redis.call("XDEL", store.keys.outbox, *[entry for entry, _ in found])
