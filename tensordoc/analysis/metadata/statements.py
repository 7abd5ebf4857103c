"""What a checkpoint's metadata and configs say of it outright. None of it is checked against the tensors."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tensordoc import wording
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.stored import Array


class Calibration(NamedTuple):
    datasets: str
    chunks: int | None
    chunk_size: int | None  # tokens


class Statements(NamedTuple):
    licence: str
    trigger_phrase: str
    base: str  # the model that an adapter was trained on
    tokens: int  # in the vocabulary that the file itself holds
    has_tokenizer: bool  # that llama.cpp can use
    calibration: Calibration
    was_calibrated: bool  # with an importance matrix. False proves nothing.
    is_from_peft: bool
    is_from_timm: bool
    predicts_velocity: bool


def statements_of(checkpoint: Checkpoint) -> Statements:
    tokens = checkpoint.values.get("tokenizer.ggml.tokens")
    return Statements(
        licence=checkpoint.text("general.license"),
        trigger_phrase=checkpoint.text("modelspec.trigger_phrase").strip(),
        base=declared_base(checkpoint),
        tokens=tokens.length if isinstance(tokens, Array) else 0,
        has_tokenizer=bool(checkpoint.text("tokenizer.ggml.model")),
        calibration=calibration(checkpoint.values),
        was_calibrated=was_made_with_importance_matrix(checkpoint.values),
        is_from_peft=bool(checkpoint.adapter_config),
        is_from_timm=is_from_timm(checkpoint),
        predicts_velocity=predicts_velocity(checkpoint),
    )


def declared_base(checkpoint: Checkpoint) -> str:
    """Returns the model that a PEFT adapter says it was trained on."""
    base = checkpoint.adapter_config.get("base_model_name_or_path")
    return base.strip() if isinstance(base, str) else ""


def is_from_timm(checkpoint: Checkpoint) -> bool:
    return isinstance(checkpoint.config.get("architecture"), str) and "num_features" in checkpoint.config


def predicts_velocity(checkpoint: Checkpoint) -> bool:
    """ComfyUI knows a v-prediction checkpoint by an empty tensor. Trainers say so in the metadata."""
    return (
        checkpoint.text("modelspec.prediction_type") in ("v", "v_prediction")
        or checkpoint.text("ss_v_parameterization") == "True"
        or any(tensor.path in ("v_pred", "edm_vpred.sigma_max") for tensor in checkpoint.tensors)
    )


def was_made_with_importance_matrix(values: Mapping[str, Any]) -> bool:
    """False proves nothing: llama-quantize records it, but other programs may not."""
    return any(key.startswith("quantize.imatrix.") for key in values)


def calibration(values: Mapping[str, Any]) -> Calibration:
    """Reads the metadata of the importance matrix itself, or of a quant that was made with one."""

    def count(*keys: str) -> int | None:
        return next((values[key] for key in keys if type(values.get(key)) is int and values[key] > 0), None)

    stored = values.get("imatrix.datasets") or values.get("quantize.imatrix.dataset")
    names = [name for name in (stored.preview if isinstance(stored, Array) else [stored]) if isinstance(name, str)]
    return Calibration(
        datasets=wording.some([wording.shorten(name, 100) for name in names if name]),
        chunks=count("imatrix.chunk_count", "quantize.imatrix.chunks_count"),
        chunk_size=count("imatrix.chunk_size"),
    )
