"""Making a checkpoint safe to publish: no secrets, and no paths of the author's machine."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from tensordoc import limits, wording
from tensordoc.analysis.metadata import paths, secrets
from tensordoc.distinct import distinct
from tensordoc.embedded_json import parse_embedded
from tensordoc.model import Finding, Graph, MetadataEntry, Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.stored import Array

Rewrite = Callable[[str, Any], Any]  # from a key and a string or number to what should be shown


class _Rules(NamedTuple):
    usual: Rewrite
    certain: Rewrite  # for vocabularies and chat templates, which a wrong guess would spoil


_MASKING = _Rules(usual=secrets.mask, certain=secrets.mask_certain)
_CUTTING = _Rules(usual=paths.cut, certain=paths.cut_certain)
# Every other field of a Checkpoint is redacted, so a new one needs no thought here.
# An attached adapter gets its own report, and the few names that are shown of a computation are redacted there.
_LEFT_ALONE = ("path", "repository", "files", "tensors", "attached", "computation")
_MOST_PLACES, _LONGEST_PLACE = 8, 100
_SPECIAL_TOKENS = ("bos", "eos", "unk", "pad", "sep", "cls", "mask", "image", "video", "audio")
# How the keys of a tokenizer's own words end.
_VOCABULARIES = (
    *("tokenizer.ggml.tokens", "tokenizer.ggml.merges", "tokenizer.huggingface.json", "tokenizer.rwkv.world"),
    *("added_tokens_decoder", "added_tokens_encoder", "special_tokens"),
    *(f"{name}_token" for name in _SPECIAL_TOKENS),
)


class Redacted(NamedTuple):
    checkpoint: Checkpoint
    warnings: list[Finding]
    notes: list[Finding]


def redact(checkpoint: Checkpoint) -> Redacted:
    """A clean report can make the file look safe to upload, so this also says what the file still holds."""
    masked, with_secrets = _rewrite_checkpoint(checkpoint, _MASKING)
    if checkpoint.graph and (tensors := _mask_aliases(checkpoint.tensors)) != checkpoint.tensors:
        masked, with_secrets = masked._replace(tensors=tensors), [*with_secrets, "the names of its nodes"]
    cut, with_paths = _rewrite_checkpoint(masked, _CUTTING)
    secret = (
        f"The metadata holds what looks like an access token, key or password, in {_listed(with_secrets)}. "
        "Reports mask it unless told not to, but the file itself still holds it: revoke it, and save the file "
        "again without it."
    )
    private = (
        f"The model itself holds paths from its author's machine, in {_listed(with_paths)}. Reports cut them short "
        "unless told not to, but whoever gets its files can read them."
    )
    return Redacted(
        checkpoint=cut,
        warnings=[Finding("secret", secret)] if with_secrets else [],
        notes=[Finding("private_paths", private)] if with_paths else [],
    )


def redact_value(key: str, value: Any) -> Any:
    """Redacts a value that is no part of a Checkpoint, such as an array's items, which stay in the file."""
    return _rewrite(key, _rewrite(key, value, _MASKING), _CUTTING)


def shown_name(name: str) -> str:
    """Makes a name from a model's graph safe to show."""
    return str(paths.cut("", secrets.mask("", name)))


def _listed(places: list[str]) -> str:
    return wording.some([wording.shorten(paths.cut("", place), _LONGEST_PLACE) for place in places], _MOST_PLACES)


def _mask_aliases(tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """An ONNX weight's alias comes from the name of a node, and is shown in titles, labels and anchors."""
    names = [secrets.mask_certain("", tensor.details.alias) or tensor.name for tensor in tensors]
    return tuple(
        tensor._replace(details=tensor.details._replace(alias=path)) if tensor.details.alias else tensor
        for tensor, path in zip(tensors, distinct(names, "{}_{}"), strict=True)
    )


def _rewrite_checkpoint(checkpoint: Checkpoint, rules: _Rules) -> tuple[Checkpoint, list[str]]:
    """Returns the rewritten checkpoint, and the keys and sidecars in which something changed."""
    entries, places = _rewrite_metadata(checkpoint.metadata, rules)
    fields: dict[str, Any] = {"metadata": entries}
    for name, stored in checkpoint._asdict().items():
        if name not in fields and name not in _LEFT_ALONE:
            fields[name] = _rewrite(name, stored, rules)
            # A finding only quotes what is named already.
            if fields[name] is not stored and name not in ("warnings", "notes"):
                places += _changed_places(name, stored, fields[name])
    return checkpoint._replace(**fields), places


def _changed_places(field: str, stored: Any, rewritten: Any) -> list[str]:
    if isinstance(stored, Graph):
        keys = _changed_keys(stored.node_remarks, rewritten.node_remarks)
        return [f"its nodes' {key}" for key in keys] or [field]
    if isinstance(stored, Mapping):
        return [f"{field}.json:{key}" for key in _changed_keys(stored, rewritten)]
    return [field]


def _changed_keys(stored: Mapping[str, Any], rewritten: Mapping[str, Any]) -> list[str]:
    """The keys are given as rewritten, since a key can itself be the secret."""
    return [key for key, value in rewritten.items() if key not in stored or stored[key] is not value]


def _rewrite_metadata(
    metadata: tuple[MetadataEntry, ...], rules: _Rules
) -> tuple[tuple[MetadataEntry, ...], list[str]]:
    entries, places = [], []
    keys = distinct((rules.usual("", entry.key) for entry in metadata), "{} ({})")
    for entry, key in zip(metadata, keys, strict=True):
        value = _rewrite(entry.key, entry.value, rules)
        if value is not entry.value or key != entry.key:
            entry = entry._replace(key=key, value=value, type="STRING" if isinstance(value, str) else entry.type)
            places.append(key)
        entries.append(entry)
    return tuple(entries), places


def _rewrite(key: str, value: Any, rules: _Rules, depth: int = 0) -> Any:
    """Returns `value` itself if nothing changed, so that untouched JSON keeps its spelling."""
    if depth > 2 * limits.METADATA_JSON_DEPTH:
        return None
    if isinstance(value, Array):
        is_text = value.item_types[-1] == "STRING"
        preview = _rewrite(key, value.preview, rules, depth + 1) if is_text else value.preview
        return value if preview is value.preview else value._replace(preview=preview)
    if rules.usual is not rules.certain and _is_the_models_own_text(key, value):
        if _is_clean_as_a_whole(value, rules.certain):
            return value
        rules = rules._replace(usual=rules.certain)
    if isinstance(value, str):
        return _rewrite_text(key, value, rules, depth)
    if isinstance(value, list | tuple):
        return _rewrite_items(key, value, rules, depth)
    if isinstance(value, Mapping):
        return _rewrite_members(key, value, rules, depth)
    return rules.usual(key, value)


def _rewrite_text(key: str, text: str, rules: _Rules, depth: int) -> Any:
    if (document := parse_embedded(text)) is None:
        return rules.usual(key, text)
    rewritten = _rewrite(key, document, rules, depth + 1)
    return text if rewritten is document else json.dumps(rewritten, ensure_ascii=False)


def _rewrite_items(key: str, stored: list[Any] | tuple[Any, ...], rules: _Rules, depth: int) -> Any:
    items, previous = [], None
    for item in stored:
        is_option_value = _is_option(previous) and not _is_option(item) and not secrets.names_a_secret(key)
        items.append(_rewrite(str(previous) if is_option_value else key, item, rules, depth + 1))
        previous = item
    if _all_same(items, stored):
        return stored
    rebuild = getattr(stored, "_make", type(stored))  # A record stays a record.
    return rebuild(items)


def _rewrite_members(key: str, stored: Mapping[str, Any], rules: _Rules, depth: int) -> Any:
    prefix = secrets.parent_prefix(key)
    names = [rules.usual("", name) for name in stored]
    items = [_rewrite(prefix + name, item, rules, depth + 1) for name, item in stored.items()]
    if _all_same(names, stored) and _all_same(items, stored.values()):
        return stored
    return dict(zip(distinct(names, "{} ({})"), items, strict=True))


def _is_option(item: Any) -> bool:
    """In a command line that is stored as a list, the item after an option is its value."""
    return isinstance(item, str) and item.startswith("--")


def _is_the_models_own_text(key: str, value: Any) -> bool:
    if key.startswith(secrets.UNDER_A_SECRET):
        return False
    if key.endswith(_VOCABULARIES):
        return True
    is_jinja = "template" in key and isinstance(value, str) and ("{{" in value or "{%" in value)
    return is_jinja and not parse_embedded(value)


def _is_clean_as_a_whole(value: Any, rewrite: Rewrite) -> bool:
    """One search does the job, where a vocabulary would need one for each of its many thousand words."""
    try:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    except (TypeError, RecursionError):
        return False
    return rewrite("", text) is text


def _all_same(new: list[Any], old: Iterable[Any]) -> bool:
    return all(first is second for first, second in zip(new, old, strict=True))
