import numpy as np
import pytest

from depthgate.models.runtimes import Engine


@pytest.mark.parametrize(("parts", "expected"), [(0, [1]), (1, [1]), (2, [4]), (4, [4]), (5, [4, 1]), (11, [4, 4, 4])])
def test_any_number_of_parts_goes_through_graphs_of_fixed_size(parts, expected):
    calls = []

    def graph_for(batch):
        def graph(inputs, explain):
            assert all(
                len(array) == batch and array.dtype == np.float32 and array.flags.c_contiguous for array in inputs
            )
            calls.append(batch)
            return inputs[0] * 2, inputs[0].sum(1) + inputs[1]

        return graph

    first, second = np.arange(parts * 6).reshape(parts, 6)[:, ::2], np.arange(parts)
    doubled, summed = Engine("cuda", {1: graph_for(1), 4: graph_for(4)}).run((first, second))
    assert calls == expected
    np.testing.assert_array_equal(doubled, first * 2)
    np.testing.assert_array_equal(summed, first.sum(1) + second)
