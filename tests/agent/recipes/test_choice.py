import pytest

from depthgate.agent.recipes.choice import Choice, Revision
from depthgate.models.errors import InputError

C1, C2, W1, W2, W3 = (Revision({"c": "cookie", "w": "wafer"}[sha[0]], sha) for sha in ("c1", "c2", "w1", "w2", "w3"))


def test_rollbacks_go_back_through_activations_and_leave_other_products_alone():
    choice = Choice().activated(C1, C2).selected_by_plc("wafer").activated(W1, W2).selected_by_plc("cookie")
    back = choice.rolled_back()
    assert (back.product, back.trails["cookie"][-1], back.trails["wafer"][-1]) == ("cookie", C1, W2)
    assert Choice().activated(C1, W1).activated(W1, C2).rolled_back().product == "wafer"
    with pytest.raises(InputError):
        back.rolled_back()


def test_a_rollback_undoes_an_activation_under_another_name():
    choice = Choice().activated(C1, W1).rolled_back()
    assert (choice.product, choice.trails) == ("cookie", {"cookie": [C1]})


def test_once_the_plc_picks_products_a_rollback_stays_within_one():
    choice = Choice().activated(C1, W1).activated(W1, W2).selected_by_plc("cookie").activated(C1, C2)
    choice = choice.selected_by_plc("wafer").rolled_back()
    assert (choice.product, choice.trails) == ("wafer", {"wafer": [W1], "cookie": [C1, C2]})


def test_a_product_keeps_its_revisions_when_a_new_one_is_taken_back():
    choice = Choice().activated(W1, W2).selected_by_plc("cookie").activated(C1, W3).rolled_back()
    assert (choice.product, choice.trails["wafer"]) == ("cookie", [W1, W2])
