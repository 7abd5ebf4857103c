"""The messages of onnx.proto, as far as they describe weights. The field numbers are that file's."""

from collections import defaultdict
from typing import NamedTuple

from tensordoc import limits
from tensordoc.model import Port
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
    "function": {1: "name", 7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "initializer", 11: "input", 12: "output", 15: "sparse_initializer"},
    "node": {1: "input", 2: "output", 3: "name", 4: "operator", 5: "attribute", 7: "domain"}
    | {6: "doc_string", 9: "property"},
    "attribute": {1: "name", 3: "integer", 5: "tensor", 6: "graph", 11: "graph", 22: "sparse"}
    | {4: "word", 7: "floats", 8: "list", 9: "list", 10: "tensor", 23: "sparse"},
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
_FLOAT_BYTES = 4
_MOST_REMARKS, _LONGEST_REMARK = 32, 4096
_LONGEST_WORD = 100  # bytes. A longer string may be a whole compiled model.


class Initializer(NamedTuple):
    name: str
    type: str
    shape: tuple[int, ...]
    data: Span | None  # from its first value to its last
    encoding: str  # plain, varints, strings, or scattered over many fields
    external: dict[str, str] | None  # location, offset and length
    is_constant: bool = False  # It is the attribute of a node, such as a Constant.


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

    def read(self, size: int) -> None:
        reader = self._reader
        for number, value in reader.fields(Span(0, size)):
            field = _FIELD_ROWS["model"].get(number)
            if field == "graph":
                self.has_graph = True
                self._read_graph(value, is_main=True)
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

    def _read_graph(self, span: Value, is_main: bool = False) -> None:
        for number, value in self._reader.counted_fields(span):
            field = _FIELD_ROWS["graph"].get(number)
            if field == "node":
                self._read_node(value)
            elif field == "initializer":
                self.initializers.append(self._tensor(value))
                limits.TENSORS.check(len(self.initializers))
            elif field == "sparse_initializer":
                self.initializers += map(self._tensor, self._gather("sparse", value)["values"])
            elif field and is_main:
                (self.inputs if field == "input" else self.outputs).append(self._port(value))

    def _read_function(self, span: Value) -> None:
        """A function's names are its own, so `w` in the function Linear is called Linear/w."""
        function = self._gather("function", span)
        first_node, first_tensor = len(self.nodes), len(self.initializers)
        for node_span in function["node"]:
            self._read_node(node_span)
        defaults = _Attributes(integers={}, words={}, tensors=[])
        for attribute in function["attribute"]:
            self._read_attribute(attribute, defaults)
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

    def _read_node(self, span: Value) -> None:
        texts: dict[str, list[str]] = defaultdict(list)
        attributes = _Attributes(integers={}, words={}, tensors=[])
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
        if not node.outputs or node.domain == "ai.onnx.ml":
            return
        for tensor in attributes.tensors:
            name = node.outputs[0] if node.operator == "Constant" else f"{node.outputs[0]}.{tensor.name}"
            limits.NAME_LENGTH.check(len(name))
            self.initializers.append(tensor._replace(name=name, is_constant=True))

    def _sample_remark(self, key: str, value: Value) -> None:
        """Every node has its own stack trace, and one is enough to tell that the file holds them."""
        span = as_span(value)
        if span.length and key not in self.node_remarks and len(self.node_remarks) < _MOST_REMARKS:
            self.node_remarks[key] = self._reader.text(
                span._replace(end=min(span.end, span.start + _LONGEST_REMARK))
            )

    def _read_attribute(self, span: Value, found: _Attributes) -> None:
        name, names = "", _FIELD_ROWS["attribute"]
        for number, value in self._reader.fields(span):
            field = names.get(number)
            if field == "name":
                name = self._reader.text(value)
            elif field == "integer":
                found.integers[name] = signed(value)
            elif field == "word" and as_span(value).length <= _LONGEST_WORD:
                found.words[name] = self._reader.text(value)
            elif field in ("tensor", "sparse"):
                stored = [value] if field == "tensor" else self._gather("sparse", value)["values"]
                found.tensors.extend(self._tensor(each)._replace(name=name) for each in stored)
            elif field == "graph":
                self._read_graph(value)
            elif field == "floats" and name == "value_floats":
                found.tensors.append(self._floats(name, as_span(value), as_span(span)))
                return
            elif field in ("floats", "list"):  # A forest of decision trees has millions of items, each a field.
                return

    def _floats(self, name: str, first: Span, attribute: Span) -> Initializer:
        """Floats are either packed into one field, or each is a field of its own."""
        if first.length == _FLOAT_BYTES:
            count, encoding = self._reader.count_repeats(first, attribute.end), "scattered"
        else:
            count, encoding = first.length // _FLOAT_BYTES, "plain"
        return Initializer(name=name, type="F32", shape=(count,), data=first, encoding=encoding, external=None)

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
        )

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


def _integer(values: list[Value]) -> int:
    return signed(values[-1]) if values else 0


def _type_name(number: int) -> str:
    return _TYPES.get(number) or f"TYPE_{number}"
