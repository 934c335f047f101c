import torch

from depthgate.models.methods.prn.features import Prototypes
from depthgate.models.methods.prn.network import Attention


def test_a_residual_is_the_distance_to_the_nearest_prototype():
    torch.manual_seed(0)
    prototypes, maps = Prototypes(3, (2, 4, 4)), torch.randn(3, 2, 4, 4)
    prototypes.maps.copy_(maps.flatten(1) / 32**0.5)
    prototypes.halves.copy_(prototypes.maps.square().sum(1) / 2)
    spot = torch.zeros(1, 2, 4, 4)
    spot[0, 1, 2, 3] = -1.5
    torch.testing.assert_close(prototypes(maps[1] + spot).expm1(), spot.abs(), atol=1e-4, rtol=0)


def test_attention_reaches_across_a_map_of_any_size():
    torch.manual_seed(0)
    maps = torch.randn(2, 8, 13, 19, requires_grad=True)
    Attention(8)(maps)[0, :, 0, 0].sum().backward()
    assert maps.grad[0, :, 8:, 12:].any()
    assert not maps.grad[1].any()
