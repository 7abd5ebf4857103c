"""A GGUF model's tensor types, as the file that `llama-quantize --tensor-type-file` reads."""

import re
import shlex

from tensordoc import wording
from tensordoc.analysis.metadata.statements import was_made_with_importance_matrix
from tensordoc.errors import TensordocError
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.ggml_types import GGML_TYPES, RECIPES
from tensordoc.verdicts.examination import Examination

# llama-quantize reads the file only when it is given one of these. With F16, say, it ignores it.
_QUANTISATIONS = """
    Q1_0 Q2_0 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q2_K_S Q3_K_S Q3_K_M Q3_K_L Q4_K_S Q4_K_M Q5_K_S Q5_K_M Q6_K TQ1_0 TQ2_0
    IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ2_M IQ3_XXS IQ3_XS IQ3_S IQ3_M IQ4_NL IQ4_XS MXFP4_MOE
"""
_KNOWN_TYPES = {each.name for each in GGML_TYPES.values() if each.standing == "mainline"}


def recipe_of(model: Examination) -> str:
    """Writes a line for each matrix, since vectors are never quantised. The format allows no comments."""
    if obstacle := _obstacle(model):
        raise TensordocError(f"{model.checkpoint.path}: it has no recipe for llama-quantize: {obstacle}.")
    return "".join(
        f"{_pattern(tensor.name)}={tensor.type}\n" for tensor in model.selected.tensors if len(tensor.shape) > 1
    )


def rebuilding_command(checkpoint: Checkpoint, recipe_file: str) -> str:
    words = ["llama-quantize", "--tensor-type-file", recipe_file]
    if was_made_with_importance_matrix(checkpoint.values):
        words += ["--imatrix", checkpoint.text("quantize.imatrix.file") or "IMATRIX.gguf"]
    file_type = checkpoint.values.get("general.file_type")
    quantisation = RECIPES.get(file_type, "") if isinstance(file_type, int) else ""
    if quantisation not in _QUANTISATIONS.split():
        quantisation = "Q8_0"
        if isinstance(file_type, int):
            words += ["--override-kv", f"general.file_type=int:{file_type}"]
    return shlex.join([*words, "ORIGINAL.gguf", "REBUILT.gguf", quantisation])


def _obstacle(model: Examination) -> str:
    if not model.checkpoint.traits.has_ggml_types:
        return "it is not a GGUF file"
    if model.analysis.kind in ("adapter", "importance matrix"):
        return f"it is {wording.with_article(model.analysis.kind)}"
    if model.checkpoint.partial:
        return "a shard is missing"
    if not model.checkpoint.tensors:
        return "it holds no tensors"
    unknown = [row.name for row in model.analysis.types if row.name not in _KNOWN_TYPES]
    return f"llama.cpp does not know {wording.some(unknown)}" if unknown else ""


def _pattern(name: str) -> str:
    """Without the anchors, output.weight would match attn_output.weight too.

    llama-quantize puts a pattern in lower case, and ends it at a space or "=". So "A" is written \\x41.
    """
    escaped = re.sub(rb"[^a-z0-9_.]", lambda match: b"\\x%02x" % match[0][0], name.encode(errors="replace"))
    return "^" + escaped.decode().replace(".", r"\.") + "$"
