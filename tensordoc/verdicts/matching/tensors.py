"""Pairing all the tensors of two models. Each strategy works on those that the earlier ones left."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from tensordoc.analysis.sizes.packing import Packing
from tensordoc.analysis.structure.components import MAIN
from tensordoc.analysis.structure.groups import Structure, module_path
from tensordoc.knowledge.layer_shapes import without_ones
from tensordoc.knowledge.packings.table import PACKED_ENDINGS, WEIGHT_PARTS
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.matching.finder import Finder, FoundLayer, Index
from tensordoc.verdicts.matching.pairs import Basis, Pair
from tensordoc.verdicts.matching.prefixes import likeliest_rename
from tensordoc.verdicts.matching.translations import SWAPPED_BY_DIFFUSERS
from tensordoc.verdicts.matching.views import split, unknown_piece

# Converters treat each of these pairs of terms as one layer. They are tried after equal terms have been paired.
_SAME_LAYER = (
    ("post_attention normalization", "feed_forward normalization"),
    ("pre_feed_forward normalization", "feed_forward normalization"),
    ("feed_forward expert_router score correction", "expert_router score correction"),
    ("shared token_embedding", "token_embedding"),
    ("token_embedding normalization", "embedding normalization"),
    ("input projection", "input"),
    ("attention normalization", "normalization"),
    ("layer output normalization", "feed_forward normalization"),
    ("layer output normalization", "output normalization"),
)
_OLD_SPELLINGS = {"gamma": "weight", "beta": "bias"}  # of a norm's parts, in BERT's first checkpoints
_MOST_RENAMES = 16


class Rename(NamedTuple):
    before: str  # a prefix
    after: str
    tensors: int


@dataclass(frozen=True, eq=False)
class _Stored(FoundLayer):
    """This is one tensor of a layer, which knows whether it still lacks a partner."""

    tensor: Tensor
    unpaired: dict[str, Tensor]  # what is left of its model

    @property
    def is_unpaired(self) -> bool:
        return self.tensor.name in self.unpaired


class Pairing:
    def __init__(
        self,
        before: Checkpoint,
        after: Checkpoint,
        structures: tuple[Structure, Structure],
        packings: Sequence[Packing],
        given: Sequence[Pair] = (),
    ) -> None:
        """The checkpoints give packed tensors their true shapes, where known. A converter gives some pairs."""
        self.models, self._structures, self._packings = (before, after), structures, packings
        # The scales of one packing have no partners in another. They are a part of the weight that they serve.
        self.is_repacked = packings[0].scheme != packings[1].scheme
        self._left, self._right = (
            {
                tensor.name: tensor
                for tensor in model.tensors
                if not (self.is_repacked and tensor.id in packing.scales)
            }
            for model, packing in zip(self.models, packings, strict=True)
        )
        self.pairs = list(given)
        for pair in given:
            self._left.pop(pair.before.name, None)
            self._right.pop(pair.after.name, None)
        self.renames: list[Rename] = []
        self.removed: list[Tensor] = []
        self.added: list[Tensor] = []

        # ONNX exporters number unnamed weights differently each time, so their place in the graph comes first.
        if before.traits.has_details or after.traits.has_details:
            by_path = {tensor.path: tensor.name for tensor in after.tensors}
            self._pair(((tensor.name, by_path.get(tensor.path, "")) for tensor in before.tensors), "graph")
        self._pair_by_prefix("", "")
        # Even unrelated models both have a query in block 0, so roles pair tensors only across formats. There they
        # come before changed prefixes, which could fit by chance.
        across_formats = before.traits.naming != after.traits.naming
        if across_formats:
            self._pair_across_dialects(by_meaning=True)
        self._find_renames()
        if not across_formats:
            self._pair_across_dialects(by_meaning=False)
        self._take_stock()

    def add(self, pairs: Iterable[Pair]) -> None:
        """Adds pairs that were found by other means than names."""
        for pair in pairs:
            del self._left[pair.before.name], self._right[pair.after.name]
            self.pairs.append(pair)
        self._take_stock()

    def overrule(self, pairs: Sequence[Pair], side: int) -> None:
        """Gives these pairs' tensors on that side no other partners. Any that they had is unpaired again."""
        taken = {pair[:2][side].id for pair in pairs}
        for pair in self.pairs:
            if pair[:2][side].id in taken:
                own = self.models[1 - side].tensors[pair[:2][1 - side].id]
                (self._left, self._right)[1 - side][own.name] = own
        self.pairs = [pair for pair in self.pairs if pair[:2][side].id not in taken]
        self.share(pairs)

    def share(self, pairs: Sequence[Pair]) -> None:
        """Adds pairs whose tensors may have other partners too."""
        self.pairs += pairs
        for pair in self.pairs:
            self._left.pop(pair.before.name, None)
            self._right.pop(pair.after.name, None)
        self._take_stock()

    def set_aside(self, side: int, ids: Collection[int]) -> None:
        """These unpaired tensors are accounted for, so they are neither added nor removed."""
        unpaired = (self._left, self._right)[side]
        for name in [name for name, tensor in unpaired.items() if tensor.id in ids]:
            del unpaired[name]
        self._take_stock()

    def keep_only(self, is_wanted: Callable[[Tensor], bool]) -> None:
        """A pair stays if either of its tensors is wanted."""
        self.pairs = [pair for pair in self.pairs if is_wanted(pair.before) or is_wanted(pair.after)]
        self.removed, self.added = list(filter(is_wanted, self.removed)), list(filter(is_wanted, self.added))
        renamed = [(pair.before.name, pair.after.name) for pair in self.pairs if pair.basis == "prefix"]
        recounted = (
            Rename(old, new, tensors=sum(new + first.removeprefix(old) == second for first, second in renamed))
            for old, new, _ in self.renames
        )
        self.renames = [rename for rename in recounted if rename.tensors]

    def _take_stock(self) -> None:
        self.pairs.sort(key=lambda pair: pair.after.id)
        self.removed = _without_tied(self._left.values(), [pair.before for pair in self.pairs])
        self.added = _without_tied(self._right.values(), [pair.after for pair in self.pairs])

    def _pair(self, names: Iterable[tuple[str, str]], basis: Basis) -> int:
        count = len(self.pairs)
        for old, new in names:
            if old in self._left and new in self._right:
                first, second = self._left.pop(old), self._right.pop(new)
                is_reshaped = not self._same_shape(first, second, is_converted=basis == "translation")
                pair = Pair(first, second, is_reshaped, "name" if old == new else basis)
                if old != new and not is_reshaped and self._has_swapped_halves(pair):
                    pair = pair._replace(rearranged="halves swapped")
                elif self._is_turned_by_packing(first, second):
                    pair = pair._replace(is_reshaped=False, rearranged="transposed")
                self.pairs.append(pair)
        return len(self.pairs) - count

    def _same_shape(self, first: Tensor, second: Tensor, is_converted: bool = False) -> bool:
        before, after = self.models
        if first.id in self._packings[0].packed or second.id in self._packings[1].packed:
            return self._same_layer(first, second)
        if is_converted or before.traits.naming != after.traits.naming:
            return without_ones(before.torch_shape(first)) == without_ones(after.torch_shape(second))
        if before.traits.has_details or after.traits.has_details:
            return before.torch_shape(first) == after.torch_shape(second)
        return first.shape == second.shape

    def _same_layer(self, first: Tensor, second: Tensor) -> bool:
        """Where a packing hides the true shape, only the number of weights can show a difference."""
        sides = list(zip(self.models, self._packings, (first, second), strict=True))
        counts = [packing.parameters.get(tensor.id) or tensor.weights for _, packing, tensor in sides]
        hidden = [
            t for _, packing, t in sides if packing.parameters.get(t.id, 0) != 0 and not t.details.packed_shape
        ]
        if not hidden:
            return len({without_ones(model.torch_shape(tensor)) for model, _, tensor in sides}) == 1
        if any(packing.parameters.get(tensor.id, 0) is None for _, packing, tensor in sides):
            return self.is_repacked or first.shape == second.shape
        return counts[0] == counts[1]

    def _is_turned_by_packing(self, first: Tensor, second: Tensor) -> bool:
        """gpt-oss keeps its plain experts inputs first, and its packed ones outputs first."""
        names = sorted((first.name, second.name), key=len)
        one, other = self.models[0].torch_shape(first), self.models[1].torch_shape(second)
        return names[1].endswith("_blocks") and names[0].endswith("_proj") and one == (*other[:1], *other[:0:-1])

    def _has_swapped_halves(self, pair: Pair) -> bool:
        modules = [tensor.name.rpartition(".")[0] for tensor in (pair.before, pair.after)]
        return any(
            modules[side].endswith(original)
            and modules[1 - side].endswith(converted)
            and _holds_two_vectors(self.models[side], modules[side])
            for original, converted in SWAPPED_BY_DIFFUSERS.items()
            for side in (0, 1)
        )

    def _pair_by_prefix(self, old: str, new: str) -> int:
        wanted = [(name, new + name[len(old) :]) for name in self._left if name.startswith(old)]
        count = self._pair(wanted, "prefix")
        by_spelling = {respelled(name): name for name in self._right}
        spellings = ((name, by_spelling.get(respelled(other), other)) for name, other in wanted)
        return count + self._pair(spellings, "spelling")

    def _find_renames(self) -> None:
        while self._left and self._right and len(self.renames) < _MOST_RENAMES:
            prefixes = likeliest_rename(self._left, self._right, self._same_shape)
            if prefixes is None:
                break
            self.renames.append(Rename(*prefixes, tensors=self._pair_by_prefix(*prefixes)))

    def _pair_across_dialects(self, by_meaning: bool) -> None:
        if not (self._left and self._right):
            return
        before, after = map(_unpaired, self._structures, (self._left, self._right), self._packings)
        finder = Finder(after)
        keys: list[tuple[Basis, Callable[[_Stored], str]]] = [("translation", partial(_translation_key, finder))]
        if by_meaning:
            keys += [("meaning", partial(_terms_key, finder, ("", ""))), ("meaning", partial(_experts_key, finder))]
            keys += [("meaning", partial(_terms_key, finder, synonyms)) for synonyms in _SAME_LAYER]
        else:  # transformers stacks experts in memory, and saves them one by one.
            keys += [("stacked", partial(_saved_experts_key, finder))]
        for basis, key_of in keys:
            left, right = (Index([each for each in model if each.is_unpaired], key_of) for model in (before, after))
            for key, (first, *others) in left.layers.items():
                seconds = right.layers.get(key, [])
                if basis != "stacked" and len(seconds) == 1 and not others:
                    self._pair([(first.tensor.name, seconds[0].tensor.name)], basis)
            self._join(left, right, side_of_wholes=0)
            self._join(right, left, side_of_wholes=1)

    def _join(self, wholes: Index[_Stored], pieces: Index[_Stored], side_of_wholes: int) -> None:
        """Pairs each separate tensor with its piece of the one that holds them all."""
        for key, (whole, *others) in wholes.layers.items():
            members = [member for holder in dict.fromkeys(pieces.find(key)) for member in pieces.layers[holder]]
            if others or len(members) < 2 or not all(each.is_unpaired for each in (whole, *members)):
                continue
            if whole.tensor.weights != sum(member.tensor.weights for member in members):
                continue
            members.sort(key=lambda member: member.meaning.expert or 0)
            experts = len({member.meaning.expert for member in members} - {None})
            *separate, joined = (each.unpaired.pop(each.tensor.name) for each in (*members, whole))
            shapes = [self.models[1 - side_of_wholes].torch_shape(tensor) for tensor in separate]
            found = split(self.models[side_of_wholes], joined, shapes, experts)
            basis: Basis = "stacked" if experts else "fused"
            for position, tensor in enumerate(separate):
                piece = found[position] if found else unknown_piece(joined, position)
                if side_of_wholes == 0:
                    self.pairs.append(Pair(piece.tensor, tensor, False, basis, before_index=piece.where))
                else:
                    self.pairs.append(Pair(tensor, piece.tensor, False, basis, after_index=piece.where))


def _holds_two_vectors(model: Checkpoint, module: str) -> bool:
    """A module that outputs just a shift and a scale has a weight twice as tall as it is wide."""
    shapes = [model.torch_shape(each) for each in model.tensors if each.name == f"{module}.weight"]
    return any(len(shape) == 2 and shape[0] == 2 * shape[1] for shape in shapes)


def _unpaired(structure: Structure, unpaired: dict[str, Tensor], packing: Packing) -> list[_Stored]:
    """A packed tensor stands for its layer's weight, whatever its name ends in."""
    return [
        _Stored(
            module_path(tensor, ending, name) if name.part else tensor.path,
            group,
            name._replace(part="weight") if tensor.id in packing.packed and name.part in WEIGHT_PARTS else name,
            unpaired[tensor.name],
            unpaired,
        )
        for group in structure.groups
        for (tensor, name), ending in zip(group.members(), group.endings, strict=True)
        if tensor.name in unpaired
    ]


def _translation_key(finder: Finder[_Stored], stored: _Stored) -> str:
    is_norms_scale = stored.meaning.layer == "norm" and stored.meaning.part == "scale"  # Flux's word for a weight
    part = "weight" if is_norms_scale else stored.meaning.part
    # A VAE in a file of its own has no prefix, and no denoiser has names like its own.
    component = MAIN if stored.address.component.category == "vae" else stored.address.component
    return f"{component.id} {part} {finder.key(stored, 'translation')}"


def _stack_and_part(finder: Finder[_Stored], stored: _Stored) -> str:
    return " ".join(
        [*(term for term in stored.group.terms if term not in finder.implied_terms), stored.meaning.part]
    )


def _terms_key(finder: Finder[_Stored], synonyms: tuple[str, str], stored: _Stored) -> str:
    old, new = synonyms
    terms = f"{finder.key(stored, 'terms')} ".replace(f" {old} ", f" {new} ", 1)
    return f"{_stack_and_part(finder, stored)} {terms}"


def _experts_key(finder: Finder[_Stored], stored: _Stored) -> str:
    if stored.meaning.area != "expert":
        return ""
    return f"{_stack_and_part(finder, stored)} {finder.key(stored, 'layer id')}"


def _saved_experts_key(finder: Finder[_Stored], stored: _Stored) -> str:
    """In memory, a stack of weights has no .weight at the end of its name."""
    as_saved = replace(stored, meaning=stored.meaning._replace(part=stored.meaning.part or "weight"))
    return _experts_key(finder, as_saved)


def respelled(name: str) -> str:
    """Returns the name that a tensor would have in a plain model of today."""
    if name.endswith(PACKED_ENDINGS):
        return name.removesuffix(next(filter(name.endswith, PACKED_ENDINGS))) + ".weight"
    module, dot, part = name.replace("_proj_blocks", "_proj").replace("._weight_qdata", ".weight").rpartition(".")
    return module + dot + _OLD_SPELLINGS.get(part, part)


def _without_tied(unpaired: Iterable[Tensor], paired: list[Tensor]) -> list[Tensor]:
    """Leaves out the other names of a tied weight that is paired. safetensors saves only one of them."""
    kept = {tensor.details.tied_to or tensor.name for tensor in paired}
    return [tensor for tensor in unpaired if (tensor.details.tied_to or tensor.name) not in kept]
