import json
import subprocess
import threading
import time
import weakref
from dataclasses import replace

import pytest

from depthgate.agent.config.camera import CameraSettings
from depthgate.agent.recipes.activation import RecipeActivation
from depthgate.agent.record import audit, query
from depthgate.agent.simulator.conveyor import Conveyor
from depthgate.agent.station import changeover
from depthgate.models.errors import InputError
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe

from station_rig import after_turns


def stored(cell, sha):
    return next((cell.folder / "state" / "recipes" / sha).glob("*.recipe"))


def change(cell, station, name, **arguments):
    request = station.requests.get(station.commands.run(name, arguments, "ann (web)")["change"]["id"])
    request.outcome.result(120)
    return request.report()


def recorded(cell, result):
    cell.until(lambda: (query.by_id(cell.folder / "state/record", result["id"]) or {}).get("picture"))
    return result["id"]


@pytest.fixture
def slow_load(monkeypatch):
    """Every load but a station's first waits until this event is set."""
    may_load, load = threading.Event(), RecipeActivation.load

    def load_when_allowed(activation):
        assert activation.request.action == "start" or may_load.wait(60)
        return load(activation)

    monkeypatch.setattr(RecipeActivation, "load", load_when_allowed)
    yield may_load
    may_load.set()


def test_an_activation_survives_a_restart_and_the_loss_of_its_file_and_can_be_rolled_back(
    cell, line, depthgate, revision, recipe
):
    station, _, plc = line()
    new = Recipe.read(revision("cookie", 0.99))
    assert f"cookie {new.sha[:12]} is active" in depthgate("recipe", "activate", new.path)
    assert plc.ask("a")["recipe_sha"] == new.sha
    station.end()
    new.path.unlink()
    _, _, plc = line()
    assert plc.ask("b")["recipe_sha"] == new.sha
    listed = json.loads(depthgate("recipe", "list", "--json"))
    assert [(row["sha"], row["active"]) for row in listed] == [(new.sha, True), (recipe.sha, False)]
    assert json.loads(depthgate("recipe", "show", "--json"))["sha"] == new.sha
    depthgate("recipe", "rollback")
    assert plc.ask("c")["recipe_sha"] == recipe.sha
    with pytest.raises(InputError, match="no earlier recipe"):
        depthgate("recipe", "rollback")
    cell.until(lambda: len(audit.entries(cell.folder / "state")) > 3)
    start, there, back, _ = audit.entries(cell.folder / "state")
    assert (start["action"], there["action"], back["action"]) == ("start", "activate", "rollback")
    assert (there["before"], there["after"]) == (audit.identity(recipe), audit.identity(new))
    assert there["who"].endswith(" (control)")
    assert f"(threshold {new.checks[0].threshold:.3g})" in depthgate("audit")
    assert Recipe.read(stored(cell, new.sha)).sha == new.sha


def test_a_stopped_station_takes_an_activation_and_a_rollback(cell, depthgate, cookie_recipe, revision):
    cell.write(recipe=str(cookie_recipe))
    depthgate("recipe", "activate", revision("second", 0.99))
    assert "* second" in depthgate("recipe", "list")
    depthgate("recipe", "rollback")
    assert "* cookie" in depthgate("recipe", "list")
    depthgate("recipe", "activate", revision("second", 0.98), "--as", "cookie")
    assert depthgate("recipe", "list").startswith("* cookie")


def test_a_damaged_or_unfit_recipe_is_refused_and_the_old_one_serves_on(cell, line, depthgate, recipe, photo):
    _, _, plc = line()
    whole, path = recipe.path.read_bytes(), cell.folder / "cookie.recipe"
    for content, cause in ((whole[:-9], "cut short"), (whole[:-1] + bytes([whole[-1] ^ 1]), "checksum")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            depthgate("recipe", "activate", path)
    replace(recipe, view=replace(recipe.view, size=(848, 480))).write(path)
    with pytest.raises(InputError, match=r"stays: .*640x480, but the recipe was made for 848x480"):
        depthgate("recipe", "activate", path)
    result = plc.ask("a")
    assert (result["verdict"], result["recipe_sha"]) == ("pass", recipe.sha)
    cell.until(lambda: depthgate("audit").count("activate refused") == 3)


def test_a_recipe_that_passes_a_known_bad_part_needs_an_override(cell, line, depthgate, revision, bad):
    station, feed, plc = line()
    feed.shows = bad
    result = plc.ask("a")
    assert result["verdict"] == "reject"
    assert "kept set" in depthgate("mark", recorded(cell, result), "bad")
    with pytest.raises(InputError, match=rf"lets through 1 known bad part .*result {result['id']}"):
        depthgate("recipe", "activate", lax := revision("renamed", 1000))
    assert "lets through made marks" in change(cell, station, "revise", threshold=1e4)["error"]
    assert change(cell, station, "revise", threshold=result["threshold"] * 0.9)["state"] == "done"
    assert plc.ask("b")["threshold"] == pytest.approx(result["threshold"] * 0.9)
    assert audit.entries(cell.folder / "state")[-1]["who"] == "ann (web)"
    assert "Warning: it lets through" in depthgate("recipe", "activate", lax, "--allow-escapes")
    assert plc.ask("c")["verdict"] == "pass"
    assert audit.entries(cell.folder / "state")[-1]["detail"].count("escapes allowed: it lets through 1 known bad") == 1


def test_a_rollback_does_not_bring_back_a_recipe_that_passes_a_known_bad_part(cell, line, depthgate, revision, bad):
    _, feed, plc = line(recipe=str(revision("cookie", 1000)))
    feed.shows = bad
    depthgate("mark", recorded(cell, plc.ask("escaped")), "bad")
    depthgate("recipe", "activate", revision("cookie", 1))
    with pytest.raises(InputError, match="lets through 1 known bad part"):
        depthgate("recipe", "rollback")
    assert plc.ask("a")["verdict"] == "reject"


def test_a_new_region_is_learned_from_the_taught_frames(cell, line):
    station, _, plc = line()
    outcome = change(cell, station, "revise", region=[100, 60, 440, 360])
    assert Recipe.read(stored(cell, outcome["recipe_sha"])).view.region == (100, 60, 440, 360)
    assert "by ann (web): the region set to 100,60,440,360." in audit.entries(cell.folder / "state")[-1]["detail"]
    result = plc.ask("a")
    assert (result["verdict"], result["recipe_sha"]) == ("pass", outcome["recipe_sha"])


def test_from_the_plcs_request_until_that_product_serves_every_verdict_is_a_fault(cell, line, revision, slow_load):
    station, _, plc = line(changeover={"source": "mqtt", "recipes": {2: str(revision("wafer", 0.99))}})
    assert plc.ask("a")["verdict"] == "pass"
    plc.send("cmd/recipe", "2")
    held = plc.ask("b")
    assert (held["verdict"], held["score"], "wafer" in held["detail"]) == ("fault", None, True)
    assert plc.status("fault", "recipe")
    assert not plc.payloads["cmd/reply"]
    slow_load.set()
    assert plc.json("cmd/reply", 1)[0].items() >= {"command": "recipe", "ok": True, "recipe": "wafer"}.items()
    result = plc.ask("c")
    assert (result["verdict"], result["recipe"], result["recipe_number"]) == ("pass", "wafer", 2)
    assert station.state.status().counts == {"pass": 2, "reject": 0, "fault": 1}


def test_a_product_that_cannot_load_stops_every_part_even_after_a_restart(cell, line):
    (cell.folder / "wafer.recipe").write_bytes(b"cut short")
    keys = {"changeover": {"source": "mqtt", "recipes": {2: "wafer.recipe"}}}
    station, _, plc = line(**keys)
    for count, (payload, cause) in enumerate([({"name": "wafer"}, "cut short"), ("9", "no recipe named number 9")], 1):
        plc.send("cmd/recipe", payload)
        assert cause in plc.json("cmd/reply", count)[-1]["error"]
        assert plc.ask(str(count))["verdict"] == "fault"
    station.end()
    _, _, plc = line(**keys)
    assert plc.ask("restarted")["verdict"] == "fault"
    plc.send("cmd/recipe", "cookie")
    assert plc.json("cmd/reply", 1)[-1]["ok"]
    assert plc.ask("back")["verdict"] == "pass"


def test_the_plc_gets_no_path_and_no_persons_command(cell, line, cookie_recipe):
    _, _, plc = line(changeover={"source": "mqtt"})
    asks = [("recipe", {"name": str(cookie_recipe)}), ("recipe", "../cookie"), ("recipe", {}), ("rollback", {})]
    for name, payload in asks:
        plc.send(f"cmd/{name}", payload)
    assert not any(reply["ok"] for reply in plc.json("cmd/reply", len(asks)))
    assert plc.ask("a")["verdict"] == "pass"


def test_a_load_that_hangs_is_given_up(cell, line, slow_load, monkeypatch):
    monkeypatch.setattr(changeover, "MAX_LOAD_S", 0.2)
    station, _, plc = line()
    assert "did not load within" in change(cell, station, "revise", threshold=3)["error"]
    assert plc.ask("a")["verdict"] == "pass"


def test_modbus_chooses_the_product_by_its_number_and_again_after_a_person_has_changed_it(
    cell, line, depthgate, revision, program
):
    port = cell.free_port()
    station, _, plc = line(
        modbus={"clients": ["127.0.0.1"], "host": "127.0.0.1", "port": port},
        changeover={"source": "modbus", "recipes": {7: str(revision("wafer", 0.99))}},
    )

    def mbpoll(address, *values):
        command = [program("mbpoll"), "-p", str(port), "-0", "-1", "-r", str(address), "127.0.0.1", *values]
        return subprocess.run(command, capture_output=True, text=True)

    cell.until(lambda: mbpoll(3, "7").returncode == 0)
    cell.until(lambda: mbpoll(102).stdout.split()[-1] == "7", 60)
    assert plc.ask("a")["recipe"] == station.state.recipe.name == "wafer"
    depthgate("recipe", "activate", revision("other", 0.98))
    assert station.state.recipe.name == "other"
    mbpoll(3, "7")
    cell.until(lambda: mbpoll(102).stdout.split()[-1] == "7", 60)
    assert plc.ask("b")["recipe"] == "wafer"


def test_the_plcs_request_for_the_product_in_use_is_stored_and_outlasts_a_rollback_under_way(
    cell, line, depthgate, revision, slow_load
):
    wafer = revision("wafer", 1.1)
    station, _, plc = line(changeover={"source": "mqtt", "recipes": {3: str(wafer)}})
    slow_load.set()
    depthgate("recipe", "activate", wafer)
    slow_load.clear()
    rollback = station.requests.get(station.commands.run("rollback", {}, "ann (web)")["change"]["id"])
    after_turns(station)
    plc.send("cmd/recipe", "3")
    assert plc.json("cmd/reply", 1)[0]["ok"]
    slow_load.set()
    rollback.outcome.result(120)
    cell.until(lambda: station.state.recipe.name == "wafer" and station.state.current == "ready", 120)
    assert plc.ask("a")["recipe_number"] == 3


def test_after_the_plc_has_asked_for_the_product_in_use_no_rollback_leads_to_another(cell, line, depthgate, revision):
    wafer = revision("wafer", 1.1)
    station, _, plc = line(changeover={"source": "mqtt", "recipes": {3: str(wafer)}})
    depthgate("recipe", "activate", wafer)
    plc.send("cmd/recipe", "3")
    plc.json("cmd/reply", 1)
    station.end()
    with pytest.raises(InputError, match="no earlier recipe"):
        depthgate("recipe", "rollback")


def test_swaps_on_a_moving_belt_lose_no_part_and_judge_none_twice(cell, cookie_recipe, recipe):
    belt = Conveyor(CameraSettings(source="simulated", simulated={"parts": 6, "defect_rate": 0, "step_mm": 25}))
    plc, feed = cell.plc(), cell.Feed(paced=False)
    station = cell.run("free", camera=feed, recipe=str(cookie_recipe))
    for number, frame in enumerate(belt):
        feed.put(frame)
        cell.until(lambda number=number: (seen := station.state.frames.latest()) and seen.name == str(number), 120)
        if number % 5 == 3:
            assert (
                change(cell, station, "revise", threshold=recipe.checks[0].threshold - number / 1000)["state"] == "done"
            )
    results = plc.json("result", 6)
    assert [belt.part_in(int(result["frame"])) for result in results] == list(range(6))
    assert len({result["recipe_sha"] for result in results}) > 3


@pytest.mark.parametrize("by", ["activation", "the PLC", "reload"])
def test_a_new_recipe_that_is_too_slow_is_never_ready(cell, line, depthgate, revision, monkeypatch, by):
    judge, slow = Inspector.judge, revision("wafer", 0.99)

    def judge_wafers_slowly(inspector, frame, parts):
        if inspector.recipe.name == "wafer":
            time.sleep(0.5)
        return judge(inspector, frame, parts)

    monkeypatch.setattr(Inspector, "judge", judge_wafers_slowly)
    keys = {"trigger": {"deadline_ms": 500}, "changeover": {"source": "mqtt", "recipes": {2: str(slow)}}}
    station, _, plc = line(**keys)
    plc.status("ready")
    if by == "activation":
        assert "Warning: the station is not ready, because a verdict takes" in depthgate("recipe", "activate", slow)
    elif by == "the PLC":
        plc.send("cmd/recipe", "2")
    else:
        station.reload(cell.write(recipe=str(slow), record=station.state.config.record.model_dump(), **keys))
    status = plc.status("fault", "too_slow")
    assert status["latency_ms"] > 500
    cell.until(lambda: plc.status()["recipe"] == "wafer")
    assert {status["state"] for status in plc.json("status") if status["recipe"] == "wafer"} == {"fault"}


def test_a_recipe_that_no_longer_serves_is_freed(cell, line, recipe):
    station, _, plc = line()
    plc.ask("a")
    old = weakref.ref(station.state.pipeline.inspector)
    change(cell, station, "revise", threshold=recipe.checks[0].threshold * 0.99)
    cell.until(lambda: old() is None)


def test_in_shadow_mode_parts_are_recorded_and_the_plc_hears_nothing(cell):
    plc, station = cell.plc(), cell.run(shadow=True)
    assert plc.status("ready")["shadow"]
    plc.send("cmd/trigger", "a")
    cell.until(lambda: station.state.status().counts["pass"])
    assert not station.state.signals().ready
    station.end()
    plc.status("stopped")
    assert [result["verdict"] for result in query.find(cell.folder / "state/record", query.Filter())] == ["pass"]
    assert not any(plc.payloads[topic] for topic in ("verdict", "reject", "result", "heartbeat"))
