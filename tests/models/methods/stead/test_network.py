"""STEAD's parts, and X3D."""

import hashlib

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from depthgate.calibration.methods.training import one_thread_each
from depthgate.models.errors import InputError
from depthgate.models.methods.stead.head import Head, TwoPlusOneConv
from depthgate.models.methods.stead.performer import Performer, attend, orthogonal_features
from depthgate.models.methods.stead.x3d import X3D


@pytest.fixture(autouse=True)
def _seeded():
    with one_thread_each(), torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def test_attention_approaches_softmax_attention_as_features_are_added():
    queries, keys, values = 0.7 * torch.randn(3, 4, 8, 50)
    exact = torch.nn.functional.scaled_dot_product_attention(queries.mT, keys.mT, values.mT).mT
    blind = (values.mean(-1, keepdim=True) - exact).norm()  # the error of attending to all alike
    few, many = ((attend(queries, keys, values, orthogonal_features(n, 8)) - exact).norm() for n in (64, 16384))
    assert many < 0.2 * blind
    assert many < few / 3


def test_the_random_features_of_a_block_are_orthogonal():
    block = orthogonal_features(16, 8)[8:]
    products = block @ block.T
    assert (products - products.diag().diag()).abs().max() < 1e-4


def test_attention_costs_in_proportion_to_its_tokens():
    def operations(steps):
        with FlopCounterMode(display=False) as counter:
            Performer(32, 16)(torch.zeros(1, steps, 5, 5, 32))
        return counter.get_total_flops()

    assert operations(32) == 8 * operations(4) > 0


def test_attention_stays_finite_in_half_precision_with_large_keys():
    queries, keys, values = (12 * torch.randn(3, 2, 8, 400)).half()
    assert attend(queries, keys, values, orthogonal_features(16, 8).half()).isfinite().all()


def test_the_enhancer_reaches_one_cell_each_way_in_space_and_time():
    enhancer, still = TwoPlusOneConv(32), torch.zeros(1, 6, 7, 8, 32)
    touched = still.clone()
    touched[0, 2, 3, 4] = 1
    changed = (enhancer(touched) - enhancer(still)).abs().amax(-1)[0] > 1e-7
    assert changed[1:4, 2:5, 3:6].all()
    assert changed.sum() == 27


@pytest.mark.parametrize(
    ("size", "without", "enhancers", "attentions", "width"),
    [
        ("base", (), 3, 3, 128),
        ("fast", (), 1, 1, 32),
        ("fast", ["enhancer"], 0, 1, 32),
        ("base", ["attention"], 3, 0, 128),
    ],
)
def test_sizes_and_ablations_have_the_papers_blocks(size, without, enhancers, attentions, width):
    head = Head(192, size, without)
    kinds = [type(module) for module in head.modules()]
    assert (kinds.count(TwoPlusOneConv), kinds.count(Performer)) == (enhancers, attentions)
    assert [tuple(output.shape) for output in head(torch.randn(2, 4, 3, 3, 192))] == [(2,), (2, width)]


def test_x3d_has_pytorchvideos_tensors_and_loads_no_others(tmp_path):
    x3d, path = X3D().eval(), tmp_path / "X3D_L.pyth"
    state = {name: tensor + 1 for name, tensor in x3d.state_dict().items()}
    listed = "".join(sorted(f"{name}{tuple(tensor.shape)}" for name, tensor in state.items()))
    # That of pytorchvideo 0.1.5's x3d_l without its last block.
    assert hashlib.sha256(listed.encode()).hexdigest()[:16] == "876ea4704f2e4f74"
    assert x3d(torch.zeros(1, 2, 64, 32, 3)).shape == (1, 2, 2, 1, 192)
    torch.save({"model_state": state | {"blocks.5.proj.bias": torch.zeros(400)}}, path)
    x3d.load_file(path)
    assert (x3d.state_dict()["blocks.0.norm.bias"] == 1).all()
    del state["blocks.3.res_blocks.24.branch2.conv_c.weight"]
    torch.save(state, path)
    with pytest.raises(InputError, match=r"is not X3D-L: 1 tensors .* blocks\.3\.res_blocks\.24"):
        x3d.load_file(path)
    path.write_text("<html>")
    with pytest.raises(InputError, match="not a PyTorch file"):
        x3d.load_file(path)
