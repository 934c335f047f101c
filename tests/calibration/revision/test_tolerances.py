from dataclasses import replace

from depthgate.calibration.revision.tolerances import laxer_tolerances
from depthgate.models.recipe import MadeFor

from solids import housings


def test_a_correction_or_a_scale_is_not_taken_to_another_camera_unnoticed():
    def laxer_on_camera(serial, recipe):
        return laxer_tolerances(replace(recipe, camera=MadeFor("1")), replace(recipe, camera=MadeFor(serial)))

    plain = housings().set_up({"length": {"tool": "length", "max": 60.5}}).recipe
    mastered = replace(plain, measurements=(replace(plain.measurements[0], master=60.3, correction=0.3),))
    scaled = replace(plain, gauge=replace(plain.gauge, mm_per_pixel=0.4))
    assert laxer_on_camera("2", mastered) == ["it reads length with the master's correction of another camera"]
    assert laxer_on_camera("2", scaled) == ["it reads length with the mm_per_pixel of another camera"]
    assert laxer_on_camera("1", mastered) == laxer_on_camera("2", plain) == []
    other_lens = replace(mastered.view, lens=replace(mastered.view.lens, fx=700))
    assert laxer_tolerances(mastered, replace(mastered, view=other_lens))
