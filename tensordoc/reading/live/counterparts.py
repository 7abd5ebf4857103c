"""A module and a saved model, each in the form in which it can be compared with the other."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from tensordoc import wording
from tensordoc.reading.checkpoint import Checkpoint, noted
from tensordoc.reading.live.as_loaded import LEFT_OUT, with_configs_as_loaded, without_leftovers
from tensordoc.reading.live.modules import COMPILED_PART, forms_of_module, unwrapped
from tensordoc.reading.live.objects import names_in, share_of_names
from tensordoc.reading.live.peft import active_name
from tensordoc.reading.live.saved_adapter import ways_to_save
from tensordoc.reading.live.saved_names import is_transformers_model
from tensordoc.reading.live.state import StateEntry, checkpoint_of


def counterparts(wrapped: Any, saved: Checkpoint) -> tuple[Checkpoint, Checkpoint]:
    forms, module, names = list(forms_of_module(wrapped)), unwrapped(wrapped), names_in(saved)
    base = module.get_base_model() if hasattr(module, "get_base_model") else module
    peft_config = None
    if attached := forms[0].attached:
        adapter = active_name(module)
        peft_config = module.peft_config[adapter]
        forms = [*_closest_adapter(ways_to_save(module, adapter), attached, names), *forms]
    if is_transformers_model(base):
        forms += [_without_prefix(form, f"{base.base_model_prefix}.", names) for form in forms]
    live = _without_unsaved(max(forms, key=lambda form: share_of_names(names_in(form), names)), base, names)
    return live, without_leftovers(with_configs_as_loaded(saved, live, base, peft_config), live, base)


def _closest_adapter(
    ways: Iterable[list[StateEntry]], attached: Checkpoint, names: set[str]
) -> Iterator[Checkpoint]:
    plain = ([each._replace(name=re.sub(COMPILED_PART, "", each.name)) for each in way] for way in ways)
    entries = max(plain, key=lambda way: share_of_names({entry.name for entry in way}, names), default=[])
    if names.intersection(entry.name for entry in entries):
        yield checkpoint_of(attached.path, entries, adapter_config=attached.adapter_config)


def _without_prefix(form: Checkpoint, prefix: str, names: Collection[str]) -> Checkpoint:
    """transformers also loads a file that lacks the base model's prefix, as GPT-2's lacks `transformer.`."""
    if any(name.startswith(prefix) for name in names):
        return form
    tensors = (
        tensor._replace(
            name=tensor.name.removeprefix(prefix),
            details=tensor.details._replace(tied_to=tensor.details.tied_to.removeprefix(prefix)),
        )
        for tensor in form.tensors
    )
    renamed = form._replace(tensors=tuple(tensors))
    return renamed if len(names_in(renamed)) == len(form.tensors) else form


def _without_unsaved(form: Checkpoint, module: Any, names: Collection[str]) -> Checkpoint:
    """Leaves out the tensors that transformers computes and never saves, such as Marian's positions."""
    never_saved = getattr(module, "_keys_to_ignore_on_save", None) or ()
    unsaved = [each.name for each in form.tensors if each.name in never_saved and each.name not in names]
    if not unsaved:
        return form
    message = f"transformers does not save these tensors, so they are left out: {wording.some(unsaved)}."
    return noted(form.without(unsaved), LEFT_OUT, message)
