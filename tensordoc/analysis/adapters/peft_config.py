"""A PEFT config, and the rank and alpha that it gives each module."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from tensordoc import wording
from tensordoc.embedded_json import as_object
from tensordoc.knowledge.algorithms import ALGORITHMS
from tensordoc.knowledge.wrappers import PEFT_PREFIX

MOST_EXPRESSIONS = 200  # in one table of patterns. Each is tried on every module; plain names have no limit.
_LONGEST_EXPRESSION, _LONGEST_PATH = 500, 200
_HIGHEST_RANK = 2**32  # No real one comes near, and a damaged one must not overflow a float.
_UNDERSTOOD = {"", *(name for row in ALGORITHMS for name in row.declared_as.split())}
_PLAIN_NAME = r"(\^?)((?:\w|\\?\.)+)\$?"
# A repeated group, or so many repeats or options that backtracking could run for hours.
_RISKY = r"[*+?|}][^()]*\)+[*+{]|(?:[*+{][^*+{]*){5}|(?:\?[^?]*){12}|(?:\|[^()]*\)[^|]*){10}"


class Patterns:
    """In alpha_pattern or rank_pattern, the first key that matches the end of a module's path gives its value."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        self._values = list(table.values())
        self._plain: dict[str, int] = {}  # positions; a name that must be the whole path begins with ^
        self._expressions: dict[int, re.Pattern[str]] = {}
        self._first_refused = len(table)
        for position, key in enumerate(table):
            if plain := re.fullmatch(_PLAIN_NAME, key):
                self._plain.setdefault(plain[1] + plain[2].replace("\\", ""), position)
            elif len(self._expressions) < MOST_EXPRESSIONS and (expression := _compiled(key)):
                self._expressions[position] = expression
            else:
                self._first_refused = position
                break

    @property
    def is_complete(self) -> bool:
        return self._first_refused == len(self._values)

    def value(self, path: str, default: Any) -> Any:
        """Returns None where a key that was not run might have matched."""
        if not self._values:
            return default
        if len(path) > _LONGEST_PATH:
            return None
        first = min(self._plain.get(ending, self._first_refused) for ending in _endings(path))
        for position, expression in self._expressions.items():
            if position < first and expression.match(path):
                return self._values[position]
        if first < self._first_refused:
            return self._values[first]
        return default if self.is_complete else None


def _endings(path: str) -> Iterator[str]:
    yield f"^{path}"
    while path:
        yield path
        path = path.partition(".")[2]


def _compiled(key: str) -> re.Pattern[str] | None:
    """Returns None where the key, which comes from the file, is broken or might never finish."""
    if len(key) > _LONGEST_EXPRESSION or re.search(_RISKY, key):
        return None
    try:
        return re.compile(rf"(?:.*\.)?(?:{key})$")
    except (re.error, RecursionError, OverflowError):
        return None


class PeftConfig:
    def __init__(self, values: Mapping[str, Any], prefix: str = PEFT_PREFIX) -> None:
        self.values = values
        self._prefix = prefix  # what the tensors' names have before the paths that the config knows
        self.alphas = Patterns(as_object(values.get("alpha_pattern")))
        self._ranks = Patterns(as_object(values.get("rank_pattern")))
        # The parameters that are adapted directly, by how their module's path ends.
        self._parameters: dict[str, list[str]] = defaultdict(list)
        targets = values.get("target_parameters")
        for target in targets if isinstance(targets, list) else ():
            holder, _, parameter = str(target).rpartition(".")
            self._parameters[holder or "experts"].append(parameter)

    @property
    def other_method(self) -> str | None:
        """Returns the config's peft_type, unless that is a method whose tensors are understood."""
        declared = self.values.get("peft_type")
        is_other = isinstance(declared, str) and declared.upper() not in _UNDERSTOOD
        return wording.shorten(str(declared), 40) if is_other else None

    @property
    def model_type(self) -> str | None:
        """Returns the type of the base model in transformers. PEFT records it only where no task was given."""
        library = as_object(self.values.get("auto_mapping")).get("parent_library")
        found = re.match(r"transformers\.models\.(\w{1,40})\.", str(library))
        return found[1] if found else None

    def copied_block(self, number: int) -> int:
        """Returns the base's block that this one copies.

        A layer_replication of [[0, 3], [1, 4]] gives 0 1 2 1 2 3.
        """
        ranges, position = self.values.get("layer_replication"), number
        for each in ranges if isinstance(ranges, list) else ():
            if not isinstance(each, list) or [type(bound) for bound in each] != [int, int]:
                break
            start, end = each
            if position < end - start:
                return int(start + position)
            position -= max(end - start, 0)
        return number

    def alpha(self, module_name: str, default: Any) -> Any:
        return self.alphas.value(self._path(module_name), default)

    def rank(self, module_name: str) -> int | None:
        rank = self._ranks.value(self._path(module_name), self.values.get("r"))
        return rank if type(rank) is int and 0 < rank < _HIGHEST_RANK else None

    def _path(self, module_name: str) -> str:
        """Returns the path that the config's patterns are matched against."""
        return self.parameter(module_name) or module_name.removeprefix(self._prefix)

    def parameter(self, module_name: str) -> str | None:
        """Returns the path of the parameter that a module adapts directly, as on fused experts."""
        if not self._parameters:
            return None
        holder = module_name.removeprefix(self._prefix).replace(".base_layer", "")
        names = {name for ending in _endings(holder[-_LONGEST_PATH:]) for name in self._parameters.get(ending, ())}
        # Each parameter wraps the module once more, in the module's order, so the down projection is outermost.
        outermost_first = sorted(names, key=lambda name: ("down" in name or name == "w2", name), reverse=True)
        depth = module_name.count(".base_layer")
        return f"{holder}.{outermost_first[depth]}" if depth < len(names) else None
