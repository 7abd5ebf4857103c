"""What a model's last layers are, by its class, by its purpose or by their own names."""

from typing import Literal, NamedTuple

ClassTrait = Literal[
    "generates", "causal", "conditional", "masked", "predicts_tokens", "pools", "tags", "denoises", "unet"
]
_GENERATORS = ("CausalLM", "LMHead", "ConditionalGeneration", "ChatModel")
# Each trait comes with what the name of a class that has it may hold.
CLASS_TRAITS: dict[ClassTrait, tuple[str, ...]] = {
    "generates": _GENERATORS,
    "causal": ("CausalLM",),
    "conditional": ("ConditionalGeneration",),
    "masked": ("MaskedLM",),
    "predicts_tokens": (*_GENERATORS, "MaskedLM", "EncoderDecoder"),
    "pools": ("SequenceClassification", "ImageClassification", "MultipleChoice", "PreTraining"),
    "tags": ("TokenClassification",),  # Its pooler is stored, and never runs.
    "denoises": ("DiTModel", "StableCascadeUNet"),
    "unet": ("UNet",),
}


class Head(NamedTuple):
    title: str
    output: str  # what comes out of it


LOGITS, LABELS, SCORE = Head("Output head", "Logits"), Head("Classifier", "Labels"), "Score"
ATTENTION_POOLING = Head("Attention pooling", "Vector")
UNKNOWN_HEAD, UNKNOWN_HEADS = Head("Head", "Output"), Head("Heads", "Output")
# These names tell a head whatever the model is for, so such heads can stand side by side. The first that fits wins.
HEADS_BY_NAME = {
    r".*(?:bbox|box).*": Head("Box head", "Boxes"),
    r".*dist.*": Head("Distillation head", LABELS.output),
    r"qa_outputs": Head("Answer head", "Start and end"),
    r"seq_relationship": Head("Next-sentence head", LABELS.output),
}
# The keys are from the first column of purposes.txt.
HEADS_BY_PURPOSE = {
    **dict.fromkeys(("classifier", "tagger", "scorer", "reranker", "chooser"), LABELS),
    "depth model": Head("Depth head", "Depth map"),
    "segmenter": Head("Segmentation head", "Masks"),
    "matting model": Head("Matting head", "Matte"),
    "keypoint model": Head("Keypoint head", "Keypoints"),
    "forecaster": Head("Forecast head", "Forecast"),
}
# The Hub's names for the tasks of a model that writes text, a token at a time.
WRITING_TASKS = (
    *("text-generation", "translation", "summarization"),
    *("image-text-to-text", "audio-text-to-text", "image-to-text"),
)
