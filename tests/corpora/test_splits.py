from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from artzoo.core.errors import InputError
from artzoo.corpora import Utterance
from artzoo.corpora.splits import get_sentence_id, split_by_number, split_by_sentence, split_into_folds


def make_utterance(speaker, sentence, repetition=0):
    return Utterance(f"s{speaker}", f"{speaker}-{repetition}_{sentence:03}", (), list, sentence=str(sentence))


def test_sentence_id_precedence():
    utterance = replace(make_utterance(1, 7), sentence="12", text="Don\u2019t  stop, Zoë!")
    assert get_sentence_id(utterance, r"_(\d+)$") == "7"
    assert get_sentence_id(utterance, r"^\d-") == "1-"
    assert get_sentence_id(utterance) == "12"
    assert get_sentence_id(replace(utterance, sentence=None)) == "dont stop zoë"
    assert get_sentence_id(replace(utterance, sentence=None, text=None)) == "1-0_007"
    for pattern, cause in (("x(\\d)", "does not match '1-0_007'"), ("(", "not a regular expression")):
        with pytest.raises(InputError, match=cause):
            get_sentence_id(utterance, pattern)


@given(st.sets(st.tuples(st.integers(0, 3), st.integers(0, 30), st.integers(0, 2)), min_size=1), st.randoms())
def test_repetitions_of_sentence_share_one_split(keys, random):
    utterances = [make_utterance(*key) for key in sorted(keys)]
    splits = split_by_sentence(utterances, seed=3)
    assert Counter(u for split in splits for u in split) == Counter(utterances)
    sentences = [{u.sentence for u in split} for split in splits]
    count = len({u.sentence for u in utterances})
    assert sum(map(len, sentences)) == count
    assert all(splits[: min(count, 3)])
    random.shuffle(utterances)
    assert split_by_sentence(utterances, seed=3) == splits


@pytest.mark.parametrize("shared", [True, False])
def test_split_sizes_match_fractions_per_speaker(shared):
    sizes = {0: 10, 1: 37, 2: 100, 3: 460}
    utterances = [
        make_utterance(s, i + 1000 * s * (not shared)) for s, size in sizes.items() for i in range(size)
    ]
    splits = split_by_sentence(utterances)
    for speaker, size in sizes.items():
        for split, fraction in zip(splits, (0.8, 0.1, 0.1), strict=True):
            assert abs(sum(u.speaker == f"s{speaker}" for u in split) - fraction * size) < 1
    assert split_by_sentence(utterances, seed=1) != splits


def test_single_utterance_speakers_follow_pooled_fractions():
    sizes = [len(split) for split in split_by_sentence([make_utterance(s, s) for s in range(200)])]
    assert sizes == pytest.approx([160, 20, 20], abs=3)


def test_custom_fractions():
    utterances = [make_utterance(s, i) for s in range(2) for i in range(12)]
    assert [len(split) for split in split_by_sentence(utterances, fractions=(0.75, 0, 0.25))] == [18, 0, 6]
    with pytest.raises(InputError, match=r"fractions.*\(80, 10, 10\)"):
        split_by_sentence(utterances, fractions=(80, 10, 10))


def test_folds_partition_utterances():
    utterances = [make_utterance(s, i) for s in range(2) for i in range(12)]
    folds = split_into_folds(utterances, 4)
    assert [len({u.sentence for u in fold}) for fold in folds] == [3, 3, 3, 3]
    assert Counter(u for fold in folds for u in fold) == Counter(utterances)
    with pytest.raises(InputError, match=r"folds.*\(12\).*13"):
        split_into_folds(utterances, 13)


def test_split_by_number_uses_last_digit_of_pattern_then_id_then_stem():
    utterances = [make_utterance(s, i) for s in range(2) for i in range(1, 21)]
    train, validation, test = split_by_number(utterances)
    assert [u.sentence for u in validation + test] == ["5", "15"] * 2 + ["10", "20"] * 2
    assert len(train) == 32
    utterance = Utterance("al", "s15_take1", ("s15_take1.csv",), list, text="Sentence 20")
    assert split_by_number([utterance]) == ([utterance], [], [])
    assert split_by_number([numbered := replace(utterance, sentence="30")]) == ([], [], [numbered])
    assert split_by_number([numbered], r"s(\d+)") == ([], [numbered], [])
    with pytest.raises(InputError, match=r"s15_take1\.csv.*sentence number"):
        split_by_number([utterance], "take")
