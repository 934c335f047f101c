"""Who may log in: names, roles and password hashes, in a file of the state folder."""

import json
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import TypeAdapter, ValidationError
from werkzeug.security import generate_password_hash

from depthgate.models.errors import InputError

Role = Literal["viewer", "operator", "engineer"]  # each may do all that those before it may

NAME = "users.json"
ROLES: tuple[Role, ...] = get_args(Role)
MIN_PASSWORD, MAX_PASSWORD = 8, 256  # characters


@dataclass(frozen=True)
class User:
    hashed: str  # scrypt
    role: Role


# An engineer is stored as a bare hash, as every user was before there were roles.
STORED = TypeAdapter(dict[str, str | User])


def read_users(state_dir: Path) -> dict[str, User]:
    """By name. There is nobody until a password is set."""
    try:
        stored = STORED.validate_json((state_dir / NAME).read_bytes())
    except FileNotFoundError:
        return {}
    except ValidationError:
        raise InputError(f"{state_dir / NAME}: is damaged; delete it and set the passwords again") from None
    return {name: User(user, "engineer") if isinstance(user, str) else user for name, user in stored.items()}


def set_password(state_dir: Path, name: str, password: str, role: Role | None = None) -> Role:
    """Without `role`, a user keeps theirs, and a new one is an engineer. Returns the role."""
    if not re.fullmatch(r"\w[\w .@-]{0,63}", name):
        raise InputError(f"{name!r}: a name has up to 64 letters, digits, spaces, dots, dashes or @")
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise InputError(f"a password has {MIN_PASSWORD} to {MAX_PASSWORD} characters")
    users = read_users(state_dir)
    role = role or (users[name].role if name in users else "engineer")
    _write_users(state_dir, users | {name: User(generate_password_hash(password), role)})
    return role


def remove_user(state_dir: Path, name: str) -> None:
    users = read_users(state_dir)
    if users.pop(name, None) is None:
        raise InputError(f"{state_dir / NAME}: has nobody named {name!r}")
    _write_users(state_dir, users)


def write_private(path: Path, content: Any) -> None:
    """As JSON, by rename, and readable by the station's user alone, also when root writes it."""
    folder = path.parent
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=folder, prefix=".", delete=False) as file:
        json.dump(content, file, indent=1)
        file.flush()
        if os.geteuid() == 0:
            os.fchown(file.fileno(), folder.stat().st_uid, folder.stat().st_gid)
        os.fsync(file.fileno())
    Path(file.name).replace(path)


def _write_users(state_dir: Path, users: dict[str, User]) -> None:
    stored = {name: user.hashed if user.role == "engineer" else vars(user) for name, user in users.items()}
    write_private(state_dir / NAME, stored)
