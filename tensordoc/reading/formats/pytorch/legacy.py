"""The layout before PyTorch 1.6: five pickles, then each storage after a count of its elements."""

from tensordoc.reading.formats.header import damaged
from tensordoc.reading.formats.pytorch.opcodes import read_pickle
from tensordoc.reading.formats.pytorch.pickles import Mentions, PickledObject, load
from tensordoc.reading.formats.pytorch.plain_values import key_text
from tensordoc.reading.formats.pytorch.storages import as_storage
from tensordoc.reading.formats.pytorch.unpickled import Stored, Unpickled
from tensordoc.reading.sources.stream import Stream

_PICKLES = ("magic", "protocol", "system", "root", "keys")
_COUNT_BYTES = 8


def read_legacy(stream: Stream, mentions: Mentions) -> Unpickled:
    position, values = 0, {}
    for name in _PICKLES:
        data = read_pickle(stream, position)
        values[name] = load(data, mentions)
        position += len(data)
    if type(values["keys"]) is not PickledObject:
        raise damaged("it lacks its list of storages")
    sizes = {storage.key: storage.bytes for storage in map(as_storage, mentions.persistent) if storage}
    storages = {}
    for key in map(key_text, values["keys"].items):
        if key not in sizes:
            raise damaged("it lists a storage that nothing uses")
        storages[key] = Stored(start=position + _COUNT_BYTES, bytes=sizes[key])
        position += _COUNT_BYTES + sizes[key]
    return Unpickled(root=values["root"], storages=storages)
