"""The messages of onnx.proto that describe the weights and the graph. The field numbers are that file's."""

import math
import struct
from collections import defaultdict
from typing import Any, NamedTuple

from tensordoc import limits
from tensordoc.errors import TensordocError
from tensordoc.model import Port
from tensordoc.reading.computation import Computation, Operator, Stored, Unread
from tensordoc.reading.formats.header import damaged
from tensordoc.reading.formats.onnx.protobuf import Reader, Span, Value, as_span, signed

_TYPE_NAMES = """
    F32 U8 I8 U16 I16 I32 I64 STRING BOOL F16 F64 U32 U64 C64 C128 BF16
    F8_E4M3 F8_E4M3FNUZ F8_E5M2 F8_E5M2FNUZ U4 I4 F4 F8_E8M0 U2 I2 F6_E2M3 F6_E3M2
"""  # in the order of their numbers
_TYPES = dict(enumerate(_TYPE_NAMES.split(), 1))
_FIELD_ROWS = {
    "model": {1: "ir_version", 2: "producer", 3: "producer_version", 4: "domain", 5: "model_version"}
    | {6: "doc_string", 7: "graph", 8: "opset", 14: "property", 25: "function"},
    "function": {1: "name", 4: "input", 5: "output", 7: "node", 10: "domain", 11: "attribute", 13: "overload"},
    "graph": {1: "node", 5: "initializer", 11: "input", 12: "output", 15: "sparse_initializer"},
    "node": {1: "input", 2: "output", 3: "name", 4: "operator", 5: "attribute", 7: "domain"}
    | {6: "doc_string", 8: "overload", 9: "property"},
    "attribute": {1: "name", 2: "float", 3: "integer", 5: "tensor", 6: "graph", 11: "graph", 22: "sparse"}
    | {4: "word", 7: "floats", 8: "integers", 9: "words", 10: "tensor", 23: "sparse", 20: "type", 21: "reference"},
    "tensor": {1: "dims", 2: "type", 8: "name", 13: "external", 14: "location"}
    | {4: "plain", 9: "plain", 10: "plain", 5: "varints", 7: "varints", 11: "varints", 6: "strings"},
    "sparse": {1: "values"},
    "pair": {1: "key", 2: "value"},
    "port": {1: "name", 2: "type"},
    "type": {1: "tensor", 8: "tensor", 4: "sequence", 5: "map", 9: "optional"},
    "tensor_type": {1: "type", 2: "shape"},
    "shape": {1: "dimension"},
    "dimension": {1: "length", 2: "name"},
}
_SCOPES_KEY = "pkg.torch.onnx.name_scopes"
_EXTERNAL = 1
_FLOAT_BYTES, _FLOATS_FIELD = 4, 7
_MOST_REMARKS, _LONGEST_REMARK = 32, 4096
_LONGEST_WORD = 100  # bytes. A longer string may be a whole compiled model.
_MOST_ITEMS = 64  # of a list or a tensor whose values are kept
_LONGEST_VARINT = 10
_STRUCT_CODES = {"F16": "e", "F32": "f", "F64": "d", "BOOL": "B", "I8": "b", "I16": "h", "I32": "i", "I64": "q"}
_STRUCT_CODES |= {"U8": "B", "U16": "H", "U32": "I", "U64": "Q"}
# A writer may leave out a value that is zero or empty, and then only the attribute's type tells what it is.
_EMPTY_BY_TYPE: dict[Value, Any] = {1: 0.0, 2: 0, 3: "", 6: (), 7: (), 8: ()}


class Initializer(NamedTuple):
    name: str
    type: str
    shape: tuple[int, ...]
    data: Span | None  # from its first value to its last
    encoding: str  # plain, varints, strings, or scattered over many fields
    external: dict[str, str] | None  # location, offset and length
    is_constant: bool = False  # It is the attribute of a node, such as a Constant.
    items: tuple[int | float, ...] | None = None  # Only a small tensor's are read.

    @property
    def stored(self) -> Stored:
        place = (self.data.start, self.data.length) if self.data and self.items is None else None
        return Stored(self.type, self.shape, self.items, place=place)


class GraphNode(NamedTuple):
    name: str
    operator: str
    domain: str
    inputs: list[str]
    outputs: list[str]
    integers: dict[str, int]  # its attributes of that type
    words: dict[str, str]  # those that are short strings
    scopes: str  # the modules that it came from, if torch's newer exporter recorded them
    is_in_function: bool = False


class _Attributes(NamedTuple):
    integers: dict[str, int]
    words: dict[str, str]
    tensors: list[Initializer]  # each named after its attribute
    by_name: dict[str, Any]  # all of them, as an Operator keeps them


class Model:
    """This holds all of a file but its weights. Subgraphs and local functions add to its nodes and initializers."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.nodes: list[GraphNode] = []
        self.initializers: list[Initializer] = []
        self.inputs: list[Port] = []
        self.outputs: list[Port] = []
        self.opsets: dict[str, int] = {}
        self.properties: list[tuple[str, str | int]] = []
        self.node_remarks: dict[str, str] = {}
        self.producer: list[str] = []  # its name and its version
        self.ir_version, self.has_graph = 0, False
        self.main = Computation(inputs=(), outputs=(), operators=(), stored={})
        self.functions: dict[tuple[str, str], Computation] = {}
        # For each of the initializers, this has its graph's stored tensors and its name there.
        self._homes: dict[int, tuple[dict[str, Stored], str]] = {}

    def computation(self, listed: dict[int, str]) -> Computation:
        """Returns the whole graph, given the checkpoint's name for each initializer that it lists, by position."""
        for position, tensor in listed.items():
            if position in self._homes:
                stored, name = self._homes[position]
                stored[name] = stored[name]._replace(tensor=tensor, place=None)
        return self.main._replace(functions=self.functions)

    def read(self, size: int) -> None:
        reader = self._reader
        for number, value in reader.fields(Span(0, size)):
            field = _FIELD_ROWS["model"].get(number)
            if field == "graph":
                self.has_graph = True
                self.main = self._read_graph(value)
                self.inputs += self.main.inputs
                self.outputs += self.main.outputs
            elif field == "function":
                self._read_function(value)
            elif field == "ir_version":
                self.ir_version = signed(value)
            elif field == "opset":
                opset = self._gather("pair", value)
                self.opsets[self._text(opset["key"]) or "ai.onnx"] = _integer(opset["value"])
            elif field == "property":
                self.properties.append(self._pair(value))
                limits.METADATA_KEYS.check(len(self.properties))
            elif field in ("producer", "producer_version"):
                self.producer.append(reader.text(value))
            elif field and (content := signed(value) if field == "model_version" else reader.text(value)):
                self.properties.append((field, content))

    def _gather(self, message: str, span: Value) -> defaultdict[str, list[Value]]:
        """Collects the fields by name. It suits a small message, all of whose fields lie close together."""
        names, found = _FIELD_ROWS[message], defaultdict(list)
        for number, value in self._reader.fields(span):
            if number in names:
                found[names[number]].append(value)
        return found

    def _text(self, values: list[Value]) -> str:
        return self._reader.text(values[-1]) if values else ""

    def _pair(self, span: Value) -> tuple[str, str]:
        pair = self._gather("pair", span)
        return self._text(pair["key"]), self._text(pair["value"])

    def _keep(self, tensor: Initializer, stored: dict[str, Stored]) -> None:
        stored[tensor.name] = tensor.stored
        self._homes[len(self.initializers)] = stored, tensor.name
        self.initializers.append(tensor)

    def _read_graph(self, span: Value) -> Computation:
        operators: list[Operator] = []
        stored: dict[str, Stored] = {}
        ports: dict[str, list[Port]] = {"input": [], "output": []}
        for number, value in self._reader.counted_fields(span):
            field = _FIELD_ROWS["graph"].get(number)
            if field == "node":
                operators.append(self._read_node(value, stored))
            elif field == "initializer":
                self._keep(self._tensor(value), stored)
                limits.TENSORS.check(len(self.initializers))
            elif field == "sparse_initializer":
                for values in self._gather("sparse", value)["values"]:
                    self._keep(self._tensor(values)._replace(items=None), stored)
            elif field:
                ports[field].append(self._port(value))
        return Computation(tuple(ports["input"]), tuple(ports["output"]), tuple(operators), stored)

    def _read_function(self, span: Value) -> None:
        """A function's names are its own, so `w` in the function Linear is called Linear/w."""
        function = self._gather("function", span)
        first_node, first_tensor = len(self.nodes), len(self.initializers)
        stored: dict[str, Stored] = {}
        operators = tuple(self._read_node(node_span, stored) for node_span in function["node"])
        inputs, outputs = (
            tuple(Port(self._reader.text(name), "unknown", None) for name in function[side])
            for side in ("input", "output")
        )
        defaults = _Attributes(integers={}, words={}, tensors=[], by_name={})
        for attribute in function["attribute"]:
            self._read_attribute(attribute, defaults)
        domain = _with_overload(self._text(function["domain"]), self._text(function["overload"]))
        body = Computation(inputs, outputs, operators, stored, defaults=defaults.by_name)
        self.functions[domain, self._text(function["name"])] = body
        self.initializers += [tensor._replace(is_constant=True) for tensor in defaults.tensors]

        prefix = self._text(function["name"])[:_LONGEST_WORD] + "/"
        self.nodes[first_node:] = [
            node._replace(
                inputs=[prefix + name for name in node.inputs],
                outputs=[prefix + name for name in node.outputs],
                is_in_function=True,
            )
            for node in self.nodes[first_node:]
        ]
        own_tensors = self.initializers[first_tensor:]
        self.initializers[first_tensor:] = [tensor._replace(name=prefix + tensor.name) for tensor in own_tensors]

    def _read_node(self, span: Value, stored: dict[str, Stored]) -> Operator:
        texts: dict[str, list[str]] = defaultdict(list)
        attributes = _Attributes(integers={}, words={}, tensors=[], by_name={})
        scopes, names = "", _FIELD_ROWS["node"]
        for number, value in self._reader.fields(span):
            field = names.get(number)
            if field == "attribute":
                self._read_attribute(value, attributes)
            elif field == "property":
                pair = self._gather("pair", value)
                if (key := self._text(pair["key"])) == _SCOPES_KEY:
                    scopes = self._text(pair["value"])
                elif pair["value"]:
                    self._sample_remark(key, pair["value"][-1])
            elif field == "doc_string":
                self._sample_remark(field, value)
            elif field:
                texts[field].append(self._reader.text(value))
        node = GraphNode(
            name="".join(texts["name"]),
            operator="".join(texts["operator"]),
            domain="".join(texts["domain"]),
            inputs=texts["input"],
            outputs=texts["output"],
            integers=attributes.integers,
            words=attributes.words,
            scopes=scopes,
        )
        self.nodes.append(node)
        limits.GRAPH_NODES.check(len(self.nodes))
        for tensor in attributes.tensors if node.outputs and node.domain != "ai.onnx.ml" else ():
            name = node.outputs[0] if node.operator == "Constant" else f"{node.outputs[0]}.{tensor.name}"
            limits.NAME_LENGTH.check(len(name))
            self._keep(tensor._replace(name=name, is_constant=True), stored)
        domain = _with_overload("" if node.domain == "ai.onnx" else node.domain, "".join(texts["overload"]))
        inputs, outputs = tuple(node.inputs), tuple(node.outputs)
        return Operator(node.operator, domain, node.name, inputs, outputs, attributes.by_name, scopes)

    def _sample_remark(self, key: str, value: Value) -> None:
        """Every node has its own stack trace, and one is enough to tell that the file holds them."""
        span = as_span(value)
        if span.length and key not in self.node_remarks and len(self.node_remarks) < _MOST_REMARKS:
            self.node_remarks[key] = self._reader.text(
                span._replace(end=min(span.end, span.start + _LONGEST_REMARK))
            )

    def _read_attribute(self, span: Value, found: _Attributes) -> None:
        name, names, kept = "", _FIELD_ROWS["attribute"], found.by_name
        unread = Unread(as_span(span).length, as_span(span).start)
        for number, value in self._reader.fields(span):
            field = names.get(number)
            if field == "name":
                name = self._reader.text(value)
            elif field == "integer":
                kept[name] = found.integers[name] = signed(value)
            elif field == "float":
                kept[name] = next(iter(self._reader.numbers(value, "f")), unread)
            elif field == "word" and as_span(value).length <= _LONGEST_WORD:
                kept[name] = found.words[name] = self._reader.text(value)
            elif field == "word":
                kept[name] = unread
            elif field == "reference":  # The caller of a function gives the value.
                kept[name] = f"@{self._reader.text(value)}"
            elif field == "type" and value in _EMPTY_BY_TYPE:
                kept.setdefault(name, _EMPTY_BY_TYPE[value])
            elif field in ("tensor", "sparse"):
                stored = [value] if field == "tensor" else self._gather("sparse", value)["values"]
                found.tensors.extend(self._tensor(each)._replace(name=name) for each in stored)
                kept[name] = found.tensors[-1].stored if field == "tensor" and name not in kept else unread
            elif field == "graph":
                kept[f"{name}.{len(kept)}" if name in kept else name] = self._read_graph(value)
            elif field == "floats" and name == "value_floats":
                found.tensors.append(self._floats(name, as_span(value), as_span(span)))
                kept[name] = found.tensors[-1].stored
                return
            elif field and field != "type":
                if (
                    unread.bytes > _MOST_ITEMS * _LONGEST_VARINT
                ):  # A forest of decision trees has millions of items.
                    kept[name] = unread
                    return
                before = kept.get(name)
                kept[name] = (before if type(before) is tuple else ()) + self._list_items(field, value)

    def _list_items(self, field: str, value: Value) -> tuple[Any, ...]:
        if field == "words":
            return (self._reader.text(value),)
        return self._reader.numbers(value, "f" if field == "floats" else "")

    def _floats(self, name: str, first: Span, attribute: Span) -> Initializer:
        """Floats are either packed into one field, or each is a field of its own."""
        if first.length == _FLOAT_BYTES:
            count, encoding = self._reader.count_repeats(first, attribute.end), "scattered"
        else:
            count, encoding = first.length // _FLOAT_BYTES, "plain"
        items = None
        if count <= _MOST_ITEMS:
            fields = (value for number, value in self._reader.fields(attribute) if number == _FLOATS_FIELD)
            items = tuple(item for value in fields for item in self._reader.numbers(value, "f"))
        return Initializer(name, "F32", (count,), data=first, encoding=encoding, external=None, items=items)

    def _tensor(self, span: Value) -> Initializer:
        name, type_number, encoding, is_external = "", 0, "plain", False
        shape: list[int] = []
        data: Span | None = None
        external: dict[str, str] = {}
        for number, value in self._reader.fields(span):
            field = _FIELD_ROWS["tensor"].get(number)
            if field == "dims":
                shape += self._reader.integers(value)
                limits.DIMENSIONS.check(len(shape))
            elif field == "type":
                type_number = signed(value)
            elif field == "name":
                name = self._reader.text(value)
            elif field == "external":
                external.update([self._pair(value)])
            elif field == "location":
                is_external = value == _EXTERNAL
            elif field and isinstance(value, int):
                encoding = "scattered"
            elif field and data:
                data, encoding = Span(data.start, as_span(value).end), "scattered"
            elif field:
                data, encoding = as_span(value), field
        if any(length < 0 for length in shape):
            raise damaged("a tensor has a negative length")
        return Initializer(
            name=name,
            type=_type_name(type_number),
            shape=tuple(shape),
            data=data,
            encoding=encoding,
            external=external if is_external else None,
            items=None if is_external else self._items(_type_name(type_number), math.prod(shape), data, encoding),
        )

    def _items(self, type_name: str, count: int, data: Span | None, encoding: str) -> tuple[Any, ...] | None:
        """Returns a small tensor's values, on which the shapes of other tensors may depend."""
        code = _STRUCT_CODES.get(type_name)
        if not count:
            return ()
        if not code or not data or count > _MOST_ITEMS or data.length > count * _LONGEST_VARINT:
            return None
        if encoding not in ("plain", "varints"):
            return None
        try:
            items = self._reader.numbers(data, code if encoding == "plain" else "")
        except TensordocError:  # Damaged values do not make the header unreadable.
            return None
        if encoding == "varints" and type_name == "F16":
            items = tuple(struct.unpack("<e", struct.pack("<H", bits & 0xFFFF))[0] for bits in items)
        return items if len(items) == count else None

    def _port(self, span: Value) -> Port:
        port = self._gather("port", span)
        name = self._text(port["name"])
        kinds = self._gather("type", port["type"][-1]) if port["type"] else {}
        if "tensor" not in kinds:
            return Port(name=name, type=next(iter(kinds), "unknown"), shape=None)
        tensor = self._gather("tensor_type", kinds["tensor"][-1])
        shape = None
        if tensor["shape"]:
            shape = tuple(map(self._dimension, self._gather("shape", tensor["shape"][-1])["dimension"]))
        return Port(name=name, type=_type_name(_integer(tensor["type"])), shape=shape)

    def _dimension(self, span: Value) -> int | str:
        dimension = self._gather("dimension", span)
        if dimension["length"] and (length := _integer(dimension["length"])) >= 0:
            return length
        return self._text(dimension["name"]) or "?"


def _with_overload(domain: str, overload: str) -> str:
    """Several functions may have one name, and then their overloads tell them apart."""
    return f"{domain}:{overload}" if overload else domain


def _integer(values: list[Value]) -> int:
    return signed(values[-1]) if values else 0


def _type_name(number: int) -> str:
    return _TYPES.get(number) or f"TYPE_{number}"
