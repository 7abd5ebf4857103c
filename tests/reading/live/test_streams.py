"""File objects that decompress, when their data is cut short or damaged."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from pathlib import Path

import pytest

import tensordoc
from tensordoc import TensordocError

EXAMPLE = Path(__file__).parents[3] / "examples/pebble-Q4_0.gguf"
COMPRESSORS = {"gzip": gzip, "bz2": bz2, "lzma": lzma}
ZIP_METHODS = {"stored": zipfile.ZIP_STORED, "deflated": zipfile.ZIP_DEFLATED, "zip_lzma": zipfile.ZIP_LZMA}


def opened(kind):
    """A file object, and the buffer that holds its packed bytes."""
    packed = io.BytesIO()
    if kind in COMPRESSORS:
        packed = io.BytesIO(COMPRESSORS[kind].compress(EXAMPLE.read_bytes()))
        return COMPRESSORS[kind].open(packed), packed
    if kind == "tar":
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            archive.add(EXAMPLE, "m.gguf")
        packed.seek(0)
        return tarfile.open(fileobj=packed).extractfile("m.gguf"), packed
    with zipfile.ZipFile(packed, "w", ZIP_METHODS[kind]) as archive:
        archive.write(EXAMPLE, "m.gguf")
    return zipfile.ZipFile(packed).open("m.gguf"), packed


def cut(packed):
    packed.truncate(len(packed.getvalue()) // 2)


def corrupt(packed):
    with packed.getbuffer() as data:
        data[len(data) // 2 : len(data) // 2 + 64] = bytes(range(64))


@pytest.mark.parametrize("damage", [cut, corrupt])
@pytest.mark.parametrize("kind", [*COMPRESSORS, *ZIP_METHODS])  # A member of a tar file has no checksum.
def test_damage_is_named(kind, damage):
    file, packed = opened(kind)
    damage(packed)
    with pytest.raises(TensordocError, match=r"cannot be read \(.+\)\. Its data may be cut short or damaged"):
        tensordoc.diff(file, EXAMPLE, values=True)


@pytest.mark.parametrize("kind", [*COMPRESSORS, *ZIP_METHODS, "tar"])
def test_damage_is_named_when_the_weights_are_read_later(kind):
    file, packed = opened(kind)
    checkpoint = tensordoc.read(file)
    assert tensordoc.diff(checkpoint, EXAMPLE, values=True).is_same
    cut(packed)
    with pytest.raises(TensordocError, match="cut short or damaged"):
        tensordoc.diff(checkpoint, EXAMPLE, values=True)
    with pytest.raises(TensordocError, match="cut short or damaged"):
        tensordoc.describe(checkpoint, stats=True)
