"""Finding the HTTP token, or making one."""

import os
import secrets
from pathlib import Path

from spamd.errors import SettingsError
from spamd.logs import log
from spamd.settings import Http
from spamd.store.redis.private import state_folder


def hand_over_token(settings: Http) -> None:
    """Copy the token into the unit's runtime folder, which systemd makes anew for each start."""
    if settings.token_file and (copy := _handed_token()):
        token, owner = _read_token(settings, Path(settings.token_file)), copy.parent.stat()
        with open(os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o400), "w", encoding="utf-8") as file:
            os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
            file.write(token)


def _handed_token() -> Path | None:
    return Path(folder, "http-token") if (folder := os.environ.get("RUNTIME_DIRECTORY")) else None


def http_token(settings: Http) -> str:
    if settings.token:
        return settings.token
    path, copy = Path(settings.token_file or state_folder() / "http-token"), _handed_token()
    token = _read_token(settings, copy if settings.token_file and copy and copy.exists() else path)
    log.info("the HTTP token is in a file", path=str(path))
    return token


def _read_token(settings: Http, path: Path) -> str:
    try:
        if not settings.token_file and not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                file.write(secrets.token_urlsafe(32) + "\n")
        token = path.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        raise SettingsError(
            f"Cannot use the HTTP token in {path} (http.token_file): {getattr(error, 'strerror', 'not text')}."
        ) from None
    if not token:
        raise SettingsError(f"The HTTP token in {path} (http.token_file) is empty.")
    return token
