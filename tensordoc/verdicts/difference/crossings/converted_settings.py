"""A config against the metadata of its conversion to GGUF, setting by setting."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.identity.figures import FIGURE_ERRORS
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.knowledge.converters.converter import BUILT_IN, SETTINGS, WINDOW, Converter, Written, model_blocks
from tensordoc.knowledge.steps import Figures
from tensordoc.knowledge.value_types import as_count
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.gguf_values import read_array
from tensordoc.reading.stored import Array
from tensordoc.verdicts.difference.changes import MetadataChange

_SINGLE_PRECISION, _OF_A_FORMULA = 1e-6, 1e-4  # relative errors
_Compared = tuple[list[MetadataChange], list[str]]  # the changes from the config, and what could not be compared


def rules_of(converter: Converter | None) -> dict[str, Written | None]:
    return {**SETTINGS, **(converter.settings if converter else {})}


def metadata_of(checkpoint: Checkpoint) -> dict[str, Any]:
    """Returns a GGUF model's settings, by what follows the architecture's name in their keys."""
    prefix = f"{checkpoint.text('general.architecture')}."
    return {
        key.removeprefix(prefix): read_array(value) if isinstance(value, Array) else value
        for key, value in checkpoint.values.items()
        if key.startswith(prefix)
    }


def in_effect(key: str, rule: Written, metadata: Figures) -> Any:
    """Returns the value that llama.cpp works with, or None if the key is absent and has no default."""
    value = metadata[key] if key in metadata else _value_of(rule.default, metadata)
    if isinstance(value, list) and len(value) == metadata.get("block_count"):
        value = value[: _worked_out(model_blocks, metadata)]  # The rest are for drafting.
    if (meaning := rule.meaning) and value is not None:
        return _worked_out(lambda own: meaning(value, own), metadata)
    return value


def compare_settings(converter: Converter, figures: Figures, result: Analysis) -> _Compared:
    metadata, rules = metadata_of(result.checkpoint), rules_of(converter)
    prefix = f"{result.settings.architecture}."
    changes, unknown = [], [prefix + key for key in metadata if key not in rules]
    for key, rule in rules.items():
        if rule is None:
            continue
        expected, found = _expected(rule, figures), in_effect(key, rule, metadata)
        if expected is None:
            is_default = key not in metadata or agree(found, in_effect(key, rule, _without(key, metadata)))
            unknown += [] if is_default or rule.is_inert else [prefix + key]
        elif not (agree(expected, found) or (rule.is_inert and key not in metadata)):
            after = None if found is None else _shown(found)
            remark = "" if key in metadata or found is None else "it is absent, and that is llama.cpp's default"
            changes.append(MetadataChange(prefix + key, _shown(expected), after, remark, is_inert=rule.is_inert))
    # A default that llama.cpp works out from a wrong setting is wrong too, and says nothing more.
    follow = {
        prefix + key for key, rule in rules.items() if rule and callable(rule.default) and key not in metadata
    }
    own = [change for change in changes if change.key not in follow]
    return own if any(not change.is_inert for change in own) else changes, unknown


def compare_built_in(converter: Converter, figures: Figures, source: Analysis) -> Iterator[MetadataChange]:
    for name, rule in {**BUILT_IN, **converter.built_in}.items():
        taken = _value_of(rule, figures)
        if name in figures and taken is not None and not agree(figures[name], taken):
            remark = "that is built into llama.cpp, and no file can change it"
            yield MetadataChange(
                f"config.json:{source.design.stated.spelling(name)}", _shown(figures[name]), _shown(taken), remark
            )


def ignored_window(converter: Converter, figures: Figures) -> int | None:
    """Returns a window that an input can outgrow, and that llama.cpp does not keep to."""
    rule = converter.settings.get(WINDOW)
    longest = as_count(figures.get("context_length")) or math.inf
    windows = [each for each in figures["blocks.window"] if 0 < each < longest]
    return min(windows) if windows and (rule is None or rule.is_inert) else None


def compare_listed(key: str, expected: Sequence[float], values: Mapping[str, Any]) -> Iterator[MetadataChange]:
    """Such a key holds a tensor of each block."""
    found = values.get(key)
    found = read_array(found) if isinstance(found, Array) else found
    if not agree(expected, found):
        after = None if found is None else _shown(found)
        yield MetadataChange(key, _shown(expected), after, "the converter makes it from tensors")


def compare_made_tensors(
    converter: Converter, figures: Figures, result: Analysis, read: Callable[[Tensor], list[float] | None]
) -> _Compared:
    """Such a tensor holds a setting, such as the scaling of each rotary frequency."""
    tensors = {tensor.name: tensor for tensor in result.checkpoint.tensors}
    changes, unknown = [], []
    for name, make in converter.made.items():
        try:
            expected = make(figures)
        except FIGURE_ERRORS:
            unknown.append(name)
            continue
        found = read(tensors[name]) if name in tensors else None
        if name in tensors and found is None:
            unknown.append(name)
        elif (expected or found) and not agree(expected, found, _OF_A_FORMULA):
            before, after = (None if values is None else _shown(values) for values in (expected, found))
            changes.append(MetadataChange(name, before, after, "the converter makes it from the config"))
    return changes, unknown


def agree(first: Any, second: Any, error: float = _SINGLE_PRECISION) -> bool:
    """One number agrees with a list that has it for every layer."""
    lists = [each for each in (first, second) if isinstance(each, list)]
    if lists:
        firsts, seconds = (each if isinstance(each, list) else [each] * len(lists[0]) for each in (first, second))
        return len(firsts) == len(seconds) and all(
            agree(*both, error) for both in zip(firsts, seconds, strict=True)
        )
    if isinstance(first, float | int) and isinstance(second, float | int):
        is_exact = isinstance(first, int) and isinstance(second, int)
        return first == second or (
            not is_exact and abs(first) < 1e300 and math.isclose(first, second, rel_tol=error)
        )
    return bool(first == second)


def _expected(rule: Written, figures: Figures) -> Any:
    if callable(rule.source):
        return _worked_out(rule.source, figures)
    return next((figures[name] for name in rule.source.split() if name in figures), None)


def _value_of(rule: Any, figures: Figures) -> Any:
    return _worked_out(rule, figures) if callable(rule) else rule


def _worked_out(function: Callable[[Figures], Any], figures: Figures) -> Any:
    try:
        return function(figures)
    except FIGURE_ERRORS:
        return None


def _without(key: str, metadata: Figures) -> Figures:
    return {other: value for other, value in metadata.items() if other != key}


def _shown(value: Any) -> str:
    if isinstance(value, Sequence) and not isinstance(value, str):
        return wording.shorten(f"[{', '.join(map(_shown, value[:20]))}]", 60)
    text = (
        f"{value:.7g}"
        if isinstance(value, float)
        else str(value).lower()
        if isinstance(value, bool)
        else str(value)
    )
    return wording.shorten(str(redact_value("", text)), 60)
