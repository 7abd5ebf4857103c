"""A config names the class that loads the model, and that name says what its head does."""

from tensordoc.knowledge.heads import CLASS_TRAITS, ClassTrait
from tensordoc.reading.checkpoint import Checkpoint


def declared_model_classes(checkpoint: Checkpoint) -> list[str]:
    """These are the classes of transformers, from config.json's `architectures`."""
    listed = checkpoint.config.get("architectures")
    return [name for name in (listed if isinstance(listed, list) else [listed]) if name and isinstance(name, str)]


def all_model_classes(checkpoint: Checkpoint) -> list[str]:
    """The names that diffusers, GGUF and a pickled module give are added."""
    pickled = checkpoint.text("model.class") or checkpoint.text("ema.class")
    others = (
        checkpoint.config.get("_class_name"),
        checkpoint.text("general.architecture"),
        pickled.rpartition(".")[2],
    )
    return [*declared_model_classes(checkpoint), *(name for name in others if name and isinstance(name, str))]


def class_traits(checkpoint: Checkpoint) -> frozenset[ClassTrait]:
    names = " ".join([*declared_model_classes(checkpoint), str(checkpoint.config.get("_class_name"))])
    return frozenset(trait for trait, signs in CLASS_TRAITS.items() if any(sign in names for sign in signs))
