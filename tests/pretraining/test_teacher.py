from dataclasses import replace

import numpy as np
import pytest
import torch
from support.tiny_encoders import write_encoders

import artzoo
from artzoo.corpora import Recording, Utterance, read_corpus
from artzoo.corpora.loading import LoadedUtterance
from artzoo.corpora.splits import split_by_number
from artzoo.networks.encoder_head import EncoderHead
from artzoo.pretraining import __main__ as command
from artzoo.pretraining import teacher
from artzoo.pretraining.teacher_data import TeacherExample, augment_example, exclude_sentences, remove_drift
from artzoo.training.synthetic import write_corpus


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    return str(write_encoders(tmp_path_factory.mktemp("encoders")))


def test_drift_removal_undoes_a_step_in_sensor_position():
    movement = np.sin(np.arange(100) * 2 * np.pi / 50)[:, None] * np.ones(12)
    recordings = [Recording(np.zeros(16_000), movement + (10 if index < 8 else 15)) for index in range(16)]
    utterances = [LoadedUtterance(None, recording, slice(0, 100)) for recording in recordings]
    np.testing.assert_allclose(remove_drift(utterances), [movement] * 16, atol=1e-9)


def test_held_out_sentences_are_matched_by_text():
    base = Utterance("speaker", "name", (), None)
    texts = ["The colour faded quickly.", "Nobody had seen the other boat."]
    utterances = [replace(base, text=text) for text in texts]
    assert exclude_sentences(utterances, [replace(base, text="the color faded quickly")]) == utterances[1:]


@pytest.mark.parametrize("seed", range(5))
def test_speed_change_keeps_target_in_step_with_audio(seed):
    audio, target = np.zeros(32_000, np.float32), np.zeros((200, 13), np.float32)
    audio[24_000:24_800], target[150:] = np.sin(np.arange(800)), 1
    example = augment_example(TeacherExample(audio, target, 1), np.random.default_rng(seed), None)
    onset = np.argmax(np.abs(example.audio) > np.abs(example.audio).max() / 3) / 160
    assert np.argmax(example.target[:, 0]) == pytest.approx(onset, abs=1.5)


def test_teacher_predicts_mean_of_speakers_and_rests_without_speech(encoders):
    torch.manual_seed(0)
    network = EncoderHead(160, whisper=[1], folder=encoders, adapter_width=32).eval()
    hidden, maps = torch.randn(6000, 16), torch.randn(16, 12) + 0.5 * torch.randn(3, 16, 12)
    head, is_speech = torch.arange(6000) // 200 % 3, torch.arange(6000) % 200 < 150
    hidden[:, 0] = torch.where(is_speech, hidden[:, 0], 8)
    maps[:, 0] = 0
    values = torch.einsum("si,sio->so", hidden, maps[head]).masked_fill(~is_speech[:, None], torch.nan) / 4
    data = teacher.EncodedData(hidden.half(), torch.cat([values, is_speech[:, None]], 1), head)
    teacher.fit_teacher(
        network, data, teacher.TeacherConfig(steps=150, batch_size=4, lr=0.02, input_dropout=0)
    )
    predicted = network.head(network.adapter(hidden[None]))[0].detach()
    expected = (hidden @ maps[1:].mean(0))[is_speech]
    assert torch.cosine_similarity(predicted[is_speech], expected, dim=0).min() > 0.9
    assert predicted[is_speech].std(0) == pytest.approx(1, abs=0.05)
    assert predicted[~is_speech].std() < 0.15


@pytest.mark.slow
def test_command_reads_only_training_sentences_and_saves_checkpoint(encoders, tmp_path, monkeypatch):
    corpus = write_corpus(tmp_path / "corpus", speakers=2, sentences=11)
    loaded = []

    def load_utterances(utterances):
        loaded.extend(utterance.name for utterance in utterances)
        return (LoadedUtterance.from_recording(utterance, utterance.load()) for utterance in utterances)

    monkeypatch.setattr(command, "load_utterances", load_utterances)
    monkeypatch.setattr(teacher, "NON_SPEECH_EXAMPLES", 3)
    options = "--whisper 1 --steps 20 --batch-size 2 --copies 1 --minutes 0.1"
    paths = [corpus, "--speech", corpus, "--encoder", encoders, "-o", tmp_path / "teacher"]
    command.main([*map(str, paths), *options.split()])
    assert loaded == [utterance.name for utterance in split_by_number(read_corpus(corpus))[0]]
    assert encoders not in (tmp_path / "teacher/config.json").read_text()
    model = artzoo.load(tmp_path / "teacher", encoder=encoders)
    assert model.predict(np.random.default_rng(0).normal(size=16_000), 16_000).values.shape == (100, 12)
