"""Learning the names of kinds of defect from the folders train/<kind>."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from depthgate.models.errors import InputError
from depthgate.models.inspector import Inspector
from depthgate.models.kinds.naming import NamedDefect, checked_kind
from depthgate.models.recipe import Recipe
from depthgate.models.verdict import UNKNOWN_KIND, Defect

from .datasets.names import plain_role
from .progress import Progress, counted
from .samples import MARKED, Case

MAX_FROM_MASK_PX = 10  # that the centre of a defect may lie


def with_kinds(recipe: Recipe, bad: Sequence[Case], progress: Progress) -> Recipe:
    """With these as its examples of their kinds. Those of other kinds stay. No verdict depends on any."""
    inspector = None
    examples, tried = [], Counter[str]()
    try:
        for case in counted(bad, "Learning kinds of defect", progress) if len(bad) else ():
            if case.kind in (MARKED, UNKNOWN_KIND) or plain_role(case.kind):  # such as `bad`, which names no kind
                continue
            inspector = inspector or Inspector(recipe).without_label()
            kind = checked_kind(case.kind)
            tried[kind] += 1
            if defect := _defect_of(inspector, case):
                examples.append(NamedDefect(kind, defect.traits))
    except InputError as error:  # the fit is sound, and must not be lost over a name
        return _saying(recipe, f"No kinds of defect were learned: {error}")
    if not tried:
        return recipe
    learned = Counter(example.kind for example in examples)
    others = [example for example in recipe.named if example.kind not in learned]
    counts = ", ".join(f"{kind} {learned[kind]} of {count}" for kind, count in sorted(tried.items()))
    told = f"Kinds of defect are named after the examples in which it finds one: {counts}."
    return _saying(replace(recipe, named=(*others, *examples)), told)


def _defect_of(inspector: Inspector, case: Case) -> Defect | None:
    """The worst in the frame; with a mask, the worst on that."""
    defects = [defect for finding in inspector.inspect(case.frame) for defect in finding.defects if defect.traits]
    if case.mask is not None and case.mask.any():
        from_mask_px = cv2.distanceTransform((~case.mask).astype(np.uint8), cv2.DIST_L2, 3)
        height, width = case.mask.shape
        places = (np.clip((defect.y_px, defect.x_px), 0, (height - 1, width - 1)).astype(int) for defect in defects)
        near = [from_mask_px[row, column] <= MAX_FROM_MASK_PX for row, column in places]
        defects = [defect for defect, is_near in zip(defects, near, strict=True) if is_near]
    return max(defects, key=lambda defect: defect.score, default=None)


def _saying(recipe: Recipe, sentence: str) -> Recipe:
    return replace(recipe, made=replace(recipe.made, summary=(*recipe.made.summary, sentence)))
