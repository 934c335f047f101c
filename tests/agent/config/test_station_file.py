import pytest

from depthgate.agent.config import read_station_file
from depthgate.models.errors import InputError

LEAST = "station: line1\nrecipe: a.recipe\ncamera: {source: realsense}\ntrigger: {mode: free}\n"


def read(folder, text, encoding="utf-8"):
    (folder / "station.yaml").write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
    return read_station_file(folder / "station.yaml")


def test_defaults_keep_to_this_machine_and_paths_start_at_the_file(tmp_path):
    config = read(tmp_path, LEAST)
    assert (config.recipe, config.state_dir) == (tmp_path / "a.recipe", tmp_path / "state")
    assert (config.mqtt.address, config.trigger.deadline_ms) == (("127.0.0.1", 1883), 500)
    assert (config.modbus, config.sparkplug, config.allow_remote_replay) == (None, None, False)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    assert read(tmp_path, f"# Süd\n{LEAST}".replace("\n", "\r\n"), encoding) == read(tmp_path, LEAST)


@pytest.mark.parametrize("name", ["007", "1.10", "no", "2026-01-02", "0x10", "1_0"])
def test_text_that_looks_like_another_type_stays_as_it_was_typed(tmp_path, name):
    config = read(tmp_path, LEAST.replace("line1", name) + f"mqtt: {{username: {name}, password: {name}}}")
    assert (config.station, config.mqtt.username, config.mqtt.secret()) == (name, name, name)


def test_a_number_with_a_leading_zero_is_decimal(tmp_path):
    config = read(tmp_path, LEAST.replace("realsense", "realsense, serial: 012345670123") + "recipe_number: 010")
    assert (config.recipe_number, config.camera.serial) == (10, "012345670123")


def test_tls_changes_the_default_port_and_mqtt_can_be_off(tmp_path):
    assert read(tmp_path, LEAST + "mqtt: {tls: true}").mqtt.address == ("127.0.0.1", 8883)
    assert read(tmp_path, LEAST + "mqtt: {tls: false}").mqtt.tls is None
    assert read(tmp_path, LEAST + "mqtt: null").mqtt is None


def test_a_section_whose_keys_are_all_commented_out_has_its_defaults(tmp_path):
    assert read(tmp_path, LEAST + "mqtt:\n  # port: 1\nweb:\n") == read(tmp_path, LEAST)
    assert read(tmp_path, LEAST + "mqtt:\n  tls:\n    # ca_file: a\n").mqtt.tls


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LEAST + "mqtt: {hots: a}", "mqtt.hots: unknown key"),
        (LEAST + "station: line2", "line 5: station is given twice"),
        (LEAST.replace("free", "free, deadline_ms: 60,5"), "a comma ends a value in braces"),
        (LEAST + "a: {region: 251,200,12,12}", "line 5: a comma ends a value in braces"),
        (LEAST.replace("mode: free", "deadline_ms: 9"), "trigger.mode: Field required"),
        (LEAST.replace("free", "plc, settle_ms: 500"), "settle_ms must be less"),
        (LEAST.replace("free", "plc, source: modbus"), "modbus is not configured"),
        (LEAST.replace("free", "free, deadline_ms: nan"), "trigger.deadline_ms"),
        (LEAST.replace("line1", "a/#"), "station: "),
        (LEAST.replace("a.recipe", '"a\\0"'), "control character"),
        (LEAST + "mqtt: {prefix: plant/+}", "mqtt.prefix"),
        (LEAST + "mqtt: {password: hunter2}", "needs a username"),
        (LEAST + "mqtt: {username: a, password: 'hunter2}", "line 5"),
        (LEAST + "mqtt: {username: a, password: *hunter2}", "line 5"),
        (LEAST + "mqtt: {username: a, password: !hunter2 }", "line 5"),
        (LEAST + "mqtt:\n\tport: 1", "line 6"),
        ("", "expected keys"),
        ("[" * 60_000, "nested"),
        ("#" * 70_000, "larger than"),
        (b"station: S\xfcd", "not text"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_bad_file_gets_one_line_with_its_name_and_the_cause_but_no_password(tmp_path, text, cause):
    with pytest.raises(InputError) as refusal:
        read(tmp_path, text)
    message = str(refusal.value)
    assert message.startswith(f"{tmp_path / 'station.yaml'}: ")
    assert cause in message
    assert "\n" not in message
    assert "hunter2" not in message.removeprefix(str(tmp_path))


def test_no_half_of_a_password_is_shown_when_a_comma_cuts_it(tmp_path):
    with pytest.raises(InputError, match="quote the password") as refusal:
        read(tmp_path, LEAST + "mqtt: {username: u, password: Tr0ub,4dor}")
    assert "4dor" not in str(refusal.value)
