import re
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from depthgate.agent import web
from depthgate.agent.inspection.alarms import Alarm
from depthgate.agent.record.journal import Journal
from depthgate.agent.web import app, history, live
from depthgate.models.result import Result
from depthgate.models.verdict import CheckScore, Finding, Reason

START = datetime(2026, 3, 1, tzinfo=timezone.utc)


@pytest.fixture
def filled(site):
    """3,000 parts, three to a second so that pages end inside a moment. Every 97th is a reject."""
    client, journal = site.bare().client(), Journal(site.config.state_dir / "record", keeps_backlog=False)
    for n in range(1, 3001):
        at, (reason, score) = START + timedelta(seconds=n // 3), (Reason.OK, 1.0) if n % 97 else (Reason.ANOMALY, 3.0)
        names = {"station": "s", "frame": "", "recipe": "ab"[n > 2000], "recipe_sha": "0", "part_id": f"p{n}"}
        finding = Finding(reason, checks=(CheckScore("m", score, 2.0),))
        journal.add(Result(finding=finding, id=n, captured_at=at, valid_until=at, age_ms=1, **names))
    journal.write()
    journal.close()
    return client


def all_ids(client, **query):
    ids, following = [], {}
    while following is not None:
        answer = client.get("/api/parts", query_string=query | following).json
        ids, following = ids + [part["id"] for part in answer["parts"]], answer["next"]
    return ids


def test_filters_combine_and_pages_miss_and_repeat_nothing(filled):
    assert all_ids(filled, recipe="b") == list(range(3000, 2000, -1))
    assert all_ids(filled, verdict="reject", recipe="a") == list(range(1940, 0, -97))
    assert all_ids(filled, since="2026-03-01T01:00:01+01:00", until="2026-03-01T00:00:03Z") == [8, 7, 6, 5, 4, 3]
    assert all_ids(filled, reason="anomaly", verdict="pass") == all_ids(filled, part_id="' OR 1 --") == []
    assert filled.get("/api/choices").json["recipes"] == ["a", "b"]


def test_a_search_takes_what_the_page_shows_and_what_a_person_pastes(filled):
    for text in "p75", " p75\t", "P75", "p 75", "#75", "75":
        assert all_ids(filled, search=text) == [75]
    assert all_ids(filled, search="q75") == all_ids(filled, search="#75", verdict="reject") == []
    assert all_ids(filled, part_id="P75") == []


def test_the_count_and_the_export_have_a_limit(filled, monkeypatch):
    monkeypatch.setattr(history, "MAX_COUNT", 1000)
    counts = [filled.get(f"/api/parts?recipe={name}").json for name in "ab"]
    assert [(page["count"], page["count_is_whole"]) for page in counts] == [(1000, False), (1000, True)]
    assert filled.get("/api/parts.csv").json == {"error": "Over 1,000 parts match. Export a shorter time."}


def test_a_long_trend_is_a_sample_that_spans_its_time_and_keeps_its_rejects(filled):
    whole, rejects = (filled.get("/api/trend", query_string=query).json for query in ({}, {"verdict": "reject"}))
    assert (whole["sampled"], rejects["sampled"], len(rejects["points"])) == (True, False, 30)
    assert len(whole["points"]) <= 700
    assert (whole["points"][0]["id"] < 30, whole["points"][-1]["id"]) == (True, 3000)
    assert [point for point in whole["points"] if point["ratio"] == 1.5] == rejects["points"]


@pytest.mark.parametrize("query", ["verdict=good", "reason=x", "since=today", "colour=red", f"before_ms={2**64}"])
def test_a_bad_query_is_refused_by_name(site, query):
    answer = site.bare().client().get(f"/api/parts?{query}")
    assert answer.status_code == 400
    assert answer.json["error"].startswith(query.partition("=")[0])


def test_a_report_of_a_shift_that_does_not_exist_is_a_bad_request(site):
    answer = site.bare().client().get("/api/report?shift=noon")
    assert (answer.status_code, answer.json["error"][:12]) == (400, "shift 'noon'")


def test_defects_and_outlines_lie_in_the_parts_own_frame(site):
    client = site.bare().client()
    site.part(2.0)
    site.until(
        lambda: client.get("/api/parts/1").json.get("picture") and client.get("/api/parts/1/pictures").json["map"]
    )
    assert client.get("/api/defects").json["spots"] == [[0.25, 0.25]]
    [outline] = client.get("/api/parts/1/pictures").json["outlines"]
    assert all(0.1 < share < 0.4 for point in outline for share in point)
    assert client.get("/api/defects?verdict=pass").json["spots"] == []
    assert [client.get(f"/api/parts/{n}").status_code for n in (2, 2**64)] == [404, 404]


def test_pictures_are_drawn_only_for_a_viewer_once_and_at_a_bounded_rate(site, monkeypatch):
    drawn = []
    monkeypatch.setattr(live, "part_pictures", lambda *_: drawn.append(1))
    monkeypatch.setattr(app, "LIVE_EVERY_S", 3600)
    client = site.bare().client()
    for _ in range(5):
        site.part(0.5)
    client.get("/api/status")
    assert drawn == []
    for _ in range(5):
        assert client.get("/api/live").json["last"]["result"]["id"] == 5
        site.part(0.5)
    assert drawn == [1]


def test_the_camera_shows_where_depth_is_missing_and_never_an_old_frame(site, photo, monkeypatch):
    monkeypatch.setattr(app, "CAMERA_EVERY_S", 0)
    client, frame = site.bare().client(), photo()
    frame.depth[:, : frame.size[0] // 4] = 0
    colour = frame.colour.copy()
    site.state.frames.put(type(frame)(**vars(frame) | {"exposed_s": time.monotonic() + 60}))
    assert client.get("/api/camera").json["coverage"] == pytest.approx(0.75, abs=0.03)
    assert (frame.colour == colour).all()
    site.state.frames.put(type(frame)(**vars(frame) | {"exposed_s": time.monotonic() - 60}))
    assert client.get("/api/camera").json is None


def test_health_follows_the_state(site):
    client = site.bare().client()
    site.state.alarms.set(Alarm.DISK, "full")
    assert client.get("/healthz").status_code == 200
    site.state.alarms.set(Alarm.CAMERA, "gone")
    assert (client.get("/healthz").status_code, client.get("/healthz").json) == (503, {"state": "fault"})


def test_every_reason_and_alarm_has_its_words():
    named = set(
        re.findall(r"^  (\w+): ", (Path(web.__file__).parent / "static/shared/words.js").read_text(), re.MULTILINE)
    )
    assert {reason.name.lower() for reason in Reason} | {alarm.value for alarm in Alarm} <= named


def test_every_route_is_documented(site):
    manual = (Path(__file__).parents[3] / "docs" / "api.md").read_text()
    for rule in site.bare().client().application.url_map.iter_rules():
        choices = re.search(r"<any\((.*)\):name>", rule.rule)
        for name in choices[1].split(", ") if choices else [""]:
            path = re.sub(r"<.*?>", "ID", re.sub(r"<any.*>", name, rule.rule))
            assert rule.endpoint in ("page", "static") or f" {path}`" in manual
