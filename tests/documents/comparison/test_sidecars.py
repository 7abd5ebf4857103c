"""The files beside the weights are compared by what they mean."""

import json

import pytest

import tensordoc

from helpers.builders import noise, write_safetensors

WEIGHTS = {"w": noise(4)}
END = {"content": "</s>", "special": True, "lstrip": False}
BPE = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}
NAMED = [{"name": "default", "template": "{{ a }}"}, {"name": "tool_use", "template": "{{ b }}"}]
TEXTS = [{"Sequence": {"id": "A", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": 1}}]
NO_TEMPLATE = {"type": "TemplateProcessing", "single": TEXTS[:1], "pair": TEXTS, "special_tokens": {}}
BASE = {"config.json": {"model_type": "pebble"}, "tokenizer_config.json": {"model_max_length": 8}}


def config(**settings):
    return {"config.json": {"model_type": "pebble"} | settings}


def tokenizer(model=None, **parts):
    return {"tokenizer.json": {"model": BPE | (model or {}), "added_tokens": [{"id": 3} | END]} | parts}


def tokenizer_config(**settings):
    return {"tokenizer_config.json": {"model_max_length": 8} | settings}


def generation(**settings):
    return {"generation_config.json": settings}


def jinja(text):
    return {"chat_template.jinja": text}


def pooled(mode):
    modules = [{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}]
    return {"modules.json": modules, "1_Pooling/config.json": mode}


@pytest.fixture
def folders(tmp_path):
    def write(*sides):
        for name, files in zip("ab", sides, strict=True):
            write_safetensors(tmp_path / name / "model.safetensors", WEIGHTS)
            for path, content in (BASE | files).items():
                (tmp_path / name / path).parent.mkdir(exist_ok=True)
                (tmp_path / name / path).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / "a", tmp_path / "b"

    return write


ALIKE = {
    "no post-processor": (tokenizer(post_processor=None), tokenizer(post_processor=NO_TEMPLATE)),
    "template moved": (tokenizer_config(chat_template="{{ a }}"), jinja("{{ a }}")),
    "template overridden": (tokenizer_config(chat_template="{{ old }}") | jinja("{{ a }}"), jinja("{{ a }}")),
    "dtype": (config(torch_dtype="float16"), config(dtype="float16")),
    "rope": (
        config(rope_theta=10000, rope_scaling=None),
        config(rope_parameters={"rope_theta": 10000.0, "rope_type": "default"}),
    ),
    "nested and scaled": (
        config(text_config={"rope_theta": 5, "rope_scaling": {"type": "yarn", "factor": 2}, "torch_dtype": "x"}),
        config(text_config={"rope_parameters": {"rope_theta": 5, "rope_type": "yarn", "factor": 2}, "dtype": "x"}),
    ),
    "rope by kind of layer": (
        config(rope_theta=9, rope_local_base_freq=3, rope_scaling={"rope_type": "linear"}),
        config(
            rope_parameters={
                "full_attention": {"rope_theta": 9, "rope_type": "linear"},
                "sliding_attention": {"rope_theta": 3, "rope_type": "default"},
            }
        ),
    ),
    "rope of GPT-NeoX": (
        config(rotary_emb_base=9, rotary_pct=0.25),
        config(rope_parameters={"rope_theta": 9, "partial_rotary_factor": 0.25}),
    ),
    "generation defaults": (generation(eos_token_id=[2], do_sample=False), generation(eos_token_id=2)),
    "generation from config": (config(eos_token_id=2), config(eos_token_id=2) | generation(eos_token_id=2)),
    "formatting": (
        tokenizer(),
        {"tokenizer.json": json.dumps(tokenizer()["tokenizer.json"], indent=3, sort_keys=True)},
    ),
    "merges as pairs": (tokenizer(), tokenizer({"merges": [["a", "b"]], "ignore_merges": False})),
    "metaspace": (
        tokenizer(decoder={"type": "Metaspace", "add_prefix_space": True}),
        tokenizer(decoder={"type": "Metaspace", "prepend_scheme": "always", "split": True}),
    ),
    "added tokens moved": (
        tokenizer() | tokenizer_config(added_tokens_decoder={"3": END}, eos_token=END),
        tokenizer() | tokenizer_config(eos_token="</s>"),
    ),
    "pooling": (pooled({"pooling_mode_mean_tokens": True}), pooled({"pooling_mode": "mean"})),
}
UNLIKE = [
    (jinja("{{ a }}"), jinja("{{ b }}"), "chat_template"),
    (jinja("{{ a }}"), {}, "chat_template"),
    (tokenizer_config(chat_template="{{ a }}"), jinja("{{ b }}"), "chat_template"),
    (tokenizer_config(chat_template=NAMED), jinja("{{ a }}"), "chat_template.tool_use"),
    (config(torch_dtype="float16"), config(dtype="float32"), "config.json:dtype"),
    (config(rope_theta=1), config(rope_parameters={"rope_theta": 2}), "config.json:rope_theta"),
    (config(rope_theta=1), config(rope_theta=1, rope_parameters={"rope_theta": 2}), "config.json:rope_scaling"),
    (config(), config(rope_parameters={"rope_type": "yarn"}), "config.json:rope_scaling"),
    (
        config(text_config={"rope_theta": 1}),
        config(text_config={"rope_theta": 2}),
        "config.json:text_config.rope_theta",
    ),
    (config(), config(sliding_window=None), "config.json:sliding_window"),
    (generation(temperature=0.6), generation(temperature=0.7), "generation_config.json:temperature"),
    (generation(temperature=0.6), {}, "generation_config.json:temperature"),
    (tokenizer(), tokenizer({"vocab": {"a": 1, "b": 0, "ab": 2}}), "tokenizer.json:model.vocab"),
    (tokenizer(), tokenizer({"merges": [["b", "a"]]}), "tokenizer.json:model.merges"),
    (tokenizer(), tokenizer({"ignore_merges": True}), "tokenizer.json:model.ignore_merges"),
    (tokenizer(), tokenizer(normalizer={"type": "Lowercase"}), "tokenizer.json:normalizer"),
    (tokenizer(), tokenizer(added_tokens=[{"id": 3} | END | {"lstrip": True}]), "tokenizer.json:added_tokens"),
    (
        tokenizer(),
        tokenizer() | tokenizer_config(added_tokens_decoder={"4": END}),
        "tokenizer_config.json:added_tokens_decoder",
    ),
    (pooled({"pooling_mode": "cls"}), pooled({"pooling_mode": "mean"}), "modules.json:pooling"),
    ({"modules.json": []}, {"modules.json": [{"path": "2", "type": "Normalize"}]}, "modules.json:modules"),
    (
        pooled({}),
        pooled({}) | {"config_sentence_transformers.json": {"prompts": {"query": "query: "}}},
        "modules.json:prompts",
    ),
    (tokenizer(), {"tokenizer.json": "{"}, "tokenizer.json"),
    (generation(top_k=5), {"generation_config.json": "{"}, "generation_config.json"),
]


@pytest.mark.parametrize("case", ALIKE)
def test_another_spelling_is_no_change(case, folders):
    found = tensordoc.diff(*folders(*ALIKE[case]))
    assert found.metadata == [] and found.is_same


@pytest.mark.parametrize(("before", "after", "key"), UNLIKE)
def test_another_meaning_is_a_change(before, after, key, folders, run):
    paths = folders(before, after)
    found = tensordoc.diff(*paths, values=True)
    assert [change.key for change in found.metadata] == [key]
    assert not found.is_same and f"`{key}`" in found.answer
    assert key in found.to_text() and key in found.to_html()


def test_what_only_says_what_saved_a_file_comes_last_and_alone_is_no_difference(folders):
    def saved_by(version, **more):
        return config(transformers_version=version, text_config={"_name_or_path": version}, **more)

    found = tensordoc.diff(*folders(saved_by("4"), saved_by("5")), values=True)
    assert (found.is_same, found.answer, len(found.metadata)) == (True, "The models are the same.", 2)
    found = tensordoc.diff(*folders(saved_by("4", z=1), saved_by("5", z=2)))
    assert found.metadata[0].key == "config.json:z" and len(found.metadata) == 3
    assert found.verdict == "The models differ: 1 metadata key changed."


def test_a_file_that_only_one_model_has_is_named(folders):
    notes = tensordoc.diff(*folders({}, tokenizer())).notes
    assert "Not compared, because only B has it: tokenizer.json." in [note.message for note in notes]


@pytest.mark.parametrize("odd", [3, "x", [[1], None], {"a": [1]}, {"a": 1, "b": 1}])
def test_a_tokenizer_of_any_shape_is_compared(odd, folders):
    for other in (tokenizer({"vocab": odd, "merges": odd}, added_tokens=odd), {"tokenizer.json": {"model": odd}}):
        assert not tensordoc.diff(*folders(tokenizer(), other)).is_same
        assert tensordoc.diff(*folders(other, other)).is_same


def test_a_secret_in_a_tokenizer_is_masked(folders):
    secret = "hf_" + "AbCdEfGhIjKlMnOpQrStUvWxYzAbCdEfGh"
    leaky = tokenizer({"vocab": {secret: 0}}, normalizer={"pattern": secret})
    found = tensordoc.diff(*folders(tokenizer(), leaky))
    assert len(found.metadata) == 2 and secret[:12] not in f"{found.to_dict()} {found.to_text()}"
