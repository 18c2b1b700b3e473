"""English text normalisation: expands numerals, abbreviations and symbols to spoken words."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import reduce

from artzoo.core.annotations import remove_annotations
from artzoo.core.errors import InputError

MAX_CHARACTERS = 1_000_000

Clause = list[str]
Sentence = list[Clause]
_Rule = tuple[str, Callable[..., str]]

_UNDER_TWENTY = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven"),
    *("twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
_TENS = ("", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_SCALES = {10**12: "trillion", 10**9: "billion", 10**6: "million", 1000: "thousand", 100: "hundred"}
_ORDINALS = {
    **{"one": "first", "two": "second", "three": "third", "five": "fifth"},
    **{"eight": "eighth", "nine": "ninth", "twelve": "twelfth"},
}
_CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "€": ("euro", "euros", "cent", "cents"),
    "¥": ("yen", "yen", "sen", "sen"),
}
_MONEY_SCALES = {"k": "thousand", "m": "million", "bn": "billion"} | {s: s for s in _SCALES.values()}
_UNITS = {
    **{"mm": "millimeter", "cm": "centimeter", "km": "kilometer", "kg": "kilogram", "mg": "milligram"},
    **{"ml": "milliliter", "ms": "millisecond", "lb": "pound", "lbs": "pound", "oz": "ounce"},
    **{"min": "minute", "db": "decibel", "°": "degree"},
}
# A full stop after one of these never ends the sentence.
_TITLES = {
    **{"mr": "mister", "mrs": "missus", "ms": "miz", "dr": "doctor", "prof": "professor", "mt": "mount"},
    **{"capt": "captain", "lt": "lieutenant", "sgt": "sergeant", "vs": "versus", "approx": "approximately"},
    **{"e.g": "for example", "i.e": "that is"},
}
_ABBREVIATIONS = {
    **{"etc": "et cetera", "jr": "junior", "sr": "senior", "st": "street", "rd": "road", "ltd": "limited"},
    **{"blvd": "boulevard", "dept": "department", "hz": "hertz", "khz": "kilo hertz", "ft": "feet"},
    "mph": "miles per hour",
}
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september", "october"),
    *("november", "december"),
)
_SYMBOLS = {"&": "and", "%": "percent", "+": "plus", "=": "equals", "@": "at", "×": "times"}
_TRANSLITERATION = str.maketrans(
    dict.fromkeys("‘’‛ʼʻ´`′", "'")
    | dict.fromkeys("‐‑−", "-")
    | {"½": " 1/2 ", "¼": " 1/4 ", "¾": " 3/4 ", "™": " ", "ß": "ss", "ı": "i", "ð": "th", "Ð": "Th"}
    | {"æ": "ae", "Æ": "Ae", "œ": "oe", "Œ": "Oe", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L"}
    | {"đ": "d", "Đ": "D", "þ": "th", "Þ": "Th"}
)


def _spell_cardinal(number: int) -> str:
    if number < 20:
        return _UNDER_TWENTY[number]
    scale = next((scale for scale in _SCALES if number >= scale), 10)
    count, remainder = divmod(number, scale)
    prefix = _TENS[count] if scale == 10 else f"{_spell_cardinal(count)} {_SCALES[scale]}"
    return f"{prefix} {_spell_cardinal(remainder)}" if remainder else prefix


def _spell_digits(digits: str) -> str:
    return " ".join(_UNDER_TWENTY[int(digit)] for digit in digits)


def _spell_number(numeral: str) -> str:
    integer, _, decimals = numeral.replace(",", "").partition(".")
    is_digit_string = not integer or integer.startswith("0") or len(integer) > 15
    spelled = _spell_digits(integer) if is_digit_string else _spell_cardinal(int(integer))
    return f"{spelled} point {_spell_digits(decimals)}" if decimals else spelled


def _spell_ordinal(numeral: str) -> str:
    prefix, _, last = _spell_number(numeral).rpartition(" ")
    return f"{prefix} {_ORDINALS.get(last) or re.sub('y$', 'ie', last) + 'th'}"


def _spell_two_digits(number: int, zero_text: str) -> str:
    return zero_text if number == 0 else "oh " * (number < 10) + _spell_cardinal(number)


def _spell_year(numeral: str) -> str:
    if re.fullmatch(r"1[1-9]\d\d|20[1-9]\d", numeral):
        return f"{_spell_cardinal(int(numeral[:2]))} {_spell_two_digits(int(numeral[2:]), 'hundred')}"
    return _spell_number(numeral)


def _spell_currency(sign: str, amount: str, scale: str | None) -> str:
    unit, units, cent, cents = _CURRENCIES[sign]
    integer, _, decimals = amount.partition(".")
    if scale or len(decimals) not in (0, 2):
        return f"{_spell_number(amount)} {_MONEY_SCALES[scale.lower()] if scale else ''} {units}"
    major = f"{_spell_number(integer)} {unit if integer == '1' else units}"
    if not decimals.strip("0"):
        return major
    minor = f"{_spell_cardinal(int(decimals))} {cent if decimals == '01' else cents}"
    return f"{major} {minor}" if integer.strip("0") else minor


def _spell_time(hour: str, minutes: str | None, meridiem: str | None) -> str:
    zero_text, suffix = ("", f" {meridiem.lower()}.m.") if meridiem else ("o'clock", "")
    return f"{_spell_cardinal(int(hour))} {_spell_two_digits(int(minutes or 0), zero_text)}{suffix}"


def _spell_fraction(numerator: str, denominator: str) -> str:
    part = {"2": "half", "4": "quarter"}.get(denominator) or _spell_ordinal(denominator)
    if numerator >= denominator:
        return f"{numerator} {denominator}"
    return f"{_spell_number(numerator)} {part}{'' if numerator == '1' else 's'}"


def _spell_date(month: str, day: str) -> str:
    return f"{next(name for name in _MONTHS if name.startswith(month.lower()))} {_spell_ordinal(day)}"


def _join_pattern(options: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(options, key=len, reverse=True)))


_NUMBER = r"(?<!\d)(?:\d{1,3}(?:,\d{3}){1,4}(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+"
_MONTH = _join_pattern({name[:size].title() for name in _MONTHS for size in (3, None)} | {"Sept"})
_ABBREVIATION_PERIOD = r"(?:\.(?= ?[a-z0-9,;]))?"  # not sentence-final

# Applied in order. Each function takes its pattern's groups, and returns the replacement.
_RULES: tuple[_Rule, ...] = (
    (r"\b(?:St|ST)\b\.?(?= [A-Z])", lambda: "saint"),
    (r"(?:\b[Nn]o\.|#) ?(?=\d)", lambda: "number"),
    (r"(?<![\w.,)%])-(?=\.?\d)", lambda: "minus"),
    (r"(?<=\d)–(?=\d)", lambda: "to"),
    (rf"(?i)([$£€¥]) ?({_NUMBER})(?: ?({_join_pattern(_MONEY_SCALES)})\b)?", _spell_currency),
    (rf"({_NUMBER}) ?([$£€¥])", lambda amount, sign: _spell_currency(sign, amount, None)),
    (rf"(?i)\b(1[0-2]|0?[1-9])(?:[:.]([0-5]\d))? ?([ap])\.?m\b(?-i:{_ABBREVIATION_PERIOD})", _spell_time),
    (r"\b([01]?\d|2[0-4]):([0-5]\d)\b()", _spell_time),
    (rf"\b({_MONTH})\.? ([12]\d|3[01]|[1-9])(?:st|nd|rd|th)?\b(?![.,]\d)", _spell_date),
    (r"(?<=\d) 1/2\b", lambda: "and a half"),
    (r"(?<![\d/⁄])(\d)[/⁄](\d)(?![\d/⁄])", _spell_fraction),
    (r"° ?([CF])\b", lambda scale: "° " + {"C": "celsius", "F": "fahrenheit"}[scale]),
    (
        rf"(?i)({_NUMBER}) ?({_join_pattern(_UNITS)})(?![a-z])",
        lambda amount, unit: f"{_spell_number(amount)} {_UNITS[unit.lower()]}{'' if amount == '1' else 's'}",
    ),
    (rf"(?i)({_NUMBER})(?:st|nd|rd|th)\b", _spell_ordinal),
    (r"\b(\d{1,3}0)'?s\b", lambda decade: re.sub("y$", "ie", _spell_year(decade)) + "s"),
    (
        rf"({_NUMBER})( ?%)?",
        lambda amount, sign: _spell_number(amount) + sign if sign else _spell_year(amount),
    ),
    (rf"(?i)(?<![\w'.])({_join_pattern(_TITLES)})\b(?!')\.?", lambda key: _TITLES[key.lower()]),
    (
        rf"(?<![\w'.])(?i:({_join_pattern(_ABBREVIATIONS)}))\b(?!'){_ABBREVIATION_PERIOD}",
        lambda key: _ABBREVIATIONS[key.lower()],
    ),
    (r"\.(com|org|net|edu|gov)\b", lambda domain: f"dot {domain}"),
    (r"(?<![\w'.])([A-HJ-Z])\.(?= [A-Z])", lambda initial: initial),
    (f"({_join_pattern(_SYMBOLS)})", lambda symbol: _SYMBOLS[symbol]),
)
_TOKEN = re.compile(
    r"(?P<letters>(?:[a-z]\.)+[a-z]\b(?!')\.?)|(?P<word>[a-z]+(?:'[a-z]+)*)"
    r"|(?P<stop>[.!?]|\n ?\n)|(?P<pause>[,;:()\[\]—–―]|--| - )"
)


class NoWordsError(InputError):
    """The text contains nothing to pronounce."""


def _normalise_unicode(text: str) -> str:
    """Remove accents, ligatures, format characters and repeated spaces."""
    decomposed = unicodedata.normalize("NFKD", text.translate(_TRANSLITERATION)).translate(_TRANSLITERATION)
    stripped = "".join(char for char in decomposed if unicodedata.category(char) not in ("Mn", "Cf"))
    if non_latin := re.search(r"[^\W\x00-\x7f]{1,20}|\ufffd", stripped):
        raise InputError(
            f"text must be English in Latin script, but contains {non_latin[0]!r}. "
            "Transliterate it, or pass phones instead of text."
        )
    return re.sub(r"[^\S\n]+", " ", stripped)


def _apply_rule(text: str, rule: _Rule) -> str:
    return re.sub(rule[0], lambda match: f" {rule[1](*match.groups())} ", text)


def split_sentences(text: str) -> list[Sentence]:
    """Return sentences as lists of clauses of lower-case words. An initialism is one word, such as `u.s.`."""
    if not isinstance(text, str):
        raise InputError(f"text must be a string, got {type(text).__name__}.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"text has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.")
    expanded = reduce(_apply_rule, _RULES, _normalise_unicode(remove_annotations(text)))
    sentences: list[Sentence] = [[[]]]
    for token in _TOKEN.finditer(expanded.lower()):
        if token.lastgroup == "stop":
            sentences.append([[]])
        elif token.lastgroup == "pause":
            sentences[-1].append([])
        else:
            sentences[-1][-1].append(token[0].rstrip(".") + "." if token.lastgroup == "letters" else token[0])
    sentences = [[clause for clause in sentence if clause] for sentence in sentences if any(sentence)]
    if not sentences:
        raise NoWordsError(f"text has no words: {text[:40]!r}.")
    return sentences


def split_clauses(text: str) -> list[Clause]:
    """Return the word sequences between punctuation pauses."""
    return [clause for sentence in split_sentences(text) for clause in sentence]


def words(text: str) -> list[str]:
    """Return the lower-case spoken words of English `text`, with numerals and abbreviations expanded."""
    return [word for clause in split_clauses(text) for word in clause]


def _split_evenly(clause: Clause, max_words: int) -> list[Clause]:
    part_count = -(-len(clause) // max_words)
    return [
        clause[len(clause) * i // part_count : len(clause) * (i + 1) // part_count] for i in range(part_count)
    ]


def split_text(text: str, max_words: int) -> list[str]:
    """Split `text` into chunks of at most `max_words` spoken words, with commas for internal pauses.

    Each sentence starts a chunk. Long sentences are split between clauses, and long clauses evenly.
    """
    if max_words < 1:
        raise InputError(f"max_words must be at least 1, got {max_words}.")
    chunks: list[list[Clause]] = []
    for sentence in split_sentences(text):
        capacity = 0
        for part in (part for clause in sentence for part in _split_evenly(clause, max_words)):
            if len(part) > capacity:
                chunks.append([])
                capacity = max_words
            chunks[-1].append(part)
            capacity -= len(part)
    return [", ".join(" ".join(clause) for clause in chunk) for chunk in chunks]
