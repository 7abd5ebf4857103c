"""Whether a PEFT adapter was trained on another class of its base, whose layers have other paths."""

from collections.abc import Sequence

from tensordoc import wording
from tensordoc.knowledge.wrappers import PEFT_PREFIX
from tensordoc.verdicts.fit.targets import Match

_INNER = "language_model."


def other_class(matches: Sequence[Match]) -> str:
    """Returns how the names differ, or "" if PEFT finds the layers."""
    for match in matches:
        if not (match.base and match.target and match.layer.name.startswith(PEFT_PREFIX)):
            continue
        base, weight = match.base.model, match.target.weights[0]
        stack = base.shapes.main
        if not base.checkpoint.config or stack is None or weight.group.stack_id != stack.id:
            continue
        own = match.layer.name.removeprefix(PEFT_PREFIX)
        is_multimodal = "conditional" in base.class_traits or bool(base.design.towers)
        if _INNER in stack.path and _INNER not in own and not base.settings.row.loads_as_text_model:
            # transformers moves the language model there, wherever the file has it.
            trained_on, path = "the text model alone", f"model.{_INNER}{stack.path.rpartition('.')[2]}"
        elif _INNER in own and _INNER not in stack.path and not is_multimodal:
            trained_on, path = "a multimodal class of this model", stack.path
        elif "causal" in base.class_traits and stack.path == "model.layers" and own.startswith("layers."):
            trained_on, path = "this model without its head, as AutoModel loads it", stack.path
        else:
            return ""
        own_path = own.partition(f".{match.layer.group.number}.")[0]
        return (
            f"The names need converting, because it was trained on {trained_on}. Its blocks are under "
            f"{wording.shorten(own_path, 120)}, and transformers loads the base's under "
            f"{wording.shorten(path, 120)}. Until they are renamed, PEFT applies none of it."
        )
    return ""
