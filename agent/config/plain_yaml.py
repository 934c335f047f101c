"""YAML without its guessing: every value is text until the key that it belongs to says otherwise.

Ordinary YAML would read the password 0123 as 83, the station `no` as false, and the last of two equal keys alone.
"""

from pathlib import Path

import yaml

from depthgate.models.errors import InputError

MAX_BYTES = 64 * 1024
MAX_DEPTH = 8
NULLS = ("null", "Null", "NULL", "~")


def read_yaml(path: Path) -> object:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError(f"{path}: larger than the {MAX_BYTES // 1024} kB that such a file may be")
        _refuse_unsupported_syntax(text)
        root = yaml.compose(text, yaml.BaseLoader)
        return root and _value(root)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:  # its own text quotes the line, which may hold a password
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{path}: {line}{error.problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: not text in UTF-8 or UTF-16") from None


def _refuse_unsupported_syntax(text: bytes) -> None:
    depth = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH:
            raise _problem("nested too deeply", event.start_mark)
        if getattr(event, "anchor", None) or getattr(event, "tag", None):
            raise _problem("put a value that begins with *, & or ! in quotes", event.start_mark)
        if "\0" in getattr(event, "value", ""):
            raise _problem("a value holds a control character", event.start_mark)


def _value(node: yaml.Node) -> object:
    if isinstance(node, yaml.ScalarNode):
        return None if node.style is None and node.value in NULLS else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_value(item) for item in node.value]
    assert isinstance(node, yaml.MappingNode)
    keys: dict[str, object] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _problem("expected a key", key.start_mark)
        is_empty = value.value == "" and not value.style  # such as a section whose keys are all commented out
        if node.flow_style and is_empty and key.value.isdecimal():  # what follows the comma of `{max: 60,5}`
            raise _problem("a comma ends a value in braces; write 60,5 as 60.5, and a list in [ ]", key.start_mark)
        if key.value in keys:
            raise _problem(f"{key.value} is given twice", key.start_mark)
        keys[key.value] = {} if is_empty else _value(value)
    return keys


def _problem(text: str, mark: object) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=mark)  # type: ignore[arg-type]
