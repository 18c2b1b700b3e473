import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from artzoo.core.errors import InputError
from artzoo.core.phones import PHONES
from artzoo.lexicon import Lexicon, load_lexicon, pronounce

BASELINE_PHONE_ERROR_RATE = 0.085  # regression baseline, measured on the sample below


@pytest.mark.parametrize(
    ("text", "phones"),
    [
        ("This was easy, for us.", "DH IH S W AA Z IY Z IY SIL F AO R AH S"),
        ("snizzle's", "S N IH Z AH L Z"),
        ("Zorblax's", "B L AE K S IH Z"),
        ("GPU", "JH IY P IY Y UW"),
        ("Q.A.", "K Y UW EY"),
    ],
)
def test_pronounce(text, phones):
    actual = " ".join(pronounce(text))
    assert actual.startswith("SIL ")
    assert actual.endswith(f" {phones} SIL")


def test_every_letter_has_lexicon_entry():
    assert all(f"{letter}." in load_lexicon().entries for letter in string.ascii_lowercase)


@given(st.from_regex(r"[a-z]{1,9}('[a-z])?", fullmatch=True))
def test_any_word_has_phones(word):
    phones = load_lexicon().get_phones(word)
    assert phones
    assert set(phones) <= set(PHONES[1:])


def test_overlong_word_raises():
    with pytest.raises(InputError, match="10000"):
        pronounce("ab" * 5000)


def compute_edit_distance(first, second):
    row = list(range(len(second) + 1))
    for i, a in enumerate(first):
        previous_row, row = row, [i + 1]
        for j, b in enumerate(second):
            row.append(min(previous_row[j] + (a != b), previous_row[j + 1] + 1, row[-1] + 1))
    return row[-1]


@pytest.mark.slow
def test_held_out_phone_error_rate_matches_baseline():
    entries = dict(load_lexicon().entries)
    words = random.Random(0).sample([word for word in entries if word.isalpha()], 60)
    expected = [entries.pop(word).split() for word in words]
    error_count = sum(map(compute_edit_distance, map(Lexicon(entries).get_phones, words), expected))
    assert error_count / sum(map(len, expected)) < BASELINE_PHONE_ERROR_RATE + 0.02
