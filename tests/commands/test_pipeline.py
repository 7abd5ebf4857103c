"""A folder with model_index.json is one thing."""

import json
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import tensordoc
from tensordoc.documents.overview.overview import Overview
from tensordoc.knowledge.pipelines import product_of

from helpers.builders import table_rows, write_layout
from helpers.geometry import crossed_text
from helpers.torch_files import write_sparse_torch

UNET = {
    "conv_in.weight": (32, 4, 3, 3),
    "time_embedding.linear_1.weight": (128, 32),
    "down_blocks.0.attentions.0.transformer_blocks.0.attn2.to_k.weight": (32, 16),
    "up_blocks.0.resnets.0.conv1.weight": (32, 32, 3, 3),
}
PARTS = {
    "unet": (UNET, {"_class_name": "UNet2DConditionModel", "cross_attention_dim": 16, "out_channels": 4}),
    "vae": ({"decoder.conv_in.weight": (32, 4, 3, 3)}, {"_class_name": "AutoencoderKL", "latent_channels": 4}),
    "text_encoder": ({"text_model.embeddings.token_embedding.weight": (100, 16)}, {"hidden_size": 16}),
}
PARAMETERS = 1152 + 4096 + 512 + 9216 + 1152 + 1600
TO_DENOISER = {("Prompt", "text_encoder/"), ("text_encoder/", "unet/")}
FROM_DENOISER = {("unet/", "vae/"), ("vae/", "Images")}
NOISE = {("Noise", "unet/")}


def save(folder, class_name="StableDiffusionPipeline", **changes):
    index = {"_class_name": class_name, "_name_or_path": "/home/jo/base", "safety_checker": [None, None]}
    index |= {"scheduler": ["diffusers", "DDIMScheduler"], "tokenizer": ["transformers", "CLIPTokenizer"]}
    for name in {**PARTS, **changes}:
        shapes, config = PARTS.get(name, ({"w": (8,)}, {}))
        write_layout(folder / name / "model.safetensors", shapes, config=config | changes.get(name, {}))
        index[name] = ["diffusers", "Model"]
    (folder / "model_index.json").write_text(json.dumps(index))
    return folder


def pipeline_in(folder):
    return Overview(list(map(tensordoc.describe, tensordoc.read_all(folder)))).pipeline


@pytest.fixture
def pipe(tmp_path):
    return save(tmp_path / "moss")


@pytest.mark.parametrize("output", ["--markdown", "--html", "--text"])
def test_the_overview_says_what_it_makes_adds_it_up_and_draws_it(pipe, run, output):
    status, out, _ = run(pipe, output)
    out = " ".join(out.split())
    opening = "This pipeline generates images, guided by a prompt. It has 17.7K parameters in 3 parts"
    assert status == 0 and out.index(opening) < out.index("Noise") < out.index("This model")
    assert not any(text in out for text in ("3 Models", "copies of one another", "/home/jo", str(pipe.parent)))


def test_json_keeps_a_line_for_each_part(pipe, run):
    lines = list(map(json.loads, run(pipe, "--json").out.splitlines()))
    assert (len(lines), sum(line["totals"]["parameters"] for line in lines)) == (3, PARAMETERS)


def test_both_ways_to_a_picture_give_the_pipelines(pipe, run, tmp_path):
    svg = run(pipe, "--svg").out
    assert {"moss", "Text encoder", "Denoiser", "VAE"} <= set(ElementTree.fromstring(svg).itertext())
    assert run(pipe, "-o", tmp_path / "m.md", "--diagram", tmp_path / "m.svg").status == 0
    assert (tmp_path / "m.svg").read_text("utf-8") == svg
    assert (tmp_path / "m.md").read_text("utf-8").count("](m.svg)") == 1


@pytest.mark.parametrize(
    ("changes", "arrows", "doubt"),
    [
        ({}, TO_DENOISER | FROM_DENOISER, ""),
        ({"image_encoder": {}}, TO_DENOISER | FROM_DENOISER, ""),
        (
            {"controlnet": {}},
            {*TO_DENOISER, *FROM_DENOISER, ("Guide", "controlnet/"), ("controlnet/", "unet/")},
            "",
        ),
        ({"text_encoder": {"hidden_size": 24}}, FROM_DENOISER, "of width 16, but is given 24"),
        ({"unet": {"cross_attention_dim": None}}, FROM_DENOISER, "no input for text"),
        ({"vae": {"latent_channels": 16}}, TO_DENOISER, "of 16 channels, but the denoiser gives 4"),
        ({"prior": {}}, {("unet/", "vae/")}, "The place of prior is not known"),
    ],
)
def test_only_what_the_index_and_the_parts_support_is_connected(tmp_path, changes, arrows, doubt):
    diagram = pipeline_in(save(tmp_path, **changes)).diagram
    ends = {tuple((node.details or [node.title])[0] for node in edge[:2]) for edge in diagram.graph.edges}
    assert ends == arrows | NOISE and doubt in diagram.caption
    assert not crossed_text(diagram.canvas()) and not crossed_text(diagram.canvas(most_columns=1))


def test_without_a_denoiser_nothing_is_connected(pipe):
    write_layout(pipe / "unet/model.safetensors", {"w": (8,)}, config={})
    assert pipeline_in(pipe).diagram.graph.edges == []


def test_variants_and_other_files_are_not_counted(pipe, run):
    write_layout(pipe / "unet/model.fp16.safetensors", UNET)
    write_layout(pipe / "all-in-one.safetensors", UNET)
    assert pipeline_in(pipe).totals.parameters == PARAMETERS
    uncounted = [row[0] for row in table_rows(run(pipe).out) if "not counted" in row]
    assert uncounted == ["all-in-one.safetensors", "unet/model.fp16.safetensors"]


def test_a_part_in_another_format_is_read_too(pipe):
    (pipe / "vae/model.safetensors").unlink()
    write_sparse_torch(pipe / "vae/diffusion_pytorch_model.bin", PARTS["vae"][0])
    totals = pipeline_in(pipe).totals
    assert (totals.parameters, totals.partial) == (PARAMETERS, False)


def test_a_budget_is_for_the_sum_and_a_missing_part_never_fits(tmp_path, run):
    save(tmp_path)
    for name in ("unet", "vae"):
        write_layout(tmp_path / name / "model.safetensors", PARTS[name][0] | {"w": (2**20,)})
    assert "of weights do not fit in 3.00 MiB" in run(tmp_path, "--budget", "3MB").out.partition("| File")[0]
    (tmp_path / "text_encoder/model.safetensors").unlink()
    opening = run(tmp_path, "--budget", "1GB").out.partition("| File")[0]
    assert all(text in opening for text in ("at least", "of which no weights were read", "is unknown"))
    assert "at least" in run(tmp_path, "--svg").out


@pytest.mark.parametrize("text", ['{"unet": ', "[]", '{"unet": 3, "vae": ["a"], "../x": ["a", "b"]}'])
def test_a_bad_index_is_one_warning(pipe, run, text):
    (pipe / "model_index.json").write_text(text)
    status, out, err = run(pipe)
    assert (status, out.startswith("# 3 Models"), err.count("model_index.json was not used")) == (0, True, 1)


def test_two_pipelines_are_not_added_up(tmp_path, run):
    assert run(save(tmp_path / "a").parent).out.startswith("# a\n")
    assert run(tmp_path / "a", save(tmp_path / "b")).out.startswith("# 6 Models")


@pytest.mark.parametrize(
    ("class_name", "product"),
    [
        ("QwenImagePipeline", "images"),
        ("OnnxStableDiffusionPipeline", "images"),
        ("AnimateDiffPipeline", "video"),
        ("WanImageToVideoPipeline", "video"),
        ("AudioLDM2Pipeline", "audio"),
        ("MarigoldDepthPipeline", "depth maps"),
        ("FluxPriorReduxPipeline", "embeddings for another pipeline"),
        *((name, "") for name in ("WanderPipeline", "ImageTo3DPipeline", "VideoCaptionPipeline")),
    ],
)
def test_the_class_tells_what_a_pipeline_makes(class_name, product):
    assert product_of(class_name) == product


def test_an_unknown_class_stays_text_and_promises_nothing(tmp_path, run):
    html = run(save(tmp_path, "<b>Mine"), "--html").out
    assert "<b>Mine" not in html and "&lt;b&gt;Mine" in html and "pipeline generates" not in html


def test_a_box_leads_to_its_parts_report(pipe, run, tmp_path, new_page):
    run(pipe, "-o", tmp_path / "m.html")
    page = new_page({"width": 375, "height": 700})
    page.goto((tmp_path / "m.html").as_uri())
    page.locator("#pipeline svg:visible a", has_text="VAE").click()
    expect(page.locator("#m3-top")).to_be_in_viewport()
    expect(page.locator("#m3-top")).to_contain_text("vae")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
