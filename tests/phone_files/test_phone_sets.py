import pytest

from artzoo.core.errors import InputError
from artzoo.core.phones import PHONES, Segment
from artzoo.phone_files.phone_sets import PHONE_SETS, convert_to_arpabet


def make_segments(labels):
    return [Segment(i, i + 1, label) for i, label in enumerate(labels.split())]


@pytest.mark.parametrize(
    ("phone_set", "labels", "expected"),
    [
        ("arpabet", "ow1 uh sp NG", "OW UH SIL NG"),
        ("arpabet", "B SP T SIL", "B SIL T SIL"),
        ("mocha", "ow uh ou breath @@", "AW AH OW SIL ER"),
        ("mngu0", "S s T t N V # l!", "SH S TH T NG AH SIL L"),
        ("ipa", "tʰ ˈiː t͡ʃ ç c\u0327 n̩ d̪ aj ɹ", "T IY CH HH HH N D AY R"),
        ("sampa", '<p:> "{ tS r\\', "SIL AE CH R"),
    ],
)
def test_labels_convert_to_arpabet(phone_set, labels, expected):
    assert convert_to_arpabet(make_segments(labels), phone_set) == make_segments(expected)


@pytest.mark.parametrize("phone_set", PHONE_SETS)
def test_phone_set_covers_the_inventory(phone_set):
    assert set(PHONES[1:]) <= set(PHONE_SETS[phone_set].values())


def test_timit_nonphonemic_segments_merge_with_neighbours():
    assert convert_to_arpabet(make_segments("h# dcl jh q ix kcl tcl t q"), "timit") == [
        *((0, 1, "SIL"), (1, 3, "JH"), (3, 5, "IH"), (5, 6, "K"), (6, 8, "T"), (8, 9, "SIL"))
    ]


def test_unknown_phone_set_error_suggests_closest_name():
    with pytest.raises(InputError, match="Did you mean 'mngu0'"):
        convert_to_arpabet([], "mnguo")
