"""What a report says of an adapter's updates. Names of layers stand between backticks."""

import math
from functools import cached_property

from tensordoc import wording
from tensordoc.documents.report.heat import Heat, Spot, heat_of
from tensordoc.verdicts.difference.changes import error_text
from tensordoc.verdicts.difference.regions import in_sentence
from tensordoc.verdicts.strength import MeasuredUpdate, Strength, norm_of, relative_norm_of
from tensordoc.weights.module_updates import UpdateLabel

_MOST_ROWS = 5


def spot_of(update: UpdateLabel, value: float, text: str = "") -> Spot:
    module = update.module
    spot = Spot(module.group, module.meaning, update.name, update.name, value, text)
    layer = module.meaning.module.strip("._") + update.name.removeprefix(module.name)
    return spot._replace(layer=layer) if spot.is_in_block and layer else spot


def place_of(spot: Spot) -> str:
    return in_sentence(spot.group.title) if spot.is_in_block else ""


def located(spot: Spot) -> str:
    return f"`{spot.layer}`" + (f" in {place_of(spot)}" if spot.is_in_block else "")


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{error_text(100 * share)}%"


class UpdateRows:
    def __init__(self, strength: Strength) -> None:
        self._strength = strength
        # A large layer has a large norm, so the share of its weights is the fairer figure where all have one.
        self._is_relative = all(each.relative_norm is not None for each in strength.measured)
        self.figure = "Update over weights" if self._is_relative else "Norm of the update"
        self._in_order = [(self._spot(each), each) for each in strength.measured]
        self.places = sorted(self._in_order, key=lambda place: place[0].worst_first())
        self.has_table = not all(each.is_zero for each in strength.measured)
        self._has_base = any(each.base_norm is not None for each in strength.measured)

    def _spot(self, measured: MeasuredUpdate) -> Spot:
        return spot_of(measured.update, (measured.relative_norm or 0.0) if self._is_relative else measured.norm)

    @cached_property
    def heat(self) -> Heat:
        return heat_of([spot for spot, _ in self._in_order])

    @property
    def headings(self) -> list[str]:
        return ["Changed most", "In", ">Norm", *([">Of the weights"] if self._has_base else []), ">Rank used"]

    @property
    def rows(self) -> list[list[str]]:
        return [
            [
                spot.layer,
                place_of(spot),
                error_text(each.norm),
                *([_percent(each.relative_norm)] if self._has_base else []),
                wording.exact(each.effective_rank) + (f" of {each.update.rank}" if each.update.rank else ""),
            ]
            for spot, each in self.places[:_MOST_ROWS]
        ]

    @property
    def caption(self) -> str:
        return (
            "The norm is the Frobenius norm of a module's scaled update. The rank used is the least that holds 99% "
            "of its square."
        )

    @property
    def answer(self) -> str:
        strength, measured = self._strength, self._strength.measured
        if strength.changes_nothing:
            return "This adapter changes nothing."
        count = wording.counted(len(measured), "update")
        if broken := [spot for spot, each in self.places if not math.isfinite(each.norm)]:
            return f"NaN or infinity spoils {len(broken):,} of its {count}, such as that of {located(broken[0])}."
        scope = "that can be formed" if strength.unknown else "selected" if strength.is_selection else ""
        subject = f"the {count} {scope}" if scope else f"its {count}"
        if not self.has_table:
            sentences = [f"There are only zeros in {subject}."]
        else:
            sentences = [f"The norm of {subject} is {error_text(norm_of(measured))}{self._beside_base()}."]
            if measured[1:]:
                sentences.append(f"It changes {located(self.places[0][0])} most.")
            sentences.append(self._of_rank())
            if zeros := sum(each.is_zero for each in measured):
                sentences.append(f"{zeros:,} of the updates {'is' if zeros == 1 else 'are'} zero.")
        if strength.others:
            others = wording.some([f"`{wording.shorten(name, 200)}`" for name in strength.others], 2)
            sentences.append(f"It also holds {others}, which these figures leave out.")
        return " ".join(filter(None, sentences))

    def _beside_base(self) -> str:
        paired = [each for each in self._strength.measured if each.base_norm is not None]
        share = relative_norm_of(paired)
        if share is None:
            return ""
        if len(paired) == len(self._strength.measured):
            return f", which is {_percent(share)} of that of the weights that it targets"
        return f". That of the {len(paired):,} found in the base is {_percent(share)} of that of their weights"

    def _of_rank(self) -> str:
        measured = self._strength.measured
        ranks = [each.effective_rank for each in measured if each.effective_rank is not None]
        if len(ranks) < len(measured):
            return f"The rank is not worked out for {wording.counted(len(measured) - len(ranks), 'large layer')}."
        offered = {each.update.rank for each in measured}
        of_stored = f" of the {min(filter(None, offered))} stored" if len(offered) == 1 and all(offered) else ""
        return f"No module uses more than rank {max(ranks)}{of_stored}."
