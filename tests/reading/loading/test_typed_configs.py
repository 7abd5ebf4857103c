import pytest

from helpers.builders import document, write_layout


@pytest.fixture
def model(tmp_path):
    return write_layout(tmp_path / "model.safetensors", {"a.weight": (2, 2)})


@pytest.mark.parametrize("name", ["config.json", "adapter_config.json", "chat_template.jinja"])
def test_a_config_is_found_in_any_letter_case(model, name):
    (model.parent / name).write_text('{"model_type": "pebble"}')
    clean = document(model)
    (model.parent / name).rename(model.parent / name.title())
    assert document(model) == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n "a": 1,\n "b": 2,\n\n}', "line 3 has a comma before the closing }. Delete"),
        ('{"a": [1,\n 2,]}', "line 2 has a comma before the closing ]. Delete"),
        ('{\n "a": 1\n "b": 2}', "line 3, column 2: expecting ',' delimiter. Correct"),
        ('{\n // mine\n "a": 1}', "line 2, column 2: JSON has no comments. Correct"),
        ('{"a": True}', "true, false and null. Correct"),
        ('{"a": "cut', "ends too soon, on line 1"),
        ("<html>", "begins with something else. Download"),
    ],
)
def test_a_mistake_in_a_config_is_named_with_its_line(model, text, cause):
    (model.parent / "config.json").write_text(text)
    [warning] = document(model)["warnings"]
    assert cause in warning["message"]
