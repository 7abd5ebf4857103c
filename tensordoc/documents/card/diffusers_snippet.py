"""The lines that load a LoRA or an embedding into a pipeline of diffusers."""

from collections.abc import Sequence

from tensordoc import wording
from tensordoc.analysis.adapters.adapter import TEXTUAL_INVERSION
from tensordoc.analysis.identity import naming
from tensordoc.documents.card.downloads import PLACEHOLDER, Published, UsageStep, introduction, literal
from tensordoc.verdicts.loaders.diffusers import SDXL_ENCODERS, embedding_form, read_whole_by


def diffusers_step(file: Published) -> UsageStep | None:
    report = file.entry.report
    if not report.adapter or file.entry.analysis.stated.is_from_peft:
        return None
    if report.adapter.algorithm == TEXTUAL_INVERSION:
        return _embedding_step(file)
    possible = file.entry.analysis.family.possible if file.entry.analysis.family else ()
    readers = read_whole_by(report.checkpoint, possible)
    if not readers:
        return None
    step = _step([f"pipeline.load_lora_weights({file.loader_arguments(weight_name=file.entry.file_name)})"])
    if len(readers) == len(possible):
        return step
    known = wording.some(readers, len(readers))
    limit = f"Its tensors suit several families, and these lines are known to work only for {known}:"
    return step._replace(text=f"{step.text.removesuffix(':')}. {limit}")


def _step(calls: Sequence[str], imports: Sequence[str] = ()) -> UsageStep:
    lines = [
        "from diffusers import DiffusionPipeline",
        *imports,
        "",
        f"pipeline = DiffusionPipeline.from_pretrained({literal(PLACEHOLDER)})",
        *calls,
    ]
    return UsageStep(introduction("diffusers"), "\n".join(lines), "python")


def _embedding_step(file: Published) -> UsageStep | None:
    checkpoint = file.entry.report.checkpoint
    form = embedding_form(checkpoint)
    token = literal(f"<{naming.file_stem(checkpoint).rpartition('/')[2]}>")
    if form is None:
        return None
    if form == "sdxl":
        return _sdxl_embedding_step(file, token)
    arguments = file.loader_arguments(weight_name=file.entry.file_name)
    if form == "unnamed":
        arguments += f", token={token}"
    return _step([f"pipeline.load_textual_inversion({arguments})"])


def _sdxl_embedding_step(file: Published, token: str) -> UsageStep:
    imports, path = ["from safetensors.torch import load_file"], literal(file.local_path)
    if file.is_in_model_repository:
        imports.insert(0, "from huggingface_hub import hf_hub_download")
        path = f"hf_hub_download({file.loader_arguments(filename=file.entry.file_name)})"
    calls = [f"vectors = load_file({path})"]
    for name, ending in SDXL_ENCODERS.items():
        encoder = f"text_encoder=pipeline.text_encoder{ending}, tokenizer=pipeline.tokenizer{ending}"
        calls.append(f'pipeline.load_textual_inversion(vectors["{name}"], {token}, {encoder})')
    return _step(calls, imports)
