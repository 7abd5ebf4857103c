"""Whether a file's tensors lie end to end, with no gap or overlap."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from operator import attrgetter

from tensordoc import wording
from tensordoc.model import Finding, Tensor

_REWRITE = "Loaders refuse such a file: download or write it again."


def check_placement(
    tensors: Sequence[Tensor], data_offset: int, file_size: int, alignment: int = 1
) -> list[Finding]:
    """Returns one warning for each kind of fault, with its first case and a count of the rest."""
    if alignment == 1 and _lie_end_to_end(tensors, data_offset, file_size):
        return []
    faults: dict[str, list[str]] = defaultdict(list)
    end, last_name = data_offset, "the header"
    in_order = sorted((tensor for tensor in tensors if tensor.bytes), key=attrgetter("data_offset"))
    for tensor in in_order:
        name, size, start = tensor.name, tensor.bytes, tensor.data_offset
        if start < end:
            faults["overlap"].append(f"{name} overlaps {last_name} by {wording.size(min(end - start, size))}")
        elif start - end >= alignment:
            faults["gap"].append(f"{name} starts {wording.size(start - end)} after {last_name}, leaving a gap")
        if start % alignment:
            faults["misaligned"].append(f"{name} starts at byte {start:,}, which is not a multiple of {alignment}")
        if start + size > end:
            end, last_name = start + size, name

    warnings = [
        Finding(code, f"{cases[0]}{_and_others(len(cases) - 1)}. {_REWRITE}") for code, cases in faults.items()
    ]
    if cut := [tensor for tensor in in_order if tensor.data_offset + tensor.bytes > file_size]:
        message = (
            f"The weights are cut short: {wording.size(end - file_size)} missing from the end, starting in "
            f"{cut[0].name} ({wording.counted(len(cut), 'tensor')} incomplete). Resume or repeat the download."
        )
        warnings.append(Finding("truncated", message))
    elif file_size > end + -end % alignment:
        message = (
            f"The file goes on for {wording.size(file_size - end)} after the last tensor. "
            "Something was appended, or a download was resumed badly: compare its checksum with the original's."
        )
        warnings.append(Finding("trailing_bytes", message))
    return warnings


def _lie_end_to_end(tensors: Sequence[Tensor], data_offset: int, file_size: int) -> bool:
    ends = accumulate((tensor.bytes for tensor in tensors), initial=data_offset)
    return list(ends) == [*(tensor.data_offset for tensor in tensors), file_size]


def _and_others(count: int) -> str:
    return f" (and {wording.counted(count, 'more tensor')} likewise)" if count else ""
