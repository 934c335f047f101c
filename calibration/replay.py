"""The view and the limits that the good frames themselves get through, or else the reason why there are none."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.verdict import Reason
from depthgate.models.view import View

from .gather import Gathered, LeftOut, asked_for, gather
from .options import Options
from .progress import Progress
from .threshold import rate_for
from .view import view_for
from .view.limits import fit_limits

ODD_SHARE = 0.05  # of the good frames may be stopped, beyond the false-reject rate: a box of good parts has a few bad
MAX_NAMED = 3
LIGHT = (Reason.TOO_DARK, Reason.TOO_BRIGHT, Reason.LENS_COVERED)
ADVICE = {
    Reason.PART_CUT_OFF: "Keep the parts clear of the edge, widen --roi, or pass --scene surface",
    Reason.PART_MISSING: "Use a ground of another colour, add frames of it in empty/, or pass --scene surface",
    Reason.FOREIGN_OBJECT: "Clear the belt, or pass --scene belt",
    **dict.fromkeys(LIGHT, "Steady the light and the exposure"),
    **dict.fromkeys((Reason.CAMERA_MOVED, Reason.DEPTH_MISSING), "Steady the camera, and capture again"),
}
OTHER_ADVICE = "Take out those that are bad, or vouch for them with --keep"


def sound_view(good: Sequence[Frame], empty: Sequence[Frame], options: Options, progress: Progress) -> Gathered:
    """A new view. One that stops too many of its own frames is mended, where the frames leave room for doubt."""
    gathered = replayed(view_for(good, empty, options), good, options, progress, refit=True)
    belt = gathered.view.belt
    if too_many_stopped(gathered, options) and belt and belt.mark_limits is not None:  # nothing showed it to be a belt
        gathered = replayed(view_for(good, empty, options, whole_region=True), good, options, progress, refit=True)
    if too_many_stopped(gathered, options) and not gathered.view.scene.has_parts:
        # The material itself fills the picture, and may come in any shade.
        view = replace(gathered.view, health=replace(gathered.view.health, any_light=True, contrast=0))
        gathered = replayed(view, good, options, progress, refit=True)
    return gathered


def replayed(view: View, good: Sequence[Frame], options: Options, progress: Progress, refit: bool) -> Gathered:
    """The parts of these frames, without those that break the limits. `refit` learns limits and spot from them."""
    gathered = gather(view, good, progress)
    if view.limits is None or not gathered.examples:
        return gathered
    examples, limits = gathered.examples, view.limits
    if refit:
        vouched = [(example.part, example.crop.measures) for example in examples if asked_for(example, options.keep)]
        limits = fit_limits([(example.part, example.crop.measures) for example in examples], vouched)
    sound, misfits = [], []
    for example in examples:
        if breach := limits.breach(example.part) or limits.breach_of(example.crop.measures):
            misfits.append(LeftOut(example.origin, breach.detail, example.crop, breach.reason))
        else:
            sound.append(example)
    if refit and sound:
        view = replace(view, limits=limits).seen_at([example.part for example in sound])
    return replace(gathered, view=view, examples=sound, left_out=gathered.left_out + misfits)


def too_many_stopped(gathered: Gathered, options: Options, over_threshold: int = 0) -> bool:
    stopped, total = _counts(gathered, over_threshold)
    return stopped > 1 + (ODD_SHARE + 2 * rate_for(options.false_reject, total)) * total


def require_few_stopped(gathered: Gathered, options: Options, over_threshold: int = 0) -> None:
    """`over_threshold` counts the parts that stay in the fit, and yet would be rejected."""
    if not gathered.left_out or not too_many_stopped(gathered, options, over_threshold):
        return
    [(reason, _)] = Counter(frame.reason for frame in gathered.left_out).most_common(1)
    origins = [frame.origin for frame in gathered.left_out if frame.reason is reason]
    why = next(frame.why for frame in gathered.left_out if frame.reason is reason)
    stopped, total = _counts(gathered, over_threshold)
    others = f" So are {', '.join(origins[1:MAX_NAMED])} and others." if len(origins) > MAX_NAMED else ""
    raise InputError(
        f"the recipe would stop {stopped} of its own {total} good parts. {origins[0]} is stopped as {why}.{others} "
        + ADVICE.get(reason, OTHER_ADVICE)
    )


def _counts(gathered: Gathered, over_threshold: int) -> tuple[int, int]:
    """How many verdicts on the good frames would not be a pass, and of how many."""
    left_out = len({frame.origin for frame in gathered.left_out})
    return left_out + over_threshold, left_out + max(
        len(gathered.examples) // gathered.view.tiles, gathered.sound_frames
    )
