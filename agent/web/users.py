"""Who may log in: names and password hashes, in a file of the state folder."""

import json
import os
import re
import tempfile
from pathlib import Path

from werkzeug.security import generate_password_hash

from depthgate.models.errors import InputError

NAME = "users.json"
MIN_PASSWORD, MAX_PASSWORD = 8, 256  # characters


def read_users(state_dir: Path) -> dict[str, str]:
    """Each name's scrypt hash. There is nobody until a password is set."""
    try:
        users = json.loads((state_dir / NAME).read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError:
        users = None
    if not isinstance(users, dict) or not all(isinstance(value, str) for value in users.values()):
        raise InputError(f"{state_dir / NAME}: is damaged; delete it and set the passwords again")
    return users


def set_password(state_dir: Path, user: str, password: str) -> None:
    if not re.fullmatch(r"\w[\w .@-]{0,63}", user):
        raise InputError(f"{user!r}: a name has up to 64 letters, digits, spaces, dots, dashes or @")
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise InputError(f"a password has {MIN_PASSWORD} to {MAX_PASSWORD} characters")
    _write(state_dir, read_users(state_dir) | {user: generate_password_hash(password)})


def remove_user(state_dir: Path, user: str) -> None:
    users = read_users(state_dir)
    if users.pop(user, None) is None:
        raise InputError(f"{state_dir / NAME}: has nobody named {user!r}")
    _write(state_dir, users)


def _write(state_dir: Path, users: dict[str, str]) -> None:
    """By rename, and readable by the station's user alone, also when root writes it."""
    state_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=state_dir, prefix=".", delete=False) as file:
        json.dump(users, file, indent=1)
        file.flush()
        if os.geteuid() == 0:
            os.fchown(file.fileno(), state_dir.stat().st_uid, state_dir.stat().st_gid)
        os.fsync(file.fileno())
    Path(file.name).replace(state_dir / NAME)
