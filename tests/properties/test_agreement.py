"""The summary, the components and the diagram agree with the task."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensordoc
from tensordoc.documents.report.report import page_of
from tensordoc.knowledge.heads import WRITING_TASKS

from helpers.builders import document
from helpers.models import MODELS

# They remove noise, or adapt a model that does.
DENOISERS = ("unet", "two-stream-denoiser", "pipeline", "kohya lora", "diffusers lora", "comfyui lora", "loha")
CLASSIFYING = ("classifies", "score")


def endings(report):
    """The titles of the boxes that feed no other."""
    diagram = report["diagram"] or {"nodes": [], "edges": []}
    feeding = {edge["from"] for edge in diagram["edges"]}
    return {node["title"] for node in diagram["nodes"] if node["id"] not in feeding}


def has_denoiser(report):
    return any("denoiser" in component["name"].lower() for component in report["components"])


def assert_agreement(path):
    described = tensordoc.describe(path)
    report, denoises = described.to_dict(), page_of(described).analysis.denoises
    purpose = report["summary"].partition(". ")[0]
    assert has_denoiser(report) == denoises
    if report["kind"] == "model" and "IP-Adapter" not in report["summary"]:
        assert ("a diffusion" in report["summary"]) == denoises
    if not denoises and report["diagram"]:
        assert {"Denoiser", "Noise"}.isdisjoint(node["title"] for node in report["diagram"]["nodes"])
    if report["task"] in WRITING_TASKS:
        assert not denoises
        assert "Logits" in endings(report)
    if report["task"] and endings(report) & {"Labels", "Score"}:
        assert any(word in purpose for word in CLASSIFYING), purpose
    return denoises


@pytest.mark.parametrize("name", MODELS)
def test_each_model_agrees_with_itself(tmp_path, name):
    assert assert_agreement(MODELS[name].write(tmp_path)) == (name in DENOISERS)


@settings(max_examples=40)
@given(name=st.sampled_from(list(MODELS)), has_config=st.booleans(), chance=st.randoms(use_true_random=True))
def test_so_does_one_that_lacks_its_config_or_a_layer_of_a_block(new_folder, name, has_config, chance):
    model = MODELS[name] if has_config else MODELS[name]._replace(config=None)
    lost = chance.choice([each for each in model.shapes if re.search(r"\d", each)])  # Its head stays.
    shapes = {each: shape for each, shape in model.shapes.items() if each != lost}
    assert_agreement(model.write(new_folder(), shapes))


@pytest.mark.parametrize(
    ("name", "task"), [("streaming speech", "automatic-speech-recognition"), ("focalnet", "image-classification")]
)
def test_a_time_embedding_beside_tokens_or_a_modulation_makes_no_denoiser(tmp_path, name, task):
    report = document(MODELS[name].write(tmp_path))
    assert report["task"] == task
    assert "denoiser" not in str([report[key] for key in ("summary", "components", "groups", "diagram")]).lower()


def test_a_depth_model_ends_in_a_depth_map(tmp_path):
    report = document(MODELS["depth"].write(tmp_path))
    assert (report["task"], endings(report)) == ("depth-estimation", {"Depth map"})
