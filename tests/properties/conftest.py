from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, configuration, settings
from hypothesis.internal.conjecture import providers

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate, Phase.shrink],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def same_examples_in_any_order(monkeypatch, tmp_path_factory):
    """Hypothesis draws on the constants of whichever modules are loaded, and so on the tests that ran before."""
    monkeypatch.setattr(providers, "_get_local_constants", providers.Constants)
    configuration.set_hypothesis_home_dir(tmp_path_factory.getbasetemp() / "hypothesis")


@pytest.fixture
def new_folder(tmp_path):
    """A test's examples share its tmp_path, so each asks for a folder. All have one name, which may be a title."""
    numbers = count()

    def make():
        folder = tmp_path / str(next(numbers)) / "otter"
        folder.mkdir(parents=True)
        return folder

    return make
