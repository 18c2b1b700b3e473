import pytest

from artzoo import InputError
from artzoo.align.recording import match_words
from artzoo.core.phones import Segment, Word
from artzoo.phone_files.textgrid import write_tiers
from artzoo.phone_files.tiers import read_alignment, read_speaker_labels


def write_grid(directory, names):
    write_tiers(path := directory / "a.TextGrid", {name: [Segment(1.0, 2.0, "M")] for name in names})
    return path


@pytest.mark.parametrize(
    ("names", "expected"),  # by speaker: the counts of utterances, phones and words
    [
        (["Utterance", "notes"], {"": (1, 0, 0)}),
        (["Ann", "Bob"], {"Ann": (1, 0, 0), "Bob": (1, 0, 0)}),
        (["words"], {"": (1, 0, 0)}),
        (["notes", "word", "phone"], {"": (0, 1, 1)}),
        (["Ann - words", "Ann - phones", "Bob - sentences"], {"Ann": (0, 1, 1), "Bob": (1, 0, 0)}),
    ],
)
def test_tier_names_give_speakers_and_roles(tmp_path, names, expected):
    speakers = read_speaker_labels(write_grid(tmp_path, names))
    actual = {
        name: (len(utterances), sum(item.phone == "M" for item in phones), len(words))
        for name, (utterances, (phones, words)) in speakers.items()
    }
    assert actual == expected


def test_ambiguous_tiers_are_rejected(tmp_path):
    with pytest.raises(InputError, match=r"a\.TextGrid: the tiers 'text' and 'sentence'"):
        read_speaker_labels(write_grid(tmp_path, ["text", "sentence"]))
    with pytest.raises(InputError, match="2 interval tiers"):
        read_alignment(write_grid(tmp_path, ["Ann - phones", "Bob - phones"]))


def test_words_are_matched_to_phones_of_another_accent():
    names = ["SIL", "SH", "IY", "IH", "Z", "TH", "IH", "N", "AH", "DH", "AH", "N", "AY", "AH", "M"]
    phones = [Segment(index, index + 1, name) for index, name in enumerate(names)]
    expected = [
        (1, 3, "she"),
        (3, 5, "is"),
        (5, 9, "thinner"),
        (9, 12, "than"),
        (12, 13, "i"),
        (13, 15, "am"),
    ]
    assert match_words(phones, "She is thinner than I am.") == [Word(*item) for item in expected]
    assert match_words(phones, "Bright sunlight glows.") == match_words(phones, "你好") == []
