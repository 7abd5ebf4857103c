"""The lines that load a PEFT adapter, where its files show which class of transformers it was trained on.

On another class the names of the layers differ, and PEFT then loads nothing and raises no error.
"""

import re
from typing import NamedTuple

from tensordoc.analysis.identity.naming import declared_base
from tensordoc.documents.card.downloads import Published, UsageStep
from tensordoc.documents.card.snippets import PLACEHOLDER, introduction, literal
from tensordoc.embedded_json import as_object
from tensordoc.reading.checkpoint import Checkpoint

_FILE_NAMES = ("adapter_model.safetensors", "adapter_model.bin")  # PEFT looks for no other.
_PREFIX = "base_model.model."
_PROMPT_METHODS = ("PROMPT_TUNING", "PREFIX_TUNING", "P_TUNING")
_METHODS = ("LORA", "ADALORA", "IA3", "LOHA", "LOKR", "OFT", "BOFT", "VERA", *_PROMPT_METHODS)
# PEFT initialises an adapter again when it loads one, and the other ways need data or a graphics card.
_INITIALISATIONS = (True, False, "gaussian", "pissa", "olora")
# A state dict that was saved by hand keeps these, and PEFT does not expect them.
_LEFT_BY_HAND = r"\.lora_\w+\.default\b|\._orig_mod\.|\._checkpoint_wrapped_module\."


class _Loader(NamedTuple):
    name: str  # of the class in transformers
    tasks: tuple[str | None, ...]  # each task_type; add_adapter() records none
    layers: str  # how the name of every tensor begins
    sign: str = ""  # what some name holds
    base: str = ""  # what the base's name holds, where the layers' names fit several classes


_DECODER = (
    r"(?:model\.(?:layers|embed_tokens)|transformer\.(?:h|wte)|gpt_neox|backbone\.layers|lm_head|embed_out)\."
)
_MULTIMODAL = (
    r"(?:model\.)?(?:language_model|vision_tower|visual|audio_tower|multi_modal_projector)\.|lm_head\."
    r"|model\.(?:text_model|vision_model|connector)\."
)
_ENCODER_DECODER = r"(?:model\.(?:encoder|decoder|shared)|lm_head|proj_out)\."
_WITH_HEAD = rf"{_DECODER}|(?:bert|roberta|distilbert|deberta|electra|pre_classifier|classifier|score|qa_outputs)\."
_CLASSIFIER = r"^(?:score|classifier|classifier\.out_proj)\.weight$"
_BARE = r"(?:layers|h|encoder\.layer|transformer\.layer|embeddings|embed_tokens|pooler)\."
_VOCABULARY_ROWS = (
    r"(?:^|\.)(?:embed_tokens|word_embeddings|wte|shared|embed_in|embed_out|^lm_head|^proj_out)"
    r"(?:\.base_layer)?\.weight$"
)
# Before transformers 4.52, the language layers of such a model as Qwen2.5-VL had the names of a plain decoder's.
_NOT_ONLY_TEXT = r"(?i)vl\b|vision|llava|omni|audio"

_GENERATING = ("CAUSAL_LM", None)
_TRANSLATING = ("SEQ_2_SEQ_LM", None)
# The first row that fits wins.
_LOADERS = (
    _Loader("AutoModelForCausalLM", _GENERATING, _DECODER),
    _Loader("AutoModelForCausalLM", ("CAUSAL_LM",), r"(?:model\.decoder|lm_head)\.", base=r"\bopt-"),
    _Loader("AutoModelForMultimodalLM", _GENERATING, _MULTIMODAL),
    _Loader("AutoModelForSeq2SeqLM", _TRANSLATING, r"(?:(?:en|de)coder\.block|shared|lm_head)\.", sign="^decoder"),
    _Loader("AutoModelForSpeechSeq2Seq", _TRANSLATING, _ENCODER_DECODER, base="whisper"),
    _Loader("AutoModelForSeq2SeqLM", _TRANSLATING, _ENCODER_DECODER, base="bart|opus-mt|nllb|m2m100"),
    _Loader("AutoModelForSequenceClassification", ("SEQ_CLS",), _WITH_HEAD, sign=_CLASSIFIER),
    _Loader("AutoModelForTokenClassification", ("TOKEN_CLS",), _WITH_HEAD, sign=_CLASSIFIER),
    _Loader("AutoModelForQuestionAnswering", ("QUESTION_ANS",), _WITH_HEAD, sign="^qa_outputs"),
    _Loader("AutoModel", ("FEATURE_EXTRACTION", None), _BARE),
    # A learned prompt belongs to no layer.
    _Loader("AutoModelForCausalLM", ("CAUSAL_LM",), "prompt_embeddings$"),
    _Loader("AutoModelForSeq2SeqLM", ("SEQ_2_SEQ_LM",), "prompt_embeddings$", base="t5"),
)


def peft_step(file: Published) -> UsageStep | None:
    checkpoint = file.entry.report.checkpoint
    shapes = {tensor.name.removeprefix(_PREFIX): tensor.shape for tensor in checkpoint.tensors}
    vocabularies = _rows(shapes, _VOCABULARY_ROWS)
    if file.entry.file_name not in _FILE_NAMES or not _is_saved_as_usual(checkpoint) or len(vocabularies) > 1:
        return None
    if checkpoint.adapter_config.get("trainable_token_indices"):
        return None  # The tokens may lie past the end of the base's vocabulary.
    loader = _recorded_class(checkpoint) or _inferred_class(checkpoint)
    if not loader:
        return None

    base = file.public_base("base_model_name_or_path")
    arguments = [literal(base or PLACEHOLDER)]
    revision = checkpoint.adapter_config.get("revision")
    if base and isinstance(revision, str):
        arguments.append(f"revision={literal(revision)}")
    if loader.endswith("Classification"):
        for labels in _rows(shapes, _CLASSIFIER):  # The base may have a head of its own, which is replaced.
            arguments += [f"num_labels={labels}", "ignore_mismatched_sizes=True"]
    lines = [
        "from peft import PeftModel",
        f"from transformers import {loader}",
        "",
        f"base = {loader}.from_pretrained({', '.join(arguments)})",
        *(f"base.resize_token_embeddings({tokens})" for tokens in vocabularies),
        f"model = PeftModel.from_pretrained(base, {file.loader_arguments()})",
    ]
    return UsageStep(introduction("PEFT", base), "\n".join(lines), "python")


def _rows(shapes: dict[str, tuple[int, ...]], pattern: str) -> set[int]:
    return {shape[0] for name, shape in shapes.items() if shape and re.search(pattern, name)}


def _is_saved_as_usual(checkpoint: Checkpoint) -> bool:
    config = checkpoint.adapter_config
    if config.get("peft_type") not in _METHODS or config.get("init_lora_weights", True) not in _INITIALISATIONS:
        return False
    return all(
        tensor.name.startswith(("base_model.", "prompt_embeddings")) and not re.search(_LEFT_BY_HAND, tensor.name)
        for tensor in checkpoint.tensors
    )


def _recorded_class(checkpoint: Checkpoint) -> str | None:
    """PEFT records the base's class when it is given no task."""
    mapping = as_object(checkpoint.adapter_config.get("auto_mapping"))
    name = mapping.get("base_model_class")
    is_importable = str(mapping.get("parent_library")).startswith("transformers.models.")
    return name if is_importable and isinstance(name, str) and re.fullmatch(r"[A-Z]\w+", name, re.ASCII) else None


def _inferred_class(checkpoint: Checkpoint) -> str | None:
    config, base = checkpoint.adapter_config, declared_base(checkpoint)
    if config.get("auto_mapping"):  # It names a class from some other library.
        return None
    names = [tensor.name.removeprefix(_PREFIX) for tensor in checkpoint.tensors]
    names = [name for name in names if not name.startswith("base_model.vera_")]  # All layers share these.
    for row in _LOADERS:
        if config.get("task_type") not in row.tasks or not re.search(row.base, base, re.IGNORECASE):
            continue
        if all(re.match(row.layers, name) for name in names) and any(re.search(row.sign, name) for name in names):
            is_doubtful = row.layers != _MULTIMODAL and re.search(_NOT_ONLY_TEXT, base.rpartition("/")[2])
            return None if is_doubtful else row.name
    return None
