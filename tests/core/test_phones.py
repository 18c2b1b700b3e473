import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from artzoo.core.errors import InputError
from artzoo.core.phones import PHONES, Segment, encode_frame_phones, encode_phones, get_phone_span


def make_segments(labels):
    return [Segment(i, i + 1, label) for i, label in enumerate(labels.split())]


def test_phone_ids_are_stable():
    assert PHONES[0] == "SIL"
    assert len(set(PHONES)) == 40
    assert list(PHONES[1:]) == sorted(PHONES[1:])
    assert encode_phones(["sil", "aa1", "Zh", "sp"]).tolist() == [0, 1, 39, 0]


def test_unknown_phone_error_names_the_phone():
    with pytest.raises(InputError, match="'QX'"):
        encode_phones(["AA", "QX"])


@given(st.lists(st.tuples(st.integers(1, 30), st.integers(0, 39)), max_size=30))
def test_boundary_frame_is_assigned_to_the_next_phone(runs):
    ends = np.cumsum([frames for frames, _ in runs])
    segments = [
        Segment((end - n) / 100, end / 100, PHONES[i]) for end, (n, i) in zip(ends, runs, strict=True)
    ]
    expected = [index for frames, index in runs for _ in range(frames)] + [0, 0]
    assert encode_frame_phones(segments, len(expected)).tolist() == expected
    assert encode_frame_phones(segments, 2).tolist() == expected[:2]


def test_phone_span_excludes_edge_silence():
    assert get_phone_span(make_segments("SIL B SIL IY SIL SIL")) == (1, 4)
    with pytest.raises(InputError, match="phones"):
        get_phone_span(make_segments("SIL"))
