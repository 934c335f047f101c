"""Measurements on the page: drawn on the part, and charted in History."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from depthgate.calibration.revision.tolerances import with_measurements
from depthgate.models.measurement import Measurement
from depthgate.models.verdict import Finding, Reason

from line_rig import free_port
from solids import plan_of
from station_rig import Feed


def record(site, values):
    for value in values:
        measurements = {"top": Measurement(12.0, "mm"), "gap": Measurement(value, "mm", 2.7, 3.3)}
        result = site.state.handshake.open_ticket(None, Finding(Reason.OK, measurements=measurements)).result
    site.until(lambda: site.client().get(f"/api/parts/{result.id}").status_code == 200)


def test_cpk_takes_the_spread_from_part_to_part_and_ppk_all_of_it(site):
    client = site.bare().client()
    assert client.get("/api/measurements").json == {"names": []}
    record(site, [3.0, 3.1] * 15 + [None])
    site.state.handshake.known_parts.begin(1)
    record(site, [9.0])
    run = client.get("/api/measurements?name=gap").json
    assert (run["names"], len(run["points"]), sum(run["histogram"])) == (["top", "gap"], 30, 30)
    assert (run["cpk"], run["ppk"]) == pytest.approx((0.25 / (3 * 0.1 / 1.128), 0.25 / (3 * 0.05 * (30 / 29) ** 0.5)))
    assert client.get("/api/measurements", query_string={"name": "x') --"}).json["name"] == "top"
    assert client.get("/api/parts.csv").text.splitlines()[1].endswith(",12.0,3.0")


def test_history_charts_a_measurement_with_its_limits(site, page, tap):
    site.bare().serve()
    record(site, [*np.random.default_rng(0).normal(3, 0.05, 60).round(3).tolist(), 3.4])
    page.goto(f"{site.url}#history")
    tap("Measurements")
    page.get_by_label("Measurement", exact=True).select_option("gap")
    expect(page.locator("#run-chart circle.reject")).to_have_count(1)
    expect(page.locator("#run-chart .limit")).to_have_count(4)
    expect(page.locator("#run-chart aside")).to_contain_text("1 of the newest 61 parts")


def test_the_last_part_shows_each_value_and_where_it_was_taken(site, page, recipe, good):
    plan = plan_of({"long": {"tool": "length", "max": 20}, "top": {"tool": "height"}})
    few = replace(recipe, taught=replace(recipe.taught, frames=recipe.taught.frames[:4]))
    measured = with_measurements(few, plan, ()).recipe.write(site.folder / "cookie.recipe")
    trigger = {"mode": "plc", "source": "modbus", "deadline_ms": 60_000}
    site.whole(measured.path, Feed(good), trigger=trigger, modbus={"port": free_port(), "clients": ["127.0.0.1"]})
    site.until(lambda: site.state.current == "ready")
    result = site.trigger()
    page.goto(site.url)
    value = f"{round(result.measurements['long'].value, 2):g}"
    expect(page.locator("#last-pictures .measured text.reject")).to_have_text(value)
    expect(page.locator("#last-measurements li")).to_contain_text([f"long {value} mm (at most 20)", "top 9"])
