import os
import pickle
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning import Trainer
from support.corpus_writers import CHANNEL_MEANS, make_times, make_trajectory, write_csv, write_plain
from support.fits import (
    SMALL_NETWORKS,
    build_argv,
    read_json,
    run_cli,
    run_expecting_error,
    write_small_recipe,
)

from artzoo import Trajectory
from artzoo.cli import lightning
from artzoo.core.constants import CHANNELS
from artzoo.core.errors import InputError
from artzoo.core.phones import PHONES, Segment
from artzoo.training import MFCC, PHN, TPHN, ArticulatoryData, feature_cache
from artzoo.training.batches import BucketedBatches, collate_examples, split_phrases
from artzoo.training.examples import Example
from artzoo.training.synthetic import write_corpus

GAP = slice(40, 50)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), speakers=3, sentences=10)


@pytest.fixture
def sine_corpus(tmp_path):
    """One speaker without phones, whose trajectories the tests rewrite."""
    for number in range(10):
        write_plain(tmp_path / "corpus" / "ann" / f"s{number}", make_trajectory(make_times(), number))
    return tmp_path / "corpus"


def rewrite_trajectories(corpus, transform):
    for number in range(10):
        write_csv(
            corpus / "ann" / f"s{number}.csv", make_times(), transform(make_trajectory(make_times(), number))
        )


def set_up_data(corpus, module=None, **settings):
    data = ArticulatoryData(str(corpus), **settings)
    data.trainer = SimpleNamespace(
        lightning_module=module or MFCC(SMALL_NETWORKS["blstm"]), current_epoch=0, world_size=1, global_rank=0
    )
    data.setup("fit")
    return data


def read_examples(data, split):
    return [example.slice_frames(0, len(example)) for example in data.examples[split]]


def list_keys(utterances):
    return [(utterance.speaker, utterance.name) for utterance in utterances]


def test_split_is_80_10_10_by_sentence_per_speaker(corpus):
    splits = ArticulatoryData(str(corpus)).split_utterances()
    for speaker in ("speaker1", "speaker2", "speaker3"):
        assert [sum(u.speaker == speaker for u in part) for part in splits.values()] == [8, 1, 1]
    assert sum(len({u.text for u in part}) for part in splits.values()) == 10
    tests = [
        list_keys(ArticulatoryData(str(corpus), seed=seed).split_utterances()["test"]) for seed in range(4)
    ]
    assert tests[0] == list_keys(splits["test"])
    assert any(test != tests[0] for test in tests)


def test_split_by_number_uses_last_digit(corpus):
    splits = ArticulatoryData(corpus, split_by="number", seed=3).split_utterances()
    assert [{u.name for u in splits[split]} for split in ("val", "test")] == [
        {"sentence_005"},
        {"sentence_010"},
    ]
    assert len(splits["train"]) == 24


def test_regimes_share_test_utterances(corpus):
    generic, single_speaker, held_out = (
        ArticulatoryData(str(corpus), **settings).split_utterances()
        for settings in ({}, {"speakers": ["speaker2"]}, {"held_out": ["speaker2"]})
    )
    expected = [name for name in list_keys(generic["test"]) if name[0] == "speaker2"]
    assert list_keys(single_speaker["test"]) == list_keys(held_out["test"]) == expected
    assert {u.speaker for u in single_speaker["train"] + single_speaker["val"]} == {"speaker2"}
    assert {u.speaker for u in held_out["train"] + held_out["val"]} == {"speaker1", "speaker3"}


def test_cache_hit_does_not_load_recordings(corpus):
    def fail_on_load():
        raise AssertionError("load() was called despite the cache")

    set_up_data(corpus)
    uncached, cached = set_up_data(corpus, cache=False), ArticulatoryData(str(corpus))
    cached.trainer = uncached.trainer
    cached.utterances = {
        k: [replace(u, load=fail_on_load) for u in part] for k, part in cached.split_utterances().items()
    }
    cached.setup("fit")
    for actual, expected in zip(
        read_examples(cached, "train"), read_examples(uncached, "train"), strict=True
    ):
        np.testing.assert_array_equal(actual.raw_features, expected.raw_features)
        np.testing.assert_array_equal(actual.target, expected.target)


def test_cache_is_invalidated_by_file_or_feature_change(sine_corpus):
    before = read_examples(set_up_data(sine_corpus), "val")[0]
    rewrite_trajectories(sine_corpus, lambda values: values[::-1])
    np.testing.assert_allclose(
        read_examples(set_up_data(sine_corpus), "val")[0].target, before.target[::-1], atol=1e-3
    )
    other = read_examples(set_up_data(sine_corpus, MFCC(SMALL_NETWORKS["blstm"], {"bands": 24})), "val")[0]
    assert (before.raw_features.shape[-1], other.raw_features.shape[-1]) == (40, 24)


@pytest.mark.parametrize("kept_fraction", [0, 0.01, 0.9])
def test_truncated_cache_files_are_recomputed(kept_fraction, sine_corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("ARTZOO_CACHE", str(tmp_path / "cache"))
    (expected,) = read_examples(set_up_data(sine_corpus, cache=False), "val")
    set_up_data(sine_corpus)
    paths = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert len(paths) >= 20
    for path in paths:
        os.truncate(path, int(path.stat().st_size * kept_fraction))
    (actual,) = read_examples(set_up_data(sine_corpus), "val")
    np.testing.assert_array_equal(actual.raw_features, expected.raw_features)
    np.testing.assert_array_equal(actual.target, expected.target)


def test_alignment_cache_depends_on_transcript_and_aligner_version(sine_corpus, monkeypatch):
    def align_one_phone(samples, text):
        aligned_texts.append(text)
        return SimpleNamespace(phones=[Segment(0.1, 0.5, text.upper())])

    def read_training_phones():
        data = set_up_data(sine_corpus, TPHN(SMALL_NETWORKS["blstm"]), sentence_pattern=r"\d+")
        return {PHONES[example.phones.max()] for example in read_examples(data, "train")}

    aligned_texts = []
    monkeypatch.setattr("artzoo.align.align", align_one_phone)
    for text in ("aa", "iy"):
        for path in sine_corpus.rglob("*.wav"):
            path.with_suffix(".txt").write_text(text)
        assert read_training_phones() == read_training_phones() == {text.upper()}
    assert len(aligned_texts) == 20
    monkeypatch.setattr(feature_cache, "get_aligner_version", lambda: "next")
    read_training_phones()
    assert len(aligned_texts) == 30


def test_worker_processes_write_same_features_as_one_process(corpus, tmp_path, monkeypatch):
    def load_and_record_process(load):
        (tmp_path / str(os.getpid())).touch()
        return load()

    settings = {"cache": False, "augment": True, "crop_seconds": 1, "degraded_copies": 1}
    serial, parallel = set_up_data(corpus, **settings), ArticulatoryData(corpus, **settings)
    monkeypatch.setattr(feature_cache, "MIN_UTTERANCES_PER_JOB", 1)
    monkeypatch.setattr(feature_cache, "count_cores", lambda: 2)
    parallel.trainer = serial.trainer
    for split, utterances in parallel.split_utterances().items():
        parallel.utterances[split] = [
            replace(u, load=partial(load_and_record_process, u.load)) for u in utterances
        ]
    parallel.setup("fit")
    assert len({path.name for path in tmp_path.iterdir()} - {str(os.getpid())}) == 2
    for actual, expected in zip(
        read_examples(parallel, "train"), read_examples(serial, "train"), strict=True
    ):
        np.testing.assert_array_equal(actual.raw_features, expected.raw_features)


def test_setup_and_batches_retain_no_frames(tmp_path):
    corpus = write_corpus(tmp_path, speakers=1, sentences=10)
    data = set_up_data(corpus, crop_seconds=1, augment=True, degraded_copies=3)
    batches = list(data.train_dataloader())
    assert len(pickle.dumps(data.examples["train"])) < 8 * 4000 < batches[0].raw_features.nbytes
    if (maps := Path("/proc/self/maps")).exists():
        assert data.examples["train"][0].entry.paths[1] not in maps.read_text()


@given(st.lists(st.integers(1, 300), min_size=1, max_size=40), st.integers(1, 8), st.booleans())
def test_bucketed_batches_cover_each_example_once(lengths, size, jitter):
    examples = [Example("ann", "s", np.ones((n, 12), np.float32), slice(0, n)) for n in lengths]
    dataset = BucketedBatches(examples, size, 0.0, [0, 1] if jitter else None)
    batches = [dataset[index] for index in range(len(dataset))]
    assert sorted(index for batch in batches for index in batch.indices) == list(range(len(lengths)))
    for batch in batches:
        assert len(batch.indices) <= size
        assert batch.target.isfinite().all(2).sum(1).tolist() == [lengths[i] for i in batch.indices]
    for shorter, longer in zip(batches, batches[1:], strict=False):
        assert shorter.lengths.max() * 0.9 <= longer.lengths.min() * 1.1


def test_crops_depend_only_on_seed_and_epoch(corpus):
    data = set_up_data(corpus, batch_size=4, crop_seconds=1, augment=True, degraded_copies=1)
    first, repeated = (next(iter(data.train_dataloader())) for _ in range(2))
    data.trainer.current_epoch = 1
    assert first.target.shape == (4, 100, 12)
    assert first.raw_features.isfinite().all()
    assert torch.equal(first.raw_features, repeated.raw_features)
    assert not torch.equal(first.raw_features, next(iter(data.train_dataloader())).raw_features)


@pytest.mark.filterwarnings("ignore")
def test_plain_trainer_gets_new_crops_each_epoch(corpus, monkeypatch):
    targets = []
    monkeypatch.setattr(MFCC, "on_train_batch_start", lambda _, batch, index: targets.append(batch.target))
    trainer = Trainer(
        accelerator="cpu", max_epochs=2, limit_train_batches=1, logger=False, enable_checkpointing=False
    )
    trainer.fit(MFCC(SMALL_NETWORKS["blstm"]), ArticulatoryData(str(corpus), batch_size=2, crop_seconds=1))
    assert trainer.callback_metrics["val/cc/speaker/speaker3"].isfinite()
    assert not torch.equal(*targets)


def test_phrases_are_split_at_pauses():
    phones = np.repeat([0, 1, 0, 2, 0, 3, 0, 4, 0], [9, 20, 3, 20, 2, 30, 9, 70, 9])
    example = Example("ann", "s", np.zeros((len(phones), 12)), slice(9, len(phones) - 9), phones=phones)
    counts = [np.bincount(phrase.phones, minlength=5)[1:].tolist() for phrase in split_phrases(example, 50)]
    assert counts == [[20, 20, 0, 0], [0, 0, 30, 0]]


def test_loss_ignores_padding_and_missing_values(sine_corpus):
    def add_gaps(values):
        values[GAP, 6:8] = values[:, 4:6] = np.nan
        return values

    rewrite_trajectories(sine_corpus, add_gaps)
    data = set_up_data(sine_corpus)
    examples = [read_examples(data, "train")[0], read_examples(data, "train")[1].slice_frames(0, 70)]
    assert all(np.isnan(e.target[GAP, 6:8]).all() and np.isnan(e.target[:, 4:6]).all() for e in examples)
    assert len(data.masked) == 10
    module = data.trainer.lightning_module
    errors = [
        module(collate_examples([e], [0], data.silence))[0].detach().numpy() - e.target for e in examples
    ]
    loss = module.compute_loss(collate_examples(examples, [0, 1], data.silence))
    assert loss.item() == pytest.approx(np.nanmean(np.concatenate(errors) ** 2), rel=1e-4)
    loss.backward()
    assert not module.model.network.head.weight.grad[4:6].any()
    assert all(weight.grad.isfinite().all() for weight in module.parameters())


def test_speakers_are_standardised_by_training_speech(corpus):
    data = set_up_data(corpus)
    speech = np.concatenate(
        [e.target[e.span] for e in read_examples(data, "train") if e.speaker == "speaker2"]
    )
    np.testing.assert_allclose([speech.mean(0), speech.std(0) - 1], 0, atol=1e-4)
    assert abs(read_examples(data, "train")[0].target.mean(0)).max() > 0.1


def test_standardise_none_keeps_only_z_labels(corpus):
    data, by_speaker = set_up_data(corpus, standardise="none"), set_up_data(corpus)
    np.testing.assert_array_equal(
        read_examples(data, "val")[0].target, read_examples(by_speaker, "val")[0].target
    )
    labelled = ArticulatoryData(corpus, standardise="none")
    for split, utterances in data.utterances.items():
        labelled.utterances[split] = [replace(u, units="z", labelled_by="teacher") for u in utterances]
    labelled.setup("fit")
    np.testing.assert_array_equal(
        read_examples(labelled, "val")[0].target, data.utterances["val"][0].load().track
    )


def test_recorded_acoustics_change_only_degraded_copies(sine_corpus, tmp_path):
    def read_copies(**settings):
        data = set_up_data(sine_corpus, crop_seconds=1, augment=True, degraded_copies=2, **settings)
        return np.stack([example.raw_features for example in read_examples(data, "train")], 1)

    for kind in ("rooms", "noise"):
        (directory := tmp_path / "acoustics" / kind / "train").mkdir(parents=True)
        soundfile.write(directory / "a.wav", np.random.default_rng(0).normal(0, 0.1, 800), 16_000)
    simulated, recorded = read_copies(), read_copies(acoustics=str(tmp_path / "acoustics"))
    np.testing.assert_array_equal(recorded[0], simulated[0])
    assert not np.array_equal(recorded[1:], simulated[1:])
    with pytest.raises(InputError, match="acoustics"):
        read_copies(acoustics=str(sine_corpus))


def test_phn_excerpts_are_added_to_training_phrases_only(corpus):
    plain, augmented = (
        set_up_data(corpus, PHN(SMALL_NETWORKS["tacotron"]), crop_seconds=4, augment=augment)
        for augment in (False, True)
    )
    assert [len(augmented.examples[s]) / len(plain.examples[s]) for s in ("train", "val")] == [2, 1]
    assert list(map(len, read_examples(augmented, "train"))) == list(map(len, augmented.examples["train"]))


def test_sentence_standardisation_without_margin(corpus):
    assert read_examples(set_up_data(corpus), "train")[0].phones[0] == 0
    for example in read_examples(set_up_data(corpus, margin_seconds=0, standardise="sentence"), "train"):
        assert example.phones.all()
        np.testing.assert_allclose([example.target.mean(0), example.target.std(0) - 1], 0, atol=1e-4)


def test_low_pass_removes_40_hz_with_zero_phase(sine_corpus):
    clean = read_examples(set_up_data(sine_corpus), "val")[0].target
    rewrite_trajectories(
        sine_corpus, lambda values: values + 0.3 * np.sin(2 * np.pi * 40 * make_times())[:, None]
    )
    unfiltered, smooth = (
        read_examples(set_up_data(sine_corpus, low_pass_hz=hz), "val")[0].target for hz in (None, 25)
    )
    assert abs(unfiltered - clean)[10:-10].max() > 0.2
    assert abs(smooth - clean)[10:-10].max() < 0.02


def test_utterance_without_phones_is_excluded(corpus, tmp_path):
    copy = shutil.copytree(corpus / "speaker1", tmp_path / "speaker1")
    name = ArticulatoryData(str(copy)).split_utterances()["train"][0].name
    for suffix in (".txt", ".TextGrid"):
        (copy / name).with_suffix(suffix).unlink()
    data = set_up_data(copy, TPHN(SMALL_NETWORKS["blstm"]), sentence_pattern=r"\d+", fractions=(0.7, 0.3, 0))
    assert list(data.excluded) == [f"speaker1/{name}"]
    assert sum(map(len, data.examples.values())) == 9


def test_phn_rejects_corpus_without_phones(sine_corpus):
    with pytest.raises(InputError, match="needs phones or text"):
        set_up_data(sine_corpus, PHN(SMALL_NETWORKS["tacotron"]))


@pytest.mark.parametrize(
    ("transform", "expected_text"),
    [
        (lambda values: values / 10, "centimetres"),
        (lambda values: values[:, [0, 1, 2, 3, 4, 5, 10, 11, 8, 9, 6, 7]], "swapped"),
        (lambda values: values * np.tile([1, -1], 6), "axis"),
        (lambda values: values - CHANNEL_MEANS, "z units"),
    ],
)
def test_invalid_data_fails_before_training(sine_corpus, tmp_path, capsys, transform, expected_text):
    rewrite_trajectories(sine_corpus, transform)
    recipe = write_small_recipe(tmp_path / "small.yaml", sine_corpus)
    assert expected_text in run_expecting_error(capsys, "fit", "-c", recipe, "-o", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_single_speaker_fit_stores_measured_geometry(sine_corpus, tmp_path):
    rewrite_trajectories(sine_corpus, lambda values: np.where(np.arange(12) // 2 == 2, np.nan, values))
    run_cli("fit", "-c", write_small_recipe(tmp_path / "small.yaml", sine_corpus), "-o", tmp_path / "run")
    geometry = read_json(tmp_path / "run/model/config.json")["geometry"]
    assert len(geometry["adapted"]) == 10
    assert "Jawx" not in geometry["adapted"]
    np.testing.assert_allclose(geometry["mean"][6:], CHANNEL_MEANS[6:], atol=0.3)
    assert geometry["untrained"] == ["Jawx", "Jawy"]
    for source in (["--run", tmp_path / "run"], ["--ckpt_path", tmp_path / "run/last.ckpt"]):
        assert (
            lightning.main(build_argv("predict", *source, "-o", output := tmp_path / f"out{source[0]}")) == 0
        )
        trajectory = Trajectory.read(next(output.rglob("*.csv")))
        assert trajectory.anatomy == "own speaker; not trained: Jawx Jawy"
        assert list(trajectory.geometry.mean) == geometry["mean"]
        assert np.isnan(trajectory.values).any(0).tolist() == [name.startswith("Jaw") for name in CHANNELS]
    manifest = read_json(tmp_path / "run/data.json")
    assert [len(manifest[key]) for key in ("train", "val", "test", "masked")] == [8, 1, 1, 10]
