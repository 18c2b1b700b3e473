from functools import cache

import numpy as np
import pytest
from support.clips import DEMO_TEXT, load_demo_speech

from artzoo.align import align
from artzoo.align.transcripts import resolve_timed_phones
from artzoo.core.errors import InputError
from artzoo.core.phones import Segment
from artzoo.phone_files import write_textgrid

SPEECH = load_demo_speech()
SECONDS = len(SPEECH) / 16_000


@cache
def get_demo_phones():
    return align(SPEECH, DEMO_TEXT).phones


def shift_phones(seconds):
    return [Segment(start + seconds, end + seconds, name) for start, end, name in get_demo_phones()]


@pytest.mark.parametrize("pause", [[], [Segment(SECONDS, 3 * SECONDS, "SIL")]])
def test_labels_for_part_of_the_speech_are_rejected(tmp_path, pause):
    write_textgrid(path := tmp_path / "a.TextGrid", get_demo_phones() + pause)
    with pytest.raises(InputError, match=r"a.TextGrid: no phones cover the speech from [45]\.\d+ to 13"):
        resolve_timed_phones(np.tile(SPEECH, 3), 16_000, None, path)


@pytest.mark.parametrize("labelled", [(1, 2), (0, 2)])
def test_unlabelled_start_or_middle_is_rejected(labelled):
    phones = [segment for index in labelled for segment in shift_phones(index * SECONDS)]
    with pytest.raises(InputError, match="no phones cover"):
        resolve_timed_phones(np.tile(SPEECH, 3), 16_000, None, phones)


@pytest.mark.parametrize(
    "prefix",
    [
        pytest.param(np.zeros(48_000), id="silence"),
        pytest.param(np.random.default_rng(0).normal(0, 0.1, 48_000), id="noise"),
        pytest.param(0.5 * np.sin(2 * np.pi * 440 * np.arange(48_000) / 16_000), id="beep"),
        pytest.param(0.03 * SPEECH[:48_000], id="background speech"),
    ],
)
def test_non_speech_needs_no_labels(prefix):
    phones = shift_phones(3)
    assert resolve_timed_phones(np.r_[prefix, SPEECH], 16_000, None, phones) == (phones, 760)
