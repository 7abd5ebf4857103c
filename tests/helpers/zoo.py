"""Small models of many architectures, written out in tests/zoo/models.txt with their right answers."""

import json
import math
import re
from pathlib import Path
from typing import NamedTuple

from helpers.builders import write_layout


class Specimen(NamedTuple):
    config: dict
    facts: dict
    shapes: dict
    roles: dict  # by tensor name; "buffer" for one that is no parameter

    @property
    def parameters(self):
        return sum(math.prod(shape) for name, shape in self.shapes.items() if self.roles[name] != "buffer")

    def write(self, folder, with_config=True):
        configs = {"config": self.config} if self.config and with_config else {}
        return write_layout(folder / "model.safetensors", self.shapes, **configs)


def expanded(pattern):
    """As a shell does: {a,b} and {0..3}."""
    found = re.search(r"\{([^{}]*)\}", pattern)
    if not found:
        return [pattern]
    first, dots, last = found[1].partition("..")
    choices = map(str, range(int(first), int(last) + 1)) if dots else found[1].split(",")
    return [name for choice in choices for name in expanded(pattern.replace(found[0], choice, 1))]


def _specimen(lines):
    specimen, prefix = Specimen({}, {}, {}, {}), ""
    for line in lines:
        word, _, rest = line.partition(" ")
        if word in ("config", "facts"):
            getattr(specimen, word).update(json.loads(f"{{{rest}}}"))
        elif word == "in":
            prefix = rest
        else:
            lengths, role = rest.split(" ", 1)
            for name in expanded(prefix + word):
                name = name.removesuffix("!") if name.endswith("!") else f"{name}.weight"
                specimen.shapes[name], specimen.roles[name] = tuple(map(int, lengths.split("x"))), role
    return specimen


def _read():
    text = (Path(__file__).parents[1] / "zoo/models.txt").read_text(encoding="utf-8")
    sections = [section.strip().splitlines() for section in text.split("\n== ")[1:]]
    return {name: _specimen(lines) for name, *lines in sections}


ZOO = _read()
