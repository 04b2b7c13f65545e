import shutil

import pytest

from feature_repo import open_service
from tests.support.market import run_market


@pytest.fixture(scope="session")
def first_run(tmp_path_factory):
    return run_market(tmp_path_factory.mktemp("market"))


@pytest.fixture(scope="session")
def built(first_run):
    """A workspace with one live release. Do not change it."""
    return first_run.release.parent.parent


@pytest.fixture
def workspace(built, tmp_path):
    return shutil.copytree(built, tmp_path / "workspace", symlinks=True)


@pytest.fixture(scope="session")
def service(built):
    return open_service(built)
