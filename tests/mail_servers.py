"""Mail through real Exim and Postfix, with the files in config/mail. Run by `make test-mail-servers`, as root."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.rig import ROOT, free_port, program, wait_for
from tests.test_spamc import NORMAL, SPAM, daemon  # noqa: F401

TOOLS, CONFIG = ROOT / ".tools/mail", ROOT / "config/mail"


@pytest.fixture
def folder():
    """With its own copy of the programs, since they drop their privileges and may not reach the checkout."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        shutil.copytree(TOOLS / "usr", Path(name, "usr"), symlinks=True)
        Path(name, "inbox").mkdir()
        shutil.chown(Path(name, "inbox"), "nobody")
        yield Path(name)


def libraries(folder):
    return ":".join(map(str, [folder / "usr/lib", folder / "usr/lib/postfix", *folder.glob("usr/lib/*-linux-gnu")]))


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


def postfix(stack, folder, spamd_port, port):
    for name in ("etc", "queue/spamass", "queue/pid", "data"):
        (folder / name).mkdir(parents=True)
    shutil.chown(folder / "data", "daemon")
    for name in "incoming active deferred defer bounce corrupt hold trace flush private public".split():
        (folder / "queue" / name).mkdir()
        shutil.chown(folder / "queue" / name, "daemon")
    (folder / "etc/main.cf").write_text(f"""
{(CONFIG / "postfix-spamass-milter.cf").read_text()}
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
""")
    options = re.search('OPTIONS="(.*)"', (CONFIG / "spamass-milter").read_text())[1].replace("1783", str(spamd_port))
    milter = folder / "queue/spamass/spamass.sock"
    launch(stack, folder, folder / "usr/sbin/spamass-milter", "-p", milter, *shlex.split(options))
    wait_for(milter.exists)
    milter.chmod(0o666)
    launch(stack, folder, folder / "usr/lib/postfix/sbin/master", "-c", folder / "etc", "-d", start_new_session=True)


def send(port, mail):
    command = [program("swaks"), "--server", f"127.0.0.1:{port}", "--helo", "client.test", "--data", "-"]
    return subprocess.run(
        [*command, "--from", "a@mail.test", "--to", "b@mail.test"], input=mail, capture_output=True
    ).stdout


@pytest.mark.parametrize("mail_server", [exim, postfix])
def test_mail_arrives_marked(folder, daemon, stack, mail_server):  # noqa: F811
    port, inbox = free_port(), folder / "inbox/box/new"
    mail_server(stack, folder, daemon.spamc_port, port)
    wait_for(lambda: accepts(port), 10)
    for mail, is_spam in ((SPAM, True), (b"X-Spam-Flag: YES\n" + NORMAL, False)):
        assert b"<** " not in (talk := send(port, mail)), talk.decode(errors="replace")
        (file,) = wait_for(lambda: list(inbox.glob("*")), 10)
        head, _, body = file.read_bytes().partition(b"\n\n")
        file.unlink()
        assert (b"X-Spam-Flag: YES" in head, b"SPAMD_SPAM" in head, b"SPAMD_" in head) == (is_spam, is_spam, True), head
        assert body.strip() == mail.partition(b"\n\n")[2].strip()
    daemon.stop()
    if mail_server is exim:
        assert b"<** 451" in send(port, SPAM)
    else:
        assert b"<** " not in send(port, SPAM)
        assert SPAM.partition(b"\n\n")[2] in wait_for(lambda: list(inbox.glob("*")), 10)[0].read_bytes()
    stack.close()
