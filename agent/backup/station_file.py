"""A station file for another computer: its paths lead into its own folder, and its secrets may be left out."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import yaml
from pydantic import BaseModel, SecretStr

from ..config import StationFile
from ..config.address import CameraAddress
from .manifest import MANIFEST, SECRETS, STATE

Keys = tuple[str, ...]  # from the top of the file, such as mqtt, tls, key_file

SECRET_FILE_KEYS = ("password_file", "key_file")
# An old password or a stream's address is often left in a comment.
COMMENT_WITH_SECRET = re.compile(r"#.*(passw|pwd|secret|token|://).*", re.IGNORECASE)
COMMENT_ON_FIRST_LINE = re.compile(r"\A([^#\n]*)#[^\r\n]*")
LEFT_OUT = "# (left out of the backup)"


class PortableStationFile:
    """The text as its author wrote it, but for the values that must change."""

    def __init__(self, path: Path, config: StationFile, with_secrets: bool) -> None:
        self.name = path.name
        self.files: dict[str, Path] = {}  # that it names and that go with it, by their new relative path
        self.secret_files: set[Path] = set()  # whether they go with it or not
        self.notes: list[str] = []
        self._with_secrets = with_secrets
        self._new_keys: dict[Keys, str] = {}
        self._new_values: dict[Keys, str] = {}
        for keys, value in _settings(config):
            self._take(keys, value)
        self.text = self._rewritten(path.read_bytes())

    def _take(self, keys: Keys, value: object) -> None:
        dotted = ".".join(keys)
        if keys == ("state_dir",):
            self._new_values[keys] = STATE
        elif keys == ("camera", "source"):
            self._take_camera(keys, value)
        elif isinstance(value, Path):
            self._take_file(keys, value)
        elif isinstance(value, SecretStr) and not self._with_secrets:
            # The station then refuses to start until the file is there. With no password at all it might start open.
            self._new_keys[keys], self._new_values[keys] = f"{keys[-1]}_file", f"{SECRETS}/{dotted}"
            self.notes.append(f"{dotted} is left out as a secret. Write it into {SECRETS}/{dotted}.")
        elif keys[-1] == "password_credential" and value:
            self.notes.append(f"{dotted} is kept by systemd. Give the new service the credential {value}.")

    def _take_camera(self, keys: Keys, source: object) -> None:
        if isinstance(source, Path):
            self._new_values[keys] = str(source)
            self.notes.append(f"camera.source is not copied. The station file still reads {source}.")
        elif isinstance(source, CameraAddress) and source.with_password != source.shown and not self._with_secrets:
            self._new_values[keys] = source.shown
            self.notes.append("camera.source has lost its login and path, which may be secret. Complete it again.")

    def _take_file(self, keys: Keys, path: Path) -> None:
        dotted = ".".join(keys)
        is_secret = keys[-1] in SECRET_FILE_KEYS or _holds_private_key(keys, path)
        name = f"{SECRETS}/{dotted}" if is_secret else path.name
        if name in (self.name, STATE, SECRETS, MANIFEST) or self.files.get(name, path) != path:
            name = f"{dotted}.d/{path.name}"  # a recipe's file name is its product's, so it stays
        self._new_values[keys] = name
        if is_secret:
            self.secret_files.add(path.resolve())
        if is_secret and not self._with_secrets:
            self.notes.append(f"{dotted} is left out as a secret. Copy {path} to {name}.")
        elif path.exists():
            self.files[name] = path
        else:
            self.notes.append(f"{dotted} names {path}, which was not there. It now names {name}.")

    def _rewritten(self, content: bytes) -> str:
        text = content.decode(yaml.reader.Reader(content).encoding)
        pieces, end = [], 0
        secret_line, follows_secret = None, False
        root = yaml.compose(text, yaml.BaseLoader)
        assert root  # it has been read as a station file
        for node, keys, is_key in _scalars(root):
            written = text[node.start_mark.index : node.end_mark.index]
            new = (self._new_keys if is_key else self._new_values).get(keys)
            if new is not None and new != node.value:
                line_ends = written[len(written.rstrip("\r\n")) :]  # a block of text includes its own
                written = (new if is_key else json.dumps(new, ensure_ascii=False)) + line_ends
            pieces += [self._between_values(text[end : node.start_mark.index], follows_secret), written]
            end = node.end_mark.index
            if keys in self._new_keys:
                secret_line = node.end_mark.line
            follows_secret = node.end_mark.line == secret_line
        return "".join([*pieces, self._between_values(text[end:], follows_secret)])

    def _between_values(self, text: str, follows_secret: bool) -> str:
        """A comment on a password's own line goes whatever it says."""
        if self._with_secrets:
            return text
        if follows_secret:
            text = COMMENT_ON_FIRST_LINE.sub(rf"\1{LEFT_OUT}", text)
        return COMMENT_WITH_SECRET.sub(LEFT_OUT, text)


def _holds_private_key(keys: Keys, path: Path) -> bool:
    """One PEM file may hold the authority, the certificate and its key."""
    return keys[-1].endswith("_file") and path.is_file() and b"PRIVATE KEY" in path.read_bytes()


def _settings(value: object, keys: Keys = ()) -> Iterator[tuple[Keys, object]]:
    """Every value of a config, so that a new section needs nothing here."""
    if isinstance(value, BaseModel | Mapping):
        for key, inner in dict(value).items():
            yield from _settings(inner, (*keys, str(key)))
    else:
        yield keys, value


def _scalars(node: yaml.Node, keys: Keys = ()) -> Iterator[tuple[yaml.ScalarNode, Keys, bool]]:
    """In the order of the text, each with its keys and whether it is itself the last of them."""
    if isinstance(node, yaml.ScalarNode):
        yield node, keys, False
    elif isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            yield from _scalars(item, (*keys, str(index)))
    else:
        for key, value in node.value:
            name = str(int(key.value)) if key.value.isdecimal() else key.value  # recipe 01 is recipe 1
            yield key, (*keys, name), True
            yield from _scalars(value, (*keys, name))
