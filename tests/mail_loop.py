"""The loop of docs/folders.md, with real Postfix and Dovecot. Run by `make test-mail-servers`, as root."""

import os
import re
import smtplib
import ssl
import subprocess
import time
from contextlib import contextmanager

import pytest
from imapclient import IMAPClient

from benchmarks.reports import NOTE, attached, own_mail
from spamd import sample
from spamd.settings import Settings
from spamd.store.database import Database
from tests.mail_servers import accepts, folder, launch, postfix  # noqa: F401
from tests.rig import MESSAGES, ROOT, SPAMD, free_port, program, wait_for
from tests.test_follow import CAMPAIGN, FLAG, labels, mail
from tests.test_forwards import spam
from tests.test_spamc import SPAM

LINES = dict(re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs/folders.md").read_text(), re.M | re.S))
ANN, BOB, CY, DEE = PEOPLE = [f"{name}@mail.test" for name in ("ann", "bob", "cy", "dee")]
NEWSLETTER = """Garden Club weekly, number {}. The allotment committee thanks our volunteers for weeding the borders.
Seedlings, compost and bulbs are in the greenhouse, and the pruning workshop meets by the orchard gate."""
PASSWORD = "m4ster pässword"


class Dovecot:
    def __init__(self, stack, folder):  # noqa: F811
        self.folder, self.port, self.plain_port, self.stack = folder, free_port(), free_port(), stack
        self.certificate = folder / "certificate.pem"
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mail.test".split()
        files = ["-keyout", folder / "key.pem", "-out", self.certificate, "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([program("openssl"), *request, *files], check=True, capture_output=True)
        (folder / "junk.sieve").write_text(LINES["sieve"])
        (folder / "masters").write_text(f"spamd:{{PLAIN}}{PASSWORD}\n")
        (folder / "users").write_text("\n".join(PEOPLE))
        (folder / "dovecot.conf").write_text(f"""
protocols = imap lmtp
listen = 127.0.0.1
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/dovecot.log
default_internal_user = daemon
default_internal_group = daemon
default_login_user = bin
ssl_cert = <{self.certificate}
ssl_key = <{folder}/key.pem
auth_failure_delay = 0
mail_location = maildir:~/Maildir
passdb {{
  driver = passwd-file
  master = yes
  args = {folder}/masters
}}
passdb {{
  driver = static
  args = password=own
}}
userdb {{
  driver = static
  args = uid=65534 gid=65534 home={folder}/inbox/%d/%n
}}
namespace inbox {{
  inbox = yes
  mailbox Rubbish {{
    special_use = \\Junk
  }}
}}
service imap-login {{
  inet_listener imap {{
    port = {self.plain_port}
  }}
  inet_listener imaps {{
    port = {self.port}
  }}
}}
{LINES["dovecot"].replace("/etc/dovecot", str(folder))}""")
        subprocess.run(self.command("sievec", "-c", folder / "dovecot.conf", folder / "junk.sieve"), check=True)
        self.start()

    def command(self, *command):
        """Dovecot's paths are compiled in, so it gets a view of /usr of its own."""
        mount = f'mount -t overlay overlay -o lowerdir={ROOT}/.tools/dovecot/usr:/usr /usr && exec "$@"'
        return ["unshare", "--mount", "sh", "-c", mount, "sh", *command]

    def start(self):
        self.process = self.stack.enter_context(
            subprocess.Popen(self.command("/usr/sbin/dovecot", "-F", "-c", self.folder / "dovecot.conf"))
        )
        self.stack.callback(self.process.terminate)
        wait_for(lambda: accepts(self.port), 10)

    def doveadm(self, *arguments):
        subprocess.run(self.command("doveadm", "-c", self.folder / "dovecot.conf", *arguments), check=True)

    @contextmanager
    def client(self, who):
        context = ssl.create_default_context(cafile=self.certificate)
        with IMAPClient("127.0.0.1", self.port, ssl_context=context) as client:
            client.login(who, "own")
            yield client

    def append(self, who, name, content):
        with self.client(who) as client:
            if not client.folder_exists(name):
                client.create_folder(name)
            client.append(name, content)

    def move(self, who, source, target):
        with self.client(who) as client:
            if not client.folder_exists(target):
                client.create_folder(target)
            client.select_folder(source)
            client.move(client.search()[-1:], target)

    def files(self, who="*"):
        maildirs = self.folder.glob(f"inbox/mail.test/{who.partition('@')[0]}/Maildir")
        return {file for each in maildirs for part in ("new", "cur") for file in each.glob(f"**/{part}/*")}


@pytest.fixture
def dovecot(folder, stack):  # noqa: F811
    yield Dovecot(stack, folder)
    stack.close()
    print((folder / "dovecot.log").read_text()[-1500:])


@pytest.fixture
def taught_to(server):
    database = Database(Settings(redis_url=server.url))
    return lambda who="": sorted(label for label, _ in labels(database, who).values())


@pytest.fixture
def follow(server, stack, tmp_path):
    def follow(*options, **env):
        with (tmp_path / "follow.log").open("a") as log:
            command = [*SPAMD, "follow", "--redis", server.url, *map(str, options)]
            process = stack.enter_context(subprocess.Popen(command, stderr=log, env=os.environ | env))
        stack.callback(process.terminate)
        return process

    return follow


def test_the_manuals_loop(folder, dovecot, stack, server, taught, start, follow, taught_to):  # noqa: F811
    assert sum(len(lines.splitlines()) for lines in LINES.values()) <= 15
    taught.learn_many((mail(text, subject=text[:20]), label) for text, label in sample.examples())
    milter, smtp, shared = str(free_port()), free_port(), taught_to()
    config = LINES["toml"].replace("1784", milter).replace("/var/vmail", f"{folder}/inbox")
    daemon = start(config)
    postfix(
        stack,
        folder,
        smtp,
        LINES["postfix"].replace("1784", milter) + f"virtual_transport = lmtp:unix:{folder}/run/lmtp",
    )
    follower = follow("--config", daemon.config)
    wait_for(lambda: accepts(smtp) and server.client.exists("spamd:following"))

    def lands_in(who, content):
        before = dovecot.files(who)
        with smtplib.SMTP("127.0.0.1", smtp, "client.test") as client:
            client.sendmail("club@example.org", who, content.replace(b"\n", b"\r\n"))
        (file,) = wait_for(lambda: dovecot.files(who) - before, 10)
        assert b"X-Spam-Status" in file.read_bytes()
        return "Junk" if ".Junk" in file.parts else "INBOX"

    # Mail is marked and filed, and a move teaches.
    assert lands_in(DEE, SPAM) == "Junk"
    assert lands_in(ANN, mail(NEWSLETTER.format(0))) == "INBOX"
    dovecot.move(ANN, "INBOX", "Junk")
    wait_for(lambda: taught_to(ANN) == ["spam"])
    assert taught_to(DEE) == []

    # A move made while all of spamd is down is learnt afterwards, and moving it back leaves one example.
    follower.terminate(), daemon.stop()
    assert follower.wait() == 0
    dovecot.move(ANN, "Junk", "INBOX")
    follow("--config", start(config).config)
    wait_for(lambda: taught_to(ANN) == ["normal"])
    dovecot.move(ANN, "INBOX", "Junk")
    wait_for(lambda: taught_to(ANN) == ["spam"])

    # One person's newsletter stays in a colleague's inbox.
    for number in range(1, 9):
        if lands_in(ANN, mail(NEWSLETTER.format(number))) == "Junk":
            break
        dovecot.move(ANN, "INBOX", "Junk")
        wait_for(lambda: len(taught_to(ANN)) == number + 1)  # noqa: B023
    assert [lands_in(who, mail(NEWSLETTER.format(10))) for who in (ANN, BOB)] == ["Junk", "INBOX"]
    assert taught_to() == shared

    # A campaign that three people junk is junked for the fourth.
    def campaign(who):
        return mail(CAMPAIGN.format(who.partition("@")[0]), "From: apples@harvest.example\n", "Your share")

    for who in (BOB, CY, DEE):
        assert lands_in(who, campaign(who)) == "INBOX"
        dovecot.move(who, "INBOX", "Junk")
        wait_for(lambda: taught_to(who) == ["spam"])  # noqa: B023
    wait_for(lambda: len(taught_to()) == len(shared) + 3)
    assert lands_in("eve@mail.test", campaign("eve")) == "Junk"
    dovecot.move(CY, "Junk", "INBOX")
    wait_for(lambda: taught_to() == shared)


@pytest.fixture
def deliver(folder, dovecot, stack, taught, start):  # noqa: F811
    """Sends a mail through Postfix, the milter and Dovecot, and gives it as it was filed."""
    milter, smtp = str(free_port()), free_port()
    start('[mail]\nauthentication_hosts = ["mail.test"]', "--milter", milter)
    lines = LINES["postfix"].replace("1784", milter) + f"virtual_transport = lmtp:unix:{folder}/run/lmtp"
    postfix(stack, folder, smtp, lines + "\nin_flow_delay = 0")
    wait_for(lambda: accepts(smtp))

    def deliver(content):
        before = dovecot.files(ANN)
        with smtplib.SMTP("127.0.0.1", smtp, "client.test") as client:
            client.sendmail("a@example.org", ANN, re.sub(rb"\r?\n", b"\r\n", content))
        (file,) = wait_for(lambda: dovecot.files(ANN) - before, 10)
        return file.read_bytes()

    return deliver


def test_50_delivered_reports_teach_like_their_originals(deliver, taught):
    own = own_mail("ann@corp.example", "Plans", f"See you at lunch.\n{NOTE}", "bob@corp.example").as_bytes()
    originals, scores = [spam(n) for n in range(50)], []
    for mails in originals, [deliver(attached([each])) for each in originals]:
        taught.learn_many((each, "spam") for each in mails)
        scores.append(float(re.search(rb"log_odds=(\S+)", deliver(own))[1]))
        for each in reversed(mails):
            taught.forget(each)
    assert scores[1] == pytest.approx(scores[0], abs=0.01)


def test_a_forged_sender_or_result_gains_nothing_from_an_allow_rule(deliver, server, cli):
    cli("allow", "--author", "a@example.org", "--domain", "example.org")
    result = b"Authentication-Results: mail.test; dmarc=pass header.from=example.org\n"
    for forged in SPAM, result + SPAM:
        filed = deliver(forged)
        assert FLAG.encode().strip() in filed
        assert server.ask(MESSAGES, mail=filed)["label"] == "spam"
    # Where only the mail server could have written it, the same header counts.
    assert server.ask(MESSAGES, mail=result + filed)["reason"] == "rule"


def test_imap_with_a_master_user(folder, dovecot, server, follow, taught_to, tmp_path):  # noqa: F811
    dovecot.append(ANN, "Junk", mail("from before"))
    time.sleep(1)  # mail is dated in seconds
    options = ["--imap", f"imaps://127.0.0.1:{dovecot.port}", "--user", "spamd", "--users-file", folder / "users"]
    env = {"SPAMD_FOLLOW_PASSWORD": PASSWORD, "SPAMD_FOLLOW_CA_FILE": str(dovecot.certificate)}
    follower = follow(*options, **env, SPAMD_FOLLOW_SECONDS="0.2", SPAMD_LOG_LEVEL="debug")
    wait_for(lambda: len(server.client.keys("spamd:follow:*}")) == len(PEOPLE))
    dovecot.append(BOB, "Junk", mail(head=FLAG))
    dovecot.append(CY, "Envoyés", mail())
    dovecot.append(DEE, "INBOX", mail())
    dovecot.move(DEE, "INBOX", "Rubbish")
    wait_for(lambda: list(map(taught_to, PEOPLE)) == [[], [], ["normal"], ["spam"]])
    dovecot.move(ANN, "Junk", "INBOX")
    wait_for(lambda: taught_to(ANN) == ["normal"])

    dovecot.process.terminate(), dovecot.process.wait()
    dovecot.start()
    dovecot.move(DEE, "Rubbish", "INBOX")
    wait_for(lambda: taught_to(DEE) == ["normal"])

    # New numbers teach nothing again, and hide no move. Nothing in a mailbox changes.
    follower.terminate(), follower.wait()
    dovecot.move(ANN, "INBOX", "Junk")
    for who in (ANN, BOB):
        dovecot.doveadm("mailbox", "update", "-u", who, "--uid-validity", "7", "Junk")
    with dovecot.client(BOB) as client:
        assert client.folder_status("Junk")[b"UIDVALIDITY"] == 7
    before = dovecot.files()
    assert follow("--once", *options, **env).wait() == 0
    assert list(map(taught_to, PEOPLE)) == [["spam"], [], ["normal"], ["normal"]]
    assert dovecot.files() == before
    assert not any("S" in file.name.partition(":2,")[2] for file in before)
    assert "m4ster" not in (tmp_path / "follow.log").read_text()


@pytest.mark.parametrize("scheme", ["imaps", "imap"])
def test_one_account_needs_a_trusted_certificate_and_its_password(dovecot, cli, monkeypatch, tmp_path, scheme):
    monkeypatch.setattr("spamd.logs.configure", lambda _: None)
    (password := tmp_path / "password").write_text("own\n")
    port = dovecot.port if scheme == "imaps" else dovecot.plain_port

    def once(host, code):
        url = f"{scheme}://{host}:{port}"
        return cli("follow", "--once", "--imap", url, "--user", ANN, "--password-file", password, code=code).output

    assert "CERTIFICATE_VERIFY_FAILED" in once("127.0.0.1", 69)
    monkeypatch.setenv("SPAMD_FOLLOW_CA_FILE", str(dovecot.certificate))
    assert "mismatch" in once("localhost", 69)
    once("127.0.0.1", 0)
    password.write_text("wrong")
    assert "Authentication failed" in once("127.0.0.1", 69)
