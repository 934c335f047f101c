"""Filling the status block from the station's state and a result."""

import math
import time
from dataclasses import replace

from depthgate.models.result import Result

from ...inspection.plc_clock import as_dint
from ...inspection.port import PlcPort
from ...inspection.status import Signals
from .fields import MAX_MEASUREMENTS, UNKNOWN, StatusBlock

MAX_DINT = 2**31 - 1
MAX_REAL = 3e38


def status_block(port: PlcPort, signals: Signals, trigger_seen: bool) -> StatusBlock:
    """With no result."""
    status = port.status()
    return StatusBlock(
        ready=signals.ready,
        busy=signals.busy,
        trigger_seen=trigger_seen,
        alarm=bool(status.alarms),
        simulated=status.simulated,
        shadow=status.shadow,
        heartbeat=as_dint(signals.heartbeat),
        recipe_number=status.recipe_number,
        pass_count=as_dint(status.counts["pass"]),
        reject_count=as_dint(status.counts["reject"]),
        fault_count=as_dint(status.counts["fault"]),
    )


def with_result(block: StatusBlock, result: Result, is_valid: bool) -> StatusBlock:
    """While a result is valid, its age is that of this moment."""
    age_ms = (time.monotonic() - result.exposed_s) * 1000 if is_valid else result.age_ms
    worst = result.finding.worst
    measurements = list(result.measurements.values())[:MAX_MEASUREMENTS]
    values = [_real(measurement.value) for measurement in measurements]
    return replace(
        block,
        result_valid=is_valid,
        result_id=as_dint(result.id),
        result_part_id=_part_number(result.part_id),
        result_recipe=result.recipe_number,
        verdict=result.verdict.value,
        reason=result.reason.value,
        lane=result.lane,
        age_ms=min(int(age_ms), MAX_DINT),
        exposed_ms=_exposed_ms(result),
        x_mm=_real(result.finding.x_mm),
        y_mm=_real(result.finding.y_mm),
        score_percent=_real(100 * worst.share if worst else None),
        measurement_count=len(measurements),
        measurements_ok=as_dint(sum(1 << bit for bit, measurement in enumerate(measurements) if measurement.ok)),
        measurements=(*values, *[0.0] * (MAX_MEASUREMENTS - len(values))),
    )


def _part_number(part_id: str | None) -> int:
    """0 for an id that came by another link and does not fit: cut short, it could pass for another part's."""
    return as_dint(int(part_id)) if part_id and part_id.isdecimal() and int(part_id) < 2**32 else 0


def _exposed_ms(result: Result) -> int:
    if result.plc_ms is None:
        return 0
    return result.plc_ms or -1  # 0 means unknown, and a millisecond earlier is still true


def _real(value: float | None) -> float:
    if value is None or math.isnan(value):
        return UNKNOWN
    return float(max(-MAX_REAL, min(MAX_REAL, value)))
