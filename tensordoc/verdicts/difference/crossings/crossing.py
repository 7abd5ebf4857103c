"""What lies between two models: a converter, an exporter or a quantiser, and what it does on purpose."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tensordoc.verdicts.difference.changes import Distance, MetadataChange
from tensordoc.verdicts.matching.pairs import Pair
from tensordoc.verdicts.matching.tensors import Pairing

if TYPE_CHECKING:
    from tensordoc.verdicts.difference.sides import Sides


class Crossing:
    """This one does nothing, as between two files of one format."""

    noun = ""  # what the result is called
    maker = ""  # and what makes it
    source = 0  # the side of the model that it starts from
    compares_settings = False
    is_known = True  # Otherwise a difference may be the maker's intent, and proves nothing.
    changes_nothing = True  # Otherwise the models are not the same, even if all their pairs are.
    may_have_computed = False  # The tensors that only the result has may be made of those that only the source has.

    def __init__(self) -> None:
        self.doubts: list[str] = []  # clauses that say what cannot be checked
        self.remarks: list[str] = []  # sentences on what else to know
        self.left_out: set[int] = set()  # the ids of the source's tensors that the maker passes over
        self.absorbed: set[int] = set()  # and of those that go into another tensor, with which they are compared
        self.made: set[int] = set()  # the ids of the result's tensors that have no source

    def given_pairs(self) -> Sequence[Pair]:
        """Returns the pairs that names and meanings would not find."""
        return ()

    def derive(self, pairing: Pairing) -> None:
        """Gives each pair the steps that the maker takes with it."""

    def may_turn(self, pair: Pair) -> bool:
        """Tells whether the pair's matrices may be each other's transposes, with no fault in either."""
        return True

    def review(self, distances: Sequence[Distance]) -> None:
        """Settles any doubt that depends on whether the weights agree."""

    def changed_settings(self, sides: "Sides | None") -> list[MetadataChange]:
        """`sides` is None where no weights may be read."""
        return []

    def accounts_for(self, side: int, tensor_id: int) -> bool:
        return any(
            tensor_id in ids for ids in ((self.left_out, self.absorbed) if side == self.source else (self.made,))
        )
