"""Finding a layer among those of another model. A strategy gives each layer a key, and equal keys match."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Literal, TypeVar

from tensordoc.analysis.structure.groups import Group
from tensordoc.analysis.structure.names import Name
from tensordoc.verdicts.matching.prefixes import Address, address_of
from tensordoc.verdicts.matching.translations import depths_of, pieces_of, translate

# The last two go by meaning. Terms are the more exact, and layer ids also match fused layers and stacked experts.
Strategy = Literal["translation", "terms", "layer id"]
HALVES = {"encoder", "decoder"}


@dataclass(frozen=True, eq=False)
class FoundLayer:
    name: str  # of its module
    group: Group
    meaning: Name

    @cached_property
    def address(self) -> Address:
        return address_of(self.name)


L = TypeVar("L", bound=FoundLayer)


class Index(Generic[L]):
    """An index finds layers by their keys.

    A key that several share matches nothing, unless they are the experts of one layer.
    """

    def __init__(self, layers: Iterable[L], key_of: Callable[[L], str]) -> None:
        alike = defaultdict(list)
        for layer in layers:
            alike[key_of(layer)].append(layer)
        self.layers = {key: members for key, members in alike.items() if key and _are_one_layer(members)}
        self.holders = {piece: key for key in self.layers for piece in pieces_of(key)}

    def find(self, key: str) -> list[str]:
        """Returns the key that holds each piece of `key`, such as the q, k and v of qkv.

        One missing piece empties the list.
        """
        pieces = pieces_of(key)
        return [self.holders[piece] for piece in pieces] if all(piece in self.holders for piece in pieces) else []


def _are_one_layer(members: list[L]) -> bool:
    return len(members) == 1 or len({member.meaning.expert for member in members} - {None}) == len(members)


class Finder(Generic[L]):
    """A finder looks up the layers of one model.

    It gives the other model's layers their keys too, so that both are spelled alike.
    """

    def __init__(self, layers: list[L]) -> None:
        self.layers = layers
        self.halves = HALVES & {term for layer in layers for term in layer.group.terms}
        # Only some formats name a lone half, as in BERT's encoder.layer.0 and blk.0.
        self.implied_terms = set() if self.halves == HALVES else self.halves or HALVES
        self._by_path = {layer.address.path: layer for layer in layers}
        self._by_shorter_path = {layer.address.shorter: layer for layer in layers}
        self._depths = depths_of(self._by_path)
        self._indexes: dict[Strategy, Index[L]] = {}

    def named_like(self, layer: FoundLayer) -> L | None:
        """Returns the layer that has the same name, apart from the prefixes that tools add."""
        _, path, shorter = layer.address
        return self._by_path.get(path) or self._by_shorter_path.get(path) or self._by_path.get(shorter)

    def key(self, layer: FoundLayer, strategy: Strategy) -> str:
        """Returns "" where the strategy has nothing to go by."""
        if strategy == "translation":
            return translate(layer.address.path, self._depths)
        is_decoder = self.halves == HALVES and "decoder" in layer.group.terms
        block = f"{'decoder' if is_decoder else 'block'} {layer.group.number}"
        if strategy == "layer id":
            return f"{block} {layer.meaning.layer}" if layer.meaning.layer else ""
        terms = ["attention" if term == "self_attention" else term for term in layer.meaning.terms]
        return " ".join([block, *(term for term in terms if term not in self.implied_terms)])

    def index(self, strategy: Strategy) -> Index[L]:
        if strategy not in self._indexes:
            self._indexes[strategy] = Index(self._by_path.values(), lambda layer: self.key(layer, strategy))
        return self._indexes[strategy]
