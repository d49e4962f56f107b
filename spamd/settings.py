"""Settings: flags, then ``SPAMD_*`` variables, then a TOML file, then these defaults."""

import difflib
import ipaddress
import os
import re
import tomllib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct, field

from spamd.errors import InputError, SettingsError

SPAM, NORMAL = "spam", "normal"
DEFAULT_MODEL = "default"
USUAL_PREFIX = "X-Spam-"
SYSTEM_FILE = Path("/etc/spamd/spamd.toml")

Positive = Annotated[float, Meta(gt=0, le=1e9)]
Count = Annotated[int, Meta(ge=1)]
_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_SERVICE_LINK = re.compile("_PORT|_SERVICE_")
_IMAP = re.compile(r"imaps?://([\w.-]+|\[[0-9A-Fa-f:]+\])(:\d{1,5})?/?")
_PREFIX = re.compile(r"[A-Za-z0-9_.:-]{1,64}")


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class ModelSettings(Section, frozen=True, dict=True):
    estimator: Literal["adaptive", "presence", "categorical"] = "adaptive"
    labels: Annotated[tuple[str, ...], Meta(min_length=2, max_length=100)] = (SPAM, NORMAL)
    alpha: Annotated[float, Meta(ge=1e-9, le=1e6)] = 1.0
    threshold: Annotated[float, Meta(gt=0, lt=1)] = 0.5
    prior: Literal["even", "learnt"] = "even"
    max_examples: Count | None = None

    def __post_init__(self) -> None:
        if len({label.casefold() for label in self.labels}) < len(self.labels):
            raise ValueError("labels must differ in more than letter case")
        for label in self.labels:
            if not (label.isprintable() and 0 < len(label) <= 64 and label == label.strip()):
                raise ValueError("labels must be 1 to 64 printable characters, with no space at either end")
            if label != (usual := _usual_spelling(label)) and usual in (SPAM, NORMAL):
                raise ValueError(f"in labels, write {label!r} as {usual!r}")
        if self.threshold != 0.5 and set(self.labels) != {SPAM, NORMAL}:
            raise ValueError("threshold is only for a model whose labels are spam and normal")
        if self.prior != "even" and self.estimator != "adaptive":
            raise ValueError("prior is only for the adaptive estimator")

    @cached_property
    def named(self) -> dict[str, Any]:
        """The settings that replace stored ones. ``load`` narrows them to those that the file names."""
        return msgspec.structs.asdict(self)

    def label(self, given: str) -> str:
        """The model's own spelling of a label."""
        if given in self.labels:
            return given
        for label in self.labels:
            if label.casefold() == _usual_spelling(given):
                return label
        raise InputError(f"The label {given[:64]!r} is not one of the model's. Use {' or '.join(self.labels)}.")


class Retention(Section, frozen=True):
    messages_days: Positive = 7
    messages_mb: Positive = 1000
    feedback_days: Positive = 7
    feedback_mb: Positive = 100
    verdicts_days: Positive = 7
    verdicts_entries: Count = 1_000_000
    queue_mb: Positive = 200
    rejects_days: Positive = 30
    rejects_mb: Positive = 1000
    scanned_mail: bool = True
    examples_days: Positive | None = None


class _MailListener(Section, frozen=True):
    listen: str | None = None
    networks: tuple[str, ...] = ()
    model: str = DEFAULT_MODEL

    def __post_init__(self) -> None:
        for network in self.networks:
            ipaddress.ip_network(network, strict=False)


class Spamc(_MailListener, frozen=True):
    allow_tell: bool = False
    user_is_recipient: bool = False


class Milter(_MailListener, frozen=True):
    # Only sure spam reaches 5, and no score in a header reaches 100.
    reject_score: Annotated[float, Meta(ge=5, le=99.9)] | None = None
    quarantine_score: Annotated[float, Meta(ge=5, le=99.9)] | None = None
    trust_authentication: bool = False


class Mail(Section, frozen=True, dict=True):
    header_prefix: Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9-]{0,30}-\Z")] = USUAL_PREFIX
    authentication_hosts: tuple[str, ...] = ()
    aliases: dict[str, str] = field(default_factory=dict)
    people_to_agree: Count = 3

    @cached_property
    def folded_aliases(self) -> dict[str, str]:
        return {alias.lower(): name for alias, name in self.aliases.items()}


class Follow(Section, frozen=True):
    maildir: str | None = None
    imap: str | None = None
    user: str | None = None
    users_file: str | None = None
    password: str | None = None
    password_file: str | None = None
    ca_file: str | None = None
    domain: str | None = None
    flagged_is_filed: bool = False
    seconds: Annotated[float, Meta(ge=0.1, le=86_400)] = 2.0
    model: str = DEFAULT_MODEL

    def __post_init__(self) -> None:
        if self.imap and not (_IMAP.fullmatch(self.imap) and urlsplit(self.imap).port != 0):
            raise ValueError("imap must be imaps://HOST[:PORT] or imap://HOST[:PORT], with no user or password")


class Http(Section, frozen=True):
    listen: str | None = None
    token: str | None = None
    token_file: str | None = None


class Settings(Section, frozen=True):
    redis_url: str | None = None
    private_redis: bool = True
    prefix: str = "spamd"
    workers: Annotated[int, Meta(ge=1, le=256)] | None = None
    partitions: Annotated[int, Meta(ge=1, le=256)] | None = None
    wait_for_replicas: Annotated[int, Meta(ge=0, le=100)] = 0
    reclaim_seconds: Annotated[float, Meta(ge=0.1, le=3600)] = 10.0
    health_file: str | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    models: dict[str, ModelSettings] = field(default_factory=dict)
    retention: Retention = Retention()
    mail: Mail = Mail()
    spamc: Spamc = Spamc()
    milter: Milter = Milter()
    http: Http = Http()
    follow: Follow = Follow()
    max_connections: Count = 400
    client_seconds: Positive = 30

    def __post_init__(self) -> None:
        if not _PREFIX.fullmatch(self.prefix):
            raise ValueError("prefix must be 1 to 64 of A-Z a-z 0-9 _ . : -")
        for name in self.models:
            if not is_model_name(name):
                raise ValueError(f"the model name {name!r} must be 1 to 64 of A-Z a-z 0-9 _ . -")


def is_model_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def _usual_spelling(label: str) -> str:
    folded = label.strip().casefold()
    return NORMAL if folded == "ham" else folded


def load(path: Path | None = None, flags: Mapping[str, Any] | None = None) -> Settings:
    """Merge the three sources. A flag's name is its key, with a dot after a section's name."""
    path = path or _usual_file()
    merged = _read(path) if path else {}
    settings = _convert(merged, str(path))
    flagged = [(f"--{key.rpartition('.')[2].replace('_', '-')}", key, value) for key, value in (flags or {}).items()]
    given = {key: (source, value) for source, key, value in [*_environment(), *flagged] if value is not None}
    for key, (source, value) in given.items():
        section, _, name = key.rpartition(".")
        (merged.setdefault(section, {}) if section else merged)[name] = value
        settings = _convert(merged, source)
    return settings


def _usual_file() -> Path | None:
    if named := os.environ.get("SPAMD_CONFIG"):
        return Path(named)
    own = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "spamd", "spamd.toml")
    return next((path for path in (own, SYSTEM_FILE) if os.path.exists(path)), None)


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        mend = " Use sudo, or name another with SPAMD_CONFIG." if isinstance(error, PermissionError) else ""
        raise SettingsError(f"Cannot read the settings file {path}: {error.strerror}.{mend}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}.") from None


def _convert(values: dict[str, Any], source: str) -> Settings:
    tables = models if isinstance(models := values.get("models"), dict) else {}
    for name, table in tables.items():
        if isinstance(table, dict) and table.get("max_examples") == "all":  # TOML has no null
            table["max_examples"] = None
        # msgspec leaves a table's key out of its errors, so each model is checked under its own name.
        _checked(table, ModelSettings, source, f"models.{name}.")
    settings: Settings = _checked(values, Settings, source, "")
    for name, model in settings.models.items():
        for key in model.named.keys() - tables[name].keys():
            del model.named[key]
    return settings


def _checked(values: object, kind: type[Section], source: str, where: str) -> Any:
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).partition(" - at `$.")
        problem = problem.replace("Object contains unknown field", "unknown key")
        place = (where + key).strip("`.")
        raise SettingsError(f"Bad setting in {source}: {place + ': ' if place else ''}{problem}.") from None


def _environment() -> list[tuple[str, str, object]]:
    known: dict[str, tuple[str, object]] = {}
    for outer in msgspec.structs.fields(Settings):
        if isinstance(outer.type, type) and issubclass(outer.type, Section):
            inner = msgspec.structs.fields(outer.type)
            known |= {f"SPAMD_{outer.name}_{f.name}".upper(): (f"{outer.name}.{f.name}", f.default) for f in inner}
        elif outer.name != "models":
            known[f"SPAMD_{outer.name}".upper()] = (outer.name, outer.default)
    found: list[tuple[str, str, object]] = []
    for variable, value in os.environ.items():
        if variable in known and value:
            key, default = known[variable]
            found.append((variable, key, value.replace(",", " ").split() if isinstance(default, tuple) else value))
        elif (
            variable.startswith("SPAMD_")
            and variable not in (*known, "SPAMD_CONFIG")
            and not _SERVICE_LINK.search(variable)
        ):
            # Only a near miss is an error: Kubernetes and others set SPAMD_* variables of their own.
            names = [name.removeprefix("SPAMD_") for name in (*known, "SPAMD_CONFIG")]
            if near := difflib.get_close_matches(variable.removeprefix("SPAMD_"), names, 1, 0.7):
                raise SettingsError(f"{variable} is not a setting. Did you mean SPAMD_{near[0]}?")
    return found
