"""Work for the station's child processes, which no mock of a test reaches."""

from unittest import mock


def make_recipe_like(path, reporter, *arguments):
    """All that the guide's `make_recipe` does, with the recipe at this path in place of a calibration."""
    from depthgate.agent.web.setup.guide_jobs import make_recipe
    from depthgate.models.recipe import Recipe

    def refit(old, samples, progress, **changes):
        reporter.tell(learned_from=[frame.name for frame in samples.good], changes=changes)
        return Recipe.read(path)

    with mock.patch("depthgate.agent.recipes.teaching.refit", refit):
        return make_recipe(reporter, *arguments)


def wait_until_finished(reporter, *arguments):
    """It ends only when it is told to."""
    reporter.progress("Counting", 1, 4)
    reporter.add({"number": 1})
    reporter.finishing.wait()
    return b"finished"
