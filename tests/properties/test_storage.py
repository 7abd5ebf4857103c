"""How a model was wrapped, ordered and sharded changes no answer about it."""

import json
import re

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from tensordoc.knowledge.wrappers import WRAPPERS

from helpers.builders import document, write_layout
from helpers.models import MODELS

ANSWERS = (
    *("kind", "task", "labels", "summary", "architecture", "family", "quantisation", "hyperparameters", "towers"),
    *("totals", "types", "roles", "components", "adapter", "groups", "diagram", "memory"),
)
OF_A_TENSOR = ("label", "group", "role", "layer", "node", "type", "shape")
# A summary counts the shards, and ComfyUI loads only single files.
OF_FILES = r" in \d+ shards,|, and belongs in ComfyUI[^.]*| It belongs in ComfyUI[^.]*\."

in_front = st.lists(st.sampled_from([wrapper.step for wrapper in WRAPPERS]), min_size=1, max_size=5).map("".join)
# A wrapper, its depth, and the stride of the tensors that get it: 1 is every tensor.
inner_steps = st.sampled_from([wrapper.step for wrapper in WRAPPERS if not wrapper.is_outermost])
inside = st.lists(st.tuples(inner_steps, st.integers(0, 7), st.integers(1, 3)), max_size=4)


def answers(path, stored_names, leaving_out=()):
    """`stored_names` has each tensor's name in the file, by its name in the plain model."""
    report = document(path)
    found = {key: report[key] for key in ANSWERS}
    for name, stored in stored_names.items():
        found[name] = [report["tensors"][stored].get(key) for key in OF_A_TENSOR]
    findings = (*report["warnings"], *report["notes"])
    return found | {"findings": [each for each in findings if each["code"] not in leaving_out]}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param]


@pytest.fixture(scope="module")
def plain(model, tmp_path_factory):
    return answers(model.write(tmp_path_factory.mktemp("plain") / "otter"), {each: each for each in model.shapes})


def wrapped(name, position, front, inner):
    steps = name.split(".")
    for step, depth, stride in inner:
        if position % stride == 0:
            steps.insert(min(depth, len(steps) - 1), step.removesuffix("."))
    return front + ".".join(steps)


@settings(max_examples=3)
@given(front=in_front, inner=inside)
@example(front="_orig_mod.module.", inner=[])
def test_wrappers_change_no_answer(model, plain, new_folder, front, inner):
    stored = {each: wrapped(each, position, front, inner) for position, each in enumerate(model.shapes)}
    path = model.write(new_folder(), {stored[each]: shape for each, shape in model.shapes.items()})
    assert answers(path, stored, leaving_out=("wrapped_names", "data_parallel")) == plain


@settings(max_examples=2, phases=[Phase.generate])  # A shuffle has no simpler form to look for.
@given(chance=st.randoms(use_true_random=True), shards=st.sampled_from([2, 1, 3, 4]))
def test_order_and_shards_change_no_answer(model, plain, new_folder, chance, shards):
    folder = new_folder()
    names = chance.sample(list(model.shapes), len(model.shapes))
    files = {each: f"model-{at % shards + 1:05}-of-{shards:05}.safetensors" for at, each in enumerate(names)}
    for file in set(files.values()):
        write_layout(folder / file, {each: model.shapes[each] for each in names if files[each] == file})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    if model.config:
        (folder / "config.json").write_text(json.dumps(model.config))
    found = answers(folder, {each: each for each in names})
    assert found | {"summary": ""} == plain | {"summary": ""}
    assert re.sub(OF_FILES, "", found["summary"]) == re.sub(OF_FILES, "", plain["summary"])
