"""Readers for corpora of measured or model-labelled EMA with audio."""

from collections.abc import Sequence

from artzoo.core.filesystem import PathLike
from artzoo.corpora.discovery import SensorOptions, list_entries
from artzoo.corpora.utterance import Recording, Utterance

__all__ = ["Recording", "Utterance", "read_corpus"]


def read_corpus(
    source: PathLike, sensors: SensorOptions = None, speakers: Sequence[str] = (), pattern: str | None = None
) -> list[Utterance]:
    """List the utterances of a corpus without loading them. Excluded files are logged as warnings.

    Args:
        source: A directory, one trajectory file, or "spire" to download that corpus.
        sensors: A YAML sensor configuration, or a mapping with the same keys. Overrides any sensors.yaml.
        speakers: Speakers to select; all if empty.
        pattern: A regular expression that extracts `Utterance.sentence` from the file stem.

    Returns:
        The utterances, sorted by speaker and name.
    """
    return [entry.to_utterance() for entry in list_entries(source, sensors, speakers, pattern)]
