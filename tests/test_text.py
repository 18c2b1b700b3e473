import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from artzoo.core.errors import InputError
from artzoo.text import MAX_CHARACTERS, split_clauses, split_text, words


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("“It’s a NAÏVE, well-known café!”", "it's a naive well known cafe"),
        ("the dogs' 'ﬁne' Stra\u00adße", "the dogs fine strasse"),
        ("0 13 40 101 1,000,001", "zero thirteen forty one hundred one one million one"),
        ("1st 12th 20th 103rd", "first twelfth twentieth one hundred third"),
        ("1984 1905 1900", "nineteen eighty four nineteen oh five nineteen hundred"),
        ("2005, 2027, the 1990s", "two thousand five twenty twenty seven the nineteen nineties"),
        ("3.14 and -.5 or 007", "three point one four and minus point five or zero zero seven"),
        ("$1, $3.50, £0.01", "one dollar three dollars fifty cents one penny"),
        ("€2.5m is 50% & more", "two point five million euros is fifty percent and more"),
        ("2/3 of 1½", "two thirds of one and a half"),
        ("at 7:00 or 10:05pm", "at seven o'clock or ten oh five p.m."),
        ("Jan. 5 was -1°C", "january fifth was minus one degree celsius"),
        ("Dr. Lee vs. Mrs. Ng, No. 4, etc.", "doctor lee versus missus ng number four et cetera"),
        ("St. Paul on 5th St.", "saint paul on fifth street"),
        ("12 mm in the U.S.A", "twelve millimeters in the u.s.a."),
    ],
)
def test_words_are_normalised(written, expected):
    assert words(written) == expected.split()


def test_abbreviation_does_not_end_clause():
    assert split_clauses("Mr. J. Poe paid $1,200.50, then—left.") == [
        ["mister", "j", "poe", "paid", "one", "thousand", "two", "hundred", "dollars", "fifty", "cents"],
        ["then"],
        ["left"],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "no words"), (" ?! ", "no words"), ("say 你好", "Latin.*你好"), ("да", "Latin"), (None, "string")],
)
def test_invalid_text_raises(text, message):
    with pytest.raises(InputError, match=f"^text .*{message}"):
        words(text)


def test_overlong_text_raises():
    with pytest.raises(InputError, match=f"{MAX_CHARACTERS:,}"):
        words("a" * (MAX_CHARACTERS + 1))


def test_long_numeral_is_spelled_by_digit():
    assert words("9" * 5000) == ["nine"] * 5000


@settings(max_examples=300)
@given(st.text("0123456789.,:$£%-/°' \nsthdampé#", max_size=20) | st.text(max_size=20))
def test_arbitrary_text_yields_ascii_words_or_input_error(text):
    with contextlib.suppress(InputError):
        assert all(re.fullmatch(r"[a-z][a-z'.]*", word) for word in words(text))


def test_split_text_prefers_sentence_then_clause_boundaries():
    text = "Go home. If it rains, we stay, but if it is dry we walk."
    assert split_text(text, 7) == ["go home", "if it rains, we stay", "but if it is dry we walk"]


@given(st.lists(st.sampled_from(["cat", "Dr.", "U.S.", "1984", "$5", ",", "."])), st.integers(1, 30))
def test_split_text_preserves_words_within_max_words(tokens, max_words):
    text = " ".join(["a", *tokens])
    chunks = [words(chunk) for chunk in split_text(text, max_words)]
    assert sum(chunks, []) == words(text)
    assert max(map(len, chunks)) <= max_words


@pytest.mark.parametrize(
    "written",
    [
        "INTERVIEWER: Go on. We did.",
        "SPEAKER 1: Go on [laughs].\nSPEAKER_02: we <unk> did.",
        "interviewer: go on. participant 3: we did",
        "Mary: Go on.\n\nDr. José Li: We did.",
        "Q: go on. A: we did.",
        "*CHI:\tgo on .\n*MOT:\twe did .",
        ">> P01:go on {NS} ((door closes)) we (0.5) did",
        "[00:01:02] Speaker B: Go (laughs) on *coughs* we (long pause) <clears throat> did",
        "00:01:02.500 Ann: Go on [ʔə̃ 你好] we did",
        "Go on.  We. INTERVIEWER: Did",
        "ANN: GO ON WE DID",
    ],
)
def test_annotations_are_not_spoken(written):
    assert words(written) == ["go", "on", "we", "did"]


@pytest.mark.parametrize(
    "written",
    [
        "He said: Go on",
        "HE TOLD US: GO ON",
        "Warning: Do not go",
        "Honestly: we did",
        "Chapter One: The Road",
        "We (and they) *did* go",
        "I met the interviewer: she left",
        "a < b and b > c",
    ],
)
def test_ordinary_punctuation_keeps_every_word(written):
    assert words(written) == re.findall("[a-z]+", written.lower())


def test_clock_time_is_not_a_speaker_label():
    assert words("At 7:05 Go") == ["at", "seven", "oh", "five", "go"]
