"""Mail through real servers and filters, with the files in config/mail. Run by `make test-mail-servers`, as root."""

import os
import re
import shlex
import shutil
import smtplib
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from spamd import Message, limits
from spamd.message.identity import content_id
from tests.rig import MESSAGES, ROOT, free_port, program, wait_for
from tests.test_spamc import NORMAL, SPAM, UNSURE

TOOLS, FILTERS, CONFIG = ROOT / ".tools/mail", ROOT / ".tools/filters", ROOT / "config/mail"


@contextmanager
def unpacked():
    """A folder with its own copy of the programs, since they drop their privileges and may not reach the checkout."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        shutil.copytree(TOOLS / "usr", Path(name, "usr"), symlinks=True)
        Path(name, "inbox").mkdir()
        shutil.chown(Path(name, "inbox"), "nobody")
        yield Path(name)


@pytest.fixture
def folder():
    with unpacked() as folder:
        yield folder


def libraries(folder):
    own = [folder / "usr/lib" / name for name in ("", "postfix", "rspamd")]
    return ":".join(map(str, [*own, *folder.glob("usr/lib/*-linux-gnu")]))


def launch(stack, folder, *command, **options):
    process = stack.enter_context(
        subprocess.Popen(command, env=os.environ | {"LD_LIBRARY_PATH": libraries(folder)}, **options)
    )
    stack.callback(process.terminate)


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def exim(stack, folder, spamd_port, port):
    main, acl = (CONFIG / "exim.conf").read_text().replace("1783", str(spamd_port)).split("# In the DATA ACL")
    (folder / "exim.conf").write_text(f"""
{main}
exim_user = daemon
exim_group = daemon
exim_path = {folder}/usr/sbin/exim4
keep_environment = LD_LIBRARY_PATH
primary_hostname = mail.test
spool_directory = {folder}/spool
log_file_path = {folder}/spool/%slog
pid_file_path = {folder}/spool/pid
tls_advertise_hosts =
deliver_drop_privilege = true
acl_smtp_rcpt = accept
acl_smtp_data = check_data
begin acl
check_data:
#{acl}
  accept
begin routers
everyone:
  driver = accept
  transport = inbox
begin transports
inbox:
  driver = appendfile
  directory = {folder}/inbox/box
  maildir_format
""")
    (folder / "spool").mkdir()
    for name in ("spool", "inbox"):
        shutil.chown(folder / name, "daemon", "daemon")
    launch(stack, folder, folder / "usr/sbin/exim4", "-C", folder / "exim.conf", "-bdf", "-oX", f"127.0.0.1.{port}")


def postfix(stack, folder, port, lines):
    for name in ("etc", "queue/spamass", "queue/pid", "data"):
        (folder / name).mkdir(parents=True)
    shutil.chown(folder / "data", "daemon")
    for name in "incoming active deferred defer bounce corrupt hold trace flush private public".split():
        (folder / "queue" / name).mkdir()
        shutil.chown(folder / "queue" / name, "daemon")
    (folder / "etc/main.cf").write_text(f"""
{lines}
compatibility_level = 3.6
mail_owner = daemon
setgid_group = mail
myhostname = mail.test
mydestination =
inet_protocols = ipv4
smtpd_peername_lookup = no
alias_maps =
queue_directory = {folder}/queue
data_directory = {folder}/data
daemon_directory = {folder}/usr/lib/postfix/sbin
meta_directory = {folder}/etc
import_environment = MAIL_CONFIG LD_LIBRARY_PATH={libraries(folder)}
default_transport = error
virtual_mailbox_domains = mail.test
virtual_mailbox_base = {folder}/inbox
virtual_mailbox_maps = static:box/
virtual_uid_maps = static:65534
virtual_gid_maps = static:65534
""")
    (folder / "etc/master.cf").write_text(f"""
127.0.0.1:{port} inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
proxymap unix - - n - - proxymap
virtual unix - n n - - virtual
lmtp unix - - n - - lmtp
discard unix - - n - - discard
""")
    launch(stack, folder, folder / "usr/lib/postfix/sbin/master", "-c", folder / "etc", "-d", start_new_session=True)


def spamass_milter(stack, folder, spamd_port):
    options = re.search('OPTIONS="(.*)"', (CONFIG / "spamass-milter").read_text())[1].replace("1783", str(spamd_port))
    milter = folder / "queue/spamass/spamass.sock"
    launch(stack, folder, folder / "usr/sbin/spamass-milter", "-p", milter, *shlex.split(options))
    wait_for(milter.exists)
    milter.chmod(0o666)


def through_exim(stack, folder, daemon, port):
    exim(stack, folder, daemon.spamc_port, port)


def through_spamass_milter(stack, folder, daemon, port, more=""):
    postfix(stack, folder, port, (CONFIG / "postfix-spamass-milter.cf").read_text() + more)
    spamass_milter(stack, folder, daemon.spamc_port)


def through_milter(stack, folder, daemon, port, more=""):
    postfix(stack, folder, port, (CONFIG / "postfix.cf").read_text().replace("1784", str(daemon.milter_port)) + more)


def send(port, mail, to="b@mail.test", *options):
    wait_for(lambda: accepts(port), 10)
    command = [program("swaks"), "--server", f"127.0.0.1:{port}", "--helo", "client.test", "--data", "-", "-n"]
    return subprocess.run(
        [*command, "--from", "a@mail.test", "--to", to, *options], input=mail, capture_output=True
    ).stdout


def deliver(folder, port, mail, to="b@mail.test", *options):
    assert b"<** " not in (talk := send(port, mail, to, *options)), talk.decode(errors="replace")
    wait_for(lambda: len(list(folder.glob("inbox/box/new/*"))) > to.count(","), 10)
    for file in folder.glob("inbox/box/new/*"):
        delivered = file.read_bytes()
        file.unlink()
    return delivered


def log_odds(mail):
    return float(re.search(rb"log_odds=(\S+)", mail)[1])


@pytest.fixture
def running(taught, start):
    taught.learn_many([(SPAM.replace(b"500", b"900"), "spam"), (NORMAL.replace(b"lunch", b"tea"), "normal")])

    def running(config=""):
        daemon = start(f"{config}\n[spamc]\nuser_is_recipient = true", "--spamc", "0", "--milter", "0")
        daemon.spamc_port, daemon.milter_port = (record["address"][1] for record in daemon.logged("listening"))
        return daemon

    return running


@pytest.mark.parametrize("mail_server", [through_exim, through_spamass_milter, through_milter])
def test_mail_arrives_marked(folder, running, taught, stack, mail_server):
    port, daemon = free_port(), running()
    mail_server(stack, folder, daemon, port)
    for mail, is_spam in ((SPAM, True), (b"X-Spam-Flag: YES\n" + NORMAL, False)):
        head, _, body = deliver(folder, port, mail).partition(b"\n\n")
        assert (b"X-Spam-Flag: YES" in head, b"SPAMD_SPAM" in head, b"SPAMD_" in head) == (is_spam, is_spam, True), head
        assert body.strip() == mail.partition(b"\n\n")[2].strip()

    shared = log_odds(deliver(folder, port, UNSURE))
    taught.learn(Message(mail=UNSURE, recipient="ann@mail.test"), "spam")
    assert log_odds(deliver(folder, port, UNSURE, "Ann+shop@mail.test")) > shared + 1
    assert log_odds(deliver(folder, port, UNSURE, "ann@mail.test,b@mail.test")) == pytest.approx(shared, abs=0.5)

    daemon.stop()
    if mail_server is through_spamass_milter:
        assert SPAM.partition(b"\n\n")[2] in deliver(folder, port, SPAM)
    else:
        assert b"<** 451" in send(port, SPAM)
    stack.close()


def test_the_milter_behind_postfix(folder, running, server, stack):
    port, more = free_port(), "message_size_limit = 0\nvirtual_mailbox_limit = 0\n"
    through_milter(stack, folder, running(), port, more + "smtpd_authorized_xclient_hosts = 127.0.0.1")
    forged = b"X-Spam-Score: 25\nX-Spam-Flag: YES\nReceived: from a\n\tby b; today\nx-spam-flag:\n YES\n"
    forged += b"Date: Mon, 4 Jan 2027 10:00:00 +0000\nMessage-ID: <1@example.org>\n"  # or Postfix adds them
    delivered = deliver(folder, port, forged + NORMAL)
    assert re.findall(rb"(?im)^x-spam-(\w+)", delivered) == [b"Level", b"Status", b"Report"]
    assert log_odds(delivered) == float(server.ask(MESSAGES, mail=forged + NORMAL)["score"])
    assert content_id(Message(mail=delivered)).encode() in delivered
    assert b"X-Spam" not in deliver(folder, port, SPAM, "b@mail.test", "--xclient-login", "ann")
    with smtplib.SMTP("127.0.0.1", port, "client.test") as client:
        large = SPAM.replace(b"\n", b"\r\n") + (b"a" * 998 + b"\r\n") * 70_000
        client.sendmail("a@mail.test", "b@mail.test", large)
    (file,) = wait_for(lambda: list(folder.glob("inbox/box/new/*")))
    assert (b"X-Spam-Status" in file.read_bytes(), file.stat().st_size > limits.MESSAGE_BYTES) == (True, True)
    stack.close()


@pytest.mark.parametrize("action", ["reject", "quarantine"])
def test_postfix_rejects_or_holds(folder, running, stack, action):
    through_milter(stack, folder, running(f"[milter]\n{action}_score = 5"), port := free_port())
    assert (b"<** 550 5.7.1" in send(port, SPAM)) == (action == "reject")
    assert len(list(folder.glob("queue/hold/*"))) == (action == "quarantine")
    assert b"SPAMD_NORMAL" in deliver(folder, port, NORMAL)
    stack.close()


def rspamd(stack, folder, settings):
    """With no module but those in ``settings``, and no name server."""
    shutil.copytree(FILTERS / "usr", folder / "usr", symlinks=True, dirs_exist_ok=True)
    (own := folder / "rspamd").mkdir()
    shutil.chown(own, "nobody")
    share, port = folder / "usr/share/rspamd", free_port()
    (own / "tld").write_text("org\ntest\n")
    (own / "rspamd.conf").write_text(f"""
options {{
  filters = "regexp"; disable_monitoring = true; disable_hyperscan = true;
  url_tld = "{own}/tld"; hs_cache_dir = "{own}"; tempdir = "{own}";
  dns {{ nameserver = ["127.0.0.1:{free_port()}"]; timeout = 0.1s; retransmits = 1; }}
}}
logging {{ type = "console"; level = "error"; }}
actions {{ reject = 15; add_header = 6; }}
worker "normal" {{ bind_socket = "127.0.0.1:{port}"; count = 1; }}
{settings}
""")
    places = dict.fromkeys(["CONFDIR", "LOCAL_CONFDIR", "DBDIR", "RUNDIR", "LOGDIR"], own)
    places |= {"SHAREDIR": share, "LUALIBDIR": share / "lualib", "RULESDIR": share / "rules"}
    options = ["--no-fork", "--config", own / "rspamd.conf", "--user", "nobody", "--group", "nogroup"]
    launch(stack, folder, folder / "usr/bin/rspamd", *options, *(f"--var={k}={v}" for k, v in places.items()))
    wait_for(lambda: accepts(port))
    return lambda mail: httpx.post(f"http://127.0.0.1:{port}/checkv2", content=mail, timeout=30).json()["symbols"]


def spamassassin(folder, mail):
    """With our rules alone, and no network."""
    (rules := folder / "rules").mkdir(exist_ok=True)
    shutil.copy(CONFIG / "spamassassin.cf", rules)
    (rules / "init.pre").write_text("loadplugin Mail::SpamAssassin::Plugin::Check\n")
    (rules / "local.cf").write_text("dns_available no\nreport_safe 0\nadd_header all Status _YESNO_, tests=_TESTS_\n")
    modules = [FILTERS / "usr/share/perl5", *FILTERS.glob("usr/lib/*/perl5/*")]
    command = ["perl", "-T", *(f"-I{each}" for each in modules), FILTERS / "usr/bin/spamassassin", "--local", "-x"]
    command += ["-C", rules, f"--siteconfigpath={rules}", "-p", rules / "none"]
    return subprocess.run(command, input=mail, stdout=subprocess.PIPE, check=True).stdout


def test_rspamd_and_spamassassin_get_our_verdict_as_symbols(folder, running, stack):
    through_milter(stack, folder, running('[mail]\nheader_prefix = "X-Spamd-"'), port := free_port())
    symbols = rspamd(stack, folder, "regexp {\n" + (CONFIG / "rspamd-regexp.conf").read_text() + "}")
    for mail, symbol, score in [(SPAM, "SPAMD_SPAM", 6), (UNSURE, "SPAMD_UNSURE", 0.01), (NORMAL, "SPAMD_NORMAL", -2)]:
        delivered = deliver(folder, port, b"X-Spam-Flag: YES\nX-Spamd-Status: No, tests=SPAMD_NORMAL\n" + mail)
        assert b"\nX-Spam-Flag: YES\n" in delivered
        assert {name: each["score"] for name, each in symbols(delivered).items()} == {symbol: score}
        answer = "Yes" if mail is SPAM else "No"
        assert f"X-Spam-Status: {answer}, tests={symbol}\n".encode() in spamassassin(folder, delivered)
    stack.close()


def test_rspamds_own_scanner_reads_our_answer(folder, running, stack):
    scanner = f'spamd {{ type = "spamassassin"; symbol = "SPAMD"; servers = "127.0.0.1:{running().spamc_port}"; }}'
    module = f'modules {{ path = "{folder}/usr/share/rspamd/plugins/external_services.lua"; }}'
    symbols = rspamd(stack, folder, f"{module}\nexternal_services {{ {scanner} }}")
    assert symbols(SPAM)["SPAMD"]["options"] == ["SPAMD_SPAM"]
    assert "SPAMD" not in symbols(NORMAL)
    stack.close()
