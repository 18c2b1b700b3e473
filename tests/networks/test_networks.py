import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.tiny_models import COMPACT, PAPER, STREAMING, WINDOWED, build_tiny_model

from artzoo.networks import build_network
from artzoo.networks.attention import Attention
from artzoo.networks.masks import MASKS, make_attention_mask

REFERENCE_MASKS = {
    "none": lambda i, j, c, o: True,
    "causal": lambda i, j, c, o: j <= i,
    "window": lambda i, j, c, o: i - c <= j <= i + c,
    "causal-window": lambda i, j, c, o: i - c <= j <= i,
    "chunk": lambda i, j, c, o: not any(k % c == 0 for k in range(min(i, j) + 1, max(i, j) + 1)),
    "rs-chunk": lambda i, j, c, o: not any(k % c == o % c for k in range(min(i, j) + 1, max(i, j) + 1)),
}


def build_seeded_network(settings, **changes):
    torch.manual_seed(0)
    return build_network(5, **settings | changes).eval()


def find_receptive_field(run, frames, output):
    """Return the indices of the input frames on which frame `output` depends."""
    x = torch.randn(1, frames, 5, requires_grad=True)
    run(x)[0, output].square().sum().backward()
    return x.grad[0].abs().sum(1).nonzero()[:, 0].tolist()


@given(st.sampled_from(MASKS), st.integers(1, 14), st.integers(1, 6), st.integers(0, 5))
def test_masks_match_paper_definitions(kind, frames, size, offset):
    expected = [[REFERENCE_MASKS[kind](i, j, size, offset) for j in range(frames)] for i in range(frames)]
    assert make_attention_mask(kind, frames, size, offset).tolist() == expected


def test_attention_matches_torch():
    attention, reference = Attention(8, 2, 4), torch.nn.MultiheadAttention(8, 2, batch_first=True)
    reference.in_proj_weight, reference.in_proj_bias = attention.project.weight, attention.project.bias
    reference.out_proj.load_state_dict(attention.merge.state_dict())
    x, mask = torch.randn(1, 7, 8), make_attention_mask("window", 7, 2)
    output, weights = reference(x, x, x, attn_mask=~mask)
    torch.testing.assert_close(attention(x, mask, 7), output)
    torch.testing.assert_close(attention.compute_weights(x, mask, 7), weights[0])


@pytest.mark.parametrize(
    ("mask", "receptive_field"), [("chunk", range(10, 20)), ("causal", range(15)), ("none", range(30))]
)
def test_training_convolutions_respect_mask(mask, receptive_field):
    network = build_seeded_network(PAPER, mask=mask, chunk=10)
    assert find_receptive_field(lambda x: network.forward_train(x, torch.tensor([30])), 30, 14) == list(
        receptive_field
    )


def test_rs_chunk_offset_is_random():
    network = build_seeded_network(PAPER, mask="rs-chunk", chunk=10)
    spans = [
        find_receptive_field(lambda x: network.forward_train(x, torch.tensor([40])), 40, 20)
        for _ in range(12)
    ]
    assert {len(span) for span in spans} == {10}
    assert len({span[0] for span in spans}) > 3


@pytest.mark.parametrize(("memory_layers", "first"), [(0, 20), (2, 10)])
def test_memory_depends_on_previous_chunk_only(memory_layers, first):
    network = build_seeded_network(PAPER, mask="rs-chunk", chunk=10, memory_layers=memory_layers)
    assert find_receptive_field(lambda x: network(x)[0], 40, 25) == list(range(first, 30))


def test_compact_chunks_are_isolated_without_memory():
    isolated, with_memory = (build_seeded_network(COMPACT, chunk=20, memory_layers=count) for count in (0, 1))
    assert find_receptive_field(lambda x: isolated(x)[0], 80, 55) == list(range(40, 60))
    receptive_field = find_receptive_field(lambda x: with_memory(x)[0], 80, 55)
    assert receptive_field[0] <= 20
    assert receptive_field[-1] == 59


@pytest.mark.parametrize("name", STREAMING | WINDOWED)
def test_output_does_not_depend_on_batch_or_padding(name):
    model = build_tiny_model(name)
    lengths = torch.tensor([16_000, 4_801, 9_600, 100])
    batch = torch.randn(4, 16_000)  # so the padding is noise, not zeros
    batched = model(batch, lengths)
    assert batched.shape == (4, 100, 12)
    for row, samples, length in zip(batched, batch, lengths, strict=True):
        unbatched = model.predict(samples[:length], 16_000).values
        np.testing.assert_allclose(row[: len(unbatched)].detach(), unbatched, atol=1e-4)


@pytest.mark.parametrize("name", STREAMING | WINDOWED)
def test_gradients_reach_the_waveform(name):
    waveform = torch.cat([torch.zeros(2, 2000), torch.randn(2, 6000)], 1).requires_grad_()
    build_tiny_model(name)(waveform).square().sum().backward()
    assert waveform.grad.isfinite().all()
    assert waveform.grad[:, 2000:].abs().sum() > 0


@pytest.mark.parametrize(
    ("settings", "pattern"),
    [
        (PAPER | {"mask": "chunks", "chunk": 5}, "mask.*'chunks'"),
        (PAPER | {"memory_layers": 1}, "chunk.*memory_layers=1"),
        (COMPACT | {"chunk": 25}, "chunk.*25"),
        ({"kind": "transfomer"}, "kind.*'transformer'"),
    ],
)
def test_invalid_settings_are_rejected(settings, pattern):
    with pytest.raises(ValueError, match=pattern):
        build_seeded_network(settings)
