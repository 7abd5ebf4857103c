"""Long sums, at the speed of float32 and to five digits or better."""

import numpy as np

from tensordoc.weights.decoding import Numbers

# BLAS adds up each row, and we add the rows in float64. A short row loses few digits, and starts no BLAS threads.
_ROW = 256
_SMALLEST_SAFE, _LARGEST_SAFE = 1e-25, 1e35


def sum_of(numbers: Numbers, has_few_digits: bool) -> float:
    """Positive and negative weights nearly cancel, so only types of 16 bits or fewer are summed in float32."""
    if has_few_digits and not numbers.size % _ROW:
        numbers = np.einsum("ij->i", numbers.reshape(-1, _ROW))
    return float(np.einsum("i->", numbers, dtype=np.float64))


def sum_of_products(first: Numbers, second: Numbers) -> float:
    end = first.size - first.size % _ROW
    rows = first[:end].reshape(-1, 1, _ROW) @ second[:end].reshape(-1, _ROW, 1)
    total = float(rows.sum(dtype=np.float64))
    return total + float(first[end:] @ second[end:]) if end < first.size else total


def suits_float32(sum_of_squares: float) -> bool:
    """Returns false if a value may have been NaN or infinite, or its square too large or too small for float32."""
    return _SMALLEST_SAFE < sum_of_squares < _LARGEST_SAFE
