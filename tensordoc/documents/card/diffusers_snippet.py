"""The lines that load a LoRA or an embedding into a pipeline, for the forms that diffusers reads whole.

Each pipeline converts only some trainers' names. On the others it raises an error, or loads nothing and goes on.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.adapters.adapter import TEXTUAL_INVERSION
from tensordoc.analysis.identity import naming
from tensordoc.documents.card.downloads import Published, UsageStep
from tensordoc.documents.card.snippets import PLACEHOLDER, introduction, literal
from tensordoc.reading.checkpoint import Checkpoint


class _Form(NamedTuple):
    families: tuple[str, ...]
    modules: str  # the whole name of every module
    parts: set[str]  # the tensors that every module has
    per_block: int = 0  # where its converter needs this many modules in every block, from the first on


_PEFT_PARTS = {"lora_A.weight", "lora_B.weight"}
_KOHYA_PARTS = {"lora_down.weight", "lora_up.weight", "alpha"}
_OLD_PARTS = {"lora.down.weight", "lora.up.weight"}
_MODULE_AND_PART = r"(?s)(.*?)(?:\.(lora[._]\w+\.weight|alpha))?"

_UNETS = ("SD1.x", "SD2.x", "SDXL")
_UNET = r"unet\.(?:down_blocks|mid_block|up_blocks)\..+"
_KOHYA_CLIP = r"text_model_encoder_layers_\d+_(?:self_attn_(?:[qkv]|out)_proj|mlp_fc[12])"
_SD3 = ("SD3", "SD3.5 Medium", "SD3.5 Large")
_WITH_TRANSFORMER_BLOCKS = (*_SD3, "Flux.1", "Chroma", "Flux.2", "HunyuanVideo", "Qwen-Image", "LTX-Video")
_TRANSFORMER_BLOCK = (
    r"transformer\.(?:single_)?transformer_blocks\.\d+\."
    r"(?:attn\d?\.(?:to|add)_.+|(?:ff|ff_context|img_mlp|txt_mlp)\.(?:net|linear_).+"
    r"|proj_(?:mlp|out)|norm\w*\.linear|(?:img|txt)_mod\.1)"
)
_QWEN_LAYER = r"(?:attn.(?:to_[qkv]|to_out.0|add_[qkv]_proj|to_add_out)|(?:img|txt)_(?:mlp.net.(?:0.proj|2)|mod.1))"
_WAN_LAYER = r"(?:(?:self|cross)_attn.[qkvo]|ffn.[02])"
_Z_IMAGE_LAYER = r"layers\.\d+\.(?:attention\.to_(?:[qkv]|out\.0)|feed_forward\.w[123]|adaLN_modulation\.0)"

_LORA_FORMS = (
    # As diffusers saves them.
    _Form(_UNETS, rf"{_UNET}|text_encoder(?:_2)?\..+", _PEFT_PARTS),
    _Form(_UNETS, _UNET, _OLD_PARTS),
    _Form(_WITH_TRANSFORMER_BLOCKS, _TRANSFORMER_BLOCK, _PEFT_PARTS),
    _Form(("Wan",), r"transformer\.blocks\.\d+\.(?:attn[12]\.to_|ffn\.net).+", _PEFT_PARTS),
    _Form(("Z-Image",), rf"transformer\.{_Z_IMAGE_LAYER}", _PEFT_PARTS),
    # As kohya's trainers do.
    _Form(
        ("SD1.x", "SD2.x"),
        rf"lora_unet_(?:down_blocks|mid_block|up_blocks)_\w+|lora_te_{_KOHYA_CLIP}",
        _KOHYA_PARTS,
    ),
    _Form(("SDXL",), rf"lora_unet_(?:down_blocks|mid_block|up_blocks)_\w+|lora_te[12]_{_KOHYA_CLIP}", _KOHYA_PARTS),
    _Form(
        ("SDXL",),
        rf"lora_unet_(?:input_blocks|middle_block|output_blocks)_\w+|lora_te[12]_{_KOHYA_CLIP}",
        _KOHYA_PARTS,
    ),
    _Form(
        ("Flux.1",),
        r"lora_unet_double_blocks_\d+_(?:img|txt)_(?:attn_qkv|attn_proj|mlp_[02]|mod_lin)"
        rf"|lora_unet_single_blocks_\d+_(?:linear[12]|modulation_lin)|lora_te1_{_KOHYA_CLIP}",
        _KOHYA_PARTS,
    ),
    _Form(("Qwen-Image",), rf"lora_unet_transformer_blocks_\d+_{_QWEN_LAYER}", _KOHYA_PARTS),
    _Form(("Wan",), rf"lora_unet_blocks_\d+_{_WAN_LAYER}", _KOHYA_PARTS, per_block=10),
    # With the names that ComfyUI uses.
    _Form(("Qwen-Image",), rf"diffusion_model\.transformer_blocks\.\d+\.{_QWEN_LAYER}", _PEFT_PARTS),
    _Form(("Wan",), rf"diffusion_model\.blocks\.\d+\.{_WAN_LAYER}", _PEFT_PARTS),
    _Form(("Z-Image",), rf"diffusion_model\.{_Z_IMAGE_LAYER}", _PEFT_PARTS),
)
_CLIP_WIDTHS = (768, 1024)  # SD1.x and SD2.x
# SDXL's embeddings have a tensor for each text encoder. This is how the pipeline's attributes end.
_SDXL_ENCODERS = {"clip_l": "", "clip_g": "_2"}


def diffusers_step(file: Published) -> UsageStep | None:
    report = file.entry.report
    if not report.adapter or report.checkpoint.adapter_config:
        return None
    if report.adapter.algorithm == TEXTUAL_INVERSION:
        return _embedding_step(file)
    possible = report.family.possible if report.family and _is_safetensors(file) else ()
    readers = _read_whole_by(report.checkpoint, possible)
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


def _is_safetensors(file: Published) -> bool:
    """diffusers goes by the name."""
    return file.entry.report.checkpoint.format == "safetensors" and file.entry.file_name.endswith(".safetensors")


def _embedding_step(file: Published) -> UsageStep | None:
    checkpoint = file.entry.report.checkpoint
    names = [tensor.name for tensor in checkpoint.tensors]
    token = literal(f"<{naming.file_stem(checkpoint).rpartition('/')[2]}>")
    if _is_safetensors(file) and set(names) == _SDXL_ENCODERS.keys():
        return _sdxl_embedding_step(file, token)
    is_pickle = checkpoint.format == "pytorch" and file.entry.file_name.endswith((".pt", ".bin"))
    is_for_one_clip = len(names) == 1 and checkpoint.tensors[0].shape[-1] in _CLIP_WIDTHS
    if not is_for_one_clip or not (_is_safetensors(file) or is_pickle):
        return None
    arguments = file.loader_arguments(weight_name=file.entry.file_name)
    if not names[0].startswith("<"):  # Otherwise the tensor's name is the word for the prompt.
        arguments += f", token={token}"
    return _step([f"pipeline.load_textual_inversion({arguments})"])


def _sdxl_embedding_step(file: Published, token: str) -> UsageStep:
    imports, path = ["from safetensors.torch import load_file"], literal(file.local_path)
    if file.is_in_model_repository:
        imports.insert(0, "from huggingface_hub import hf_hub_download")
        path = f"hf_hub_download({file.loader_arguments(filename=file.entry.file_name)})"
    calls = [f"vectors = load_file({path})"]
    for name, ending in _SDXL_ENCODERS.items():
        encoder = f"text_encoder=pipeline.text_encoder{ending}, tokenizer=pipeline.tokenizer{ending}"
        calls.append(f'pipeline.load_textual_inversion(vectors["{name}"], {token}, {encoder})')
    return _step(calls, imports)


def _read_whole_by(checkpoint: Checkpoint, families: Sequence[str]) -> list[str]:
    """Those of the families whose pipelines load all of it."""
    parts: dict[str, set[str]] = defaultdict(set)
    for tensor in checkpoint.tensors:
        if found := re.fullmatch(_MODULE_AND_PART, tensor.name):
            parts[found[1]].add(found[2])
    forms = [form for form in _LORA_FORMS if set(families) & set(form.families) and _has_form(parts, form)]
    return [family for family in families if any(family in form.families for form in forms)]


def _has_form(parts: dict[str, set[str]], form: _Form) -> bool:
    if not all(own == form.parts and re.fullmatch(form.modules, module) for module, own in parts.items()):
        return False
    if not form.per_block:
        return True
    counts = Counter(re.findall(r"\d+", module)[0] for module in parts)
    return counts == {str(block): form.per_block for block in range(len(counts))}
