"""Installs a station as a systemd service."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from depthgate.models.errors import InputError
from depthgate.models.runtimes.hardware import has_gpu, needs_gpu, why_absent
from depthgate.models.runtimes.probe import first_that_works

COMMAND = Path(sysconfig.get_path("scripts")) / "depthgate"
SHIPPED = Path(__file__).parents[2] / "systemd"
COPIES = {
    "depthgate@.service": "etc/systemd/system",
    "depthgate.conf": "etc/sysusers.d",
    "60-depthgate-realsense.rules": "etc/udev/rules.d",
}
PINNED = "etc/systemd/system/depthgate@.service.d/10-python.conf"
STATIONS = Path("etc/depthgate")
HIDDEN = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")  # what the unit's sandbox hides
FIRST_WEB_PORT = 8080  # as in the shipped station file


def install(name: str, root: Path = Path("/"), runtime: str = "auto", recipe: Path | None = None) -> Iterator[str]:
    """Do each step, and say what it did. Under another `root` nothing of the running system is touched."""
    live = root.resolve() == Path("/")
    _check_before_writing(name, runtime, recipe, root, live)
    if has_gpu() and needs_gpu(runtime):
        yield "Trying the GPU, which can take some minutes"
    outcome = first_that_works(runtime, recipe)
    if outcome.chosen is None:
        raise InputError("; ".join(outcome.refusals))
    yield from outcome.refusals
    for file, folder in COPIES.items():
        yield _write(root / folder / file, (SHIPPED / file).read_text())
    yield _write(root / PINNED, _pinned_python())
    _run("systemd-sysusers", f"--root={root.resolve()}", str(root.resolve() / "etc/sysusers.d/depthgate.conf"))
    yield _write_station(root, name, outcome.chosen)
    if recipe:
        yield _write(root / STATIONS / f"{name}.recipe", recipe.read_bytes())
    _run("systemctl", f"--root={root.resolve()}", "enable", f"depthgate@{name}")
    if live:
        _run("systemctl", "daemon-reload")
        _run("udevadm", "control", "--reload")
        _run("udevadm", "trigger", "--action=change", "--subsystem-match=usb", "--subsystem-match=video4linux")
    yield f"Enabled depthgate@{name}, to start at boot"


def _check_before_writing(name: str, runtime: str, recipe: Path | None, root: Path, live: bool) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise InputError(f"{name!r}: a station's name is up to 64 letters, digits, - and _")
    if runtime != "auto" and (cause := why_absent(runtime)):
        raise InputError(f"runtime {runtime}: {cause}")
    if not COMMAND.exists():
        raise InputError("the service's user could not run this copy of depthgate; install it in a virtual environment")
    if live and os.geteuid() != 0:
        raise InputError(f"installing needs root; run: sudo {COMMAND} install {name}")
    if not shutil.which("systemctl") or (live and not Path("/run/systemd/system").is_dir()):
        raise InputError("this machine does not run systemd")
    if recipe:
        from depthgate.models.recipe import Recipe

        Recipe.read(recipe)
        target = root / STATIONS / f"{name}.recipe"
        if target.exists() and target.read_bytes() != recipe.read_bytes():
            raise InputError(f"{target}: holds another recipe; move it away first")


def _pinned_python() -> str:
    """A drop-in that runs this very Python, and shows it to the service even if it lives in someone's home."""
    source = Path(__file__).resolve().parents[2]  # the checkout, in an editable install
    needed = {Path(sys.prefix), Path(sys.base_prefix), Path(sys.base_prefix).resolve(), source}
    shown = sorted(path for path in needed if any(path.is_relative_to(place) for place in HIDDEN))
    lines = [
        "# Written by `depthgate install`, which rewrites it.",
        "[Service]",
        "ExecStart=",
        f"ExecStart={_quoted(COMMAND)} run --config /{STATIONS}/%i.yaml",
        *(f"BindReadOnlyPaths={_quoted(path)}" for path in shown),
    ]
    return "\n".join(lines) + "\n"


def _quoted(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False).replace("%", "%%")


def _write_station(root: Path, name: str, runtime: str) -> str:
    """Only root and the service's group may read it, as passwords may be put into it."""
    folder = root / STATIONS
    path = folder / f"{name}.yaml"
    if os.path.lexists(path):
        return f"Kept {path}, which is yours; `runtime: {runtime}` in it pins the runtime"
    text = (SHIPPED / "station.yaml").read_text().replace(str(FIRST_WEB_PORT), str(_unused_port(folder)))
    text = text.replace("runtime: auto", f"runtime: {runtime}").replace("line1", name)
    written = _write(path, text)
    if os.geteuid() == 0:  # another user can only stage a tree under another root
        os.chown(path, -1, _service_group(root))
    path.chmod(0o640)
    return f"{written}, pinned to the {runtime} runtime"


def _service_group(root: Path) -> int:
    groups = (line.split(":") for line in (root / "etc/group").read_text().splitlines())
    return next(int(fields[2]) for fields in groups if fields[0] == "depthgate")


def _unused_port(folder: Path) -> int:
    """The first web port that no other station file here mentions."""
    others = b" ".join(path.read_bytes() for path in folder.glob("*.yaml"))
    return next(port for port in range(FIRST_WEB_PORT, 65536) if b"%d" % port not in others)


def _write(path: Path, content: str | bytes) -> str:
    """Readable by the service's user, whatever the umask."""
    for folder in reversed([folder for folder in path.parents if not folder.exists()]):
        folder.mkdir()
        folder.chmod(0o755)
    draft = path.with_name(f".{path.name}")
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    draft.chmod(0o644)
    draft.replace(path)
    return f"Wrote {path}"


def _run(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InputError(f"{' '.join(command)}: {' '.join(done.stderr.split())}")
