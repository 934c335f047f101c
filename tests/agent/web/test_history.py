"""The History view and its parts, in Chromium, over a line that the test feeds."""

import csv
import re
from datetime import datetime

import cv2
import pytest
from playwright.sync_api import expect

from depthgate.agent.inspection.alarms import Alarm
from depthgate.agent.record import audit, marks

MARKUP = "<img src=x onerror=alert(1)>&amp;"


def recorded(site, page, result_id):
    site.until(lambda: page.request.get(f"{site.url}api/parts/{result_id}").json().get("picture"))


def test_history_filters_and_shows_a_part_id_as_text(site, page):
    site.bare().serve()
    for n in range(60):
        site.part(0.5 if n % 20 else 2.0, f"lot-{n}")
    site.part(2.0, MARKUP)
    site.until(lambda: page.request.get(f"{site.url}api/parts/61").ok)
    page.goto(site.url)
    expect(page.locator("#last-name")).to_contain_text(MARKUP)
    page.get_by_role("link", name="History").click()
    rows = page.locator("#rows tr")
    expect(rows).to_have_count(50)
    page.get_by_role("button", name="Show older parts").click()
    expect(rows).to_have_count(61)
    expect(page.locator("#trend circle")).to_have_count(61)
    expect(page.locator("#gathering circle")).to_have_count(4)
    for name, option, matches in ("verdict", "Reject", 4), ("reason", "Too dark", 0):
        page.locator(f"[name={name}]").select_option(label=option)
        expect(rows).to_have_count(matches)
        page.locator(f"[name={name}]").select_option(label="All")
        expect(rows).to_have_count(50)
    page.locator("[name=period]").select_option("between")
    page.get_by_label("Until date").fill("2020-01-01")
    expect(page.get_by_text("No part matches")).to_be_visible()
    page.locator("[name=period]").select_option(label="Last hour")
    page.locator("[name=recipe]").select_option("cookie")
    page.get_by_label("Part id").fill(MARKUP)
    page.get_by_role("button", name="Search").click()
    expect(rows).to_have_count(1)
    rows.click()
    expect(page.locator("#part-name")).to_have_text(f"Part {MARKUP}")
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_marking_a_part_asks_for_a_login_and_is_audited(site, page, log_in):
    site.bare().serve().part(2.0)
    site.until(lambda: page.request.get(f"{site.url}api/parts/1").ok)
    page.goto(f"{site.url}#history")
    page.locator("#rows tr").click()
    page.get_by_role("button", name="Really good").click()
    expect(page.get_by_text("depthgate password --config")).to_be_visible()
    site.add_user()
    log_in("not the password")
    expect(page.locator("#login-error")).to_have_text("Wrong name or password.")
    log_in()
    expect(page.get_by_role("button", name="Really good")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("button", name="Really bad").click()
    expect(page.locator("#rows")).to_contain_text("Really bad")
    changes = [(entry["who"], entry["before"], entry["after"]) for entry in audit.entries(site.config.state_dir)]
    assert changes == [("ana (web)", "reject", "good"), ("ana (web)", "good", "bad")]


def test_without_a_box_a_bad_parts_mask_is_the_outline_that_the_station_found(site):
    site.bare()
    for score in (2.0, 0.5):
        site.part(score)
    client = site.client()
    site.until(lambda: client.get("/api/parts/2", base_url=site.url).json.get("picture"))
    assert [marks.mark(site.config.state_dir, result_id, "bad", "ana") for result_id in (1, 2)] == [True, True]
    [case] = marks.marked_bad(site.config.state_dir, "cookie")  # nothing shows where the second one's defect is
    assert cv2.boundingRect(case.mask.astype("u1")) == pytest.approx((49, 17, 4, 4), abs=1)


def test_the_address_holds_the_filter_and_the_part_and_the_export_follows_them(site, page, tap):
    site.bare().serve()
    for score, part_id in (0.5, "A1"), (2.0, "=B2"), (2.0, "C3"):
        site.part(score, part_id)
    recorded(site, page, 3)
    page.goto(f"{site.url}#history")
    page.locator("[name=verdict]").select_option("reject")
    expect(page.locator("#count")).to_have_text("2 parts")
    page.locator("#rows tr").first.tap()
    expect(page).to_have_url(re.compile(r"#history\?verdict=reject&part=3$"))
    page.reload()
    expect(page.locator("#part-name")).to_have_text("Part C3")
    site.state.alarms.set(Alarm.PICTURE, "too dark")
    expect(page.locator("#alarms li")).to_be_visible()
    alarm = page.locator("#alarms").bounding_box()
    site.until(lambda: page.locator("#part").bounding_box()["y"] >= alarm["y"] + alarm["height"])
    page.go_back()
    expect(page.locator("#part")).to_be_hidden()
    expect(page.locator("[name=verdict]")).to_have_value("reject")
    with page.expect_download() as download:
        tap("Export CSV")
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [(row["id"], row["part_id"]) for row in rows] == [("2", "'=B2"), ("3", "C3")]


def test_until_includes_its_minute_and_dates_need_no_times(site, page):
    site.bare().serve().part(0.5)
    recorded(site, page, 1)
    at = datetime.fromisoformat(page.request.get(f"{site.url}api/parts/1").json()["captured_at"]).astimezone()
    day, minute = f"{at:%Y-%m-%d}", f"{at:%H:%M}"
    for keys, count in (
        (f"from_date={day}&from_time={minute}&until_date={day}&until_time={minute}", "1 part"),
        ("from_date=2020-01-01&until_date=2020-01-02", "0 parts"),
        (f"from_date={day}&until_date={day}", "1 part"),
    ):
        page.goto(f"{site.url}#history?period=between&{keys}")
        expect(page.locator("#count")).to_have_text(count)


def test_boxes_become_the_mask_outlast_the_network_are_shown_again_and_go_only_when_asked(
    site, page, log_in, tap, drag
):
    site.bare().serve().part(0.5)
    site.add_user(role="operator")
    recorded(site, page, 1)
    page.goto(f"{site.url}#history")
    dot = page.locator("#trend circle")
    expect(dot).to_be_visible()
    page.touchscreen.tap(dot.bounding_box()["x"] - 12, dot.bounding_box()["y"] + 12)
    tap("Box the defect")
    drag("#boxing .boxes", (0.1, 0.5), (0.3, 0.9))
    page.context.set_offline(True)
    tap("Mark really bad")
    expect(page.locator("#unheard")).to_be_visible()
    page.context.set_offline(False)
    expect(page.locator("#unheard")).to_be_hidden()
    tap("Mark really bad")
    log_in()
    expect(page.locator("#rows")).to_contain_text("Really bad")
    [case] = marks.marked_bad(site.config.state_dir, "cookie")
    # The map has cells of 2 pixels, and is turned a quarter about its corner at (61, 9).
    assert cv2.boundingRect(case.mask.astype("u1")) == pytest.approx((25, 13, 16, 8), abs=1)

    page.reload()
    expect(page.locator("#part .marked rect")).to_have_count(1)
    tap("Edit the boxes")
    drag("#boxing .boxes", (0.6, 0.1), (0.8, 0.3))
    expect(page.locator("#boxing .boxes rect")).to_have_count(2)
    tap("Mark really bad")
    expect(page.locator("#part .marked rect")).to_have_count(2)
    tap("Really bad")
    expect(page.locator("#confirm")).to_contain_text("its frame and its boxes will be deleted")
    assert len(marks.marked_bad(site.config.state_dir, "cookie")) == 1
    tap("Take it off")
    expect(page.locator("#part .marked rect")).to_have_count(0)
    assert len(marks.marked_bad(site.config.state_dir, "cookie")) == 0


def test_one_name_goes_to_a_group_of_like_rejects_and_the_report_counts_them(site, page, log_in, tap):
    site.bare().serve().add_user(role="operator")
    sunk, dark = (-2, 0, 0, 1, 1, 0, 0, 0, -1), (0, -2, 0, 1, 1, 0, 0, 0, 1)
    for traits in sunk, dark, sunk, sunk, sunk:
        site.part(2.0, traits=traits)
    recorded(site, page, 5)
    page.goto(f"{site.url}#history")
    tap("Name rejects")
    expect(page.locator("#groups .tile img[src]")).to_have_count(5)
    largest = page.locator("#groups section").first
    largest.get_by_role("button", name="#1").tap()  # leaves it out
    largest.get_by_role("button", name="Name these").tap()
    page.get_by_label("A new name").fill(MARKUP)
    tap("Save", "#kind")
    log_in()
    expect(page.locator("#groups .tile")).to_have_count(1)
    assert marks.kinds(site.config.state_dir) == dict.fromkeys((3, 4, 5), MARKUP)
    tap("Close", "#grouping")

    page.locator("#rows tr", has_text="#2").tap()
    tap("Name the defect")
    tap(MARKUP, "#kind")
    expect(page.locator("#part dl")).to_contain_text(MARKUP)
    tap("Close", "#part")

    tap("Report")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Show the report").tap()
    expect(opened.value.locator(".pareto").first.locator("tr").nth(1)).to_have_text(f"{MARKUP}480%")
    expect(opened.value.locator(".pareto i").first).to_have_css("display", "block")
    assert len(re.findall(rb"/Type /Page\b", opened.value.pdf(prefer_css_page_size=True))) == 1
