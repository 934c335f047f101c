import json
import subprocess
import sys
from pathlib import Path

import pytest
from werkzeug.security import generate_password_hash

from depthgate.agent import wrong_passwords
from depthgate.agent.record import audit
from depthgate.agent.web import logins
from depthgate.agent.web.access import OPEN_TO_ALL
from depthgate.agent.web.users import remove_user, set_password

MARK = {"id": 1, "truth": "bad"}


def log_in(client, user, password):
    return client.post("/api/login", json={"user": user, "password": password})


def paths(client, method):
    """Of every route that is guarded, so that a new one is covered too."""
    rules = [rule for rule in client.application.url_map.iter_rules() if rule.endpoint not in OPEN_TO_ALL]
    names = {"commands.command": ["activate", "rollback", "revise", "teach", "cancel", "mark", "label"]}
    names["guide.step"] = ["begin", "capture", "finish", "again", "fit", "try", "apply", "cancel"]
    return [
        rule.build({"result_id": 1, "change_id": 1, "event_id": "1", "name": name}, append_unknown=False)[1]
        for rule in rules
        for name in names.get(rule.endpoint, [""])
        if method in rule.methods
    ]


def test_there_is_no_default_password_and_no_change_without_a_login(site):
    client = site.bare().client()
    assert client.get("/api/session").json["password_is_set"] is False
    assert [log_in(client, "admin", password).status_code for password in ("", "admin")] == [401, 401]
    assert {client.post(path, json=MARK).status_code for path in paths(client, "POST")} == {401}
    assert client.get("/api/live").status_code == 200


@pytest.mark.parametrize("web", [{"host": "0.0.0.0"}, {"host": "::"}, {"names": ["line1.plant.test"]}])
def test_beyond_loopback_viewing_needs_the_login_too(site, web):
    client, login = site.bare(web=web).client(), site.add_user()
    assert "/metrics" in (guarded := paths(client, "GET"))
    assert {client.get(path).status_code for path in guarded} == {401}
    assert client.get("/healthz").json == {"state": "ready"}
    assert b"depthgate_state" in client.get("/metrics", auth=login).data
    assert log_in(client, *login).status_code == 200
    assert client.get("/api/live").status_code == 200


def test_only_addresses_and_listed_names_are_served(site):
    client = site.bare(web={"names": ["Line1.plant.test"]}).client()
    served = ["127.0.0.1:8080", "[::1]:8080", "192.168.0.7", "localhost:9", "LINE1.plant.test:8080"]
    refused = ["other.test", "127.0.0.1.other.test", "localhost.other.test:8080", "line1.plant.test.other.test", ""]
    codes = [client.get("/healthz", environ_overrides={"HTTP_HOST": host}).status_code for host in served + refused]
    assert codes == [200] * len(served) + [421] * len(refused)


def test_a_login_does_not_help_a_request_from_another_site(site):
    client = site.bare().client()
    cookie = log_in(client, *site.add_user()).headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=Strict" in cookie
    site.part(2.0)
    site.until(lambda: client.get("/api/parts/1").status_code == 200)
    for headers in {"Origin": "http://localhost:9"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}:
        assert client.post("/api/mark", json=MARK, headers=headers).status_code == 403
    assert client.post("/api/mark", data=json.dumps(MARK), content_type="text/plain").status_code == 415
    assert client.get("/api/mark").status_code == 405
    assert audit.entries(site.config.state_dir) == []
    assert client.post("/api/mark", json=MARK, headers={"Origin": "http://localhost"}).status_code == 200
    assert [entry["who"] for entry in audit.entries(site.config.state_dir)] == ["ana (web)"]


def test_one_users_password_opens_no_other_name_and_wrong_ones_are_rationed(site):
    client, (user, password) = site.bare().client(), site.add_user()
    assert log_in(client, user, password).status_code == 200
    assert log_in(client, "bob", password).status_code == 401
    assert [log_in(client, user, "wrong").status_code for _ in range(5)] == [401] * 5
    assert client.get("/api/session", auth=(user, password)).status_code == 429


def test_a_login_ends_with_a_logout_a_new_password_or_its_user(site):
    client, state_dir = site.bare(web={"host": "0.0.0.0"}).client(), site.config.state_dir
    for end in (
        lambda: client.post("/api/logout", json={}),
        lambda: set_password(state_dir, "ana", "another password"),
        lambda: remove_user(state_dir, "ana"),
    ):
        log_in(client, *site.add_user())
        token = client.get_cookie(name := f"depthgate-{site.port}").value
        assert client.get("/api/status").status_code == 200
        end()
        client.set_cookie(name, token)
        assert client.get("/api/status").status_code == 401


def test_an_idle_login_still_views_but_no_longer_changes(site, monkeypatch):
    client = site.bare(web={"host": "0.0.0.0"}).client()
    log_in(client, *site.add_user())
    monkeypatch.setattr(logins, "MAY_CHANGE_S", 0)
    assert (client.get("/api/status").status_code, client.post("/api/rollback", json={}).status_code) == (200, 401)


def test_the_command_stores_only_a_hash_and_refuses_a_short_password(site):
    client, users = site.bare().client(), site.config.state_dir / "users.json"
    command = [Path(sys.executable).with_name("depthgate"), "password", "--config", site.folder / "station.yaml"]
    short = subprocess.run(command, input="short\n", capture_output=True, text=True)
    assert (short.returncode, short.stderr) == (1, "depthgate: a password has 8 to 256 characters\n")
    subprocess.run(command, input="größer als acht\r\n".encode(), check=True)
    assert json.loads(users.read_text())["admin"].startswith("scrypt:")
    assert users.stat().st_mode & 0o777 == 0o600
    assert log_in(client, "admin", "größer als acht").status_code == 200


def test_a_401_says_how_to_log_in_but_opens_no_box_over_the_page(site):
    client = site.bare(web={"host": "0.0.0.0"}).client()
    assert client.get("/api/status").www_authenticate.type == "basic"
    assert client.get("/api/status", headers={"X-Requested-With": "page"}).www_authenticate.type == "cookie"


def test_each_role_may_make_only_its_own_changes(site):
    client = site.bare(web={"host": "0.0.0.0"}).client()

    def allowed(role):
        log_in(client, *site.add_user(role, role))
        assert client.get("/api/status").status_code == 200
        codes = {path: client.post(path, json={"sha": "abcd"}).status_code for path in paths(client, "POST")}
        return {path for path, code in codes.items() if code not in (401, 403)}

    assert allowed("viewer") == set()
    assert allowed("operator") == {"/api/mark", "/api/label"}
    assert allowed("engineer") == set(paths(client, "POST"))


def test_a_user_of_the_last_release_is_an_engineer_and_a_new_password_keeps_the_role(site):
    client, state_dir = site.bare().client(), site.config.state_dir
    (state_dir / "users.json").write_text(json.dumps({"admin": generate_password_hash(site.password)}))
    site.add_user("wall", "viewer")
    site.add_user("wall")
    assert [log_in(client, name, site.password).json["role"] for name in ("admin", "wall")] == ["engineer", "viewer"]


def test_only_a_viewers_login_outlives_a_restart_and_not_its_password(site):
    site.bare(web={"host": "0.0.0.0"})
    cookies = {}
    for role in "viewer", "engineer":
        cookies[role] = log_in(site.client(), *site.add_user(role, role)).headers["Set-Cookie"].partition(";")[0]

    def after_restart(role):
        client = site.client()
        client.set_cookie(*cookies[role].split("="))
        return client.get("/api/status").status_code

    assert (after_restart("viewer"), after_restart("engineer")) == (200, 401)
    assert cookies["viewer"].split("=")[1] not in (site.config.state_dir / "viewers.json").read_text()
    site.add_user("viewer")
    assert after_restart("viewer") == 401


@pytest.mark.parametrize(("peer", "status"), [("127.0.0.1", 200), ("192.0.2.1", 200), ("192.0.2.9", 429)])
def test_behind_a_known_proxy_wrong_passwords_count_against_the_browsers_own_address(site, monkeypatch, peer, status):
    monkeypatch.setattr(wrong_passwords, "MAX_FOR_NAME", 1)
    client, (user, password) = site.bare(web={"proxies": ["192.0.2.1"]}).client(), site.add_user()

    def send(password, forwarded):
        given, headers = {"user": user, "password": password}, {"X-Forwarded-For": forwarded}
        return client.post("/api/login", json=given, headers=headers, environ_base={"REMOTE_ADDR": peer}).status_code

    assert [send("wrong", "192.0.2.50"), send(password, "192.0.2.51, 192.0.2.50")] == [401, 429]
    assert send(password, "192.0.2.51") == status
