import pytest

import tensordoc
from tensordoc.reading.formats.table import FORMATS
from tensordoc.reading.sources.base import InMemory

from helpers.builders import ones, write_safetensors

skim = FORMATS["safetensors"].skim


def test_a_skim_agrees_with_the_parser(tmp_path):
    tables = set()
    for number, metadata in enumerate([{"a": "b"}, {"x": '}"{', "y": "語" * 40}]):
        path = write_safetensors(tmp_path / f"{number}.safetensors", {"w": ones(4)}, metadata)
        found, parsed = skim(InMemory(path.read_bytes())), tensordoc.read(path)
        assert (found.metadata, found.data_offset) == (parsed.metadata, parsed.files[0].data_offset)
        tables.add(found.table)
    assert len(tables) == 1


@pytest.mark.parametrize(
    "header",
    [
        b'{"__metadata__":{"a":1}}',
        b'{"__metadata__":{"a":"b","a":"c"}}',
        b'{"__metadata__":{},"__metadata__":{}}',
        b'{"__metadata__":{"a":',
        b'{"\xff":{}}',
    ],
)
def test_an_unusual_header_is_left_to_the_parser(header):
    assert skim(InMemory(len(header).to_bytes(8, "little") + header)) is None
