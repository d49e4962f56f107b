"""spamd and its peers. Each learns one list of messages, is timed on another, and gives its figures."""

import email
import json
import os
import re
import shutil
import socket
import subprocess
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import redis

import spamd
from benchmarks.speed import load
from benchmarks.speed.corpus import as_mail, fields
from spamd.store.redis.private import PrivateRedis
from tests.rig import MESSAGES, Daemon, Server, wait_for

SINGLES = 300
# Bayes alone, and nothing that uses the network.
_RSPAMD = """
options {
  filters = ""; disable_monitoring = true; task_timeout = 60s; dns { nameserver = ["127.0.0.1"]; }
  pidfile = "@/pid"; tempdir = "@"; hs_cache_dir = "@"; url_tld = "${SHAREDIR}/effective_tld_names.dat";
}
logging { type = "console"; level = "error"; }
actions { reject = 15; }
classifier "bayes" {
  backend = "redis"; servers = "127.0.0.1:PORT"; timeout = 30s; new_schema = true; min_learns = 1; min_tokens = 1;
  tokenizer { name = "osb"; } cache { }
  statfile { symbol = "BAYES_SPAM"; spam = true; } statfile { symbol = "BAYES_HAM"; spam = false; }
}
worker "normal" { bind_socket = "@/scan mode=0666"; count = CORES; }
worker "controller" { bind_socket = "@/learn mode=0666"; count = CORES; }
"""


class PrivateServer(Server):
    """The private Redis as it ships, which syncs every write to the disk."""

    def __init__(self, folder):
        self._private = PrivateRedis(Path(folder, "private"))
        self._private.start()
        self.url, self.client = self._private.url, redis.Redis.from_url(self._private.url, protocol=2)

    def __exit__(self, *_):
        self.client.close()
        self._private.stop()


def daemon(folder, taught, unseen, server_in=Server):
    cores, result = min(os.cpu_count(), 4), {}
    with server_in(folder) as server:
        with Daemon(server.url, folder, workers=cores).ready() as running:
            result["learn /s"] = len(taught) / load.drain(server.client, running, load.feedback(taught))
            result |= load.latencies(lambda pair: server.ask(MESSAGES, **fields(pair[0])), unseen[:SINGLES])
            result["stream /s"] = len(unseen) / load.drain(server.client, running, load.messages(unseen))
            mixed = load.messages(unseen, "again") | load.feedback(unseen[::100], "label")
            result["stream with 1% labels /s"] = len(unseen) / load.drain(server.client, running, mixed)
        options = "--spamc", f"{folder}/spamc", "--http", f"{folder}/http"
        with Daemon(server.url, folder, "", *options, workers=cores, env={"SPAMD_HTTP_TOKEN": "t"}).ready():
            mails = [as_mail(message) for message, _ in unseen]
            checks = [b"CHECK SPAMC/1.5\r\nContent-length: %d\r\n\r\n%s" % (len(mail), mail) for mail in mails]
            result["spamc /s"] = load.drive(f"{folder}/spamc", checks, [b"EX_OK"])
            result["HTTP /s"] = load.drive(
                f"{folder}/http", [_post(message) for message, _ in unseen], [b'"score"'], keep_alive=True
            )
    return result


def _post(message):
    kind, body = (
        ("message/rfc822", message)
        if isinstance(message, bytes)
        else ("application/json", json.dumps({"text": message}).encode())
    )
    return load.http("/v1/classify", body, f"Authorization: Bearer t\r\nContent-Type: {kind}\r\n")


def library(folder, taught, unseen, server_in=Server):
    with server_in(folder) as server, spamd.Filter(server.url) as spam_filter:
        learning = load.seconds(spam_filter.learn_many, taught)
        spam_filter.classify("")
        scoring = load.seconds(spam_filter.classify_many, [message for message, _ in unseen])
        return {"learn /s": len(taught) / learning, "library /s": len(unseen) / scoring, "Redis MB": _megabytes(server)}


def bogofilter(folder, taught, unseen):
    def run(flag, pairs):
        mails = (
            re.sub(rb"(?m)^From ", b">From ", re.sub(rb"\AFrom .*\n", b"", as_mail(message))) for message, _ in pairs
        )
        mbox = b"".join(b"From -\n%s\n\n" % mail for mail in mails)
        command = ["bogofilter", "-C", "-d", folder, "--db-transaction=no", "--db-cachesize=16", "-M", flag]
        return load.seconds(lambda: subprocess.run(command, input=mbox, stdout=subprocess.DEVNULL))

    learning = sum(
        run(flag, [pair for pair in taught if pair[1] == label]) for flag, label in (("-s", "spam"), ("-n", "normal"))
    )
    return {"learn /s": len(taught) / learning, "stream /s": len(unseen) / run("-TT", unseen)}


def rspamd(folder, taught, unseen):
    with Server(folder) as server:
        config = Path(folder, "rspamd.conf")
        config.write_text(
            _RSPAMD.replace("@", folder).replace("PORT", str(server.port)).replace("CORES", str(os.cpu_count()))
        )
        command = [
            "rspamd",
            "-f",
            "-c",
            config,
            *(f"--var={name}={folder}" for name in ("CONFDIR", "LOCAL_CONFDIR", "DBDIR", "RUNDIR", "LOGDIR")),
        ]
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
            command += ["-u", "nobody", "-g", "nogroup"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                return _measure_rspamd(folder, taught, unseen) | {"Redis MB": _megabytes(server)}
            finally:
                process.terminate()


def _measure_rspamd(folder, taught, unseen):
    for name in ("scan", "learn"):
        wait_for(lambda: socket.socket(socket.AF_UNIX).connect_ex(f"{folder}/{name}") == 0, 120)  # noqa: B023
        load.drive(f"{folder}/{name}", [load.http("/ping", b"")] * 20, [b"pong"])
    lessons = [
        load.http("/learnspam" if label == "spam" else "/learnham", as_mail(message)) for message, label in taught
    ]
    checks = [load.http("/checkv2", as_mail(message)) for message, _ in unseen]
    result = {"learn /s": load.drive(f"{folder}/learn", lessons, [b"HTTP/1.1 2", b"already learned", b"less tokens"])}
    result |= load.latencies(
        lambda check: load.drive(f"{folder}/scan", [check], [b'"score"'], connections=1), checks[:SINGLES]
    )
    return result | {"HTTP /s": load.drive(f"{folder}/scan", checks, [b'"score"'])}


def scikit_learn(_, taught, unseen):
    from sklearn.feature_extraction.text import HashingVectorizer
    from sklearn.naive_bayes import MultinomialNB

    def text(message):
        if isinstance(message, str):
            return message
        mail = email.message_from_bytes(message)
        parts = [part.get_payload(decode=True) for part in mail.walk() if part.get_content_maintype() == "text"]
        return f"{mail['subject']} {b' '.join(parts).decode(errors='replace')}"

    def vectors(pairs):
        return HashingVectorizer(n_features=2**18, alternate_sign=False, norm=None, binary=True).transform(
            text(each) for each, _ in pairs
        )

    model = MultinomialNB(alpha=0.01)
    learning = load.seconds(lambda: model.fit(vectors(taught), [label for _, label in taught]))
    return {
        "learn /s": len(taught) / learning,
        "library /s": len(unseen) / load.seconds(lambda: model.predict_joint_log_proba(vectors(unseen))),
    }


def _megabytes(server):
    return server.client.info("memory")["used_memory"] / 1e6


def installed():
    peers = {
        "bogofilter": shutil.which("bogofilter") and bogofilter,
        "rspamd": shutil.which("rspamd") and rspamd,
        "scikit-learn": find_spec("sklearn") and scikit_learn,
    }
    ours = {"spamd": daemon, "spamd.Filter": library}
    synced = {f"{name}, synced": partial(measure, server_in=PrivateServer) for name, measure in ours.items()}
    return ours | synced | {name: peer for name, peer in peers.items() if peer}
