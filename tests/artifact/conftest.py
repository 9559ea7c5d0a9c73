import pytest

from tests.support.devices import emulator
from tests.support.toy import build_toy


@pytest.fixture(scope="session")
def shared_toy(tmp_path_factory):
    return build_toy(tmp_path_factory.mktemp("shared") / 'a café; "$x" #1\\' / "out")


@pytest.fixture(scope="session")
def static_toys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("static")
    one = build_toy(folder / "one", name="one", emit="static", profiling=True)
    two = build_toy(folder / "two", seed=1, name="two", emit="static", weights_mode="file", target="scalar")
    return one, two


@pytest.fixture(scope="session")
def xu4_toy(tmp_path_factory):
    emulator("odroid-xu4")
    folder = tmp_path_factory.mktemp("xu4") / "a café, $x"
    return build_toy(folder, target="odroid-xu4", weights_mode="file", profiling=True)
