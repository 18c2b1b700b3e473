"""The LightningModules with a plain Trainer, and no CLI."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Trainer
from support.fits import SMALL_NETWORKS
from torch.utils.data import DataLoader, TensorDataset

import artzoo
from artzoo import training
from artzoo.core.errors import InputError
from artzoo.evaluation import evaluate
from artzoo.training import MFCC, SMAAI, TAAI, TPHN, ArticulatoryData, pad_items
from artzoo.training.synthetic import write_corpus

pytestmark = pytest.mark.filterwarnings("ignore")
MODULE_NAMES = ["PHN", "TPHN", "MFCC", "MFCCTPHN", "TAAI", "SICAAI", "SMAAI", "ULAAI", "LiveAAI"]
WAVEFORMS = torch.randn(4, 8000, generator=torch.Generator().manual_seed(0)) / 10
TARGETS = torch.randn(4, 50, 12, generator=torch.Generator().manual_seed(1))
NETWORK_SOURCE = """
from torch import nn
from artzoo.networks import Network

class Linear(Network):
    def __init__(self, inputs, bias=True):
        super().__init__()
        self.head = nn.Linear(inputs, 12, bias)

    def forward(self, x, lengths=None, state=None):
        return self.head(x), {}
"""


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), speakers=1, sentences=5)


def build_trainer(**options):
    defaults = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "max_steps": 1}
    return Trainer(
        accelerator="cpu", num_sanity_val_steps=0, enable_model_summary=False, **defaults | options
    )


def build_module(module_class, **options):
    return module_class(SMALL_NETWORKS[module_class.published.network["kind"]], **options)


@pytest.mark.parametrize("name", MODULE_NAMES)
def test_module_fits_restores_and_predicts(name, corpus, tmp_path):
    module, trainer = build_module(getattr(training, name), lr=0.002), build_trainer()
    if name == "PHN":  # an untrained decoder would never stop
        torch.nn.init.constant_(module.model.network.stop.bias, 20)
    trainer.fit(module, data := ArticulatoryData(corpus))
    trainer.save_checkpoint(tmp_path / "module.ckpt")
    restored = type(module).load_from_checkpoint(tmp_path / "module.ckpt")
    assert restored.hparams == module.hparams
    assert (restored.hparams.lr, restored.hparams.network["kind"]) == (
        0.002,
        module.published.network["kind"],
    )
    assert restored.model.geometry == data.geometry
    assert restored.model.training_hashes == module.model.training_hashes != frozenset()

    (actual,) = build_trainer().predict(restored, data)
    recording, text = data.utterances["test"][0].load(), data.utterances["test"][0].text
    expected = module.model.predict(recording.audio, 16_000, text=text, phones=recording.phones)
    np.testing.assert_array_equal(actual.values, expected.values)
    assert actual.anatomy == "own speaker"


@pytest.mark.parametrize("name", MODULE_NAMES)
def test_plain_dataloaders_score_like_datamodule(name, corpus):
    module, data, trainer = build_module(getattr(training, name)), ArticulatoryData(corpus), build_trainer()
    trainer.fit(module, data.train_dataloader(), data.val_dataloader())
    actual = trainer.callback_metrics["val/loss"].item()
    (expected,) = build_trainer().validate(module, data, verbose=False)
    assert actual == pytest.approx(expected["val/loss"], rel=0.01)


def test_plain_tensors_fit_like_model_forward():
    module, trainer = build_module(MFCC, lr=0.0), build_trainer()
    items = [(WAVEFORMS[0], TARGETS[0]), (WAVEFORMS[1, :4800], TARGETS[1, :30])]
    errors = [(module.model(waveform[None])[0] - target).square() for waveform, target in items]
    trainer.fit(module, *[DataLoader(items, 2, collate_fn=pad_items)] * 2)
    assert trainer.callback_metrics["train/loss"] == pytest.approx(torch.cat(errors).mean().item(), rel=1e-4)
    assert trainer.callback_metrics["val/loss"] == pytest.approx(
        np.mean([e.mean().item() for e in errors]), rel=1e-4
    )


@pytest.mark.parametrize(
    ("module_class", "tensors", "expected_text"),
    [
        (MFCC, (WAVEFORMS, TARGETS.mT), r"\(batch, frames, 12\)"),
        (MFCC, (WAVEFORMS[:, ::2], TARGETS), "16 kHz"),
        (MFCC, (WAVEFORMS,), r"\(waveform, target\)"),
        (TPHN, (WAVEFORMS, TARGETS), "requires phones"),
    ],
)
def test_invalid_plain_batch_is_rejected(module_class, tensors, expected_text):
    with pytest.raises(InputError, match=expected_text):
        build_trainer().fit(build_module(module_class), DataLoader(TensorDataset(*tensors), 2))


def test_predict_takes_paths_and_waveforms(corpus):
    module, path = build_module(MFCC), str(next(corpus.rglob("*.wav")))
    (single,), ((batched,),) = (
        build_trainer().predict(module, DataLoader([path], size)) for size in (None, 1)
    )
    np.testing.assert_array_equal([single.values, batched.values], [module.model.predict(path).values] * 2)
    for dataset in (WAVEFORMS, TensorDataset(WAVEFORMS), TensorDataset(WAVEFORMS, TARGETS)):
        (trajectories,) = build_trainer().predict(module, DataLoader(dataset, 4))
        expected = module.model(WAVEFORMS).detach()
        np.testing.assert_allclose([trajectory.values for trajectory in trajectories], expected, atol=1e-5)


def test_dropout_is_off_after_fit_and_on_in_next_fit(monkeypatch):
    modes, module = [], build_module(TAAI)
    monkeypatch.setattr(
        TAAI, "on_train_batch_start", lambda self, *_: modes.append(self.model.network.training)
    )
    for _ in range(2):
        build_trainer().fit(module, DataLoader(TensorDataset(WAVEFORMS, TARGETS), 2))
        np.testing.assert_array_equal(*(module.model.predict(WAVEFORMS[0], 16_000).values for _ in range(2)))
    assert modes == [True, True]


@pytest.mark.parametrize("name", ["SMAAI", "PHN"])
def test_channel_without_target_is_missing_in_outputs_and_scores(name, corpus, tmp_path):
    module, targets = build_module(getattr(training, name)), TARGETS.clone()
    if name == "PHN":
        torch.nn.init.constant_(module.model.network.stop.bias, 20)
    targets[..., 4:6] = targets[0, :, 6] = torch.nan
    dataset = TensorDataset(WAVEFORMS, targets, torch.ones(4, 50, dtype=torch.int64))
    build_trainer(max_steps=4).fit(module, DataLoader(dataset))
    module.model.save(tmp_path / "model")
    model = artzoo.load(tmp_path / "model")
    trajectories = [model.predict(WAVEFORMS[0], 16_000, text="see")]
    trajectories += [model.stream(16_000).push(WAVEFORMS.flatten())] if name == "SMAAI" else []
    for trajectory in trajectories:
        assert np.flatnonzero(np.isnan(trajectory.values).any(0)).tolist() == [4, 5]
        assert trajectory.anatomy == "typical adult; not trained: Jawx Jawy"
    (scores,) = build_trainer().test(module, data := ArticulatoryData(corpus), verbose=False)
    assert "test/cc/channel/Jawx" not in scores
    assert np.isfinite([scores["test/cc"], evaluate(model, data.utterances["test"])["cc"]]).all()


def test_restoring_custom_network_requires_callers_trust(tmp_path, monkeypatch):
    (tmp_path / "linear_network.py").write_text(NETWORK_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    module, trainer = MFCC(__import__("linear_network").Linear(13, bias=False)), build_trainer()
    trainer.fit(module, DataLoader(TensorDataset(WAVEFORMS, TARGETS)))
    module.hparams["trust_code"] = True
    trainer.save_checkpoint(path := tmp_path / "module.ckpt")
    del sys.modules["linear_network"]
    with pytest.raises(InputError, match="trust_code"):
        MFCC.load_from_checkpoint(path)
    assert "linear_network" not in sys.modules
    restored = MFCC.load_from_checkpoint(path, trust_code=True)
    assert torch.equal(restored.model(WAVEFORMS), module.model(WAVEFORMS))


def test_checkpoint_of_release_0_1_0_is_restored():
    directory = Path(__file__).parents[1] / "support/release_0_1_0/run"
    module = SMAAI.load_from_checkpoint(directory / "last.ckpt")
    assert module.model.architecture == artzoo.load(directory / "model").architecture
