"""Reading the weights of two models: to pair their tensors, and to measure each pair once."""

from collections.abc import Iterator, Sequence

from tensordoc.checkpoint import Checkpoint
from tensordoc.comparison.changes import Distance
from tensordoc.comparison.distances import distances
from tensordoc.matching.content import Rivals, rounding_between
from tensordoc.matching.pairs import Pair, lined_up
from tensordoc.model import Tensor
from tensordoc.options import Meter
from tensordoc.sizes.packing import Packing
from tensordoc.weights.fingerprints import Fingerprint, fingerprints, look_alike

_Key = tuple[int, str, int, str, str]


def _key(pair: Pair) -> _Key:
    """What a pair's distance depends on."""
    return pair.before.id, pair.before_index, pair.after.id, pair.after_index, pair.rearranged


class Values:
    def __init__(self, models: Sequence[Checkpoint], packings: Sequence[Packing], meter: Meter | None) -> None:
        self._models, self._packings, self._meter = models, packings, meter
        self._measured: dict[_Key, Distance] = {}
        self._samples: list[dict[int, Fingerprint]] = []

    def measure(self, pairs: Sequence[Pair]) -> tuple[list[Distance], dict[str, str]]:
        """The distance of each pair that can be compared, and by name the reason for each that cannot."""
        parts = [lined_up(self._models, pair) for pair in pairs]
        unread = [part for own in parts for part in own if _key(part) not in self._measured]
        found, not_compared = distances(self._models, self._packings, unread, self._meter) if unread else ([], {})
        self._measured |= {_key(distance.pair): distance for distance in found}

        results = []
        for pair, own in zip(pairs, parts, strict=True):
            measured = [self._measured[_key(part)] for part in own if _key(part) in self._measured]
            if not own:
                not_compared[pair.after.name] = "it is rearranged, in a layout that cannot be read so"
            elif len(measured) == len(own):  # Of two halves, the worse speaks for the pair.
                results.append(min(measured, key=Distance.worst_first)._replace(pair=pair))
        return results, not_compared

    # The rest is the evidence that matching/content.py asks for.

    def sample(self, before: Sequence[Tensor], after: Sequence[Tensor]) -> None:
        self._samples = list(map(fingerprints, self._models, self._packings, (before, after)))

    def look_alike(self, rivals: Rivals) -> Iterator[tuple[Tensor, list[Tensor]]]:
        firsts, seconds = (
            [samples[tensor.id] for tensor in tensors if tensor.id in samples]
            for samples, tensors in zip(self._samples, rivals, strict=True)
        )
        return look_alike(firsts, seconds, rounding_between)

    def is_uniform(self, before: Tensor) -> bool:
        return before.id in self._samples[0] and self._samples[0][before.id].is_uniform

    def errors(self, pairs: Sequence[Pair]) -> dict[Pair, float]:
        return {distance.pair: distance.relative_error for distance in self.measure(pairs)[0]}
