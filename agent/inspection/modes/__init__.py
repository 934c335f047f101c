"""The trigger modes, which decide what gets a ticket: each part that passes, each frame, or each trigger."""

from depthgate.models.errors import InputError
from depthgate.models.recipe import Recipe

from .continuous import ContinuousMode
from .free import FreeMode
from .mode import Mode, ModeContext
from .triggered import EveryMode, NoCheckMode, PlcMode

__all__ = ["Mode", "ModeContext", "check_mode", "mode_for"]


def mode_for(context: ModeContext, previous: Mode | None) -> Mode:
    """The mode that the station file and the recipe call for. `previous` is the one that ran until now."""
    name = context.handshake.config.trigger.mode
    if not context.recipe.checks:
        return NoCheckMode(context)
    if name == "plc":
        return PlcMode(context)
    if name == "every":
        return EveryMode(context)
    if not context.recipe.view.scene.has_parts:
        return ContinuousMode(context)
    return FreeMode(context, previous if isinstance(previous, FreeMode) else None)


def check_mode(name: str, recipe: Recipe) -> None:
    """Raise InputError if the recipe cannot run in this mode."""
    if name == "free" and recipe.checks and (why := recipe.view.scene.why_not_followed):
        raise InputError(f"trigger.mode: {recipe.name} {why}")
