import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fedchronos_common.models.cores import in_passes
from fedchronos_common.models.fast.products import frozen_product

sizes = st.integers(1, 40)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(sizes, min_size=1, max_size=2), sizes, sizes, st.booleans())
def test_a_frozen_product_and_its_gradient_are_the_plain_ones(leading, inputs, outputs, transposed):
    torch.manual_seed(0)
    rows = torch.randn(*leading, inputs, requires_grad=True)
    matrix = torch.randn(outputs, inputs).T if transposed else torch.randn(inputs, outputs)
    ours, plain = frozen_product(rows, matrix).add_(1), rows @ matrix + 1
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=0)
    for pull in (torch.randn_like(plain), torch.ones(()).expand_as(plain)):
        gradients = [torch.autograd.grad(result, rows, pull, retain_graph=True) for result in (ours, plain)]
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


@pytest.mark.parametrize("count", [1, 64, 65, 1000])
def test_passes_keep_their_order_and_leave_no_gradients_or_fewer_threads(count):
    weight, threads = torch.tensor(2.0, requires_grad=True), torch.get_num_threads()
    contexts = torch.arange(count * 3.0).view(count, 3)
    result = in_passes(lambda some: some * weight, contexts, torch.device("cpu"))
    assert torch.equal(result, 2 * contexts)
    assert not result.requires_grad
    assert torch.get_num_threads() == threads
