"""One module per format. Each has `SUFFIXES` and `match_file(path, index) -> CorpusEntry | None`."""

from artzoo.corpora.readers import (
    carstens,
    est_track,
    hprc,
    mngu0,
    mocha,
    mview,
    ndi,
    plain,
    spire,
    usc_timit,
)

# In matching order: a corpus precedes the device format that it uses.
FORMATS = (spire, mocha, mngu0, hprc, usc_timit, carstens, ndi, est_track, mview, plain)
