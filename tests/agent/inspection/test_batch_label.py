"""Which label a part is judged against."""

from unittest.mock import Mock

import pytest

from depthgate.agent.inspection import batch_label
from depthgate.agent.record import audit
from depthgate.agent.service.control import ask


@pytest.fixture
def seen(cell):
    """A stand-in inspector, whose `labels` are those of the frames that it was given after its warm-up."""

    class Noting(cell.StandIn):
        def judge(self, frame, parts):
            if frame.name:
                self.labels.append(frame.label)
            return super().judge(frame, parts)

    inspector = Noting()
    inspector.labels = []
    return inspector


def test_a_triggers_label_goes_before_the_batchs_and_holds_for_that_part_alone(cell, seen):
    plc = cell.plc()
    cell.run(inspector=seen, label="from the file")
    plc.status("ready")
    results = [plc.ask("a", label=" AX-1\0"), plc.ask("b")]
    plc.send("cmd/label", "AX, 2")
    assert [(reply["label"], reply["checked"]) for reply in plc.json("cmd/reply", 1)] == [("AX, 2", False)]
    results += [plc.ask("c", label="  "), plc.ask("d", label=10401)]
    plc.send("cmd/trigger", "e,,AX, 3")
    results.append(plc.json("result", 5)[-1])
    assert (
        [result["label"] for result in results] == seen.labels == ["AX-1", "from the file", "AX, 2", "10401", "AX, 3"]
    )


def test_the_batchs_label_outlives_a_restart_and_so_does_taking_it_away(cell, seen):
    plc, state = cell.plc(), cell.folder / "state"
    for count, (was, label) in enumerate((("from the file", "AX-1"), ("AX-1", ""), (None, "AX-2")), 1):
        station = cell.run("every", seen, feed := cell.Feed(), label="from the file")
        feed.put(cell.picture(1))
        assert plc.json("result", count)[-1]["label"] == was
        ask(state, "label", label=label)
        cell.until(lambda count=count: sum(entry["action"] == "label" for entry in audit.entries(state)) == count)
        station.end()


def test_only_the_plcs_own_link_sets_the_label(cell):
    plc = cell.plc()
    modbus = {"clients": ["127.0.0.1"], "host": "127.0.0.1", "port": cell.free_port()}
    station = cell.run(trigger={"source": "modbus"}, modbus=modbus)
    plc.status("ready")
    plc.send("cmd/label", "AX-1")
    assert "comes by modbus" in plc.json("cmd/reply", 1)[0]["error"]
    assert station.state.status().label is None


def test_a_label_that_cannot_be_stored_does_not_bring_back_the_last_batchs(tmp_path, monkeypatch):
    def after_a_restart(label):
        running.set(label)
        running._writer.submit(int).result()
        return batch_label.BatchLabel(tmp_path).get(default="first")

    running = batch_label.BatchLabel(tmp_path)
    assert after_a_restart("old") == "old"
    with monkeypatch.context() as full_disk:
        full_disk.setattr(batch_label, "write_whole", Mock(side_effect=OSError("no space")))
        assert after_a_restart("new") is None
    assert after_a_restart("new") == "new"
