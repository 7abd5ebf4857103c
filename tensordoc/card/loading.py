"""The few lines that load an adapter."""

import json
import shlex
from collections.abc import Iterator

from tensordoc.adapters.adapter import TEXTUAL_INVERSION
from tensordoc.card.downloads import Published, UsageStep
from tensordoc.identity.naming import declared_base

_PLACEHOLDER = "BASE_MODEL"
_CLASSES_BY_TASK = {
    "CAUSAL_LM": "AutoModelForCausalLM",
    "SEQ_2_SEQ_LM": "AutoModelForSeq2SeqLM",
    "SEQ_CLS": "AutoModelForSequenceClassification",
    "TOKEN_CLS": "AutoModelForTokenClassification",
    "QUESTION_ANS": "AutoModelForQuestionAnswering",
}
# diffusers loads no other algorithm.
_DIFFUSERS_LOADERS = {
    **dict.fromkeys(("LoRA", "LoCon", "DoRA"), "load_lora_weights"),
    TEXTUAL_INVERSION: "load_textual_inversion",
}


def steps_to_load(file: Published) -> Iterator[UsageStep]:
    report = file.entry.report
    checkpoint = report.checkpoint
    algorithm = report.adapter.algorithm if report.adapter else ""
    downloads = file.download()
    if report.family or algorithm == TEXTUAL_INVERSION:
        if (
            algorithm in _DIFFUSERS_LOADERS
            and not checkpoint.traits.has_ggml_types
            and not checkpoint.adapter_config
        ):
            yield _diffusers(file, _DIFFUSERS_LOADERS[algorithm])
        yield _comfy_ui(file, algorithm)
    elif checkpoint.traits.has_ggml_types:
        command = shlex.join(["llama-cli", "-m", f"{_PLACEHOLDER}.gguf", "--lora", file.local_path])
        yield UsageStep(
            f"With llama.cpp, where `{_PLACEHOLDER}.gguf` is the base model:", "\n".join([*downloads, command])
        )
    elif "lora_parameters" in checkpoint.adapter_config:
        base = checkpoint.adapter_config.get("model") or _PLACEHOLDER
        words = ["mlx_lm.generate", "--model", str(base), "--adapter-path", f"./{file.entry.folder}"]
        yield UsageStep("With mlx-lm:", "\n".join([*downloads, shlex.join([*words, "--prompt", "Hello"])]))
    elif checkpoint.adapter_config:
        yield _peft(file)
    elif downloads:
        yield UsageStep("Download it with the Hugging Face CLI:", "\n".join(downloads))


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _arguments(file: Published, **keywords: str) -> str:
    """Where the adapter is, as PEFT's and diffusers' loaders both take it."""
    place = f"./{file.entry.folder}".rstrip("/")
    if file.address and file.address.kind == "model":
        place = file.address.repository
        keywords["subfolder"] = file.entry.folder
        if file.address.revision != "main":
            keywords["revision"] = file.address.revision
    return ", ".join([_literal(place), *(f"{key}={_literal(value)}" for key, value in keywords.items() if value)])


def _introduction(library: str, base: str) -> str:
    return (
        f"With {library}:"
        if base
        else f"With {library}, where `{_PLACEHOLDER}` is the model that it was trained on:"
    )


def _peft(file: Published) -> UsageStep:
    checkpoint = file.entry.report.checkpoint
    config, base = checkpoint.adapter_config, declared_base(checkpoint)
    loader = _CLASSES_BY_TASK.get(str(config.get("task_type")), "AutoModel")
    mapping = config.get("auto_mapping")  # PEFT records the base's class here when it was given no task.
    if isinstance(mapping, dict) and str(mapping.get("parent_library")).startswith("transformers"):
        recorded = mapping.get("base_model_class")
        loader = recorded if isinstance(recorded, str) and recorded.isidentifier() else loader
    lines = [
        "from peft import PeftModel",
        f"from transformers import {loader}",
        "",
        f"base = {loader}.from_pretrained({_literal(base or _PLACEHOLDER)})",
        f"model = PeftModel.from_pretrained(base, {_arguments(file)})",
    ]
    return UsageStep(_introduction("PEFT", base), "\n".join(lines), "python")


def _diffusers(file: Published, loader: str) -> UsageStep:
    lines = [
        "from diffusers import DiffusionPipeline",
        "",
        f"pipeline = DiffusionPipeline.from_pretrained({_literal(_PLACEHOLDER)})",
        f"pipeline.{loader}({_arguments(file, weight_name=file.entry.file_name)})",
    ]
    return UsageStep(_introduction("diffusers", base=""), "\n".join(lines), "python")


def _comfy_ui(file: Published, algorithm: str) -> UsageStep:
    folder, use = "loras", "choose it in a Load LoRA node"
    if algorithm == TEXTUAL_INVERSION:
        folder, use = "embeddings", "write `embedding:` and its name in the prompt"
    copy = shlex.join(["cp", file.local_path, f"ComfyUI/models/{folder}/"])
    return UsageStep(f"With ComfyUI, put it in `models/{folder}` and {use}:", "\n".join([*file.download(), copy]))
