"""Running known parts through the live station, and the gauge study that repeated runs make."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from depthgate.calibration.revision.gauge import Trial
from depthgate.models.errors import InputError

from ..config.maintenance import KNOWN_PART
from ..record import FOLDER, audit, marks, query

POLL_S = 0.05
MAX_RECORDING_S = 10.0  # for the station to write a part's frame
RESULT_FIELDS = ("id", "verdict", "reason", "score", "recipe", "recipe_sha", "simulated")  # that a trial keeps

Ask = Callable[..., dict[str, Any]]  # sends a command to the running station: ask(name, **arguments)


class KnownPart(NamedTuple):
    name: str
    good: bool


def known_parts(texts: Sequence[str]) -> list[KnownPart]:
    """From `good`, `bad` or `NAME=bad`. One without a name is known by its place, such as `bad 2`."""
    parts = []
    counts = Counter[str]()
    for text in map(str.strip, texts):
        if not (re.fullmatch(KNOWN_PART, text) and text.isprintable()):
            raise InputError(f"--parts {text!r}: expected good, bad, NAME=good or NAME=bad")
        name, _, truth = text.rpartition("=")
        counts[truth] += 1
        parts.append(KnownPart(name or f"{truth} {counts[truth]}", truth == "good"))
    if not parts:
        raise InputError("name the known parts in order, as in --parts good,bad,bad or in verify.parts")
    return parts


class Verification(NamedTuple):
    state_dir: Path
    who: str
    ask: Ask
    operator: str = ""  # who loads the parts, in a study of several

    def run(self, parts: Sequence[KnownPart], wait_s: float, say: Callable[[str], None]) -> list[dict[str, Any]]:
        """A trial for each part. Whatever happens, the run is audited and the station goes back to production."""
        self.ask("verify", parts=len(parts))
        trials: list[dict[str, Any]] = []
        try:
            say(f"Send these through, in this order: {', '.join(part.name for part in parts)}.")
            for part, result in zip(parts, self._results(wait_s), strict=False):
                right = Trial(part.name, part.good, result["verdict"]).right
                kept = {key: result[key] for key in RESULT_FIELDS}
                kept["operator"] = self.operator
                kept["values"] = {name: measured["value"] for name, measured in result["measurements"].items()}
                trials.append({"part": part.name, "good": part.good, "right": right, **kept})
                line = f"{part.name}: {result['verdict']} ({result['reason']}), result {result['id']}"
                say(line if right else f"{line}  WRONG")
        finally:
            with suppress(InputError):
                self.ask("verify", parts=0)
            detail = f"{sum(trial['right'] for trial in trials)} of {len(parts)} right"
            audit.note(self.state_dir, self.who, "verify", after=trials, detail=detail)
        return trials

    def keep(self, trials: Sequence[dict[str, Any]]) -> None:
        """Mark each part as what it is known to be, once the record has its frame."""
        give_up_s = time.monotonic() + MAX_RECORDING_S
        for trial in trials:
            while not self._has_frame(trial["id"]) and time.monotonic() < give_up_s:
                time.sleep(POLL_S)
            marks.mark(self.state_dir, trial["id"], "good" if trial["good"] else "bad", self.who)

    def trials(self, recipe_sha: str) -> list[Trial]:
        """Of every run with this revision."""
        runs = [entry["after"] for entry in audit.entries(self.state_dir) if entry["action"] == "verify"]
        trials = [trial for run in runs for trial in run if trial["recipe_sha"] == recipe_sha]
        names = {field.name for field in fields(Trial)}  # an earlier release kept only some of them
        return [Trial(**{name: trial[name] for name in names & trial.keys()}) for trial in trials]

    def _has_frame(self, result_id: int) -> bool:
        result = query.by_id(self.state_dir / FOLDER, result_id)
        return bool(result and result["picture"])

    def _results(self, wait_s: float) -> Iterator[dict[str, Any]]:
        count = 0
        last_result_s = time.monotonic()
        while time.monotonic() - last_result_s < wait_s:
            for result in self.ask("verify")["results"][count:]:
                yield result
                count += 1
                last_result_s = time.monotonic()
            time.sleep(POLL_S)
        raise InputError(f"no part came for {wait_s:g} s, after {count} had")
