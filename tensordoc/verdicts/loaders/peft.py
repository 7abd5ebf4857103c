"""Which class of transformers a PEFT adapter was trained on, where its files show that.

On another class the names of the layers differ, and PEFT then loads nothing and raises no error.
"""

import re
from typing import NamedTuple

from tensordoc.analysis.metadata.statements import declared_base
from tensordoc.embedded_json import as_object
from tensordoc.knowledge.wrappers import PEFT_PREFIX, PEFT_ROOT, WRAPPERS
from tensordoc.reading.checkpoint import Checkpoint

_FILE_NAMES = ("adapter_model.safetensors", "adapter_model.bin")  # PEFT looks for no other.
_PROMPT_METHODS = ("PROMPT_TUNING", "PREFIX_TUNING", "P_TUNING")
_METHODS = ("LORA", "ADALORA", "IA3", "LOHA", "LOKR", "OFT", "BOFT", "VERA", *_PROMPT_METHODS)


# PEFT initialises an adapter again when it loads one, and the other ways need data or a graphics card.
_INITIALISATIONS = (True, False, "gaussian", "pissa", "olora")


# A state dict that was saved by hand keeps these, and PEFT does not expect them.
_LEFT_BY_HAND = "|".join(
    [r"\.lora_\w+\.default\b", *(re.escape(f".{each.step}") for each in WRAPPERS if not each.is_outermost)]
)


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

_REPOSITORY = r"\w[\w.-]*(?:/\w[\w.-]*)?"  # Early models, such as gpt2, go by a name with no owner.


class PeftLoad(NamedTuple):
    loader: str  # the class in transformers
    revision: str | None  # of the base
    labels: list[int]  # of a classifier's head
    vocabularies: list[int]  # the rows that its embedding was resized to


def peft_load_of(checkpoint: Checkpoint) -> PeftLoad | None:
    shapes = {tensor.name.removeprefix(PEFT_PREFIX): tensor.shape for tensor in checkpoint.tensors}
    vocabularies = _rows(shapes, _VOCABULARY_ROWS)
    if _file_name(checkpoint) not in _FILE_NAMES or not _is_saved_as_usual(checkpoint) or len(vocabularies) > 1:
        return None
    if checkpoint.adapter_config.get("trainable_token_indices"):
        return None  # The tokens may lie past the end of the base's vocabulary.
    loader = _recorded_class(checkpoint) or _inferred_class(checkpoint)
    if not loader:
        return None
    revision = checkpoint.adapter_config.get("revision")
    return PeftLoad(
        loader=loader,
        revision=revision if isinstance(revision, str) else None,
        labels=sorted(_rows(shapes, _CLASSIFIER)) if loader.endswith("Classification") else [],
        vocabularies=sorted(vocabularies),
    )


def is_mlx_adapter(checkpoint: Checkpoint) -> bool:
    """mlx-lm keeps its own settings under the name of PEFT's config."""
    has_its_settings = {"lora_parameters", "num_layers"} <= checkpoint.adapter_config.keys()
    return has_its_settings and _file_name(checkpoint) == "adapters.safetensors"


def public_base(original: Checkpoint, redacted: Checkpoint, key: str) -> str:
    """Returns the base under this key of an adapter's config, or "" if that is a folder on the trainer's disk."""
    is_repository = re.fullmatch(_REPOSITORY, str(original.adapter_config.get(key) or ""))
    return str(redacted.adapter_config.get(key)) if is_repository else ""


def _file_name(checkpoint: Checkpoint) -> str:
    return checkpoint.files[0].name.rpartition("/")[2]


def _rows(shapes: dict[str, tuple[int, ...]], pattern: str) -> set[int]:
    return {shape[0] for name, shape in shapes.items() if shape and re.search(pattern, name)}


def _is_saved_as_usual(checkpoint: Checkpoint) -> bool:
    config = checkpoint.adapter_config
    if config.get("peft_type") not in _METHODS or config.get("init_lora_weights", True) not in _INITIALISATIONS:
        return False
    return all(
        tensor.name.startswith((PEFT_ROOT, "prompt_embeddings")) and not re.search(_LEFT_BY_HAND, tensor.name)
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
    names = [tensor.name.removeprefix(PEFT_PREFIX) for tensor in checkpoint.tensors]
    names = [name for name in names if not name.startswith("base_model.vera_")]  # All layers share these.
    for row in _LOADERS:
        if config.get("task_type") not in row.tasks or not re.search(row.base, base, re.IGNORECASE):
            continue
        if all(re.match(row.layers, name) for name in names) and any(re.search(row.sign, name) for name in names):
            is_doubtful = row.layers != _MULTIMODAL and re.search(_NOT_ONLY_TEXT, base.rpartition("/")[2])
            return None if is_doubtful else row.name
    return None
