"""Mappings from other phone sets to ARPAbet. Symbols are ambiguous across sets, so a set is never inferred."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator

from artzoo.core.errors import InputError, format_suggestion
from artzoo.core.phones import PHONES, SILENCE, Segment

PAUSE_LABELS = ("", "sil", "sp", "spn", "pau", "h#", "#", "<p:>", "<p>", "<sil>", "<usb>", "<nib>")
_COMMON_CONSONANTS = {letter: letter.upper() for letter in "bdfgklmnprstvwz"} | {"h": "HH"}
_ARPABET = {phone.lower(): phone for phone in PHONES}

# Markers for labels that are merged into an adjacent segment.
_MERGE_PREVIOUS, _MERGE_NEXT = "<", ">"


def _parse_symbol_table(rows: str) -> dict[str, str]:
    """Parse semicolon-separated rows of an ARPAbet phone followed by its symbols."""
    return {symbol: row.split()[0] for row in rows.split(";") for symbol in row.split()[1:]}


_SAMPA = _COMMON_CONSONANTS | _parse_symbol_table(
    "IY i i:; IH I I@; EH E e E@ e@; AE a {; AA A A: Q; AO O O: o^; UH U U@; UW u u:; AH V @;"
    "ER @@ @: 3 3: 3` @`; EY eI; AY aI; OY OI; AW aU; OW @U oU; CH tS; JH dZ; SH S; ZH Z; TH T; DH D;"
    "NG N; Y j; L lw l! l=; M m! m=; N n! n=; R r\\; D 4; T ?; HH h\\"
)
PHONE_SETS = {
    # FAVE's marks for breath, cough, laughter, lip smack and noise.
    "arpabet": _ARPABET | _parse_symbol_table("SIL br cg lg ls ns"),
    "ipa": _COMMON_CONSONANTS
    | _parse_symbol_table(
        "IY i; IH ɪ ɨ ᵻ ɪə; EY e ej eɪ; EH ɛ ɛə eə; AE æ a; AA ɑ ɒ; AO ɔ; OW o ow oʊ əw əʊ; UH ʊ ʊə; UW u ʉ;"
        "AH ə ʌ ɐ; ER ɚ ɝ ɜ ə˞ ɜ˞; AY aj aɪ; AW aw aʊ; OY ɔj ɔɪ; CH tʃ ʧ; JH dʒ ʤ; SH ʃ; ZH ʒ; TH θ; DH ð;"
        "NG ŋ; N ɲ ɾ̃; M ɱ; R ɹ ɻ; L ɫ ʎ; Y j; HH ç ɦ; K c; G ɡ ɟ; D ɾ; T ʔ; W ʍ"
    ),
    "mocha": _COMMON_CONSONANTS
    | _parse_symbol_table(
        "IY ii iy; IH i i@; EH e eir; AE a; AA aa o; AO oo; UH u; UW uu; AH uh @; ER @@; EY ei; AY ai; OY oi;"
        "AW ow; OW ou; CH ch; JH jh; SH sh; ZH zh; TH th; DH dh; NG ng; Y y; SIL breath"
    ),
    "mngu0": _SAMPA,
    "sampa": _SAMPA
    | {"H": _MERGE_PREVIOUS, "dH": "D", "db": "B"},  # EMU's labels for releases and joined stops
    "timit": _ARPABET
    | _parse_symbol_table(
        "AH ax ax-h; IH ix; ER axr; UW ux; L el; M em; N en nx; NG eng; HH hv; D dx dcl; SIL epi;"
        f"B bcl; G gcl; P pcl; T tcl; K kcl; {_MERGE_NEXT} q"
    ),
}
_CASE_INSENSITIVE_SETS = ("arpabet", "mocha", "timit")
_RELEASES = {"bcl": "b", "dcl": "d jh", "gcl": "g", "pcl": "p", "tcl": "t ch", "kcl": "k"}
_ROUNDED_FRONT_VOWELS = {"œ": "ɛ", "ø": "e"}
_IPA_DIACRITICS = re.compile("[ˈˌːˑʰʲʷ\u0300-\u036f]")


def validate_phone_set(phone_set: str) -> str:
    if phone_set.lower() not in PHONE_SETS:
        raise InputError(
            f"Unknown phone_set {phone_set!r}.{format_suggestion(phone_set, PHONE_SETS)} "
            f"Valid values: {', '.join(PHONE_SETS)}."
        )
    return phone_set.lower()


def _map_label(label: str, phone_set: str) -> str | None:
    table = PHONE_SETS[phone_set]
    label = unicodedata.normalize("NFC", label.strip())
    if label.lower() in PAUSE_LABELS:
        return SILENCE
    if phone_set in _CASE_INSENSITIVE_SETS:
        return table.get(re.sub("(?<=[a-z])[012]$", "", label.lower()))
    if phone_set == "ipa":
        return table.get(label) or table.get(_IPA_DIACRITICS.sub("", unicodedata.normalize("NFD", label)))
    return table.get(label) or table.get(label.lstrip("\"'%"))  # stress marks


def _normalise_labels(segments: Iterable[Segment], phone_set: str) -> Iterator[Segment]:
    """Replace, with a warning, invalid labels that have one unambiguous nearest equivalent."""
    for start, end, label in segments:
        stripped, replacements = label.strip(), [label]
        if phone_set == "ipa" and stripped in _ROUNDED_FRONT_VOWELS:
            replacements = [_ROUNDED_FRONT_VOWELS[stripped]]
        elif phone_set == "arpabet" and re.fullmatch("[BDFGKLMNPRSTVZ]{2}", stripped):
            replacements = (
                [label] if _map_label(stripped, phone_set) else list(stripped)
            )  # NG and SP are valid
        if replacements != [label]:
            warnings.warn(
                f"{stripped!r} at {start:.3f} s is read as {' '.join(replacements)!r}.", stacklevel=3
            )
        times = [start, *[(start + end) / 2] * (len(replacements) - 1), end]
        yield from map(Segment, times, times[1:], replacements)


def convert_to_arpabet(segments: Iterable[Segment], phone_set: str) -> list[Segment]:
    """Map the labels of `segments` from `phone_set` to ARPAbet, merging each closure with its release."""
    phone_set = validate_phone_set(phone_set)
    converted: list[Segment] = []
    releases: list[str] = []  # of the previous label, if it is a closure
    for start, end, label in _normalise_labels(segments, phone_set):
        phone = _map_label(label, phone_set)
        if phone is None:
            raise InputError(
                f"{label[:40]!r} at {start:.3f} s is not in the phone set {phone_set!r}. Correct the label, "
                f"or set --phone-set (phone_set in read_phones) to one of: {', '.join(PHONE_SETS)}."
            )
        label = label.strip().lower()
        if converted and phone == _MERGE_PREVIOUS:
            start, _, phone = converted.pop()
        elif converted and (converted[-1].phone == _MERGE_NEXT or label in releases):
            start = converted.pop().start
        converted.append(Segment(start, end, phone))
        releases = _RELEASES.get(label, "").split()
    return [segment if segment.phone in PHONES else segment._replace(phone=SILENCE) for segment in converted]
