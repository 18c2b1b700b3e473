import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

ROOT = Path(__file__).resolve().parents[1]


@pytest.hookimpl(tryfirst=True)  # before -m deselects
def pytest_collection_modifyitems(items):
    for item in items:
        if "shared_data" in item.fixturenames:
            item.add_marker(pytest.mark.external_data)


@pytest.fixture(scope="session")
def shared_data():
    """Third-party recordings in ../shared/data. If they are absent, tests skip, or fail in CI."""
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{directory} is missing")
    return directory


@pytest.fixture(scope="session", autouse=True)
def isolate_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ARTZOO_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
