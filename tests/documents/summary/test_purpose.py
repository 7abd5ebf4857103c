import re

import pytest

from tensordoc.analysis.identity.generator_parts import PARTS
from tensordoc.analysis.identity.purpose import purpose_rows

from helpers import layouts
from helpers.builders import document, ones, write_gguf, write_layout

ENCODER = {
    "embeddings.word_embeddings.weight": (90, 16),
    "embeddings.token_type_embeddings.weight": (2, 16),
    **{f"encoder.layer.{n}.attention.self.{part}.weight": (16, 16) for n in (0, 1) for part in ("query", "key")},
}
NLI = {"id2label": {"2": "entailment", "0": "contradiction", "1": "neutral"}}
ONE_SCORE = {"id2label": {"0": "LABEL_0"}}
CROSS_ENCODER = ONE_SCORE | {"sentence_transformers": {}}


def described(tmp_path, shapes, metadata=None, **configs):
    report = document(write_layout(tmp_path / "model.safetensors", shapes, metadata, **configs))
    assert 2 <= len(re.findall(r"\.(?: [A-Z]|$)", report["summary"])) <= 4
    return report


def test_every_row_is_whole():
    assert all(row.evidence and row.does and row.part in PARTS and len(row.kind) <= 14 for row in purpose_rows())


@pytest.mark.parametrize(
    ("name", "config", "task", "does"),
    [
        ("BertForSequenceClassification", NLI, "text-classification", "as contradiction, neutral or entailment."),
        ("BertForSequenceClassification", ONE_SCORE, "text-classification", "one score"),
        ("BertForSequenceClassification", CROSS_ENCODER, "text-ranking", "is a reranker"),
        (
            "BertForTokenClassification",
            {"id2label": dict(enumerate("abcdefg"))},
            "token-classification",
            "7 classes",
        ),
        ("BertForQuestionAnswering", {}, "question-answering", "finds the answer"),
        ("BertForMaskedLM", NLI, "fill-mask", "masked tokens"),
        ("BertModel", {}, "feature-extraction", "no head"),
        ("MarianMTModel", {}, "translation", "translates"),
        ("WhisperForConditionalGeneration", {}, "automatic-speech-recognition", "speech into text"),
        ("BertForSomethingNew", {}, None, "This is a text encoder"),
    ],
)
def test_the_class_tells_the_task(tmp_path, name, config, task, does):
    report = described(tmp_path, ENCODER, config={"architectures": [name], **config})
    assert report["task"] == task
    assert does in report["summary"].partition(" It ")[0]


def test_only_a_classifier_with_named_classes_has_labels(tmp_path):
    def labels(name, config):
        return described(tmp_path, ENCODER, config={"architectures": [name], **config})["labels"]

    assert labels("BertForSequenceClassification", NLI) == ["contradiction", "neutral", "entailment"]
    assert labels("BertForSequenceClassification", {"id2label": {"0": "LABEL_0", "1": "LABEL_1"}}) is None
    assert labels("BertForMaskedLM", NLI) is None


@pytest.mark.parametrize(
    ("head", "task"),
    [
        ({}, None),
        ({"qa_outputs.weight": (2, 16)}, "question-answering"),
        ({"classifier.out_proj.weight": (3, 16)}, "text-classification"),
        ({"classifier.weight": (3, 16)}, None),  # It may classify the text or each token.
    ],
)
def test_without_a_config_the_head_tells(tmp_path, head, task):
    assert described(tmp_path, ENCODER | head)["task"] == task


def test_timms_architecture_is_named(tmp_path):
    config = {"architecture": "resnet18", "num_classes": 10, "num_features": 8}
    summary = described(tmp_path, layouts.resnet(), config=config)["summary"]
    assert summary.startswith("This model classifies images into 10 classes. It is timm's resnet18")


@pytest.mark.parametrize(
    ("architecture", "metadata", "task", "does"),
    [
        ("bert", {"bert.pooling_type": 2, "bert.embedding_length": 8}, "feature-extraction", "8 numbers, with CLS"),
        ("qwen3", {"qwen3.pooling_type": 4}, "text-ranking", "is a reranker"),
        ("llama", {"general.finetune": "Instruct"}, "text-generation", "is tuned for chat"),
        ("llama", {"general.finetune": "Base", "tokenizer.chat_template": "x"}, "text-generation", "a base model"),
        ("llama", {"tokenizer.chat_template": "x"}, "text-generation", "has a template for chat"),
        ("llama", {"tokenizer.ggml.tokens": ["a"]}, "text-generation", "has no chat template"),
        ("t5encoder", {}, "feature-extraction", "models/text_encoders folder, where the ComfyUI-GGUF"),
    ],
)
def test_gguf_metadata_tells(tmp_path, architecture, metadata, task, does):
    tensors = {"token_embd.weight": ones(32, 8), "blk.0.attn_q.weight": ones(8, 8)}
    report = document(write_gguf(tmp_path / "m.gguf", tensors, metadata, architecture=architecture))
    assert report["task"] == task
    assert does in report["summary"]


def unet(inputs=4):
    shapes = {
        "time_embed.0.weight": (1280, 320),
        "input_blocks.0.0.weight": (320, inputs, 3, 3),
        "input_blocks.1.1.transformer_blocks.0.attn2.to_k.weight": (320, 768),
        "middle_block.1.transformer_blocks.0.attn2.to_k.weight": (1280, 768),
    }
    return {f"model.diffusion_model.{name}": shape for name, shape in shapes.items()}


def kernels(channels):
    return {f"{name}.weight": (*pair, 3, 3) for name, pair in channels.items()}


VAE = kernels({"encoder.conv_in": (128, 3), "decoder.conv_in": (512, 16), "decoder.mid.attn_1.q": (512, 512)})
BUNDLED_VAE = {f"first_stage_model.{name}": shape for name, shape in VAE.items()}
CLIP = {"text_model.embeddings.token_embedding.weight": (49408, 768), "text_model.final_layer_norm.weight": (768,)}
IP_ADAPTER = {"image_proj.proj.weight": (3072, 1024), "ip_adapter.1.to_k_ip.weight": (320, 768)}
RRDB = {"body.0.rdb1.conv1": (32, 64), "conv_up1": (64, 64), "conv_up2": (64, 64), "conv_last": (3, 64)}
SWIN_IR = {"conv_first": (60, 3), "conv_after_body": (60, 60)}
FIRST_ESRGAN = {
    "model.0": (64, 3),
    "model.1.sub.0.RDB1.conv1.0": (32, 64),
    "model.3": (64, 64),
    "model.5": (64, 64),
}


@pytest.mark.parametrize(
    ("shapes", "clauses"),
    [
        (unet(), ["images from a prompt.", "SD1.x", "has no text encoder or VAE", "models/diffusion_models"]),
        (unet() | BUNDLED_VAE, ["has no text encoder,", "models/checkpoints"]),
        (unet(inputs=9), ["inpainting"]),
        (unet() | {"v_pred": (0,)}, ["v-prediction"]),
        (VAE, ["latents of 16 channels", "Flux.1 and SD3", "models/vae"]),
        (CLIP, ["CLIP-L", "models/text_encoders"]),
        (IP_ADAPTER, ["an IP-Adapter for SD1.x", "an image encoder of width 1,024", "models/ipadapter"]),
        ({"emb_params": (2, 768)}, ["a textual inversion for SD1.x", "models/embeddings"]),
        (kernels(RRDB | {"conv_first": (64, 3)}), ["by 4x", "ESRGAN", "models/upscale_models"]),
        (kernels(RRDB | {"conv_first": (64, 12)}), ["by 2x"]),
        (kernels(FIRST_ESRGAN | {"model.7": (3, 64)}), ["by 2x"]),
        (kernels({"body.0": (64, 3), "body.2": (64, 64), "body.4": (48, 64)}), ["by 4x", "Compact"]),
        (kernels(SWIN_IR | {"upsample.0": (27, 60)}), ["by 3x"]),
        (kernels(SWIN_IR | {"upsample.0": (256, 64), "upsample.2": (256, 64), "conv_last": (3, 64)}), ["by 4x"]),
    ],
)
def test_a_part_of_image_generation_says_what_it_needs_and_where_it_goes(tmp_path, shapes, clauses):
    summary = described(tmp_path, shapes)["summary"]
    assert [clause for clause in clauses if clause not in summary] == [], summary


def test_a_text_encoder_is_not_said_to_include_one(tmp_path):
    assert described(tmp_path, CLIP)["summary"].count("text encoder") == 1


@pytest.mark.parametrize(
    ("labels", "task"), [(["LABEL_0"], "text-ranking"), (["bad", "good"], "text-classification")]
)
def test_a_gguf_head_with_one_output_ranks(tmp_path, labels, task):
    tensors = {"token_embd.weight": ones(32, 8), "cls.output.weight": ones(len(labels), 8)}
    metadata = {"bert.classifier.output_labels": labels}
    report = document(write_gguf(tmp_path / "m.gguf", tensors, metadata, architecture="bert"))
    assert (report["task"], report["labels"]) == (task, labels if labels[1:] else None)
