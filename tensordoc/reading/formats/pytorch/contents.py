"""Going through a pickled value for its tensors and its plain values."""

import math
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from tensordoc import limits
from tensordoc.model import MetadataEntry
from tensordoc.reading.formats.header import damaged, metadata_entry
from tensordoc.reading.formats.pytorch.pickles import PickledObject
from tensordoc.reading.formats.pytorch.plain_values import as_scalar, class_name, for_json, members
from tensordoc.reading.formats.pytorch.storages import View, as_counts, as_view, element_type

Keys = tuple[str, ...]
_MOST_ITEMS = 1000  # of one list or mapping in the metadata
_DEEPEST_VALUE = 32
# A log may refer to one config at every step. Past this many values shown again, a placeholder stands for it.
_MOST_REPEATS = 10_000
_CHARACTERS_IN_A_VALUE = 100  # Longer text counts as several values.
# These may hold tensors and are metadata even so: a textual inversion's token ids, and an optimiser's settings.
_SETTINGS = ("string_to_token", "param_groups")
_PACKED = ("_packed_params", "param")  # where a quantised layer, and a quantised LSTM, keep their weights
_REGISTERS = ("_parameters", "_buffers", "_modules")
# OmegaConf wraps every value, and links it to its parent.
_OMEGACONF_CONTENT = ("_content", "_val")


class Distributed(NamedTuple):
    whole: View  # It has no storage.
    pieces: list[Any]  # the tensors that this process holds


class Found(NamedTuple):
    path: Keys
    view: View
    is_buffer: bool  # a pickled module holds it, and not as a parameter
    is_optimizers: bool
    is_networks: bool  # it is a Parameter, or lies in a module or in what state_dict() returned
    holders: Keys  # the keys that lead to its state dict or its pickled module


class _Position(NamedTuple):
    path: Keys = ()
    depth: int = 0
    module_start: int | None = None
    is_buffer: bool = False
    is_optimizers: bool = False
    is_networks: bool = False
    keeps_values: bool = True

    def inside(self, key: str) -> "_Position":
        return self._replace(path=(*self.path, key), depth=self.depth + 1)

    def in_module(self) -> "_Position":
        start = len(self.path) if self.module_start is None else self.module_start
        return self._replace(module_start=start, is_networks=True, keeps_values=False)


def _values_of(node: PickledObject) -> Collection[Any]:
    """Returns the values of `members`, without the cost of naming each item of a long list."""
    return node.items if node.items and not node.pairs else members(node).values()


class Contents:
    def __init__(self, root: Any) -> None:
        self.tensors: list[Found] = []
        self.metadata: list[MetadataEntry] = []
        self._members: dict[PickledObject, dict[str, Any]] = {}
        self._views: dict[PickledObject, View] = {}
        self._distributed: dict[PickledObject, Distributed] = {}
        self._holders: dict[PickledObject, bool] = {}
        self._entered: set[PickledObject] = set()
        self._open: set[PickledObject] = set()  # those that are being walked, to which a cycle leads back
        self._shown: set[int] = set()  # the ids of the containers and long texts that are in the metadata
        self._rows: Counter[str] = Counter()  # how many values lie under each outermost key
        self._repeats = self._shown_again = self._characters = 0
        if self._holds_tensors(root, 0):
            self._walk(root, _Position())
        elif type(root) is PickledObject:
            limits.METADATA_KEYS.check(len(root.items))
            self._walk_members(self._members_of(root), _Position())
        for key, count in self._rows.items():
            if count > _MOST_ITEMS:
                self.metadata.append(metadata_entry(f"{key}...", f"<{count - _MOST_ITEMS:,} more>"))

    def _members_of(self, node: PickledObject) -> dict[str, Any]:
        if node not in self._members:
            self._members[node] = members(node)
            self._spend(16 * len(self._members[node]))
        return self._members[node]

    def _enter(self, node: PickledObject) -> None:
        """A few shared references can stand for billions of tensors, so those that are met again are limited."""
        if node in self._entered:
            inner = self._members_of(node).values()
            self._spend(16 * len(inner))
            self._repeats += sum(self._holders.get(value, False) for value in inner if type(value) is PickledObject)
            limits.PICKLE_REPEATS.check(self._repeats)
        self._entered.add(node)

    def _spend(self, characters: int) -> None:
        self._characters += characters
        limits.PICKLE_TEXT.check(self._characters)

    def _holds_tensors(self, value: Any, depth: int) -> bool:
        if type(value) is not PickledObject or not (value.items or value.pairs or value.arguments or value.state):
            return False
        if value not in self._holders:
            limits.PICKLE_NESTING.check(depth)
            self._holders[value] = False  # until shown otherwise, which ends cycles
            inner: Collection[Any] = ()
            if distributed := as_distributed(value):
                self._distributed[value], inner = distributed, distributed.pieces
            elif view := as_view(value):
                self._views[value] = view
            else:
                inner = _values_of(value)
            if not (value.items or value.pairs):  # Any number of objects can share one large state.
                self._spend(8 * len(inner))
            found = [self._holds_tensors(member, depth + 1) for member in inner]
            self._holders[value] = value in self._views or value in self._distributed or any(found)
        return self._holders[value]

    def _walk(self, node: PickledObject, place: _Position) -> None:
        if view := self._views.get(node):
            self._add(view, place._replace(is_networks=True) if "_rebuild_parameter" in node.name else place)
            return
        if node in self._open:
            return
        limits.PICKLE_NESTING.check(place.depth)
        inner = self._members_of(node)
        self._enter(node)
        self._open.add(node)
        if distributed := self._distributed.get(node):
            self._walk_pieces(distributed, place)
        elif "_parameters" in inner and "_modules" in inner:
            self._walk_module(node, inner, place)
        elif node.name.startswith("__torch__."):  # TorchScript keeps every setting of every layer.
            self._walk_members(inner, place.in_module())
        elif node.name == "collections.OrderedDict" and node.state:  # state_dict() gives it a _metadata attribute.
            self._walk_members(inner, place._replace(is_networks=True))
        else:
            self._walk_members(inner, place._replace(is_optimizers=True) if "param_groups" in inner else place)
        self._open.remove(node)

    def _add(self, view: View, place: _Position) -> None:
        self._spend(sum(map(len, place.path)))
        found = Found(
            path=place.path,
            view=view,
            is_buffer=place.is_buffer,
            is_optimizers=place.is_optimizers,
            is_networks=place.is_networks,
            holders=place.path[: -1 if place.module_start is None else place.module_start],
        )
        self.tensors.append(found)
        limits.TENSORS.check(len(self.tensors))

    def _walk_pieces(self, distributed: Distributed, place: _Position) -> None:
        """Each piece takes the name of the whole. If this process holds none, an empty tensor stands for it."""
        whole, pieces = distributed
        if not pieces:
            self._add(whole._replace(shape=(0, *whole.shape[1:]), whole_shape=whole.shape), place)
        for piece in pieces:
            if type(piece) is PickledObject and (view := self._views.get(piece)):
                is_part = math.prod(view.shape) < math.prod(whole.shape)
                self._add(view._replace(whole_shape=whole.shape) if is_part else view, place)
            elif self._holds_tensors(piece, place.depth):
                self._walk(piece, place._replace(depth=place.depth + 1))

    def _walk_members(self, inner: dict[str, Any], place: _Position) -> None:
        for key, value in inner.items():
            if self._holds_tensors(value, place.depth) and key not in _SETTINGS:
                is_per_parameter = place.is_optimizers and key == "state"
                within = place.inside(key)
                self._walk(value, within._replace(keeps_values=False) if is_per_parameter else within)
            elif place.keeps_values:
                self._keep((*place.path, key), value)

    def _walk_module(self, node: PickledObject, inner: dict[str, Any], place: _Position) -> None:
        """A module's tensors get the names that its state dict would give them."""
        below = place.in_module()
        for register in _REGISTERS:
            if type(registered := inner.get(register)) is PickledObject:
                self._enter(registered)
                self._walk_members(self._members_of(registered), below._replace(is_buffer=register == "_buffers"))
        attributes = {key: value for key, value in inner.items() if not key.startswith("_") and key != "training"}
        loose = {
            key: value
            for key, value in attributes.items()
            if type(value) is PickledObject and self._views.get(value)
        }
        self._walk_members(loose, below._replace(is_buffer=True))
        self._walk_members({key: inner[key] for key in _PACKED if key in inner and key not in loose}, below)
        if place.keeps_values:
            self._keep((*place.path, "class"), class_name(node))
            for key, value in attributes.items():
                if not self._holds_tensors(value, place.depth):
                    self._keep((*place.path, key), value)

    def _keep(self, path: Keys, value: Any) -> None:
        self._rows[path[0]] += 1
        if self._rows[path[0]] > _MOST_ITEMS:
            return
        key, plain = ".".join(path), self._plain(value, 0)
        self._spend(len(key))
        self.metadata.append(metadata_entry(key, plain))
        limits.METADATA_KEYS.check(len(self.metadata))

    def _plain(self, value: Any, depth: int) -> Any:
        """Returns the value as numbers, text, lists and dicts, so that JSON can hold it."""
        if isinstance(value, str) and self._is_shown_too_often(value, len(value) // _CHARACTERS_IN_A_VALUE):
            return "<text>"
        value = as_scalar(value)
        if type(value) is not PickledObject:
            self._spend(len(value) if isinstance(value, str) else 1)
            return for_json(value) if depth else value
        if value in self._views or value in self._distributed:
            return "<tensor>"
        inner = self._members_of(value)
        is_repeated_object = value.type == "call" and not value.pairs and id(value) in self._shown
        is_endless = value in self._open or depth > _DEEPEST_VALUE
        if is_endless or is_repeated_object or self._is_shown_too_often(value, min(len(inner), _MOST_ITEMS)):
            return f"<{class_name(value) or value.type}>"
        self._open.add(value)
        plain = self._plain_members(value, inner, depth)
        self._open.remove(value)
        return plain

    def _is_shown_too_often(self, value: PickledObject | str, size: int) -> bool:
        if size and id(value) in self._shown:
            self._shown_again += size
            return self._shown_again > _MOST_REPEATS
        if size:
            self._shown.add(id(value))
        return False

    def _plain_members(self, node: PickledObject, inner: dict[str, Any], depth: int) -> Any:
        if node.name.startswith("omegaconf."):
            return self._plain(next((inner[key] for key in _OMEGACONF_CONTENT if key in inner), None), depth + 1)
        shown = {key: self._plain(inner[key], depth + 1) for key, _ in zip(inner, range(_MOST_ITEMS), strict=False)}
        self._spend(sum(map(len, shown)))
        if len(inner) > len(shown):
            shown["..."] = f"<{len(inner) - len(shown):,} more>"
        has_names = bool(inner) and next(iter(inner)) != "0"
        if node.pairs or node.type == "dict" or has_names:
            return shown
        if node.type == "list" or node.name.startswith(("builtins.", "collections.", "torch.Size")):
            return list(shown.values())
        return {class_name(node): list(shown.values())} if shown else f"<{class_name(node) or node.type}>"


def as_distributed(node: PickledObject) -> Distributed | None:
    if node.name != "torch._tensor._rebuild_from_type_v2":
        return None
    try:
        _, subclass, arguments, state = node.arguments
        if not subclass.name.startswith("torch.distributed."):
            return None
        if subclass.name.endswith(".DTensor"):
            attributes = state if state.pairs else state.items[1]  # With slots, they follow its __dict__.
            pieces = [members(attributes)["_local_tensor"]]
        elif subclass.name.endswith(".ShardedTensor"):
            pieces = [members(shard)["tensor"] for shard in state.items[0].items]
        else:
            return None
        dtype, shape = arguments.items[1:3]
        whole = View(storage=None, type=element_type(dtype.name), shape=as_counts(shape), strides=(), offset=0)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged("a tensor of a subclass lacks a valid shape or data") from error
    return Distributed(whole, pieces)
