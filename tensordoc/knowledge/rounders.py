"""How the quantisers behind each packing choose their codes, which decides how much error a sound file may have."""

import re
from typing import Literal, NamedTuple

Habit = Literal["rounds", "compensates", "may compensate", "moves scales"]


class Rounder(NamedTuple):
    names: str  # a pattern for the packing's scheme, or for a type of ggml
    habit: Habit
    drift: float  # the relative error of a scale that is rounded or fitted again after the codes were chosen
    slip: float = 0.0  # the error of a rounded offset, as a share of the weights' root mean square
    # Where scales are codes too, they may be off by this share of the largest of the 256 weights that they serve.
    grain: float = 0.0
    underflow: float = 2**-17  # A scale in 16 bits holds no smaller weight.
    leeway: float = 1.0  # Its error, and its number of stray codes, may be this many times the usual.


_ROUNDERS = (
    Rounder("AWQ", "moves scales", 2**-6),
    Rounder("GPTQ", "compensates", 2**-6),
    Rounder("bitsandbytes .F.?4", "rounds", 2**-4),  # Double quantisation keeps a scale in 8 bits.
    Rounder("bitsandbytes|^FP8", "rounds", 2**-6),
    Rounder("^MLX", "may compensate", 2**-6, slip=2**-6),
    Rounder("^Q[45]_[01]$", "rounds", 2**-3),  # With an importance matrix, their scales are fitted again.
    Rounder("^Q8_0$|^IQ4_NL$|^MXFP4$|^TQ", "rounds", 2**-7),
    Rounder("^Q2_K$", "rounds", 2**-7, grain=2**-4),
    Rounder("^Q[345]_K$|^IQ4_XS$", "rounds", 2**-7, grain=2**-6, underflow=2**-13),
    Rounder("^Q6_K$", "rounds", 2**-7, grain=2**-8, underflow=2**-13),
    Rounder("^IQ", "compensates", 0, underflow=2**-13),  # Whole groups of weights are looked up in a codebook.
    Rounder("", "may compensate", 2**-6),
)


def rounder_of(scheme: str, used_importance: bool = False) -> Rounder:
    """With an importance matrix, llama.cpp gives up some weights for the sake of others."""
    row = next(row for row in _ROUNDERS if re.search(row.names, scheme))
    return row._replace(leeway=4.0) if used_importance and re.match("I?Q[2-6]", scheme) else row
