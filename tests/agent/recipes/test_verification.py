import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from depthgate.agent.recipes.verification import known_parts
from depthgate.agent.record import audit, marks
from depthgate.models.errors import InputError


def test_known_parts_are_audited_kept_out_of_the_yield_and_make_a_study(cell, line, depthgate, good, bad):
    station, feed, plc = line(verify={"parts": ["master=good", "bad"]})

    def run(frames, *words):
        with ThreadPoolExecutor(1) as pool:
            said = pool.submit(depthgate, "verify", *words)
            cell.until(lambda: station.state.handshake.known_parts.is_open)
            for feed.shows in frames:
                assert plc.ask("known")["verification"]
            return said.result()

    assert "0.0% (0 of 2;" in run([good, bad, good, bad], "--repeat", 2, "--keep")
    with pytest.raises(InputError, match="1 of 2 verdicts were wrong: bad 1"):
        run([good, good])
    with pytest.raises(InputError, match="1 of 1 verdicts were wrong: dark"):
        run([replace(bad, colour=bad.colour // 8)], "--parts", "dark=bad")
    feed.shows = good
    assert not plc.ask("production")["verification"]
    assert station.state.status().counts == {"pass": 1, "reject": 0, "fault": 0}
    study = json.loads(depthgate("verify", "--study", "--json"))["study"]
    assert study.pop("not_inspected") == 1
    assert [(rate["count"], rate["of"]) for rate in study.values()] == [(1, 3), (0, 3), (1, 2)]
    state = cell.folder / "state"
    assert [entry["detail"] for entry in audit.entries(state) if entry["action"] == "verify"] == [
        "4 of 4 right",
        "1 of 2 right",
        "0 of 1 right",
    ]
    assert [len(marks.kept_set(state, "cookie", truth)) for truth in ("good", "bad")] == [1, 1]
    station.end()
    assert len(list(state.glob("record/frames/*/train/good/rgb/*"))) == 1


def test_a_part_that_is_wrong_each_time_is_named_once(cell, line, depthgate, good):
    station, feed, plc = line()
    feed.shows = good
    with ThreadPoolExecutor(1) as pool:
        said = pool.submit(depthgate, "verify", "--parts", "crack=bad", "--repeat", 2)
        cell.until(lambda: station.state.handshake.known_parts.is_open)
        for _ in range(2):
            plc.ask("known")
        with pytest.raises(InputError, match=r"2 of 2 verdicts were wrong: crack$"):
            said.result()


def test_parts_count_as_production_again_when_verify_gives_up_or_is_killed(cell, depthgate, cookie_recipe, monkeypatch):
    plc, station = cell.plc(), cell.run()
    plc.status("ready")
    with pytest.raises(InputError, match="no part came"):
        depthgate("verify", "--parts", "good", "--wait", 0.1)
    assert not plc.ask("a")["verification"]
    station.state.handshake.known_parts.begin(5)
    monkeypatch.setattr("depthgate.agent.inspection.known_parts.ABANDONED_S", 0)
    assert not plc.ask("b")["verification"]


@pytest.mark.parametrize("texts", [[], ["fine"], ["=bad"], ["a\x1b=bad"], ["good", ""]])
def test_a_list_that_names_no_known_parts_is_refused(texts):
    with pytest.raises(InputError):
        known_parts(texts)
