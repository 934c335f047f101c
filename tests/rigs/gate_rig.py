"""A belt with two photo-eyes and a gate, on a clock that the test turns.

The PLC is the shipped Structured Text. The station is the real trigger mode, tracker and handshake, with a stand-in for
the camera and the model. They exchange the real MQTT payloads, which the test may delay or lose.
"""

import heapq
import itertools
from dataclasses import dataclass, replace

from depthgate.agent.config import StationFile
from depthgate.agent.inspection.alarms import Alarms
from depthgate.agent.inspection.events import Events
from depthgate.agent.inspection.handshake import Handshake
from depthgate.agent.inspection.modes import ModeContext, mode_for
from depthgate.agent.plc.mqtt.commands import parse_arguments, trigger_request
from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.verdict import Finding, Reason
from depthgate.models.view import Detections

from station_rig import StandIn
from structured_text import dint, shipped_library

SCAN_MS, FRAME_MS, INSPECTION_MS, NETWORK_MS = 10, 30, 30, 10
LENGTH_MM = 60
CAMERA_EYE_MM, GATE_EYE_MM, GATE_MM = 20, 520, 560  # from the middle of the view, where a pixel is a millimetre
# Both wrap soon after the start.
FIRST_MS, FIRST_COUNT = 2**31 - 4000, 2**31 - 15_000


@dataclass(eq=False)
class Thing:
    front_mm: float  # its leading edge
    is_bad: bool
    let_through: bool = False  # a diverter would have shipped it
    ejected: bool = False  # an air jet would have removed it


def example_setup():
    """The numbers of the manual's worked example, as its program sets them."""
    library = shipped_library()
    program = library.new("DgExample")
    library.scan(program)
    return program.Setup


class Line:
    """Every fourth part is bad. A test changes the public attributes between calls of `run`."""

    def __init__(self, mode, parts=24, pitch_mm=100, **setup):
        self.things = [Thing(-400 - number * pitch_mm, number % 4 == 3) for number in range(parts)]
        self.on_belt = list(self.things)
        self.speed = 0.3  # mm a millisecond
        self.encoder_gain = 1.0
        self.to_station_ms = self.to_plc_ms = NETWORK_MS
        self.stamps = True  # whether the PLC sends its clock
        self.station_runs = True
        self.camera_eye = self.gate_eye = None  # True or False overrides what the eye sees
        self.edit_verdict = lambda fields: [fields]
        self.results = []
        self._mode_name, self._setup = mode, setup
        self._now_ms, self._clock_offset_ms, self._encoder_mm = 0, FIRST_MS, 0.0
        self._due, self._order, self._inbox = [], itertools.count(), []
        self._start_station()
        self.restart_plc(FIRST_MS)

    def restart_plc(self, clock_ms=0):
        self._clock_offset_ms = clock_ms - self._now_ms
        self.gate = shipped_library().new("DgTriggeredGate" if self._mode_name == "plc" else "DgFreeGate")
        self.gate.Setup = example_setup()
        if self._mode_name == "free":
            self.gate.Setup.CameraToEyeMm = float(GATE_EYE_MM)
        vars(self.gate.Setup).update(self._setup)

    def run(self, ms):
        for _ in range(ms // SCAN_MS):
            self._scan()

    def run_until(self, number, front_mm):
        """Until that part's leading edge is there."""
        while self.things[number].front_mm < front_mm:
            self._scan()

    def finish(self):
        self.run_until(-1, GATE_MM + LENGTH_MM)
        return self

    def reset(self):
        self.gate.Inputs.ResetFault = True
        self._scan()
        self.gate.Inputs.ResetFault = False

    @property
    def escaped(self):
        """The numbers of the bad parts that either kind of gate would have shipped."""
        return self._numbers(lambda thing: thing.is_bad and (thing.let_through or not thing.ejected))

    @property
    def scrapped(self):
        """The numbers of the good parts that either kind would have scrapped."""
        return self._numbers(lambda thing: not thing.is_bad and (thing.ejected or not thing.let_through))

    def _numbers(self, counts):
        return [number for number, thing in enumerate(self.things) if thing in self.on_belt and counts(thing)]

    def _scan(self):
        self._now_ms += SCAN_MS
        self._encoder_mm += self.speed * SCAN_MS * self.encoder_gain
        for thing in self.things:
            thing.front_mm += self.speed * SCAN_MS
        while self._due and self._due[0][0] <= self._now_ms:
            heapq.heappop(self._due)[2]()
        self._turn_station()
        self._scan_plc()
        for thing in self.on_belt:
            past_mm = thing.front_mm - GATE_MM
            if LENGTH_MM / 3 < past_mm < 2 * LENGTH_MM / 3:
                thing.let_through |= self.gate.LetThrough
            if -LENGTH_MM / 6 < past_mm < LENGTH_MM:
                thing.ejected |= self.gate.Eject

    def _later(self, ms, action):
        heapq.heappush(self._due, (self._now_ms + ms, next(self._order), action))

    # The PLC

    def _scan_plc(self):
        gate, now_ms = self.gate, dint(self._now_ms + self._clock_offset_ms)
        gate.Inputs.NowMs, gate.Inputs.Encoder = now_ms, dint(FIRST_COUNT + round(self._encoder_mm * 10))
        gate.Inputs.GateEye = self._eye(GATE_EYE_MM, self.gate_eye)
        gate.CameraEye = self._eye(CAMERA_EYE_MM, self.camera_eye)
        gate.Inputs.StationReady, gate.Inputs.Heartbeat = True, self._handshake.heartbeat
        gate.Verdict.Fresh = bool(self._inbox)
        if self._inbox:
            _, part_id, lane, code, _, recipe, age_ms, x_mm, _, *plc_ms = self._inbox.pop(0)
            numbers = {"PartId": part_id or 0, "Lane": lane, "Code": code, "Recipe": recipe, "AgeMs": age_ms}
            vars(gate.Verdict).update({name: int(text) for name, text in numbers.items()})
            gate.Verdict.XMm, gate.Verdict.ExposedMs = float(x_mm or 0), int(*plc_ms)
        shipped_library().scan(gate)
        if getattr(gate, "SendTrigger", False):
            payload = f"{gate.PartId},{now_ms}@{now_ms}" if self.stamps else f"{gate.PartId},{now_ms}"
            request = trigger_request(parse_arguments("trigger", payload.encode(), retained=False))
            self._later(self.to_station_ms, lambda: self.station_runs and self._handshake.trigger(request))
        if self.stamps and self._now_ms % 250 == 0:
            self._later(self.to_station_ms, lambda: self._handshake.note_clock(now_ms))

    def _eye(self, at_mm, override):
        sees_a_part = any(0 <= thing.front_mm - at_mm < LENGTH_MM for thing in self.on_belt)
        return sees_a_part if override is None else override

    # The station

    def _start_station(self):
        keys = {"station": "s", "recipe": "stand-in.recipe", "camera": {"source": "simulated", "fps": 1000 / FRAME_MS}}
        config = StationFile.model_validate(keys | {"trigger": {"mode": self._mode_name, "parts": "nearest"}})
        events, alarms, ids = Events(), Alarms(), itertools.count(1)
        events.listen("plc", lambda event: self._send(event.result))
        self._handshake = Handshake(config, "stand-in", events, alarms, ids.__next__, lambda: None, self._clock_s)
        self._handshake.set_station_fault(None)
        recipe = StandIn().recipe
        self._mode = mode_for(ModeContext(self._handshake, alarms, recipe, self._detect, self._inspect), None)
        self._things_of = {}

    def _clock_s(self):
        return self._now_ms / 1000

    def _turn_station(self):
        if self.station_runs:
            self._handshake.enforce_deadlines(0)
            if self._now_ms % FRAME_MS == 0:
                self._handshake.heartbeat += 1
                self._mode.on_frame(Frame(None, exposed_s=self._clock_s()), 0)

    def _detect(self, frame):
        parts = []
        for thing in self.on_belt:
            left, right = max(thing.front_mm - LENGTH_MM + 320, 0), min(thing.front_mm + 320, 640)
            if right - left > 4:
                x_px, box = (left + right) / 2, Window(round(left), 210, round(right - left), LENGTH_MM)
                part = Part(x_px, 240, (right - left) * LENGTH_MM, box)
                parts.append(replace(part, x_mm=x_px - 320, y_mm=0.0, whole=left > 0 and right < 640))
                self._things_of[id(parts[-1])] = thing, parts[-1]
        return Detections(tuple(parts))

    def _inspect(self, frame, parts, tickets, combine):
        reasons = [Reason.ANOMALY if self._things_of[id(part)][0].is_bad else Reason.OK for part in parts]
        for ticket, finding in zip(tickets, combine(list(map(Finding, reasons))), strict=True):
            self._later(INSPECTION_MS, lambda ticket=ticket, finding=finding: self._handshake.answer(ticket, finding))

    def _send(self, result):
        self.results.append(result)
        for fields in self.edit_verdict(result.to_csv().split(",")):
            self._later(self.to_plc_ms, lambda fields=fields: self._inbox.append(fields))
