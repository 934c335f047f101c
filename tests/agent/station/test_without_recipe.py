"""A station whose file names no recipe."""

import pytest

from depthgate.agent.config import read_station_file
from depthgate.agent.service.client import StationClient
from depthgate.agent.service.doctor import examine
from depthgate.agent.station.station import Station
from depthgate.models.errors import InputError

from line_rig import until
from station_rig import after_turns


def test_it_answers_triggers_with_a_fault_until_a_recipe_is_activated_which_outlives_a_restart(
    cell, cookie_recipe, good
):
    plc, station = cell.plc(), cell.run(camera=cell.Feed(good), recipe=None)
    status = plc.status("fault")
    assert (status["recipe"], list(status["alarms"])) == ("", ["no_recipe"])
    after_turns(station)
    result = plc.ask("first")
    assert (result["reason"], result["detail"]) == ("not_ready", "the station has no recipe yet")
    assert not station.state.signals().ready
    StationClient.of(cell.path).activate_file(cookie_recipe, None, allow_escapes=False)
    plc.status("ready")
    assert plc.ask("second")["verdict"] == "pass"
    station.end()
    again = cell.run(camera=cell.Feed(good), recipe=None)
    until(lambda: again.state.current == "ready")
    assert again.state.recipe.name == "cookie"


def test_a_reload_takes_other_settings_or_a_first_recipe_but_does_not_take_the_recipe_away(cell, cookie_recipe, good):
    station = cell.run(camera=cell.Feed(good), recipe=None, mqtt=None, mode="every")
    station.reload(cell.write("free", recipe=None, mqtt=None))
    until(lambda: station.state.status().mode == "free")
    assert list(station.state.status().alarms) == ["no_recipe"]
    station.reload(cell.write("free", recipe=str(cookie_recipe), mqtt=None))
    until(lambda: station.state.current == "ready")
    station.reload(cell.write("free", recipe=None, mqtt=None))
    assert "needs a restart" in until(lambda: station.state.status().alarms.get("config"))
    assert station.state.current == "ready"


def test_a_folder_without_a_frame_rate_is_not_used_up(cell, cookie_set):
    station = cell.run("every", camera={"source": str(cookie_set / "test" / "hole")}, recipe=None, mqtt=None)
    first = until(station.state.frames.latest)
    after_turns(station, 4)
    assert (station.state.frames.latest().name, station.thread.is_alive()) == (first.name, True)


def test_the_command_line_says_that_there_is_none_and_a_missing_file_is_still_an_error(bare_cell, depthgate):
    config = read_station_file(bare_cell.write("free", recipe=None, mqtt=None))
    assert next(found.level for found in examine(config) if found.check == "recipe") == "warning"
    assert depthgate("recipe", "list") == ""
    with pytest.raises(InputError, match="no recipe yet"):
        depthgate("recipe", "show")
    with pytest.raises(InputError, match="no such recipe file"):
        Station(read_station_file(bare_cell.write("free", recipe="absent.recipe", mqtt=None)))
