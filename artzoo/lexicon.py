"""Grapheme-to-phoneme conversion: CMUdict lookup, with pronunciation by analogy for unlisted words."""

import re
from collections import Counter, defaultdict
from functools import cache, cached_property, lru_cache
from pathlib import Path

import pocketsphinx

from artzoo.core.errors import InputError
from artzoo.core.phones import SILENCE, VOWELS
from artzoo.text import split_clauses

MAX_WORD_LENGTH = 60
MAX_NGRAM_LENGTH = 9
MAX_NGRAM_EXAMPLES = 12

# The units that each letter can map to, besides the empty one. A unit is one phone, or two joined by `_`.
_VOWELS = " ".join(sorted(VOWELS))
_LETTER_PHONES = {
    letter: frozenset(units.split())
    for letter, units in {
        **{"a": f"{_VOWELS} Y_AH", "e": f"{_VOWELS} Y Y_UW", "i": f"{_VOWELS} Y AY_AH"},
        **{"o": f"{_VOWELS} W W_AH", "u": f"{_VOWELS} W Y_UW Y_AH Y_UH Y_ER AH_W UW_W"},
        **{"y": f"{_VOWELS} Y", "b": "B", "c": "K S CH SH T_S", "d": "D T JH", "f": "F V"},
        **{"g": "G JH ZH K F", "h": "HH", "j": "JH Y HH ZH", "k": "K", "l": "L AH_L Y", "m": "M AH_M M_AH"},
        **{"n": "N NG AH_N N_Y", "p": "P F", "q": "K", "r": "R ER", "s": "S Z SH ZH IH_Z", "v": "V F"},
        **{"t": "T TH DH SH CH", "w": "W V F", "x": "K_S G_Z Z K_SH", "z": "Z S ZH T_S", "'": "AH IH"},
    }.items()
}
_BOUNDARY = "#"
_SIBILANTS = ("S", "Z", "SH", "ZH", "CH", "JH")
_VOICELESS = ("P", "T", "K", "F", "TH")


@lru_cache(maxsize=50_000)
def _align_letters(word: str, pronunciation: str) -> tuple[str, ...] | None:
    """Return one unit for each letter of `word`, or None if no alignment exists."""
    phones = pronunciation.split()
    # The first path found for each phone offset. It favours earlier letters, so digraphs align consistently.
    paths: dict[int, tuple[str, ...]] = {0: ()}
    for letter in word:
        extended: dict[int, tuple[str, ...]] = {}
        for offset, units in paths.items():
            for count in (1, 0, 2):
                unit = "_".join(phones[offset : offset + count])
                if offset + count <= len(phones) and (not count or unit in _LETTER_PHONES[letter]):
                    extended.setdefault(offset + count, (*units, unit))
        paths = extended
    return paths.get(len(phones))


class Lexicon:
    """Maps words, as normalised by `artzoo.text`, to space-separated phones."""

    def __init__(self, entries: dict[str, str]) -> None:
        self.entries = entries

    def get_phones(self, word: str) -> list[str]:
        if word in self.entries:
            return self.entries[word].split()
        if len(word) > MAX_WORD_LENGTH:
            raise InputError(f"{word[:20]!r}... has {len(word)} letters; the limit is {MAX_WORD_LENGTH}.")
        if word.endswith("'s") or (word.endswith("s") and len(word) > 4 and word[:-1] in self.entries):
            stem = self.get_phones(word[:-1].rstrip("'"))
            suffix = ["IH", "Z"] if stem[-1] in _SIBILANTS else ["S" if stem[-1] in _VOICELESS else "Z"]
            return stem + suffix
        predicted = [] if self._is_initialism(word) else self._predict_by_analogy(word)
        letters = filter(str.isalpha, word)
        return predicted or [phone for letter in letters for phone in self.get_phones(letter + ".")]

    @cached_property
    def _headwords(self) -> str:
        """All headwords concatenated; substring search is fast enough without an index."""
        return _BOUNDARY + _BOUNDARY.join(filter(re.compile("[a-z']+").fullmatch, self.entries)) + _BOUNDARY

    def _is_initialism(self, word: str) -> bool:
        if "." in word or not re.search("[aeiouy]", word):
            return True
        affixes = _BOUNDARY + word, word + _BOUNDARY
        return len(word) <= 3 and not all(affix in self._headwords for affix in affixes)

    def _find_examples(self, ngram: str) -> list[tuple[str, ...]]:
        """Return the units of `ngram` in an evenly spaced sample of the words that contain it."""
        positions = [match.start() for match in re.finditer(re.escape(ngram), self._headwords)]
        examples = []
        for position in positions[:: len(positions) // MAX_NGRAM_EXAMPLES + 1]:
            boundary = self._headwords.rfind(_BOUNDARY, 0, position + 1)
            word = self._headwords[boundary + 1 : self._headwords.find(_BOUNDARY, boundary + 1)]
            if units := _align_letters(word, self.entries[word]):
                examples.append(("", *units, "")[position - boundary : position - boundary + len(ngram)])
        return examples

    def _count_votes(self, letters: str) -> list[dict[tuple[str, str], float]]:
        """Return a distribution over unit bigrams for each letter bigram. Longer n-grams have more weight."""
        votes: list[dict[tuple[str, str], float]] = [defaultdict(float) for _ in letters[1:]]
        for start in range(len(letters) - 1):
            for size in range(2, min(MAX_NGRAM_LENGTH, len(letters) - start) + 1):
                examples = self._find_examples(letters[start : start + size])
                if not examples:
                    break
                for units, count in Counter(examples).items():
                    weight = 2**size * count / (len(examples) + 1)
                    for i in range(size - 1):
                        context = (i + 1) * (size - 1 - i)
                        votes[start + i][units[i], units[i + 1]] += weight * context
        return [{pair: vote / sum(pairs.values()) for pair, vote in pairs.items()} for pairs in votes]

    def _predict_by_analogy(self, word: str) -> list[str]:
        """Viterbi search for the most probable unit sequence."""
        best: dict[str, tuple[float, tuple[str, ...]]] = {"": (1.0, ())}
        letters = _BOUNDARY + word + _BOUNDARY
        for letter, pairs in zip(letters[1:], self._count_votes(letters), strict=True):
            best = {
                unit: max(
                    (score * (pairs.get((last, unit), 0) + 1e-4), (*path, unit))
                    for last, (score, path) in best.items()
                )
                for unit in {second for _, second in pairs} or _LETTER_PHONES.get(letter, {""})
            }
        return " ".join(max(best.values())[1]).replace("_", " ").split()


@cache
def load_lexicon() -> Lexicon:
    """Load pocketsphinx's copy of CMUdict. Pronunciation variants have the keys `word(2)`, `word(3)`."""
    lines = Path(pocketsphinx.get_model_path("en-us/cmudict-en-us.dict")).read_text("utf-8").splitlines()
    return Lexicon(dict(line.split(" ", 1) for line in lines))


def pronounce(text: str) -> list[str]:
    """Return the ARPAbet phones of English `text`, with `SIL` at both ends and at punctuation pauses."""
    get_phones, phones = cache(load_lexicon().get_phones), [SILENCE]
    for clause in split_clauses(text):
        phones += [phone for word in clause for phone in get_phones(word)] + [SILENCE]
    return phones
