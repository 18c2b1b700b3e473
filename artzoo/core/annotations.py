"""Removal of the parts of a transcript that are not spoken: speaker labels, tags and timestamps."""

import re

_EVENTS = (
    r"laugh\w*|chuckl\w+|giggl\w+|cough\w*|sigh(?:s|ing)?|sniff\w*|sneez\w+|breath\w*|(?:in|ex)hal\w+|"
    r"clears? throat|pauses?|silence|noise|music|applause|cross ?talk|inaudible|unintelligible|unclear"
)
_EVENT = rf"(?:[a-z]+ )?(?:{_EVENTS})(?: [\w:.]+)?"
_TAG = re.compile(
    r"\[[^\[\]\n]{0,200}\]|\{[^{}\n]{0,200}\}|\(\([^()\n]{0,200}\)\)|<[^<>\s]{1,200}>"
    rf"|\({_EVENT}\)|<{_EVENT}>|\*{_EVENT}\*"  # other text in these delimiters is spoken
    r"|\((?:\.{1,3}|\d{1,2}\.\d|\d{1,2}(?::\d\d){2})\)"  # a pause length or a timestamp
    r"|(?<!\S)\d{1,2}:\d\d:\d\d(?:[.,]\d{1,3})?(?!\S)",
    re.IGNORECASE,
)
# Up to three words and a colon, at the start of a line or sentence. Groups: line prefix, label, next character.
_LABEL = re.compile(
    r"(?:^([ \t\ufeff>*-]{0,20})|(?<=[.!?])[ \t]{1,20})"
    r"((?:(?i:dr|mrs?|ms|prof|[a-z])\. )?[^\W\d_][\w'’-]{0,30}(?: [\w#(][\w'’)-]{0,30}){0,2})"
    r" ?:(?!\d\d\b)(?=\s*(\S?))",
    re.MULTILINE,
)
_ROLE = re.compile(
    r"(?:speaker|spk|interviewe[re]|participant|respondent|subject|experimenter|examiner|investigator|"
    r"researcher|therapist|clinician|patient|child|moderator|narrator)[ _#-]*(?:\d+|[a-z])?|[a-z]{1,3}\d+",
    re.IGNORECASE,
)
_SPOKEN_HEADINGS = frozenset(
    {"note", "warning", "caution", "attention", "remember", "listen", "look", "example", "first", "second"}
    | {"chapter", "part", "step", "rule", "lesson", "moral", "said", "says", "asked", "wanted"}
)


def _is_speaker_label(match: re.Match[str], is_upper_case_text: bool) -> bool:
    line_prefix, label, next_character = match.groups()
    if _ROLE.fullmatch(label):
        return True
    words = label.split()
    if not _SPOKEN_HEADINGS.isdisjoint(label.lower().split()) or any(word[0].islower() for word in words):
        return False
    if label.isupper() and not is_upper_case_text:
        return True
    is_short = len(words) == 1 or not is_upper_case_text
    return line_prefix is not None and is_short and not next_character.islower()


def remove_annotations(text: str) -> str:
    """Replace tags such as `[laughs]` and `<unk>`, and speaker labels such as `INTERVIEWER:`, with a space."""
    text = _TAG.sub(" ", text)
    is_upper_case_text = text.isupper()
    return _LABEL.sub(lambda match: " " if _is_speaker_label(match, is_upper_case_text) else match[0], text)
