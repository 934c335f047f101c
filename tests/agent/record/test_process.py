from dataclasses import replace

import numpy as np

from depthgate.agent.config.record import RecordSettings
from depthgate.agent.inspection.events import ProcessEvent
from depthgate.agent.record.process import ProcessRecord, clip_jpegs, process_events
from depthgate.calibration.datasets.images import encoded


def test_the_oldest_clips_yield_to_the_quota_and_their_events_stay(tmp_path):
    noise = encoded(np.random.default_rng(0).integers(256, size=(120, 160, 3), dtype=np.uint8), ".jpg")
    event, drops = ProcessEvent("", "line1", "", "", "0", 9, 5, "cookie", "00", True), []
    record = ProcessRecord(tmp_path, RecordSettings(quota_mb=2, min_free_mb=0), lambda: drops.append(1))
    for number in range(6):
        record.keep(replace(event, id=str(number)), [noise] * 4, 7.5)
    record.keep(replace(event, id="6"), [noise] * 40, 7.5)  # larger than all the room
    record.close()
    events = process_events(tmp_path)
    assert [event.id for event in events] == list("6543210")
    assert [len(clip_jpegs(event)) for event in events[:2] + events[-1:]] == [0, 4, 0]
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.avi")) <= 200_000
    assert drops == [1]
