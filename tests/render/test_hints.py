import inspect

import pytest

import tensordoc
from tensordoc.render import hints


@pytest.mark.parametrize(
    ("message", "in_python"),
    [
        ("Add --values to read them.", "Add `values=True` to read them."),
        ("A report with --stats FINDS all.", "A report with `stats=True` FINDS all."),
        ("Add --imatrix FILE to judge it.", "Add `imatrix=FILE` to judge it."),
        ("Read them (--values).", "Read them (`values=True`)."),
        ("Add --base.", "Add `base=...`."),
        ("Leave out --cache-type.", "Leave out `cache_type=...`."),
        ("--detail full lists every tensor.", '`detail="full"` lists every tensor.'),
        ("--json has it whole.", "`to_dict()` has it whole."),
        ("Run `tensordoc diff a b --values` now.", None),
        ("It fits with --n-cpu-moe 3.", None),
        ("It is in a--values, --values.weight and --values_2.", None),
    ],
)
def test_our_flags_become_what_python_calls_them(message, in_python):
    assert hints.for_python(message) == (in_python or message)


def test_hints_know_every_option_of_the_api_and_no_other():
    functions = (tensordoc.describe, tensordoc.diff, tensordoc.list_models)
    parameters = [each for function in functions for each in inspect.signature(function).parameters.values()]
    defaults = {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}
    switches = {name for name, default in defaults.items() if default is False}
    assert set(hints.SWITCHES) == switches
    assert set(hints.WITH_VALUES) == set(defaults) - switches - {"redact", "inputs", "workers"}
