"""How the quantisers behind each packing choose their codes, which decides how much error a sound file may have."""

import re
from typing import Literal, NamedTuple

Habit = Literal["rounds", "compensates", "may compensate", "moves scales"]


class Rounder(NamedTuple):
    names: str  # a pattern for the packing's scheme, or for a type of ggml
    habit: Habit
    drift: float  # the relative error of a scale that is rounded or fitted again after the codes were chosen
    slip: float = 0.0  # the error of a rounded offset, as a share of the weights' root mean square


_ROUNDERS = (
    Rounder("AWQ", "moves scales", 2**-6),
    Rounder("GPTQ", "compensates", 2**-6),
    Rounder("bitsandbytes .F.?4", "rounds", 2**-4),  # Double quantisation keeps a scale in 8 bits.
    Rounder("bitsandbytes|^FP8", "rounds", 2**-6),
    Rounder("^MLX", "may compensate", 2**-6, slip=2**-6),
    Rounder("^Q[45]_[01]$", "rounds", 2**-3),  # With an importance matrix, their scales are fitted again.
    Rounder("^Q8_0$|^Q._K$|^IQ4_|^MXFP4$", "rounds", 2**-7),
    Rounder("^[IT]Q", "compensates", 0),  # Whole groups of weights are looked up in a codebook.
    Rounder("", "may compensate", 2**-6),
)


def rounder_of(scheme: str) -> Rounder:
    return next(row for row in _ROUNDERS if re.search(row.names, scheme))
