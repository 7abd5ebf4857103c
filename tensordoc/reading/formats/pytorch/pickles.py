"""Walking a pickle's opcodes into inert values. Nothing that it names is imported or called."""

import io
import pickletools
import warnings
from _compat_pickle import IMPORT_MAPPING
from collections.abc import Callable, Sequence
from typing import Any, Literal

from tensordoc import limits, wording
from tensordoc.reading.formats.header import damaged

NodeType = Literal["list", "dict", "import", "call", "persistent"]
_STOP = b"."
_LARGEST_INTEGER = 2**128
_LONGEST_IMPORT = 200  # characters


class PickledObject:
    """This stands for any value but a number, a string, bytes or None. Tuples and sets are lists."""

    __slots__ = ("arguments", "depth", "items", "name", "pairs", "state", "type")

    def __init__(self, node_type: NodeType, name: str = "", arguments: Sequence[Any] = (), depth: int = 1) -> None:
        self.type = node_type
        self.name = name  # of what is imported or would be called; of a persistent id, its namespace
        self.arguments = arguments
        self.items: list[Any] | tuple[()] = ()
        self.pairs: list[tuple[Any, Any]] | tuple[()] = ()  # Not a dict, since hashing a key can take any time.
        self.state: Any = None
        self.depth = depth

    def hold(self, values: Sequence[Any]) -> None:
        for value in values:
            if type(value) is PickledObject and value.depth >= self.depth:
                self.depth = value.depth + 1
                limits.PICKLE_NESTING.check(self.depth)


class Mentions:
    """This collects what a file's pickles refer to outside themselves."""

    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.persistent: list[PickledObject] = []


def load(data: bytes, mentions: Mentions) -> Any:
    """Returns the pickle's value. Its mentions are added even if it then proves damaged."""
    machine, file = _Machine(mentions), io.BytesIO(data)
    tallest = limits.PICKLE_STACK.most
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # Protocol 0's strings may have odd escapes.
            while (code := file.read(1)) != _STOP:
                act, argument = _OPCODES[code]
                act(machine, argument.reader(file) if argument else None)
                if len(machine.stack) > tallest:
                    limits.PICKLE_STACK.check(len(machine.stack))
        return machine.stack.pop()
    except (ValueError, LookupError, TypeError, OverflowError) as error:
        raise damaged("its pickle is malformed") from error


def _list_of(values: list[Any]) -> PickledObject:
    node = PickledObject("list")
    node.items = values
    node.hold(values)
    return node


def _node(value: Any) -> PickledObject:
    if type(value) is not PickledObject:
        raise TypeError
    return value


class _Machine:
    """This is pickle's stack machine. Each action takes its opcode's argument."""

    def __init__(self, mentions: Mentions) -> None:
        self.stack: list[Any] = []
        self._outer_stacks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        self._mentions = mentions

    def push(self, value: Any) -> None:
        self.stack.append(value)

    def push_integer(self, value: int) -> None:
        self.stack.append(value if abs(value) < _LARGEST_INTEGER else f"<integer of {value.bit_length():,} bits>")

    def mark(self, _: None) -> None:
        self._outer_stacks.append(self.stack)
        self.stack = []
        limits.PICKLE_NESTING.check(len(self._outer_stacks))

    def marked(self) -> list[Any]:
        values, self.stack = self.stack, self._outer_stacks.pop()
        return values

    def take(self, count: int) -> list[Any]:
        if len(self.stack) < count:
            raise IndexError
        values = self.stack[-count:]
        del self.stack[-count:]
        return values

    def discard(self, _: None) -> None:
        if self.stack:
            self.stack.pop()
        else:
            self.marked()

    def put(self, position: int) -> None:
        self._memo[position] = self.stack[-1]

    def put_spelled(self, position: int) -> None:
        if not 0 <= position < 2**32:  # Larger numbers can be chosen so that their hashes collide.
            raise ValueError
        self.put(position)

    def memoize(self, _: None) -> None:
        self._memo[len(self._memo)] = self.stack[-1]

    def get(self, position: int) -> None:
        self.stack.append(self._memo[position])

    def append(self, values: list[Any]) -> None:
        target = _node(self.stack[-1])
        target.items = target.items or []
        target.items.extend(values)
        target.hold(values)

    def set_items(self, values: list[Any]) -> None:
        target = _node(self.stack[-1])
        target.pairs = target.pairs or []
        target.pairs.extend(zip(values[::2], values[1::2], strict=True))
        target.hold(values)

    def make_dict(self, _: None) -> None:
        values = self.marked()
        self.push(PickledObject("dict"))
        self.set_items(values)

    def build(self, _: None) -> None:
        state = self.stack.pop()
        target = _node(self.stack[-1])
        target.state = state
        target.hold([state])

    def name_import(self, module: Any, name: Any) -> PickledObject:
        if not (isinstance(module, str) and isinstance(name, str)):
            raise TypeError
        parts = (IMPORT_MAPPING.get(module, module), name)  # Protocols 0 to 2 spell modules as Python 2 did.
        whole = ".".join(wording.shorten(part, _LONGEST_IMPORT) for part in parts)
        self._mentions.imports.add(whole)
        limits.PICKLE_IMPORTS.check(len(self._mentions.imports))
        return PickledObject("import", whole)

    def call(self, function: Any, arguments: Any, *_keywords: Any) -> None:
        function, arguments = _node(function), _node(arguments)
        values = arguments.items
        if function.name == "builtins.getattr" and len(values) > 1 and isinstance(values[1], str):
            owner = values[0].name if type(values[0]) is PickledObject else ""
            self.push(self.name_import(owner or "(a value)", values[1]))
            return
        depth = max(function.depth + 1, arguments.depth)
        limits.PICKLE_NESTING.check(depth)
        self.push(PickledObject("call", function.name, values, depth))

    def instantiate(self, spelling: str | None) -> None:
        values = self.marked()
        function = values.pop(0) if spelling is None else self.name_import(*spelling.split(" ", 1))
        self.call(function, _list_of(values))

    def persistent(self, identifier: Any) -> None:
        node = PickledObject(
            "persistent", arguments=identifier.items if type(identifier) is PickledObject else [identifier]
        )
        node.hold([identifier])
        self._mentions.persistent.append(node)
        self.push(node)


_Action = Callable[[_Machine, Any], object]
_BY_OPCODES: dict[str, _Action] = {
    "NONE BININT BININT1 BININT2 FLOAT BINFLOAT STRING BINSTRING SHORT_BINSTRING": _Machine.push,
    "UNICODE BINUNICODE SHORT_BINUNICODE BINUNICODE8 BINBYTES SHORT_BINBYTES BINBYTES8": _Machine.push,
    "INT LONG LONG1 LONG4": _Machine.push_integer,
    "BYTEARRAY8": lambda machine, data: machine.push(bytes(data)),
    "NEWTRUE": lambda machine, _: machine.push(True),
    "NEWFALSE": lambda machine, _: machine.push(False),
    "NEXT_BUFFER": _Machine.push,
    "PROTO FRAME READONLY_BUFFER": lambda machine, _: None,
    "MARK": _Machine.mark,
    "POP": _Machine.discard,
    "POP_MARK": lambda machine, _: machine.marked(),
    "DUP": lambda machine, _: machine.push(machine.stack[-1]),
    "BINPUT LONG_BINPUT": _Machine.put,
    "PUT": _Machine.put_spelled,
    "MEMOIZE": _Machine.memoize,
    "GET BINGET LONG_BINGET": _Machine.get,
    "EMPTY_LIST EMPTY_TUPLE EMPTY_SET": lambda machine, _: machine.push(PickledObject("list")),
    "EMPTY_DICT": lambda machine, _: machine.push(PickledObject("dict")),
    "LIST TUPLE FROZENSET": lambda machine, _: machine.push(_list_of(machine.marked())),
    "TUPLE1": lambda machine, _: machine.push(_list_of(machine.take(1))),
    "TUPLE2": lambda machine, _: machine.push(_list_of(machine.take(2))),
    "TUPLE3": lambda machine, _: machine.push(_list_of(machine.take(3))),
    "DICT": _Machine.make_dict,
    "APPEND": lambda machine, _: machine.append(machine.take(1)),
    "APPENDS ADDITEMS": lambda machine, _: machine.append(machine.marked()),
    "SETITEM": lambda machine, _: machine.set_items(machine.take(2)),
    "SETITEMS": lambda machine, _: machine.set_items(machine.marked()),
    "GLOBAL": lambda machine, spelling: machine.push(machine.name_import(*spelling.split(" ", 1))),
    "STACK_GLOBAL": lambda machine, _: machine.push(machine.name_import(*machine.take(2))),
    "EXT1 EXT2 EXT4": lambda machine, code: machine.push(machine.name_import("copyreg", f"extension {code}")),
    "REDUCE NEWOBJ": lambda machine, _: machine.call(*machine.take(2)),
    "NEWOBJ_EX": lambda machine, _: machine.call(*machine.take(3)),
    "INST OBJ": _Machine.instantiate,
    "BUILD": _Machine.build,
    "PERSID": _Machine.persistent,
    "BINPERSID": lambda machine, _: machine.persistent(machine.stack.pop()),
}
_ACTIONS = {name: action for names, action in _BY_OPCODES.items() for name in names.split()}
_OPCODES = {
    opcode.code.encode("latin-1"): (_ACTIONS[opcode.name], opcode.arg)
    for opcode in pickletools.opcodes
    if opcode.name in _ACTIONS
}
