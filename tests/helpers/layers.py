"""Reading a file's layers as the product does."""

import numpy as np

import tensordoc
from tensordoc.documents.report.report import examination_of
from tensordoc.weights.layers import layer_of


def layer(path, name):
    analysis = examination_of(tensordoc.describe(path)).analysis
    return layer_of(analysis.checkpoint, analysis.packing, analysis.checkpoint.tensor(name))


def weights(path, name):
    """Reads in pieces that begin in the middle of words and of blocks."""
    found = layer(path, name)
    assert not isinstance(found, str), found
    pieces = [found.read(start, min(start + 5, found.rows)) for start in range(0, found.rows, 5)]
    return np.concatenate(pieces).reshape(found.shape)
