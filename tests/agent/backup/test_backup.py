"""A station's backup, and the station that is made of it."""

import json
import shutil
import threading
import time
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from depthgate.agent.backup import save
from depthgate.agent.backup.manifest import MANIFEST
from depthgate.agent.backup.restore import restore
from depthgate.agent.backup.save import back_up
from depthgate.agent.cli.main import app
from depthgate.agent.config import read_station_file
from depthgate.agent.recipes.choice import Choice, Revision
from depthgate.agent.recipes.store import RecipeStore
from depthgate.agent.record import audit, database, marks, query
from depthgate.agent.record.recorder import open_ids
from depthgate.agent.service.doctor_backup import check_backup
from depthgate.agent.web.users import read_users, set_password
from depthgate.models.errors import InputError
from depthgate.models.verdict import Finding, Reason

from line_rig import until
from station_rig import BareStation, picture

TEXT = """\
# Hall 2, by the oven
station: line1
recipe: ../recipes/cookie.recipe  # as first taught
state_dir: {state_dir}
changeover: {{recipes: {{01: ../recipes/cookie.recipe, 2: ../other/cover.recipe}}}}
camera:
  source: "rtsp://viewer:camera-secret@127.0.0.1:8554/main"
trigger: {{mode: every, deadline_ms: 60000}}
record: {{min_free_mb: 0}}
opcua: {{username: plc, password: writer-secret, reader: {{username: hmi, password: reader-secret}}}}
mqtt:
  username: line1
  # password: old-secret
  password: broker-secret
  tls: {{ca_file: ca.pem, cert_file: cert.pem, key_file: key.pem}}
"""
FILES = {
    "recipes/cookie.recipe": "first revision",
    "other/cover.recipe": "another product",
    "etc/ca.pem": "authority",
    "etc/cert.pem": "certificate",
    "etc/key.pem": "key-secret",
    "var/recipes/ab12/cookie.recipe": "second revision",
    "var/captures/cookie/1/train/good/rgb/0.png": "a teaching frame",
    "var/opcua/private/key.pem": "opcua-secret",
    "var/of-a-later-release.json": "{}",
    "var/.cache/engine": "rebuilt anywhere",
}


@pytest.fixture
def station_file(tmp_path):
    for name, text in (FILES | {"etc/line1.yaml": TEXT.format(state_dir=tmp_path / "old" / "var")}).items():
        (tmp_path / "old" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "old" / name).write_text(text)
    return tmp_path / "old" / "etc" / "line1.yaml"


@pytest.fixture
def archive(station_file, tmp_path):
    back_up(station_file, tmp_path / "line1.zip", "ana", with_secrets=False, with_frames=True)
    return tmp_path / "line1.zip"


def reject(station):
    handshake = station.state.handshake
    ticket = handshake.open_ticket(picture(2))
    handshake.answer(ticket, Finding(Reason.ANOMALY))
    return ticket.result.id


def next_id(state_dir):
    with closing(open_ids(state_dir)) as ids:
        return ids.take()


def everything_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_backup_of_a_busy_station_restores_to_the_same_station(station_file, tmp_path):
    config, stop = read_station_file(station_file), threading.Event()
    RecipeStore(config).save_choice(Choice().activated(None, Revision("cookie", "ab12")))
    set_password(config.state_dir, "ana", "correct horse")
    with closing(BareStation(config, record=True)) as station:
        first = reject(station)
        until(lambda: database.highest_id(config.state_dir / "record"))
        until(lambda: query.by_id(config.state_dir / "record", first)["picture"])
        marks.mark(config.state_dir, first, "bad", "ana")

        def keep_busy():
            while not stop.wait(0.002):
                reject(station)

        line = threading.Thread(target=keep_busy)
        line.start()
        try:
            back_up(station_file, tmp_path / "line1.zip", "ana", with_secrets=False, with_frames=True)
        finally:
            stop.set()
            line.join()
    users = read_users(config.state_dir)
    shutil.rmtree(tmp_path / "old")

    done = CliRunner().invoke(app, ["restore", str(tmp_path / "line1.zip"), str(tmp_path / "new")])
    assert "Restored line1" in done.output
    new = read_station_file(tmp_path / "new" / "line1.yaml")
    assert new.state_dir == tmp_path / "new" / "state"
    assert RecipeStore(new).active_file().read_text() == "second revision"
    assert [path.read_text() for path in new.products().values()] == ["first revision", "another product"]
    assert read_users(new.state_dir) == users
    assert (new.state_dir / "users.json").stat().st_mode & 0o777 == 0o600
    assert [entry["action"] for entry in audit.entries(new.state_dir)] == ["mark", "restore"]
    assert len(marks.kept_set(new.state_dir, "cookie", "bad")) == 1
    assert Path(query.by_id(new.state_dir / "record", first)["picture"]).is_relative_to(new.state_dir)
    assert (new.state_dir / "captures/cookie/1/train/good/rgb/0.png").exists()
    assert (new.state_dir / "of-a-later-release.json").exists()
    assert not (new.state_dir / ".cache").exists()


def test_ids_do_not_repeat_after_restarts_of_the_old_station_or_a_second_restore(station_file, tmp_path, monkeypatch):
    state_dir = read_station_file(station_file).state_dir
    used = [next_id(state_dir)]
    back_up(station_file, tmp_path / "line1.zip", "ana", with_secrets=False, with_frames=True)
    clock = [time.time()]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    for spare in "first", "second":
        for _ in range(150):  # it fails and starts again every second
            clock[0] += 1
            used.append(next_id(state_dir))
        restore(tmp_path / "line1.zip", tmp_path / spare, "ana")
        state_dir = tmp_path / spare / "state"
        assert next_id(state_dir) > max(used)


def test_secrets_are_left_out_and_their_places_are_named(archive, tmp_path):
    with zipfile.ZipFile(archive) as opened:
        assert [name for name in opened.namelist() if b"-secret" in opened.read(name)] == []
    notes = " ".join(restore(archive, tmp_path / "new", "ana").notes)
    assert all(
        name in notes for name in ("secrets/mqtt.password", "secrets/mqtt.tls.key_file", "camera.source", "opcua")
    )
    new = read_station_file(tmp_path / "new" / "line1.yaml")
    assert (new.mqtt.password_file, new.mqtt.tls.ca_file.read_text()) == (
        tmp_path / "new/secrets/mqtt.password",
        "authority",
    )
    assert new.mqtt.password_file.parent.is_dir()
    assert "# Hall 2, by the oven" in (tmp_path / "new" / "line1.yaml").read_text()


def test_secrets_go_in_on_request_and_stay_private(station_file, tmp_path):
    back_up(station_file, tmp_path / "line1.zip", "ana", with_secrets=True, with_frames=True)
    assert restore(tmp_path / "line1.zip", tmp_path / "new", "ana").notes == []
    new = read_station_file(tmp_path / "new" / "line1.yaml")
    assert (new.mqtt.password.get_secret_value(), new.mqtt.tls.key_file.read_text()) == ("broker-secret", "key-secret")
    assert "camera-secret" in new.camera.source.with_password
    assert (new.state_dir / "opcua/private/key.pem").exists()
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "line1.zip", new.mqtt.tls.key_file)} == {0o600}


def test_a_state_folder_that_holds_the_station_file_and_its_key_gives_neither_away(station_file, tmp_path):
    station_file.write_text(TEXT.format(state_dir="."), encoding="utf-16")
    back_up(station_file, station_file.with_name("line1.zip"), "ana", with_secrets=False, with_frames=True)
    restore(station_file.with_name("line1.zip"), tmp_path / "new", "ana")
    assert [path for path, content in everything_in(tmp_path / "new").items() if b"-secret" in content] == []
    assert not (tmp_path / "new/state/line1.yaml").exists()


def test_a_file_that_moves_during_the_backup_is_copied_from_its_new_place(station_file, tmp_path, monkeypatch):
    capture = tmp_path / "old/var/captures/cookie/1"
    list_files = save._Backup._files_in

    def list_and_move(backup, top):
        files = list_files(backup, top)
        if capture.exists():
            capture.rename(capture.with_name("2"))
        return files

    monkeypatch.setattr(save._Backup, "_files_in", list_and_move)
    manifest = back_up(station_file, tmp_path / "line1.zip", "ana", with_secrets=False, with_frames=True)
    assert "state/captures/cookie/2/train/good/rgb/0.png" in manifest.members


def with_member(name, content="x"):
    """As an archive would be that somebody has altered, and whose manifest they have made to match."""

    def alter(path):
        with zipfile.ZipFile(path) as old:
            members = {member: old.read(member) for member in old.namelist()} | {name: content}
        manifest = json.loads(members[MANIFEST])
        manifest["members"][name] = {"size_bytes": len(content), "mode": 0o600, "modified_ns": 0}
        with zipfile.ZipFile(path, "w") as new:
            for member, data in (members | {MANIFEST: json.dumps(manifest)}).items():
                new.writestr(member, data)

    return alter


def zipped(mode, name, content):
    def alter(path):
        with zipfile.ZipFile(path, mode) as file:
            file.writestr(name, content)

    return alter


DAMAGE = {
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "empty": lambda path: path.write_bytes(b""),
    "a flipped byte": lambda path: path.write_bytes(path.read_bytes().replace(b"second revision", b"second rivision")),
    "foreign": zipped("w", "photo.jpg", "x"),
    "newer": zipped("w", MANIFEST, '{"format": 2}'),
    "a file that is not listed": zipped("a", "more", "x"),
    "a name that climbs": with_member("../../outside"),
    "a state folder elsewhere": with_member("line1.yaml", TEXT.format(state_dir="../../outside")),
}


@pytest.mark.parametrize("damage", [*DAMAGE, "an absolute name"])
def test_a_bad_archive_is_refused_and_leaves_nothing(archive, tmp_path, damage):
    DAMAGE.get(damage, with_member(str(tmp_path / "outside")))(archive)
    before = everything_in(tmp_path)
    with pytest.raises(InputError, match=r"line1\.zip"):
        restore(archive, tmp_path / "new", "ana")
    assert everything_in(tmp_path) == before
    assert not (tmp_path / "new").exists()


def test_neither_command_replaces_anything(station_file, archive, tmp_path):
    with pytest.raises(InputError, match="exists already"):
        back_up(station_file, archive, "ana", with_secrets=False, with_frames=True)
    with pytest.raises(InputError, match="not empty"):
        restore(archive, tmp_path / "old", "ana")


def test_a_spare_whose_clock_is_not_set_is_refused(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 0.0)
    with pytest.raises(InputError, match="clock"):
        restore(archive, tmp_path / "new", "ana")


def test_the_doctor_warns_of_a_new_state_folder_and_of_a_revision_that_no_backup_holds(station_file, tmp_path):
    state_dir = read_station_file(station_file).state_dir
    assert "depthgate restore" in check_backup(state_dir).mend
    audit.note(state_dir, "ana", "activate", None, {"name": "cookie", "sha": "ab12"})
    assert check_backup(state_dir).level == "warning"
    back_up(station_file, tmp_path / "line1.zip", "ana", with_secrets=False, with_frames=False)
    assert check_backup(state_dir).level == "ok"
    audit.note(state_dir, "ana", "activate", None, {"name": "cookie", "sha": "cd34"})
    assert check_backup(state_dir).level == "warning"


def test_a_spare_that_stood_by_begins_above_the_ids_used_meanwhile(station_file, archive, tmp_path, monkeypatch):
    restore(archive, tmp_path / "spare", "ana")
    clock = [time.time()]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    for _ in range(150):  # the old one fails and starts again every second
        clock[0] += 1
        last_used = next_id(read_station_file(station_file).state_dir)
    first = next_id(tmp_path / "spare/state")
    assert first > last_used
    clock[0] += 1000
    assert next_id(tmp_path / "spare/state") < first + 200_000  # from then on it skips as any station does


@pytest.mark.parametrize(
    ("written", "instead"),
    [
        ("password: broker-secret", "password: broker-secret  # was older-secret"),
        ("reader-secret}}", "reader-secret}}  # was older-secret"),
        ("# password: old-secret", "# Passwort: old-secret"),
        ("ca_file: ca.pem", "ca_file: both.pem"),
    ],
)
def test_a_secret_in_an_odd_place_is_left_out(station_file, tmp_path, written, instead):
    station_file.write_text(station_file.read_text().replace(written, instead))
    station_file.with_name("both.pem").write_text("CERTIFICATE, and PRIVATE KEY: key-secret")
    back_up(station_file, tmp_path / "line1.zip", "ana", with_secrets=False, with_frames=True)
    restore(tmp_path / "line1.zip", tmp_path / "new", "ana")
    assert [path for path, content in everything_in(tmp_path / "new").items() if b"-secret" in content] == []


def test_an_earlier_backup_in_the_state_folder_is_left_out_with_its_secrets(station_file, tmp_path):
    back_up(station_file, tmp_path / "old/var/monday", "ana", with_secrets=True, with_frames=True)
    manifest = back_up(station_file, tmp_path / "line1.zip", "ana", with_secrets=False, with_frames=True)
    assert "state/monday" not in manifest.members


def test_a_backup_during_which_the_recipe_changed_says_so_and_does_not_count(station_file, tmp_path, monkeypatch):
    state_dir, list_files = read_station_file(station_file).state_dir, save._Backup._files_in

    def activate_and_list(backup, top):
        audit.note(state_dir, "ben", "activate", None, {"name": "cookie", "sha": "cd34"})
        return list_files(backup, top)

    monkeypatch.setattr(save._Backup, "_files_in", activate_and_list)
    manifest = back_up(station_file, tmp_path / "line1.zip", "ana", with_secrets=True, with_frames=True)
    assert "changed during the backup" in " ".join(manifest.notes)
    assert check_backup(state_dir).level == "warning"
