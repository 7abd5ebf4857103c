import re

from helpers.builders import ROOT


def test_the_wheel_lists_every_package():
    listed = set(
        re.findall(r'^    "(tensordoc[\w.]*)",$', (ROOT / "pyproject.toml").read_text("utf-8"), re.MULTILINE)
    )
    found = {".".join(file.parent.relative_to(ROOT).parts) for file in (ROOT / "tensordoc").rglob("__init__.py")}
    assert listed == found | {"tensordoc.templates"}
