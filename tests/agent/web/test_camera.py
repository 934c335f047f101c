"""In Chromium, over a whole station and its real source of frames."""

import shutil
from dataclasses import replace

import pyrealsense2 as rs
from playwright.sync_api import expect

from depthgate.models.recipe import MadeFor

REALSENSE = {"source": "realsense", "fps": 6, "warm_up_frames": 0, "lost_after_s": 2}


def verdict(site, page):
    site.trigger()
    return page.locator("#lamp b")


def test_a_camera_that_is_unplugged_and_plugged_in_again(site, page, software_camera, cookie_recipe, good):
    device = software_camera(good, fps=6).plug().show(good)
    page.goto(site.triggered(cookie_recipe, REALSENSE).url)
    expect(page.locator("#state")).to_have_text("Running")
    expect(verdict(site, page)).to_have_text("pass")
    device.unplug()
    expect(page.locator("#alarms")).to_contain_text("The camera gives no pictures. Check its cable.")
    expect(page.locator("#lamp")).to_contain_text("Station not ready")
    assert site.trigger().reason.name == "CAMERA_LOST"
    page.get_by_role("link", name="Set-up").tap()
    expect(page.locator("#stage").get_by_text("The camera gives no picture.")).to_be_visible()
    device.plug()
    expect(page.locator("#stage img")).to_be_visible()
    expect(page.locator("#alarms li")).to_have_count(0)
    page.get_by_role("link", name="Live").tap()
    expect(verdict(site, page)).to_have_text("pass")


def test_an_operator_switches_between_recipes_whose_camera_settings_differ(
    site, page, log_in, tap, software_camera, recipe, good
):
    for name, gain in ("cookie", 20), ("biscuit", 90):
        light = replace(recipe, camera=MadeFor("0123", gain=gain), taught=replace(recipe.taught, frames=()))
        light.write(site.folder / f"{name}.recipe")
    device = software_camera(good, fps=6).plug().show(good)
    site.triggered("cookie.recipe", REALSENSE, changeover={"recipes": {2: "biscuit.recipe"}})
    site.add_user(role="operator")
    page.goto(f"{site.url}#setup")
    expect(page.locator("#stage img")).to_be_visible()
    assert device.sensors["colour"].get_option(rs.option.gain) == 20
    page.locator("#recipes li", has_text="biscuit").get_by_role("button", name="Switch").tap()
    tap("Switch", "#confirm")
    log_in()
    expect(page.locator("#recipe")).to_have_text("Recipe biscuit")
    site.until(lambda: site.state.current == "ready")
    assert device.sensors["colour"].get_option(rs.option.gain) == 90
    result = site.trigger()
    assert (result.recipe, result.reason.name) == ("biscuit", "OK")
    expect(page.locator("#stage img")).to_be_visible()
    expect(page.locator("#alarms li")).to_have_count(0)


def test_a_folder_that_is_renamed_is_named_and_plays_on_when_it_is_back(site, page, cookie_set, cookie_recipe):
    folder = shutil.copytree(cookie_set / "test" / "hole", site.folder / "belt")
    shutil.copy(cookie_set / "camera.json", folder)
    page.goto(site.triggered(cookie_recipe, {"source": "belt", "fps": 5, "loop": True}).url)
    expect(page.locator("#state")).to_have_text("Running")
    folder.rename(site.folder / "away")
    told = "The folder or recording that the station plays gives no pictures. Belt has been renamed, moved or deleted"
    expect(page.locator("#alarms")).to_have_text(told)
    (site.folder / "away").rename(folder)
    expect(page.locator("#state")).to_have_text("Running")
