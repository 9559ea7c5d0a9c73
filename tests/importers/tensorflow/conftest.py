import pytest


@pytest.fixture(scope="session")
def tf():
    """Imported on use: it takes seconds, and CI does not install it."""
    return pytest.importorskip("tensorflow")


@pytest.fixture(scope="session")
def keras(tf):
    return pytest.importorskip("keras")


@pytest.fixture(scope="session")
def tf_keras(tf):
    return pytest.importorskip("tf_keras")
