"""Seeded traffic for the chaos run, and the check of what came of it. It knows nothing of the faults."""

import json
import random
import subprocess
import time
from collections import Counter, defaultdict, deque
from contextlib import closing, suppress
from itertools import chain, pairwise

import redis

from spamd.settings import Settings
from spamd.store.database import Database
from tests.rig import SPAMD, has_finished, wait_for

BATCH_MESSAGES, BATCH_LABELS = 50, 5
_TOKEN = "chaos"
_ADD_ONCE = """#!lua
if redis.call('HGET', KEYS[3], 'batch') ~= ARGV[1] then
  local added = {}
  for stream, entries in ipairs(cjson.decode(ARGV[2])) do
    for _, fields in ipairs(entries) do added[#added + 1] = redis.call('XADD', KEYS[stream], '*', unpack(fields)) end
  end
  redis.call('HSET', KEYS[3], 'batch', ARGV[1], 'added', table.concat(added, ' '))
end
return redis.call('HGET', KEYS[3], 'added')
"""


class Traffic:
    def __init__(self, deployment, seed):
        self._deployment, self._chance = deployment, random.Random(seed)
        self._batches = self.messages = self.labels = 0
        self._recent = deque(maxlen=8)  # few, so that one id's feedback comes close together
        self._last_labels, self._changes = {}, defaultdict(list)
        self._decisions, self._unsure = defaultdict(list), Counter()
        # By partition:
        self._sent = defaultdict(lambda: ([], []))  # the entry id and id of each message, and of each feedback
        self._outcomes = defaultdict(list)  # each feedback's right outcome
        self._verdicts, self._read_to = defaultdict(Counter), {}
        for base in deployment.partitions:  # a full server keeps only the verdicts that a group has not read
            deployment.client.xgroup_create(f"{base}:verdicts", _TOKEN, "0", mkstream=True)
            deployment.client.xgroup_create(f"{base}:decisions", _TOKEN, "0", mkstream=True)

    def send_batch(self):
        """Waits out any fault. The batch's number is stored with its entries, so a repeat adds nothing."""
        messages = [self._message() for _ in range(BATCH_MESSAGES)]
        feedback = [self._feedback(messages) for _ in range(BATCH_LABELS)]
        self._batches += 1
        shares = defaultdict(lambda: ([], []))
        for stream, entries in enumerate((messages, feedback)):
            for entry in entries:
                shares[self._deployment.partition_of(entry["id"])][stream].append(entry)
        for base, share in shares.items():
            added = iter(self._add_once(base, [[[*chain(*entry.items())] for entry in each] for each in share]).split())
            for sent, entries in zip(self._sent[base], share, strict=True):
                sent += [(next(added), entry["id"].encode()) for entry in entries]

    def drain(self, seconds):
        """What is unfinished after this long counts as lost."""
        streams = [f"{base}:{name}" for base in self._deployment.partitions for name in ("messages", "feedback")]
        with suppress(AssertionError):
            wait_for(lambda: all(has_finished(self._deployment.client, stream) for stream in streams), seconds)

    def damage(self):
        """How often each promise was broken."""
        return {**self._answers(), "wrong outcomes": self._wrong_outcomes(), **self._model(), **self._decided()}

    def _message(self):
        self.messages += 1
        words = [f"w{int(self._chance.paretovariate(0.4)) % 20_000}x" for _ in range(self._chance.randint(3, 12))]
        if self._chance.random() < 0.02:  # a flood, and a new one now and then
            words = [f"f{chr(97 + self.messages // 5000 % 26)}{letter}" for letter in "abcdefghijkl"]
        return {"id": f"m{self.messages}", "text": " ".join(words)}

    def _feedback(self, messages):
        chance = self._chance
        if not self._recent or chance.random() < 0.4:
            self._recent.append(chance.choice(messages))
        message, label = chance.choice(self._recent), chance.choice(["spam", "spam", "normal", "normal", None])
        identity, old = message["id"], self._last_labels.get(message["id"])
        outcome = "unchanged" if label == old else "forgotten" if not label else "relabelled" if old else "learned"
        self._outcomes[self._deployment.partition_of(identity)].append(outcome)
        self._last_labels[identity] = label
        self.labels += 1
        # Each has a name of its own, by which its decision is found.
        sent = {"reply": _TOKEN, "by": f"{identity} {self.labels}"}
        if outcome != "unchanged":
            # A full server may have dropped an older message, whose label is then mere training.
            self._changes[identity].append((sent["by"], label or "unsure", message in messages))
        if label is None:
            return {"id": identity, "action": "forget"} | sent
        known = old or message in messages  # a full server may have dropped an older message
        return chance.choice([message, {"id": identity} if known else message]) | {"label": label} | sent

    def _add_once(self, base, share):
        keys, deadline = [f"{base}:{name}" for name in ("messages", "feedback", "chaos:sent")], time.monotonic() + 120
        arguments = _ADD_ONCE, len(keys), *keys, self._batches, json.dumps(share)
        while True:
            try:
                if confirm := getattr(self._deployment, "confirm", None):
                    # Its verdicts are read at the end, since those that a failover loses are rightly given again.
                    return confirm(lambda client: client.eval(*arguments))
                self._consume(base)
                return self._deployment.client.eval(*arguments)
            except Exception as error:
                # Killing a server closes its client's sockets under this thread, which redis-py does not expect.
                if time.monotonic() > deadline:
                    raise redis.RedisError("Redis took no entries for two minutes") from error
                time.sleep(0.02)

    def _read(self, stream, after=b"0"):
        while page := self._deployment.client.xrange(stream, b"(" + after, count=10_000):
            yield from page
            after = page[-1][0]

    def _consume(self, base):
        for entry, verdict in self._read(f"{base}:verdicts", self._read_to.get(base, b"0")):
            self._verdicts[base][verdict[b"entry"], verdict[b"id"]] += 1
            self._unsure[verdict[b"id"].decode()] += verdict[b"unsure"] == b"1"
            self._read_to[base] = entry
        for entry, decision in self._read(stream := f"{base}:decisions", self._read_to.get(stream, b"0")):
            self._decisions[decision[b"id"].decode()].append({k.decode(): v.decode() for k, v in decision.items()})
            self._read_to[stream] = entry
        for stream, name in (f"{base}:verdicts", base), (f"{base}:decisions",) * 2:
            self._deployment.client.xgroup_setid(stream, _TOKEN, self._read_to.get(name, b"0"))

    def _answers(self):
        found = Counter({"lost": 0, "doubled": 0, "misdirected": 0, "rejects": 0})
        for base in self._deployment.partitions:
            self._consume(base)
            replies = Counter((each[b"entry"], each[b"id"]) for _, each in self._read(f"{base}:reply:{_TOKEN}"))
            for sent, answers in zip(self._sent[base], (self._verdicts[base], replies), strict=True):
                found["lost"] += sum(answers[each] == 0 for each in sent)
                found["doubled"] += sum(answers[each] > 1 for each in sent)
                found["misdirected"] += len(answers.keys() - sent)
            found["rejects"] += self._deployment.client.xlen(f"{base}:rejects")
        return found

    def _wrong_outcomes(self):
        """Feedback that is applied twice or out of turn finds another example than it should, and says so."""
        wrong = 0
        for base, outcomes in self._outcomes.items():
            replies = {each[b"entry"]: each for _, each in self._read(f"{base}:reply:{_TOKEN}")}
            for (entry, _), outcome in zip(self._sent[base][1], outcomes, strict=True):
                wrong += entry in replies and replies[entry].get(b"outcome") != outcome.encode()
        return wrong

    def _decided(self):
        """A label's own decision is the first that has its name and its id. The others are of its group."""
        found = Counter({"decisions lost": 0, "decisions doubled": 0, "last decisions that differ from the label": 0})
        for identity, decisions in self._decisions.items():
            rows = [tuple(each.values()) for each in decisions if each.get("by", "").startswith(f"{identity} ")]
            # A label from before an unsure verdict is said again after it.
            repeats = max(len(rows) - len(set(rows)) - self._unsure[identity], 0)
            found["decisions doubled"] += repeats + sum(a == b for a, b in pairwise(decisions) if "by" not in a)
        for identity, changes in self._changes.items():
            decisions = self._decisions[identity]
            published, is_scored = {(each.get("by"), each["label"]) for each in decisions}, False
            for by, label, is_fresh in changes:
                is_scored = is_scored or is_fresh or (by, label) in published
                found["decisions lost"] += is_scored and (by, label) not in published
                was_scored, is_scored = is_scored, is_scored and label != "unsure"
            if was_scored and (label := self._last_labels[identity]):
                found["last decisions that differ from the label"] += not decisions or decisions[-1]["label"] != label
        return found

    def _model(self):
        database = Database(Settings(redis_url=self._deployment.url))
        with closing(database.redis):
            stored, _ = database.model("default").examples([identity.encode() for identity in self._last_labels])
        labels = zip(stored, self._last_labels.values(), strict=True)
        check = subprocess.run([*SPAMD, "check", "--redis", self._deployment.url], stdout=subprocess.DEVNULL)
        return {
            "ids without their last label": sum((found and found.example.label) != last for found, last in labels),
            "faults found by spamd check": int(check.returncode != 0),
        }
