import pytest
import torch

from artzoo.networks.transformer import Transformer


@pytest.mark.parametrize("convolve_across", [False, True])
def test_convolve_across_leaks_future_chunks_only_in_training(convolve_across):
    torch.manual_seed(0)
    network = Transformer(3, 8, 1, 1, 4, 8, 1, 0.0, "chunk", 5, convolve_across=convolve_across)
    original, lengths = torch.randn(1, 20, 3), torch.tensor([20])
    inputs = original, torch.cat([original[:, :10], original[:, 10:] + 1], dim=1)
    assert (
        torch.allclose(*(network.forward_train(x, lengths)[:, :10] for x in inputs), atol=1e-6)
        != convolve_across
    )
    assert torch.allclose(*(network(x)[0][:, :10] for x in inputs), atol=1e-6)
