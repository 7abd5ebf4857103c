"""The figures of an importance matrix: the mean square of what each column of a weight is multiplied by."""

from typing import NamedTuple

from tensordoc.weights.decoding import Numbers

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)


class Importance(NamedTuple):
    columns: Numbers  # a row for each expert, or only one
    rows_of_expert: int  # in the weight

    def of_chunk(self, start: int, count: int) -> Numbers:
        """The importance of each element in a run of the weight."""
        width = self.columns.shape[1]
        rows = np.arange(start // width, (start + count - 1) // width + 1)
        importances: Numbers = self.columns[rows // self.rows_of_expert].ravel()
        return importances[start % width :][:count]
