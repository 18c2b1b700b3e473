from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F

from artzoo.networks.tacotron import EXTRA_FRAMES, MAX_FRAMES_PER_PHONE, WINDOW_BACK, Tacotron

TINY_SETTINGS = {
    **{"encoder_width": 24, "encoder_layers": 1, "attention_width": 16, "location_filters": 8},
    **{"location_kernel": 5, "prenet_width": 8, "decoder_width": 32, "postnet_width": 8, "postnet_layers": 2},
    **{"frames_per_step": 4, "dropout": 0.0, "guidance": 0.5},
}
PHONE_TARGETS = torch.randn(6, 12, generator=torch.Generator().manual_seed(0))


def build_tiny_tacotron(**settings):
    torch.manual_seed(0)
    return Tacotron(**TINY_SETTINGS | settings)


def make_batch(count, phones):
    """Return ids, targets and phone indices: silence at batched ends, and 8 constant frames per phone."""
    ids = F.pad(torch.randint(1, 5, (count, phones - 2)).cumsum(1) % 5 + 1, (1, 1))
    phone_indices = torch.arange(phones).repeat_interleave(8).expand(count, -1)
    return ids, PHONE_TARGETS[ids.gather(1, phone_indices)], phone_indices


def run_teacher_forcing(network, ids, phone_lengths, targets, lengths, phone_indices):
    decoded = network.teacher_force(ids, phone_lengths, targets, lengths)
    return decoded, network.compute_loss(
        decoded, targets, targets.isfinite(), phone_lengths, lengths, phone_indices
    )


def test_defaults_match_published_size():
    with torch.device("meta"):
        network = Tacotron()
    assert network.encoder.embedding.weight.shape == (40, 512)
    assert network.attend.lstm.hidden_size == network.decoder.hidden_size == 1024
    assert [layer.out_channels for layer in network.postnet.convolutions] == [512, 512, 512, 512, 12]
    assert 26e6 < sum(weight.numel() for weight in network.parameters()) < 29e6


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("timed", [False, True])
def test_output_is_independent_of_padding(training, timed):
    network = build_tiny_tacotron(prenet_dropout=0.0).train(training)
    ids, targets, phone_indices = make_batch(2, 5)
    sizes = torch.tensor([5, 3]), torch.tensor([40, 22])
    unpadded, loss = run_teacher_forcing(
        network, ids, sizes[0], targets, sizes[1], phone_indices if timed else None
    )
    ids, phone_indices = F.pad(ids, (0, 4), value=7), F.pad(phone_indices, (0, 9), value=-1)
    targets = F.pad(targets, (0, 0, 0, 9), value=50)
    targets[1, 22:] = torch.nan
    padded, padded_loss = run_teacher_forcing(
        network, ids, sizes[0], targets, sizes[1], phone_indices if timed else None
    )
    torch.testing.assert_close(padded.after_postnet[:, :40], unpadded.after_postnet, atol=1e-4, rtol=0)
    torch.testing.assert_close(padded_loss, loss)


def test_output_is_independent_of_batch():
    network = build_tiny_tacotron().eval()
    ids, targets, _ = make_batch(2, 5)
    batched = network.teacher_force(ids, torch.tensor([5, 3]), targets, torch.tensor([40, 22]))
    unbatched = network.teacher_force(ids[1:, :3], torch.tensor([3]), targets[1:, :22], torch.tensor([22]))
    torch.testing.assert_close(batched.after_postnet[1, :22], unbatched.after_postnet[0])


def test_nan_targets_give_finite_gradients():
    network = build_tiny_tacotron()
    ids, targets, phone_indices = make_batch(2, 4)
    targets[:, :, 4:6] = torch.nan
    _, loss = run_teacher_forcing(
        network, ids, torch.tensor([4, 4]), targets, torch.tensor([32, 32]), phone_indices
    )
    loss.backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


def test_attention_advances_monotonically_until_step_limit():
    network = build_tiny_tacotron().eval()
    network.stop.bias.data.fill_(-100)
    values, attention, stopped = network.generate(torch.arange(8))
    assert not stopped
    assert len(values) == 8 * MAX_FRAMES_PER_PHONE + EXTRA_FRAMES
    peaks = attention.argmax(dim=1)
    assert peaks[-1] == 7
    assert (peaks.cummax(0).values - peaks).max() <= WINDOW_BACK


def test_generation_stops_only_at_last_phone():
    network = build_tiny_tacotron().eval()
    network.stop.bias.data.fill_(100)
    _, attention, stopped = network.generate(torch.arange(20))
    assert stopped
    assert attention[-1].argmax() == 19


def test_positive_haste_shortens_output():
    lengths = []
    for haste in (0, 2):
        network = build_tiny_tacotron(haste=haste).eval()
        network.stop.bias.data.fill_(100)
        lengths.append(len(network.generate(torch.arange(20)).values))
    assert lengths[1] < lengths[0]


@pytest.mark.slow
def test_trained_network_generalises_to_longer_input():
    network = build_tiny_tacotron()
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for step in range(200):
        phones = 4 + step % 4
        ids, targets, phone_indices = make_batch(8, phones)
        counts = torch.full((8,), phones)
        optimiser.zero_grad()
        run_teacher_forcing(network, ids, counts, targets, 8 * counts, phone_indices)[1].backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
    ids, targets, _ = make_batch(1, 14)
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(network.eval().generate, [ids[0]] * 3))
    values, attention, stopped = runs[0]
    assert all(torch.equal(run.values, values) for run in runs)
    assert stopped
    assert 0.8 < len(values) / targets.shape[1] < 1.25
    attended = PHONE_TARGETS[ids[0, attention.argmax(dim=1)]].repeat_interleave(4, dim=0)
    assert attention.argmax(dim=1).unique().tolist() == list(range(14))
    assert F.mse_loss(values, attended) < 0.2


def test_hard_attention_visits_every_phone_in_order():
    torch.manual_seed(0)
    widths = dict.fromkeys(["encoder_width", "prenet_width", "decoder_width", "postnet_width"], 8)
    network = Tacotron(**widths, frames_per_step=4, hard_attention=True).eval()
    attention = network.generate(torch.tensor([0, 5, 9, 5, 9, 0])).attention
    assert attention.max(dim=1).values.eq(1).all()
    assert attention.argmax(dim=1).unique_consecutive().tolist()[-5:] == [1, 2, 3, 4, 5]
