import hashlib

import numpy as np

from artzoo.core.hashing import compute_hash


def test_path_is_hashed_by_contents_in_the_stored_format(tmp_path):
    (tmp_path / "a").write_bytes(b"abc")
    expected = hashlib.sha256(f"['{hashlib.sha256(b'abc').hexdigest()}', 1]".encode()).hexdigest()
    assert compute_hash(tmp_path / "a", 1) == expected


def test_every_array_element_is_hashed():
    assert compute_hash(np.zeros(5000)) != compute_hash(np.eye(1, 5000, 2500)[0])
