import pytest

import tensordoc
from tensordoc.knowledge.spellings import SETTINGS

from helpers.builders import codes, document, write_gguf, write_layout
from helpers.marks import briefly_and_at_length

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 4,
    "hidden_size": 128,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 100,
    "max_position_embeddings": 512,
    "rope_theta": 10000,
    "eos_token_id": 2,
}


def report_of(tmp_path, config, shapes=None):
    return document(write_layout(tmp_path / "m", shapes or {"w": (16,)}, config=config))


@pytest.mark.parametrize("spell", [float, str, "{:.1f}".format])
def test_a_whole_number_however_it_is_written(tmp_path, spell):
    written = {key: value if key == "model_type" else spell(value) for key, value in CONFIG.items()}
    assert report_of(tmp_path, written) == report_of(tmp_path, CONFIG) | {"config": written}


def test_a_whole_float_in_gguf(tmp_path):
    settings = {"block_count": 4.0, "attention.head_count": 4, "attention.head_count_kv": 2.0}
    path = write_gguf(tmp_path / "m.gguf", {}, {f"llama.{key}": value for key, value in settings.items()})
    figures = document(path)["hyperparameters"]
    assert (figures["layers"], figures["kv_heads"]) == (4, 2)


@pytest.mark.parametrize("value", [2.5, -2, True, "two", {"a": 2}, [2, 2], [2, None, 2, 2], 1e300, float("nan")])
def test_a_value_that_cannot_be_used_gets_a_finding(tmp_path, value):
    report = report_of(tmp_path, CONFIG | {"num_key_value_heads": value})
    assert codes(report["notes"]) == ["setting_not_used", "memory_rough"]
    assert report["notes"][0]["message"].startswith("config.json's num_key_value_heads is ")
    assert report["hyperparameters"]["kv_heads"] is None


def test_the_finding_names_a_nested_key_and_a_gguf_key(tmp_path):
    nested = report_of(tmp_path, {"text_config": CONFIG, "vision_config": {"depth": 2, "hidden_size": "wide"}})
    assert 'vision_config.hidden_size is "wide"' in nested["notes"][0]["message"]
    gguf = document(write_gguf(tmp_path / "m.gguf", {}, {"llama.context_length": "8k"}))
    assert 'llama.context_length is "8k", which is not a whole number' in gguf["notes"][0]["message"]


@pytest.mark.parametrize(
    "config",
    [{"sliding_window": None}, {"sliding_window": False}, {"max_position_embeddings": -1}, {"patch_size": {}}],
)
def test_the_usual_ways_to_say_none_are_no_fault(tmp_path, config):
    assert report_of(tmp_path, CONFIG | config)["notes"] == []


def test_a_flag_written_as_a_word(tmp_path):
    config = CONFIG | {"sliding_window": 64, "use_sliding_window": "false"}
    assert report_of(tmp_path, config)["hyperparameters"]["sliding_window"] is None


@briefly_and_at_length("value", [0, "L", [3, 0]], [1, 2**39, "", [], [0], [[1]], ["x"], {}, True, 0.5])
def test_no_value_of_any_setting_breaks_a_report(tmp_path, value):
    names = {name for row in SETTINGS.values() for name in f"{row.names} {row.loose_names}".split()[:1]}
    for name in sorted(names | {"per_layer_config", "text_config", "architectures"}):
        config = CONFIG | {"sliding_window": 64, name: value}
        report = tensordoc.describe(tensordoc.read(write_layout(tmp_path / "m", {"w": (16,)}, config=config)))
        assert report.architecture_facts and report.to_dict()["hyperparameters"], name


@pytest.mark.parametrize(
    ("model_type", "padding", "context"), [("roberta", 1, 512), ("mpnet", None, 512), ("bert", 1, 514)]
)
def test_positions_before_the_padding_tokens_hold_no_token(tmp_path, model_type, padding, context):
    config = CONFIG | {"model_type": model_type, "max_position_embeddings": 514, "pad_token_id": padding}
    path = write_layout(tmp_path / "model.safetensors", {"a.weight": (2, 2)}, config=config)
    assert document(path)["hyperparameters"]["context"] == context
