"""The shipped Structured Text against the station's own handshake and tracker, with faults on the belt and the wire."""

from dataclasses import fields

import pytest

from depthgate.agent.plc.block.fields import CommandBlock, StatusBlock, plc_name
from depthgate.models.verdict import Reason

from controllers import SiemensPlc
from gate_rig import CAMERA_EYE_MM, GATE_EYE_MM, Line, example_setup
from station_rig import Feed, StandIn, ThreadedStation, picture
from structured_text import Library, dint, shipped_library

both_modes = pytest.mark.parametrize("mode", ["plc", "free"])


def good_among(first, last):
    return [number for number in range(first, last + 1) if number % 4 != 3]


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("Out := In1 + 1;", "is DINT, not REAL"),
        ("In1 := 1.0;", "read only"),
        ("Out := Other;", "not declared"),
        ("Out := 1.0; // so", "comments"),
    ],
)
def test_the_runner_refuses_what_a_strict_compiler_does(body, problem):
    declarations = "VAR_INPUT In1 : REAL; END_VAR VAR_OUTPUT Out : REAL; END_VAR"
    with pytest.raises(TypeError, match=problem):
        Library([f"FUNCTION_BLOCK Block {declarations}\n{body}\nEND_FUNCTION_BLOCK"])


@pytest.mark.parametrize(("name", "block"), [("DgCommand", CommandBlock), ("DgStatus", StatusBlock)])
def test_the_shipped_data_types_are_the_blocks(name, block):
    kinds = {bool: "BOOL", int: "DINT", float: "REAL", str: "STRING", tuple: ("REAL", 0, 31)}
    declared = [(member_name, member.type) for member_name, member in shipped_library().types[name].items()]
    assert declared == [(plc_name(field.name), kinds[type(field.default)]) for field in fields(block)]


@both_modes
def test_each_part_gets_its_own_verdict_through_a_stop_a_creep_and_the_wrap_of_clock_and_encoder(mode):
    line = Line(mode)
    line.run_until(9, CAMERA_EYE_MM + 62)  # its tail has just cleared the camera's eye
    for speed, ms in ((0, 1500), (-0.02, 500), (0, 100), (0.1, 1000), (0.3, 0)):
        line.speed = speed
        line.run(ms)
    line.finish()
    assert (line.escaped, line.scrapped, len(line.results), line.gate.RunInfeed) == ([], [], 24, True)


@pytest.mark.parametrize("eye", ["camera_eye", "gate_eye"])
@pytest.mark.parametrize(("past_mm", "blocked", "ms"), [(3, False, 10), (20, False, 40), (75, True, 10)])
def test_a_bounce_of_an_eye_or_a_hole_in_a_part_changes_nothing(eye, past_mm, blocked, ms):
    line = Line("plc", parts=12)
    line.run_until(2, (CAMERA_EYE_MM if eye == "camera_eye" else GATE_EYE_MM) + past_mm)
    setattr(line, eye, blocked)
    line.run(ms)
    setattr(line, eye, None)
    line.finish()
    assert (line.escaped, line.scrapped, len(line.results)) == ([], [], 12)


@both_modes
def test_a_part_that_is_taken_off_latches_the_fault_until_it_is_reset(mode):
    line = Line(mode)
    line.run_until(2, 400)
    line.on_belt.remove(line.things[2])
    line.run_until(10, 200)
    assert (line.gate.TrackingFault, line.gate.RunInfeed, line.gate.StationOk) == (True, False, True)
    line.reset()
    line.finish()
    assert (line.escaped, line.gate.TrackingFault) == ([], False)
    assert line.scrapped == good_among(3, 10)


@both_modes
def test_with_max_lost_a_part_that_is_taken_off_costs_only_those_under_way(mode):
    line = Line(mode, MaxLost=2)
    line.run_until(2, 400)
    line.on_belt.remove(line.things[2])
    line.finish()
    assert (line.escaped, line.scrapped, line.gate.RunInfeed) == ([], [4, 5, 6], True)


@both_modes
def test_a_part_that_is_put_on_behind_the_camera_never_ships(mode):
    line = Line(mode, parts=12)
    added = line.on_belt.pop(3)
    line.run_until(3, 400)
    line.on_belt.append(added)
    line.finish()
    assert (line.escaped, line.gate.TrackingFault) == ([], True)


@both_modes
@pytest.mark.parametrize(("gain", "past_mm"), [(0, 20), (0, 80), (2, 20), (-1, 20)])
def test_an_encoder_that_is_off_by_a_whole_pitch_moves_no_pass_to_another_part(mode, gain, past_mm):
    line = Line(mode, parts=12)
    line.run_until(1, GATE_EYE_MM + past_mm)
    line.encoder_gain = gain
    line.run_until(2, GATE_EYE_MM + past_mm)
    line.encoder_gain = 1
    line.finish()
    assert (line.escaped, line.gate.TrackingFault) == ([], True)


@pytest.mark.parametrize(
    ("broken", "value"), [("encoder_gain", 0), ("camera_eye", False), ("gate_eye", False), ("gate_eye", True)]
)
def test_a_sensor_that_is_dead_from_the_start_latches_the_fault(broken, value):
    line = Line("plc", parts=12)
    setattr(line, broken, value)
    line.finish()
    assert (line.escaped, line.gate.TrackingFault) == ([], True)


def test_a_window_that_could_reach_the_next_part_is_refused():
    line = Line("plc", WindowMm=21.0)
    line.run(10)
    assert line.gate.TrackingFault


@both_modes
def test_a_restart_of_the_plc_costs_only_the_parts_under_way(mode):
    line = Line(mode)
    line.run_until(8, CAMERA_EYE_MM + 75)
    line.restart_plc()
    line.finish()
    assert (line.escaped, line.gate.RunInfeed) == ([], True)
    assert line.scrapped == good_among(4, 9 if mode == "free" else 8)


@both_modes
@pytest.mark.parametrize("past_mm", [3, 30])
def test_a_part_that_has_reached_the_gates_eye_at_a_restart_is_ejected(mode, past_mm):
    line = Line(mode, parts=4)
    line.run_until(3, GATE_EYE_MM + past_mm)
    line.restart_plc()
    assert line.finish().escaped == []


@both_modes
def test_a_reset_button_that_sticks_ships_nothing(mode):
    line = Line(mode, parts=4)
    line.gate.Inputs.ResetFault = True
    assert line.finish().escaped == []


def test_nothing_is_ejected_on_a_belt_that_stands_at_the_start():
    line = Line("plc")
    line.speed = 0
    line.run(50)
    assert not line.gate.Eject


def test_an_eye_sees_a_part_after_the_belt_has_run_empty_for_half_the_encoders_range():
    library = shipped_library()
    eye, arrivals = library.new("DgEye"), 0
    eye.Setup = example_setup()
    clear, part = [(False, 300)] * 3, [(True, 30)] * 4
    for eye.Blocked, counts in [*clear, *part, *clear, *[(False, 2**29)] * 5, *part]:
        eye.Inputs.NowMs, eye.Inputs.Encoder = eye.Inputs.NowMs + 10, dint(eye.Inputs.Encoder + counts)
        library.scan(eye)
        arrivals += eye.Arrived
    assert arrivals == 2


def test_a_nests_pass_does_not_ship_its_fixture():
    line = Line("plc", parts=8)
    line.edit_verdict = lambda fields: [[*fields[:2], "1", "1", *fields[4:]]]  # nest 1 passes; the fixture's is lost
    assert not any(thing.let_through for thing in line.finish().things)


@both_modes
@pytest.mark.parametrize("field", [2, 5])
def test_a_pass_of_another_lane_or_recipe_ships_nothing(mode, field):
    line = Line(mode, parts=4)
    line.edit_verdict = lambda fields: [[*fields[:field], "2", *fields[field + 1 :]]]
    assert (line.finish().escaped, line.scrapped) == ([], [0, 1, 2])


@both_modes
def test_a_pass_does_not_undo_a_reject_of_the_same_part(mode):
    line = Line(mode, parts=8)
    line.edit_verdict = lambda fields: [fields, [*fields[:3], "1", *fields[4:]]]
    assert (line.finish().escaped, line.scrapped) == ([], [])


@both_modes
@pytest.mark.parametrize("direction", ["to_station_ms", "to_plc_ms"])
@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_delay_of_one_pitch_in_either_direction_ships_no_bad_part(mode, direction, from_the_start):
    line = Line(mode, parts=16, MaxLost=100)  # so that no latched fault does the work
    if not from_the_start:
        line.run_until(1, 90)
    setattr(line, direction, 330)
    assert line.finish().escaped == []
    assert line.results[-1].plc_ms is not None


def test_the_station_itself_answers_a_delayed_trigger_with_a_fault():
    line = Line("plc", parts=8)
    line.run_until(2, 90)
    line.to_station_ms = 300
    line.run_until(3, 90)
    line.to_station_ms = 10
    line.finish()
    assert [result.part_id for result in line.results if result.reason is Reason.LATE_TRIGGER] == ["4"]
    assert (line.escaped, line.scrapped) == ([], [])


def test_without_stamps_the_next_parts_pass_is_still_refused_by_the_gate():
    line = Line("plc", parts=8)
    line.stamps, line.to_station_ms = False, 330
    line.finish()
    assert (line.results[3].part_id, line.results[3].reason, line.escaped) == ("4", Reason.OK, [])


def test_in_free_mode_nothing_passes_without_the_plcs_clock():
    line = Line("free", parts=4)
    line.stamps = False
    assert (line.finish().escaped, line.scrapped) == ([], [0, 1, 2])


@both_modes
def test_a_dead_station_stops_the_infeed_and_ships_nothing(mode):
    line = Line(mode, parts=12, MaxLost=10)
    line.run_until(2, 90)
    line.station_runs = False
    line.finish()
    assert (line.escaped, line.scrapped, line.gate.StationOk) == ([], good_among(3, 11), False)


def test_a_part_that_is_lost_from_sight_is_placed_by_an_x_and_an_age_of_one_moment():
    line = Line("free", parts=2)
    line.run_until(0, -150)
    line.on_belt.remove(line.things[0])
    line.run(1500)
    missed = next(result for result in line.results if result.reason is Reason.PART_MISSED)
    centre_then_mm = -400 + 0.3 * missed.exposed_s * 1000 - 30
    assert missed.finding.x_mm == pytest.approx(centre_then_mm, abs=1)
    assert missed.age_ms > 500


def test_the_example_program_gates_parts_through_a_link_and_a_whole_station(counterpart, configure, stack):
    """The PLC's clock and the belt stand still while the station works, so a busy machine changes nothing."""
    plc, camera, library = counterpart(SiemensPlc), Feed(picture(1)), shipped_library()
    trigger = {"mode": "plc", "source": "s7", "deadline_ms": 20_000, "max_delay_ms": 600_000}
    station = ThreadedStation(configure(trigger=trigger, s7=plc.settings, recipe="stand-in.recipe"), StandIn(), camera)
    stack.callback(station.end)
    plc.wait_for(Ready=True, ResultValid=False)
    program, is_bad, shipped = library.new("DgExample"), [False, True, False, False, True], set()

    def part_at(place_mm):
        number, past_mm = divmod(program.Encoder / 10 - 50 - place_mm, 100)
        return int(number) if 0 <= number < len(is_bad) and past_mm < 60 else None

    while program.Encoder < 11_000:
        program.NowMs, program.Encoder = program.NowMs + 10, program.Encoder + 30
        program.CameraEye, program.GateEye = part_at(0) is not None, part_at(500) is not None
        vars(program.Status).update(plc.status, AgeMs=0)
        library.scan(program)
        if program.Command.Trigger:
            camera.shows = picture(2 if is_bad[part_at(0)] else 1)
            plc.set(**{name: getattr(program.Command, name) for name in plc.command})
            plc.wait_for(TriggerSeen=True, ResultValid=True, ResultPartId=program.Command.PartId)
        elif program.Link.Verdict.Fresh:
            plc.set(**{name: getattr(program.Command, name) for name in plc.command})
            plc.wait_for(TriggerSeen=False, ResultValid=False)
        if program.LetThrough:
            shipped.add(part_at(540))
    assert shipped - {None} == {0, 2, 3}
