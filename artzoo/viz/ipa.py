"""IPA labels for ARPAbet phones, in a broad General American transcription."""

from artzoo.core.phones import PHONES, encode_phones

_ROWS = (
    "AA ɑ, AE æ, AH ʌ, AO ɔ, AW aʊ, AY aɪ, EH ɛ, ER ɝ, EY eɪ, IH ɪ, IY i, OW oʊ, OY ɔɪ, UH ʊ, UW u, "
    "CH tʃ, DH ð, G ɡ, HH h, JH dʒ, NG ŋ, R ɹ, SH ʃ, TH θ, Y j, ZH ʒ"
)
_SYMBOLS = dict(map(str.split, _ROWS.split(",")))


def convert_to_ipa(phone: str) -> str:
    """Return the IPA symbol of the ARPAbet `phone`. Stress is ignored, so schwa is written ʌ."""
    name = PHONES[encode_phones([phone])[0]]
    return _SYMBOLS.get(name, name.lower())
