"""Whether B is really A, and if not, why. Every output and the exit code of --verify go by this."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal

from tensordoc import wording
from tensordoc.verdicts.checks.gravity import obstacles
from tensordoc.verdicts.difference.changes import Cause, MetadataChange, error_text
from tensordoc.verdicts.difference.crossings.conversion import Conversion
from tensordoc.verdicts.difference.diagnosis import Diagnosis
from tensordoc.verdicts.difference.difference import Difference
from tensordoc.verdicts.difference.extent import layers_and_blocks, listed, names_in_both
from tensordoc.verdicts.difference.merge import doubt_of, strength_in, wrongly_merged
from tensordoc.verdicts.difference.moves import cause_of_moves
from tensordoc.verdicts.difference.regions import Placed
from tensordoc.verdicts.difference.setting_causes import bearing_of, cause_of
from tensordoc.verdicts.difference.sides import Sides
from tensordoc.verdicts.difference.tokenizers import has_tokenizer
from tensordoc.verdicts.difference.unpaired import unmeasured_with_nan, unpaired_in
from tensordoc.verdicts.difference.update_difference import UpdateDifference
from tensordoc.verdicts.matching.pairs import Pair

Relation = Literal["same", "equivalent", "different", "unknown"]
_OF_ANY_CONVERTER = ("not_finite", "tokenizer")  # No converter means to cause these.
_WORTH_SAYING, _MOSTLY_LOST = 0.95, 0.5  # of an adapter's update, that rounding kept
_MOSTLY_ERROR = 0.7  # Even IQ1 keeps more of a model.
_OF_A_LIBRARY = r"model_type$|architectures?$|_class_name$|auto_map$"  # keys that a port must change
_TOO_FAINT = 0.1  # the standard error of a merge's strength


class Verdict:
    """The causes say how B differs, the doubts what could not be told, and the remarks what else to know."""

    def __init__(self, diff: Difference, sides: Sides, updates: UpdateDifference | None) -> None:
        self._diff, self._sides = diff, sides
        self.causes: list[Cause] = []
        self.doubts = list(diff.merge.doubts if diff.merge else ())
        self.remarks: list[str] = []
        self._unproven: list[Cause] = []  # what was found, and may be meant
        self.merged_strength = strength_in(diff.distances) if diff.merge else None
        self._on_non_finite_values()
        self._proven = list(self.causes)  # whatever else an adapter does
        # Equal files are the same even where their updates cannot be formed.
        self._is_of_updates = bool(updates and updates.distances and not (diff.is_same and updates.not_compared))
        if updates and self._is_of_updates:
            self.relative_error: float | None = updates.total.relative_error
            self.compared = updates.share_compared
            self._on_updates(updates)
        else:
            self.relative_error = self._relative_error()
            self.doubts += diff.crossing.doubts
            self.causes += [cause_of_moves(diff.moves)] if diff.moves else []
            self._on_settings()
            self._on_tensors()
            self._on_values()
            self.remarks += diff.crossing.remarks
            if diff.merge and diff.merge.doubts:  # What is unknown of the adapter may explain the rest.
                self._unproven += [each for each in self.causes if each not in self._proven]
                self.causes = [each for each in self.causes if each in self._proven]
        self._on_what_was_not_compared()
        self.relation = self._relation()
        self.causes += self._unproven

    @property
    def holds(self) -> bool:
        return self.relation in ("same", "equivalent")

    def _relation(self) -> Relation:
        is_known = self._diff.crossing.is_known or self._is_of_updates
        if any(is_known or cause.code in _OF_ANY_CONVERTER for cause in self.causes):
            return "different"
        if self.doubts or self.causes or self._unproven:
            return "unknown"
        # An adapter's updates already hold all that its config means.
        has_lone_files = any(self._diff.one_sided.values()) and not self._is_of_updates
        is_whole = not (self._diff.crossing.noun or has_lone_files)
        return "same" if self._diff.is_same and is_whole else "equivalent"

    def _relative_error(self) -> float | None:
        first = self._diff.models[0].analysis
        sums = [each.sums for each in self._diff.distances if first.use_of(each.pair.before) == "weight"]
        change, whole = sum(each.change for each in sums), sum(each.before for each in sums)
        if not sums or any(each.non_finite for each in self._diff.distances) or (change and not whole):
            return None
        return math.sqrt(change / whole) if change else 0.0

    def _on_non_finite_values(self) -> None:
        kinds = defaultdict(list)
        for each in self._diff.placed:
            if each.distance.non_finite:
                kinds[each.distance.non_finite_in, each.distance.non_finite].append(each)
            elif each.distance.has_nan_in_both:
                kinds["both", "NaN"].append(each)
            elif each.distance.sums.infinities_in_both and not each.is_buffer:
                kinds["both", "infinite"].append(each)
        for (sides, kind), members in kinds.items():
            layers, blocks = layers_and_blocks(members, self._diff.placed)
            clause = f"{sides} {'has' if sides in ('A', 'B') else 'have'} {kind} values in {layers}{blocks}"
            cause = Cause("not_finite", names_in_both(each.distance.pair for each in members), clause)
            (self._unproven if sides == "both" else self.causes).append(cause)
        if not kinds:
            first, second = (list(unmeasured_with_nan(self._diff, self._sides, side)) for side in (0, 1))
            for letter, names in (("A", first), ("B", second)):
                if names:
                    cause = Cause("not_finite", names, f"{letter} has NaN values in {listed(names)}")
                    (self._unproven if first == second else self.causes).append(cause)

    def _on_updates(self, updates: UpdateDifference) -> None:
        """Two adapters are one if their updates are, whatever their factors and their configs."""
        changed = [each for each in updates.distances if not each.is_same]
        names = [label.name for each in changed for label in (each.after, each.before) if label]
        if not math.isfinite(updates.total.before + updates.total.after):
            if not (self.causes or self._unproven):  # Otherwise the tensors that hold it are named already.
                self.causes.append(Cause("not_finite", names, "NaN or infinity spoils their updates"))
        elif changed and not self.causes:
            multiple = updates.multiple
            clause = (
                f"B's updates are A's times {wording.number(multiple, 3)}" if multiple else "their updates differ"
            )
            self.causes.append(Cause("scaled" if multiple else "changed", list(dict.fromkeys(names)), clause))
        if updates.other_changes:
            clause = f"apart from their updates, they differ in {listed(updates.other_changes)}"
            self.causes.append(Cause("changed", updates.other_changes, clause))
        if updates.not_compared:
            self.doubts.append(f"{wording.counted(len(updates.not_compared), 'update')} could not be compared")

    def _on_settings(self) -> None:
        diff, models = self._diff, [model.analysis for model in self._diff.models]
        is_conversion = isinstance(diff.crossing, Conversion)
        is_port = diff.has_other_names and not diff.across_formats and _have_other_architectures(diff)
        changes: dict[str, list[MetadataChange]] = defaultdict(list)
        for change in diff.metadata:
            bearing = bearing_of(change, models, is_conversion)
            if is_port and bearing in ("setting", "in doubt") and "unreadable" not in (change.before, change.after):
                is_in_both = None not in (change.before, change.after) and not re.search(_OF_A_LIBRARY, change.key)
                bearing = "in doubt" if is_in_both else "filled in"
            changes[bearing].append(change)
        self.causes += [
            cause_of(code, changes[code]) for code in ("setting", "tokenizer", "graph") if changes[code]
        ]
        if keys := [change.key for change in changes["in doubt"]]:
            self.doubts.append(f"they differ in {listed(keys)}, which may or may not matter")
        if is_port and changes["filled in"]:
            self.remarks.append("Their configs are of different libraries, and were not compared.")
        elif keys := [change.key for change in changes["filled in"] if "null" not in (change.before, change.after)]:
            self.remarks.append(f"Only one has {listed(keys)}, as when another version of a library saves a model.")
        self._on_lone_files(is_conversion)

    def _on_lone_files(self, is_conversion: bool) -> None:
        diff = self._diff
        lacking = [side for side, model in enumerate(diff.models) if not has_tokenizer(model.original)]
        if is_conversion and not diff.patterns and lacking == [1 - diff.crossing.source]:
            self.causes.append(Cause("tokenizer", ["tokenizer.ggml.tokens"], "the GGUF file has no tokenizer"))
        elif is_conversion and not diff.patterns and lacking == [diff.crossing.source]:
            self.remarks.append(f"{'AB'[lacking[0]]} has no tokenizer, so the vocabulary was not compared.")
        for letter, files in diff.one_sided.items():
            if files:
                self.remarks.append(f"Only {letter} has {wording.some(files)}, so that was not compared.")

    def _on_tensors(self) -> None:
        diff, unpaired = self._diff, unpaired_in(self._diff)
        for letter, tensors in zip("BA", unpaired.needed, strict=True):
            if names := [tensor.name for tensor in tensors]:
                cause = Cause("missing", names, f"{letter} lacks {listed(names)}")
                is_open = unpaired.may_be_partners or (letter == "A" and diff.models[0].checkpoint.partial)
                (self._unproven if is_open else self.causes).append(cause)
        if unpaired.may_be_partners:
            self.doubts.append("some tensors have no partner, and may have been both renamed and changed")
        if diff.reshaped:
            pair, (first, second) = diff.reshaped[0], diff.pairing.models
            shapes = wording.shape(first.torch_shape(pair.before)), wording.shape(second.torch_shape(pair.after))
            clause = f"the shape of {listed(each.after.name for each in diff.reshaped)} changed"
            example = f"{', as' if diff.reshaped[1:] else ''} from {shapes[0]} to {shapes[1]}"
            self.causes.append(Cause("resized", names_in_both(diff.reshaped), clause + example))
        if turned := [
            pair for pair in diff.transposed if not pair.is_renamed or isinstance(diff.crossing, Conversion)
        ]:
            # Where a shape is turned too, the model is for other code, which may well read it that way.
            is_square = all(pair.before.shape == pair.after.shape for pair in turned)
            clause = f"the weights of {listed(pair.after.name for pair in turned)} are transposed"
            (self.causes if is_square else self._unproven).append(
                Cause("rearranged", names_in_both(turned), clause)
            )

        counts: Counter[int] = Counter()
        for pair in (*(each.pair for each in diff.distances), *unpaired.tied):
            counts[pair.before.id] += pair.before.weights
        self.compared = _share(diff, counts)

    def _on_values(self) -> None:
        diff = self._diff
        finite = [each for each in diff.placed if not each.distance.non_finite]
        unexplained = [each for each in finite if each.distance.explanation == "nothing"]
        taken = self._on_merge() if diff.merge else set()
        moved = {move.after.id for move in diff.moves}
        taken |= {each.distance.pair for each in unexplained if each.group.id in moved}
        if rest := [each for each in unexplained if each.distance.pair not in taken]:
            causes = Diagnosis(self._sides, rest, diff.placed, diff.is_wholly_compared).causes()
            if self._may_have_moved_scales(rest):
                self._unproven += causes
                self.doubts.append("its quantiser may have moved scales between layers, as AWQ and SmoothQuant do")
            else:
                self.causes += causes
        by_explanation = Counter(each.distance.explanation for each in finite)
        if count := by_explanation["in doubt"]:
            are_both_coded = any(len(self._sides.allowance(each.distance.pair).coded) > 1 for each in finite)
            self.doubts.append(
                "both are quantised, and a small change would hide in their errors. Compare each with its original"
                if are_both_coded
                else f"the error of {wording.counted(count, 'tensor')} is more than rounding leaves, as it is both "
                "after a quantiser like GPTQ and after a little more training"
            )
        elif (self.relative_error or 0) > _MOSTLY_ERROR and not by_explanation["nothing"]:
            error = error_text(self.relative_error or 0)
            self.doubts.append(f"its types keep too little of the weights, and the error is {error}")
        elif by_explanation["compensation"]:
            self.remarks.append(
                "Its quantiser does more than round, so a slight fine-tune could hide in that error."
            )

    def _may_have_moved_scales(self, unexplained: Sequence[Placed]) -> bool:
        """Scales move between a block's norms and its matrices, and leave the rest of the model alone."""
        pairs = self._diff.pairing.pairs
        rounders = (self._sides.rounder(side, pair[:2][side]) for pair in pairs for side in (0, 1))
        habits = {rounder.habit for rounder in rounders if rounder} - {"rounds"}
        has_norms = any(each.meaning.area == "norm" for each in unexplained)
        is_inside = all(each.is_in_block for each in unexplained)
        return is_inside and ("moves scales" in habits or ("may compensate" in habits and has_norms))

    def _on_merge(self) -> set[Pair]:
        """Returns the pairs that the merge's strength accounts for."""
        cause, members = wrongly_merged(self._diff.placed)
        merged = [each for each in self._diff.distances if each.sums.update]
        if cause:
            self.causes.append(cause)
            self._proven.append(cause)
        elif self.merged_strength is None:
            self.doubts.append("the adapter changes none of the tensors that were compared")
        elif all(each.is_unchanged for each in merged) and self.merged_strength < _WORTH_SAYING:
            lost = wording.percent(round(100 * (1 - self.merged_strength)))
            clause = f"rounding to {merged[0].pair.after.type} lost {lost} of the adapter's update"
            if self.merged_strength < _MOSTLY_LOST:
                self.causes.append(Cause("scaled", names_in_both(each.pair for each in merged), clause))
            else:
                self.remarks.append(f"But {clause}. Merge in a wider type to keep it.")
        elif doubt_of(merged) > _TOO_FAINT:
            self.doubts.append("the adapter's update is too small to be seen beside the error of B's types")
        return {each.distance.pair for each in members}

    def _on_what_was_not_compared(self) -> None:
        diff = self._diff
        reshaped = {pair.after.name for pair in diff.reshaped}
        if not self._is_of_updates and (names := [name for name in diff.not_compared if name not in reshaped]):
            self.doubts.append(f"{listed(names)} could not be compared ({diff.not_compared[names[0]]})")
        if diff.patterns:
            self.doubts.append(
                "no tensor matches" if diff.matches_nothing else "only the tensors that match were compared"
            )
        elif not diff.pairing.pairs and not self._is_of_updates:
            self.doubts.append("they have no tensor in common")
        known = {warning.code for warning in diff.models[0].warnings}
        if new := [each.code for each in obstacles(diff.models[1].warnings) if each.code not in known]:
            self.doubts.append(f"B may not load, as its warnings say ({wording.some(list(dict.fromkeys(new)))})")
        elif any(model.checkpoint.partial for model in diff.models):
            self.doubts.append("a shard is missing")
        if left_out := [
            t.name for t in diff.models[diff.crossing.source].checkpoint.tensors if t.id in diff.crossing.left_out
        ]:
            what = listed(left_out) if len(left_out) < 5 else wording.counted(len(left_out), "tensor")
            self.remarks.append(f"The {diff.crossing.maker} leaves out {what}.")


def _have_other_architectures(diff: Difference) -> bool:
    return len({model.analysis.settings.architecture for model in diff.models}) > 1


def _share(diff: Difference, counts: Counter[int]) -> float:
    """`counts` has how many weights were compared, by the id of each of A's tensors."""
    first, layered = diff.models[0].analysis, diff.pairing.models[0]
    absorbed, made = (set(), diff.crossing.made) if diff.crossing.source else (diff.crossing.absorbed, set())
    sizes = {
        tensor.id: first.packing.parameters.get(tensor.id) or tensor.weights
        for tensor in layered.tensors
        if first.use_of(tensor) == "weight" and tensor.id not in made
    }
    wholes = {each.pair.before.id for each in diff.distances if not each.pair.before_index} | absorbed
    done = sum(size if number in wholes else min(counts[number], size) for number, size in sizes.items())
    return done / sum(sizes.values()) if any(sizes.values()) else 0.0
