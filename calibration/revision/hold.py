"""Lowering a new fit's threshold a little, so that it stops the made marks that the last one stopped."""

from dataclasses import replace

import numpy as np

from depthgate.models.recipe import Recipe

from ..threshold import threshold_for
from .mark_trial import MarkTrial
from .renew import scaled_thresholds

MARGIN = 0.98  # of the score of a mark that the threshold is lowered to stop
MAX_SCRAP_FACTOR = 3  # times the asked false-reject rate, up to which it is lowered
MAX_NOVEL_SHARE = 0.1  # of the unseen scores may be set aside as those of novel parts


def held_to_marks(recipe: Recipe, trial: MarkTrial, novel_parts: int) -> tuple[Recipe, MarkTrial]:
    """The recipe, lowered so far as its good parts allow, and how the trial then stands.

    `novel_parts` counts the added parts that the last recipe stopped. They lifted the threshold while they were
    unseen, but the final fit knows them.
    """
    to_stop = [MARGIN * trial.new[mark] for mark in trial.newly_passed]
    factors = [factor for factor in to_stop if factor >= _lowest_factor(recipe, 0)]
    # More scrap is risked only for a mark that would get the recipe refused, and only until it no longer would.
    to_accept = [MARGIN * trial.new[mark] * max(trial.noise / trial.old[mark], 1) for mark in trial.lost]
    if to_accept and min(to_accept) >= _lowest_factor(recipe, novel_parts):
        factors += to_accept
    if not factors:
        return recipe, trial
    factor = min(factors)
    held = scaled_thresholds(recipe, factor)
    before, after = recipe.checks[0], held.checks[0]
    over = int(np.sum(after.unseen_scores > after.threshold))
    note = (
        f"To stop the same made marks, the threshold was then lowered from {before.threshold:.3g} to "
        f"{after.threshold:.3g}. Of {len(after.unseen_scores)} unseen good parts, {over} scored over that."
    )
    held = replace(held, made=replace(held.made, summary=(*held.made.summary, note)))
    return held, replace(trial, new={mark: severity / factor for mark, severity in trial.new.items()})


def _lowest_factor(recipe: Recipe, novel_parts: int) -> float:
    """By which the thresholds may be multiplied, if so many of the highest unseen scores are set aside."""
    rate = MAX_SCRAP_FACTOR * recipe.made.options["false_reject"] / len(recipe.checks)
    factors = []
    for spec in recipe.checks[:-1] if recipe.needs_label else recipe.checks:
        count = len(spec.unseen_scores)
        usual = np.sort(spec.unseen_scores)[: count - min(novel_parts, int(MAX_NOVEL_SHARE * count))]
        factors.append(threshold_for(usual, rate) / spec.threshold)
    return max(factors)
