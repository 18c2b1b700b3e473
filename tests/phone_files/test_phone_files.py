import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from praatio import textgrid

from artzoo.core.errors import InputError
from artzoo.core.phones import PHONES, Alignment, Segment, Word
from artzoo.phone_files import read_phones, write_textgrid

EXPECTED_PHONES = [Segment(0, 0.25, "SIL"), Segment(0.25, 0.5, "B"), Segment(0.5, 1, "IY")]
SHORT_TEXTGRID = (
    'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n1\n<exists>\n2\n'
    '"TextTier"\n"notes"\n0\n1\n1\n0.5\n"a ""quoted""\n5 words"\n'
    '"IntervalTier"\n"phones"\n0\n1\n3\n0\n0.25\n""\n0.25\n0.5\n"B"\n0.5\n1\n"IY1"\n'
)
FILES = {
    "short.TextGrid": SHORT_TEXTGRID,
    "fave.textgrid": SHORT_TEXTGRID.replace('"phones"', '"Ann - phone"').replace('0.25\n""', '0.25\n"sp"'),
    "maus.TextGrid": SHORT_TEXTGRID.replace('"phones"', '"MAU"').replace("IY1", "i:").replace('"B"', '"b"'),
    "seconds.lab": "0 0.25 sil\n\n0.25 0.5 b\n0,5\t1\tiy\n",
    "esps.lab": "signal a\nnfields 1\n#\n 0.25 125 #\n 0.5 125 B\n 1.0 125 IY\n",
    "htk.lab": "0 2500000 sil -12.5\n2500000 5000000 b -3.0 bee\n5000000 10000000 iy\n",
    "timit.PHN": "0 4000 h#\n4000 7000 bcl\n7000 8000 b\n8000 16000 iy\n",
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("labels")


@pytest.fixture
def label_directory(shared_data):
    return shared_data / "devices" / "labels"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_all_formats_parse_to_same_phones(directory, name, encoding):
    (directory / name).write_text(FILES[name], encoding=encoding, newline="\r\n")
    assert read_phones(directory / name) == EXPECTED_PHONES


@pytest.mark.parametrize("name", ["mary.TextGrid", "mary_longfile.TextGrid"])
def test_real_ipa(label_directory, name):
    with pytest.warns(match="œ"):
        phones = read_phones(label_directory / name)
    assert len(phones) == 16
    assert phones[1] == (pytest.approx(0.315420, abs=1e-6), pytest.approx(0.385268, abs=1e-6), "M")


def test_real_arpabet_with_invalid_label(label_directory):
    with pytest.warns(match="PT"):
        phones = read_phones(label_directory / "bobby_phones.TextGrid")
    assert " ".join(phone for _, _, phone in phones) == "SIL B AA B IY R IH P T DH AH L EH JH ER SIL"
    assert phones[0].start == pytest.approx(0.012472, abs=1e-6)


def test_multiple_phone_tiers_require_tier(label_directory):
    path = label_directory / "mfa_test_phones_speaker1_speaker2_yes.TextGrid"
    with pytest.raises(InputError, match="Speaker2 - phones"):
        read_phones(path)
    phones = read_phones(path, tier="speaker1 - phones")
    assert len(phones) == 21
    assert phones[0] == (0, pytest.approx(0.082253, abs=1e-6), "AE")


def test_real_esps(label_directory):
    with pytest.raises(InputError, match="phone_set"):
        read_phones(label_directory / "msajc003.lab")
    phones = read_phones(label_directory / "msajc003.lab", "sampa")
    assert phones[0] == (0, 0.187498, "SIL")
    assert phones[-1][1:] == (2.604489, "L")
    assert phones[6] == (0.566994, 0.674237, "T")  # with its release


def test_real_mocha_matches_its_converted_copy(shared_data):
    phones = read_phones(shared_data / "ema/as-distributed/mocha/fsew0_001.lab", "mocha")
    converted = read_phones(shared_data / "ema/english/mocha-fsew0/fsew0_001.TextGrid")
    assert [p for p in phones if p.phone != "SIL"] == [p for p in converted if p.phone != "SIL"]


@given(st.lists(st.tuples(st.floats(1e-5, 5), st.sampled_from(PHONES)), min_size=1, max_size=20))
def test_round_trip(directory, durations):
    phones = []
    for seconds, phone in durations:
        start = phones[-1].end if phones else 0
        phones.append(Segment(start, round(start + seconds, 5), phone))
    write_textgrid(directory / "trip.TextGrid", phones)
    assert read_phones(directory / "trip.TextGrid") == phones


def test_alignment_writes_word_tier(directory):
    write_textgrid(directory / "words.TextGrid", Alignment(EXPECTED_PHONES, [Word(0.25, 1, 'a "bee"')]))
    grid = textgrid.openTextgrid(str(directory / "words.TextGrid"), includeEmptyIntervals=False)
    assert [tuple(entry) for entry in grid.getTier("words").entries] == [(0.25, 1, 'a "bee"')]
    assert read_phones(directory / "words.TextGrid") == EXPECTED_PHONES


def test_truncated_textgrid_raises(directory):
    for size in range(len(SHORT_TEXTGRID) - 1):
        (directory / "truncated.TextGrid").write_text(SHORT_TEXTGRID[:size])
        with pytest.raises(InputError, match="truncated.TextGrid"):
            read_phones(directory / "truncated.TextGrid")


@pytest.mark.filterwarnings("ignore:.*is read as")
@settings(max_examples=300)
@given(st.sampled_from(list(FILES)), st.floats(0, 1), st.binary(max_size=3) | st.from_regex(rb"[-9e]{1,12}"))
def test_corrupted_file_yields_valid_phones_or_input_error(directory, name, fraction, replacement):
    data = FILES[name].encode()
    index = int(fraction * len(data))
    (directory / name).write_bytes(data[:index] + replacement + data[index + 1 :])
    with contextlib.suppress(InputError):
        phones = read_phones(directory / name)
        times = [time for phone in phones for time in phone[:2]]
        assert times == sorted(times)
        assert 0 <= times[0] < times[-1] <= 24 * 3600
        assert {phone for _, _, phone in phones} <= set(PHONES)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.lab", "this was easy for us", "transcript without times"),
        ("a.lab", "", "empty"),
        ("a.lab", "0 4000 sil\n4000 8000 b", "under 10 ms"),
        ("a.lab", "0 0.5 b\n0.2 0.9 iy", "0.2 to 0.9"),
        ("a.lab", "0 1e999 b", "24 hours"),
        ("a.lab", "0 0.5 dh\n0.5 0.9 @", "'@' at 0.500 s"),
        ("a.TextGrid", SHORT_TEXTGRID.replace("\n3\n", "\n999999999\n"), "truncated"),
        ("a.TextGrid", SHORT_TEXTGRID.replace("\n3\n", "\n2\n"), "more labels"),
        ("a.TextGrid", SHORT_TEXTGRID.replace("phones", "segs"), "'segs'"),
        ("a.TextGrid", "ooBinaryFile", "Save as text file"),
        ("a.csv", "", r"\.lab and \.phn"),
    ],
)
def test_invalid_file_error_names_path(directory, name, text, message):
    (directory / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_phones(directory / name)
