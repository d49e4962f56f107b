"""Every key name. Keys that one script touches together share a hash tag."""

from urllib.parse import quote_from_bytes as quote

GROUP = "spamd"
LEARNER = "learner"
"""The one consumer of a feedback stream. Whoever holds the lease reads as it, so its entries stay in order."""


class Keys:
    """The keys that belong to no model and no partition."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.models = f"{prefix}:models"
        self.layout = f"{prefix}:layout"
        self.erased = f"{prefix}:erased"
        self.following = f"{prefix}:following"
        self.workers = f"{prefix}:workers"
        self.tokens = f"{prefix}:tokens"
        self.sent = f"{prefix}:sent"
        self.queue_lease = f"{prefix}:queue:lease"
        self.age_lease = f"{prefix}:age:lease"
        self.stats = f"{prefix}:{{stats}}:totals"
        self.days = f"{prefix}:{{stats}}:days"
        self.history = f"{prefix}:{{stats}}:history"


class StreamKeys:
    def __init__(self, prefix: str) -> None:
        self.messages = f"{prefix}:messages"
        self.verdicts = f"{prefix}:verdicts"
        self.decisions = f"{prefix}:decisions"
        self.relayed = f"{prefix}:decisions:relayed"
        self.arrivals = f"{prefix}:arrivals"
        self.feedback = f"{prefix}:feedback"
        self.rejects = f"{prefix}:rejects"
        self.ids = f"{prefix}:ids"
        self.indexed = f"{prefix}:ids:cursor"
        self.scored = f"{prefix}:scored"
        self.scored_ids = f"{prefix}:scored:ids"
        self.lease = f"{prefix}:lease"
        self._base = prefix

    def reply(self, token: str) -> str:
        return f"{self._base}:reply:{token}"


class _Part:
    """Spelled when it is asked for, since each message may need one key of another layer."""

    def __set_name__(self, _: type, name: str) -> None:
        self._suffix = f":{name}"

    def __get__(self, keys: "ModelKeys", _: type) -> str:
        return keys.base + self._suffix


class ModelKeys:
    meta = _Part()
    log = _Part()
    packed = _Part()
    merging = _Part()
    examples = _Part()
    applied = _Part()
    rules = _Part()
    floods = _Part()
    labels = _Part()
    outbox = _Part()
    recipients = _Part()
    votes = _Part()
    reported = _Part()

    def __init__(self, base: str) -> None:
        self.base = base

    @classmethod
    def of(cls, prefix: str, model: str, recipient: bytes) -> "ModelKeys":
        # Each layer has a slot of its own, so that layers spread over a Cluster.
        return cls(
            f"{prefix}:user:{{{model}:{quote(recipient, '@+')}}}" if recipient else f"{prefix}:model:{{{model}}}"
        )

    def order(self, label: str) -> str:
        return f"{self.base}:order:{label}"


class FollowKeys:
    def __init__(self, prefix: str, model: str, person: bytes) -> None:
        self.places = f"{prefix}:follow:{{{model}:{quote(person, '@+')}}}"
        self.sent = f"{self.places}:sent"
        self.sides = f"{self.places}:sides"
        self.order = f"{self.places}:order"


class QueueKeys:
    def __init__(self, model: ModelKeys) -> None:
        self.state = f"{model.base}:queue"
        self.messages = f"{self.state}:messages"
        self.waiting = f"{self.state}:waiting"
        self.decided = f"{self.state}:decided"
        self.groups = f"{self.state}:groups"
        self.members = f"{self.state}:members"
        self.order = f"{self.state}:order"
        self.holds = f"{self.state}:holds"
