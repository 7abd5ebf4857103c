import io
import random
import zipfile

import pytest

from tensordoc.reading.sources.base import InMemory, Source
from tensordoc.reading.sources.stream import FIRST_FETCH, Stream


class Counted(Source):
    def __init__(self, content, is_slow=True):
        self.content, self.size, self.is_slow, self.fetched = content, len(content), is_slow, []

    def read(self, offset, length):
        data = self.content[offset : offset + length]
        self.fetched.append(len(data))
        return data


def test_the_end_of_a_file_costs_only_the_end():
    source = Counted(bytes(10_000_000) + b"x" * 22)
    stream = Stream(source)
    stream.read(8)
    stream.seek(-22, io.SEEK_END)
    assert (stream.read(), source.fetched) == (b"x" * 22, [FIRST_FETCH, 22])


def test_reading_on_doubles_the_fetch_and_reading_again_is_free():
    source = Counted(bytes(10_000_000))
    stream = Stream(source)
    for _ in range(2):
        stream.seek(0)
        for _ in range(1000):
            stream.read(1000)
    assert source.fetched == [FIRST_FETCH, FIRST_FETCH, 2 * FIRST_FETCH, 4 * FIRST_FETCH]


@pytest.mark.parametrize("is_slow", [True, False])
def test_it_reads_as_a_file_does(is_slow):
    chance = random.Random(0)
    content = chance.randbytes(3_000_000)
    stream, file = Stream(Counted(content, is_slow)), io.BytesIO(content)
    for _ in range(300):
        offset, length = chance.randrange(3_100_000), chance.choice((0, 1, 5000, 300_000))
        assert (stream.seek(offset), stream.read(length), stream.tell()) == (
            file.seek(offset),
            file.read(length),
            file.tell(),
        )


def test_the_standard_library_can_use_it():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("small", b"found")
        writer.writestr("large", bytes(5_000_000))
    source = Counted(archive.getvalue())
    assert zipfile.ZipFile(Stream(source)).read("small") == b"found"
    assert sum(source.fetched) < 2 * FIRST_FETCH


def test_bytes_in_memory_are_a_source():
    source = InMemory(b"abcdef")
    assert source.size == 6 and source.read_many([(1, 2), (4, 9), (7, 1)]) == [b"bc", b"ef", b""]
    assert Stream(source).read() == b"abcdef"
