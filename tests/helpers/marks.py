import pytest


def briefly_and_at_length(name, brief, long):
    """Parametrises a test with the `brief` values under `make test`, and the `long` ones under `make test-fuzz`."""
    return pytest.mark.parametrize(name, [*brief, *(pytest.param(each, marks=pytest.mark.fuzz) for each in long)])
