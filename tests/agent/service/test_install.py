import os
import re
import subprocess
import sys

import pytest

from depthgate.agent.service.install import COMMAND, PINNED, SHIPPED, install
from depthgate.models.errors import InputError
from depthgate.models.runtimes import runtimes_present


@pytest.fixture
def root(tmp_path, program):
    program("systemd-sysusers")
    list(install("line1", tmp_path))
    return tmp_path


def analyze(program, *arguments):
    return subprocess.run([program("systemd-analyze"), *map(str, arguments)], capture_output=True, text=True)


def test_systemd_accepts_the_installed_unit_and_would_notice_a_misspelt_key(root, program):
    unit = root / "etc/systemd/system/depthgate@.service"
    verified = analyze(program, "verify", "--recursive-errors=no", unit)
    assert (verified.returncode, verified.stderr) == (0, "")
    (root / PINNED).write_text("[Service]\nWatchdogSecs=1\n")
    assert analyze(program, "verify", "--recursive-errors=no", unit).returncode


def test_exposure_is_three_or_less(root, program):
    report = analyze(program, "security", "--offline=true", root / "etc/systemd/system/depthgate@.service").stdout
    assert float(re.search(r"Overall exposure level .*: (\d+\.\d)", report)[1]) <= 3.0


def test_the_sandbox_leaves_the_camera_and_the_gpu_in_reach():
    keys = dict(re.findall(r"(?m)^(\w+)=(.*)", (SHIPPED / "depthgate@.service").read_text()))
    assert not keys.keys() & {"PrivateDevices", "DeviceAllow", "ProtectClock", "ProcSubset", "MemoryDenyWriteExecute"}
    assert "AF_NETLINK" in keys["RestrictAddressFamilies"]


def test_it_makes_the_user_enables_the_unit_and_pins_what_it_found(root):
    assert re.search(r"(?m)^video:.*depthgate", (root / "etc/group").read_text())
    assert (root / "etc/systemd/system/multi-user.target.wants/depthgate@line1.service").is_symlink()
    assert (root / "etc/udev/rules.d/60-depthgate-realsense.rules").is_file()
    assert f'ExecStart="{COMMAND}" run' in (root / PINNED).read_text()
    assert f"\nruntime: {runtimes_present()[0]}\n" in (root / "etc/depthgate/line1.yaml").read_text()


def test_the_station_file_which_may_get_a_password_is_for_the_services_group_alone(root):
    found = (root / "etc/depthgate/line1.yaml").stat()
    group = int(re.search(r"(?m)^depthgate:x:(\d+)", (root / "etc/group").read_text())[1])
    assert (found.st_mode & 0o777, found.st_gid) == (0o640, group if os.geteuid() == 0 else os.getegid())


@pytest.mark.parametrize(
    ("working", "pinned"), [({"tensorrt": "tensorrt32"}, "tensorrt"), ({"cuda": "cuda"}, "cuda"), ({}, "cpu")]
)
def test_only_a_runtime_that_works_is_pinned(tmp_path, program, gpu_where, working, pinned):
    program("systemd-sysusers")
    gpu_where(working)
    said = "\n".join(install("line1", tmp_path))
    assert f"\nruntime: {pinned}\n" in (tmp_path / "etc/depthgate/line1.yaml").read_text()
    assert ("libcudss" in said) == (pinned != "tensorrt")


def test_a_named_runtime_that_does_not_work_is_refused_before_anything_is_written(tmp_path, gpu_where):
    gpu_where({"cuda": "cuda"})
    with pytest.raises(InputError, match="tensorrt does not work: cannot open libcudss"):
        list(install("line1", tmp_path, "tensorrt"))
    assert not list(tmp_path.iterdir())


def test_a_python_in_a_home_folder_is_shown_to_the_service(root, monkeypatch):
    monkeypatch.setattr(sys, "prefix", "/home/ann/100% line/.venv")
    list(install("line1", root))
    assert 'BindReadOnlyPaths="/home/ann/100%% line/.venv"' in (root / PINNED).read_text()


def test_a_users_station_file_and_recipe_are_never_overwritten(root, cookie_recipe):
    station_file, recipe = root / "etc/depthgate/line1.yaml", root / "etc/depthgate/line1.recipe"
    station_file.write_text("mine")
    list(install("line1", root, recipe=cookie_recipe))
    assert (station_file.read_text(), recipe.read_bytes()) == ("mine", cookie_recipe.read_bytes())
    recipe.write_text("mine")
    with pytest.raises(InputError, match="holds another recipe"):
        list(install("line1", root, recipe=cookie_recipe))
    assert recipe.read_text() == "mine"


@pytest.mark.parametrize("name", ["line2", "007", "no", "8080"])
def test_a_second_station_gets_a_valid_file_with_its_own_folder_and_port(root, name):
    from depthgate.agent.config import read_station_file

    subprocess.run([COMMAND, "install", name, "--root", root], check=True, capture_output=True)
    config = read_station_file(root / f"etc/depthgate/{name}.yaml")
    assert (config.station, str(config.state_dir), config.web.port) == (name, f"/var/lib/depthgate/{name}", 8081)
    assert config.recipe == root / f"etc/depthgate/{name}.recipe"


@pytest.mark.parametrize("wrong", [{"name": "../x"}, {"name": "a b"}, {"name": ""}, {"runtime": "quantum"}])
def test_bad_input_is_refused_before_anything_is_written(tmp_path, wrong):
    with pytest.raises(InputError):
        list(install(**{"name": "line1", "root": tmp_path} | wrong))
    assert not list(tmp_path.iterdir())
