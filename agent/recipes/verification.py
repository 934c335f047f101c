"""Running known parts through the live station, and the gauge study that repeated runs make."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from depthgate.calibration.revision.gauge import Study, Trial
from depthgate.models.errors import InputError

from ..config.maintenance import KNOWN_PART
from ..record import FOLDER, audit, query
from ..service.client import POLL_S, Desk

RECORDED_S = 10.0

Part = tuple[str, bool]  # its name, and whether it is good


def known_parts(texts: Sequence[str]) -> list[Part]:
    """From `good`, `bad` or `NAME=bad`. One without a name is known by its place, such as `bad 2`."""
    parts, counts = [], Counter[str]()
    for text in map(str.strip, texts):
        if not (re.fullmatch(KNOWN_PART, text) and text.isprintable()):
            raise InputError(f"--parts {text!r}: expected good, bad, NAME=good or NAME=bad")
        name, _, truth = text.rpartition("=")
        counts[truth] += 1
        parts.append((name or f"{truth} {counts[truth]}", truth == "good"))
    if not parts:
        raise InputError("name the known parts in order, as in --parts good,bad,bad or in verify.parts")
    return parts


def verify(desk: Desk, parts: Sequence[Part], wait_s: float, say: Callable[[str], None]) -> list[dict[str, Any]]:
    """Each trial with its result's id. Whatever happens, the run is audited and the station is back in production."""
    desk.ask("verify", parts=len(parts))
    trials: list[dict[str, Any]] = []
    try:
        say(f"Send these through, in this order: {', '.join(name for name, _ in parts)}.")
        for (name, good), result in zip(parts, _results(desk, wait_s), strict=False):
            right = Trial(name, good, result["verdict"]).right
            facts = {key: result[key] for key in ("id", "verdict", "reason", "score", "recipe", "recipe_sha")}
            trials.append({"part": name, "good": good, "right": right, **facts})
            say(f"{name}: {result['verdict']} ({result['reason']}), result {result['id']}" + "  WRONG" * (not right))
    finally:
        with suppress(InputError):
            desk.ask("verify", parts=0)
        desk.note("verify", after=trials, detail=f"{sum(trial['right'] for trial in trials)} of {len(parts)} right")
    return trials


def keep(desk: Desk, trials: Sequence[dict[str, Any]]) -> None:
    """Mark each part as what it is known to be, once the record has its frame."""
    give_up_s = time.monotonic() + RECORDED_S
    for trial in trials:
        wanted = partial(query.find, desk.config.state_dir / FOLDER, query.Filter(id=trial["id"]))
        while not any(result["picture"] for result in wanted()) and time.monotonic() < give_up_s:
            time.sleep(POLL_S)
        desk.mark(trial["id"], "good" if trial["good"] else "bad")


def study(desk: Desk, recipe_sha: str) -> Study:
    """Of every run with this revision."""
    runs = (entry["after"] for entry in audit.entries(desk.config.state_dir) if entry["action"] == "verify")
    own = (trial for run in runs for trial in run if trial["recipe_sha"] == recipe_sha)
    return Study.of([Trial(trial["part"], trial["good"], trial["verdict"]) for trial in own])


def _results(desk: Desk, wait_s: float) -> Iterator[dict[str, Any]]:
    given, last_s = 0, time.monotonic()
    while time.monotonic() - last_s < wait_s:
        for result in desk.ask("verify")["results"][given:]:
            yield result
            given, last_s = given + 1, time.monotonic()
        time.sleep(POLL_S)
    raise InputError(f"no part came for {wait_s:g} s, after {given} had")
