"""How numbers and lists are written, in messages and in reports alike."""

import math
import re
import struct
from collections.abc import Iterable, Sequence
from typing import Any

_SCALES = ((10**15, "Q"), (10**12, "T"), (10**9, "B"), (10**6, "M"), (10**3, "K"))
_BINARY_UNITS = ((40, "TiB"), (30, "GiB"), (20, "MiB"))
FITS = {True: "yes", False: "no", None: "unknown"}


def size(byte_count: int | None) -> str:
    """Writes a number of bytes in binary units, such as 98.87 MiB."""
    import humanize  # A report in JSON rarely needs it.

    if byte_count is None:
        return "unknown"
    return humanize.naturalsize(byte_count, binary=True, format="%.2f").replace("Byte", "byte")


def estimate(byte_count: int | None, is_upper_bound: bool = False, limit: int | None = None) -> str:
    """Writes an inexact size, such as 380 MiB or 18.3 GiB. It is never rounded to the other side of a limit."""
    if byte_count is None or byte_count < 2**20:
        return size(byte_count)
    power, unit = next((power, unit) for power, unit in _BINARY_UNITS if byte_count >= 0.97 * 2**power)
    amount = byte_count / 2**power
    step = 0.1 if amount < 10 or (unit == "GiB" and amount < 100) else 1 if amount < 100 else 10
    shown = step * (math.ceil(amount / step) if is_upper_bound else round(amount / step))
    if limit is not None and (shown * 2**power > limit) != (byte_count > limit):
        return size(byte_count)
    return f"{shown:,g} {unit}"


def rounded(count: int) -> str:
    """Writes a count as gguf-dump does, such as ~20M. It always stands beside the exact count."""
    for scale, suffix in _SCALES:
        if count > scale:
            return f"~{round(count / scale)}{suffix}"
    return str(count)


def short(count: int | None) -> str:
    """Writes a count to three significant digits, such as 1.54B."""
    if count is None:
        return "unknown"
    nearest = float(f"{count:.3g}")
    for scale, suffix in _SCALES:
        if nearest >= scale:
            return f"{nearest / scale:g}{suffix}"
    return str(count)


def exact(count: int | None) -> str:
    return "unknown" if count is None else f"{count:,}"


def short_and_exact(count: int | None) -> str:
    return exact(count) if count is None or count < 10_000 else f"{short(count)} ({count:,})"


def percent(share: float) -> str:
    """A share gets two decimals, but a part is never shown as nothing or as the whole."""
    if 0 < share < 0.005:
        return "<0.01%"
    if 99.995 <= share < 100:
        return ">99.99%"
    return f"{share:.2f}%"


def percent_of(part: float, whole: float) -> float:
    return 100 * part / whole if whole else 0.0


def number(value: float | None, digits: int = 6) -> str:
    if value is None:
        return "unknown"
    if isinstance(value, int):
        return str(value)
    return f"{value:.0f}" if 1 <= abs(value) < 1e12 and value.is_integer() else f"{value:.{digits}g}"


def bits(bits_per_weight: float | None, decimals: int = 2) -> str:
    return "unknown" if bits_per_weight is None else f"{bits_per_weight:.{decimals}f}"


def shape(dimensions: Iterable[int]) -> str:
    return " x ".join(map(str, dimensions)) or "scalar"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def spelled(name: str) -> str:
    """Roles and labels have both spellings of these words in JSON, where they are promised. A report has one."""
    return name.replace("Normalisation", "Normalization").replace("Quantization", "Quantisation")


def with_article(noun: str) -> str:
    """The article follows the noun's sound: an audio tower, an OFT, a LoRA, an f16 cache, a q8_0 cache."""
    is_spelled_out = re.match(r"[A-Za-z][A-Z]{0,2}(?:[0-9]|\b)|rsLoRA", noun)
    vowel_sounds = "aefhilmnorsx" if is_spelled_out else "aeiou"
    return f"an {noun}" if noun.lower().startswith(tuple(vowel_sounds)) else f"a {noun}"


def some(items: Sequence[str], most: int = 3) -> str:
    """Lists the first items and counts the rest, as in "a, b, c and 7 more"."""
    if len(items) > most:
        return f"{', '.join(items[:most])} and {len(items) - most:,} more"
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def clauses(items: Sequence[str]) -> str:
    """A comma comes before the last clause, since each may hold an "and" or a qualifier of its own."""
    return ", and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def runs(numbers: Iterable[int]) -> list[list[int]]:
    """Returns the first and the last of each run of consecutive numbers."""
    found: list[list[int]] = []
    for value in sorted(set(numbers)):
        if found and found[-1][1] == value - 1:
            found[-1][1] = value
        else:
            found.append([value, value])
    return found


def ranges(numbers: Iterable[int], separator: str = ", ") -> str:
    """Writes consecutive numbers as ranges, as in "0-2, 5, 8-9"."""
    return separator.join(str(first) if first == last else f"{first}-{last}" for first, last in runs(numbers))


def fits(whole: bool | None, cpu_moe_layers: int | None) -> str:
    """Says whether a model fits, briefly enough for a table's cell."""
    return f"--n-cpu-moe {cpu_moe_layers}" if cpu_moe_layers else FITS[whole]


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def natural_key(text: str) -> list[str | int]:
    """This key sorts blk.2 before blk.10."""
    return [int(part) if position % 2 else part for position, part in enumerate(re.split(r"([0-9]{1,18})", text))]


def scalar_text(value: Any, type_name: str) -> str:
    """An F32 gets the shortest text that reads back the same: 1e-05, not 9.999999747378752e-06."""
    if type_name != "FLOAT32" or not abs(value) < 1e38:
        return str(value)
    spellings = (float(f"{value:.{digits}g}") for digits in range(6, 10))
    return str(next((short for short in spellings if struct.pack("f", short) == struct.pack("f", value)), value))
