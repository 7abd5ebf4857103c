from setuptools import Distribution
from setuptools.config.pyprojecttoml import apply_configuration

from helpers.builders import ROOT


def test_the_build_finds_every_package(monkeypatch):
    monkeypatch.chdir(ROOT)
    distribution = apply_configuration(Distribution(), ROOT / "pyproject.toml")
    distribution.set_defaults()
    found = {".".join(file.parent.relative_to(ROOT).parts) for file in (ROOT / "tensordoc").rglob("__init__.py")}
    assert set(distribution.packages) >= found | {"tensordoc.templates"}
