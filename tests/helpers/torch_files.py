"""PyTorch checkpoints written without torch: Python's own pickler, given stand-ins with torch's names.

The files in tests/reading/formats/saved_by_torch are the check on these.
"""

import io
import math
import pickle
import struct
import sys
import zipfile
from collections import OrderedDict
from typing import NamedTuple

import numpy as np

_STORAGES = {"float32": "Float", "float16": "Half", "int64": "Long", "uint8": "Byte", "int8": "Char"}


class Named:
    """Pickled as a reference to `module.name`, which need not exist."""

    def __init__(self, name):
        self.module, _, self.name = name.rpartition(".")

    def __call__(self, *arguments, state=None):
        return Call(self, arguments, state)


class Call:
    def __init__(self, function, arguments, state):
        self.reduced = function, arguments, state

    def __reduce__(self):
        return self.reduced


class Storage:
    def __init__(self, values, elements=None):
        """With `elements`, it claims that many, whatever it holds."""
        self.values = np.ascontiguousarray(values)
        self.elements = elements or self.values.size


class View(NamedTuple):
    storage: Storage
    offset: int
    shape: tuple
    strides: tuple


def row_by_row(storage, shape):
    return View(storage, 0, shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))


def module(name, parameters=None, buffers=None, modules=None, **attributes):
    registers = {"_parameters": parameters or {}, "_buffers": buffers or {}, "_modules": modules or {}}
    return Named(name)(state={"training": True, **registers, **attributes})


class _Pickler(pickle._Pickler):
    def __init__(self, file, protocol):
        super().__init__(file, protocol)
        self.storages = {}

    def persistent_id(self, value):
        if not isinstance(value, Storage):
            return None
        key = self.storages.setdefault(value, str(len(self.storages)))
        return "storage", Named(f"torch.{_STORAGES[value.values.dtype.name]}Storage"), key, "cpu", value.elements

    def reducer_override(self, value):
        if isinstance(value, np.ndarray):
            value = row_by_row(Storage(value), value.shape)
        if isinstance(value, View):
            return Named("torch._utils._rebuild_tensor_v2"), (*value, False, OrderedDict())
        return NotImplemented

    def save(self, value, save_persistent_id=True):
        if isinstance(value, Named):
            spelling = sys.intern(f"c{value.module}\n{value.name}\n")
            if id(spelling) in self.memo:  # Like any pickler, it spells an import out only once.
                self.write(self.get(self.memo[id(spelling)][0]))
            else:
                self.write(spelling.encode())
                self.memoize(spelling)
        else:
            super().save(value, save_persistent_id)


def pickled(value, protocol=2):
    """The pickle, and its storages with their keys. An array stands for a tensor."""
    file = io.BytesIO()
    pickler = _Pickler(file, protocol)
    pickler.dump(value)
    return file.getvalue(), pickler.storages


def zipped(data, storages=None, compression=zipfile.ZIP_STORED, **entries):
    file = io.BytesIO()
    entries |= {f"data/{key}": storage.values.tobytes() for storage, key in (storages or {}).items()}
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in {"data.pkl": data, **entries}.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), content, compression)
    return file.getvalue()


def torch_zip(value, protocol=2, **options):
    return zipped(*pickled(value, protocol), **options)


def legacy_around(data, storages=None):
    storages = storages or {}
    opening = b"".join(pickle.dumps(each, 2) for each in (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}))
    stored = b"".join(struct.pack("<q", storage.elements) + storage.values.tobytes() for storage in storages)
    return opening + data + pickle.dumps(list(storages.values()), 2) + stored


def torch_legacy(value, protocol=2):
    return legacy_around(*pickled(value, protocol))


def write_torch(path, value, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(torch_zip(value, **options))
    return path


def write_sparse_torch(path, shapes):
    """A zip of F16 tensors whose weights are holes, so it may be large enough to need zip64."""
    views = {name: row_by_row(Storage(np.float16([]), math.prod(shape)), shape) for name, shape in shapes.items()}
    data, storages = pickled(views)
    with open(path, "wb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", data)
        archive.writestr("archive/version", "3")
        for storage, key in storages.items():
            entry = zipfile.ZipInfo(f"archive/data/{key}")
            entry.file_size = entry.compress_size = 2 * storage.elements
            entry.CRC, entry.header_offset = 0, file.tell()
            file.write(entry.FileHeader())
            archive.start_dir = file.seek(entry.file_size, io.SEEK_CUR)
            archive.filelist.append(entry)
    return path
