import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from depthgate.models.runtimes.child import NICENESS, call_in_child


def test_the_child_has_low_priority_and_its_printing_stays_out_of_the_answer():
    answer = call_in_child(eval, "print('chatter', flush=True) or bytes([__import__('os').nice(0)])")
    assert list(answer) == [min(os.nice(0) + NICENESS, 19)]


def test_a_file_in_the_working_folder_does_not_replace_a_library(tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("raise SystemExit('the wrong numpy')")
    monkeypatch.chdir(tmp_path)
    assert call_in_child(bytes, 3) == bytes(3)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("raise ValueError('no such op\\npages of detail')", "no such op"),
        ("raise ValueError('errors:\\n\\ta weight is missing\\nmore')", "errors: a weight is missing"),
        ("import os; os.kill(os.getpid(), 9)", "the child process was ended by signal 9"),
    ],
)
def test_a_failure_is_one_line(code, cause):
    with pytest.raises(RuntimeError, match=f"^{cause}$"):
        call_in_child(exec, code)


def test_the_child_does_not_outlive_a_killed_parent(tmp_path):
    note = tmp_path / "pid"
    work = f"import os, time; os.symlink(str(os.getpid()), {str(note)!r}); time.sleep(200)"
    code = f"from depthgate.models.runtimes.child import call_in_child; call_in_child(exec, {work!r})"
    with subprocess.Popen([sys.executable, "-c", code]) as parent:
        started = soon(note.is_symlink)
        parent.kill()
    assert started
    assert soon(lambda: has_ended(note.readlink()))


def has_ended(pid):
    try:
        return "(zombie)" in Path("/proc", pid, "status").read_text()
    except OSError:
        return True


def soon(condition):
    return any(condition() or time.sleep(0.05) for _ in range(1200))
