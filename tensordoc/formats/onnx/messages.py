"""The messages of onnx.proto, as far as they describe weights. The field numbers are that file's."""

from collections import defaultdict
from typing import NamedTuple

from tensordoc import limits
from tensordoc.formats.header import damaged
from tensordoc.formats.onnx.protobuf import Reader, Span, Value, as_span, signed
from tensordoc.model import Port

_TYPE_NAMES = """
    F32 U8 I8 U16 I16 I32 I64 STRING BOOL F16 F64 U32 U64 C64 C128 BF16
    F8_E4M3 F8_E4M3FNUZ F8_E5M2 F8_E5M2FNUZ U4 I4 F4 F8_E8M0 U2 I2 F6_E2M3 F6_E3M2
"""  # in the order of their numbers
_TYPES = dict(enumerate(_TYPE_NAMES.split(), 1))
_FIELD_ROWS = {
    "model": {1: "ir_version", 2: "producer", 3: "producer_version", 4: "domain", 5: "model_version"}
    | {6: "doc_string", 7: "graph", 8: "opset", 14: "property"},
    "graph": {1: "node", 5: "initializer", 11: "input", 12: "output", 15: "sparse_initializer"},
    "node": {1: "input", 2: "output", 3: "name", 4: "operator", 5: "attribute", 7: "domain", 9: "property"},
    "attribute": {1: "name", 3: "integer", 5: "tensor", 6: "graph", 11: "graph", 7: "list", 8: "list", 9: "list"},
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


class Initializer(NamedTuple):
    name: str
    type: str
    shape: tuple[int, ...]
    data: Span | None  # from its first value to its last
    encoding: str  # plain, varints, strings, or scattered over many fields
    external: dict[str, str] | None  # location, offset and length
    is_constant: bool = False  # the value of a Constant node


class GraphNode(NamedTuple):
    name: str
    operator: str
    domain: str
    inputs: list[str]
    outputs: list[str]
    integers: dict[str, int]  # its attributes of that type
    scopes: str  # the modules that it came from, if torch's newer exporter recorded them


class Model:
    """Everything in a file but its weights. The nodes and initializers of subgraphs are among the rest."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.nodes: list[GraphNode] = []
        self.initializers: list[Initializer] = []
        self.inputs: list[Port] = []
        self.outputs: list[Port] = []
        self.opsets: dict[str, int] = {}
        self.properties: list[tuple[str, str | int]] = []
        self.producer: list[str] = []  # its name and its version
        self.ir_version, self.has_graph = 0, False

    def read(self, size: int) -> None:
        reader = self._reader
        for number, value in reader.fields(Span(0, size)):
            field = _FIELD_ROWS["model"].get(number)
            if field == "graph":
                self.has_graph = True
                self._read_graph(value, is_main=True)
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
        """For a small message, all of whose fields lie close together."""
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

    def _read_node(self, span: Value) -> None:
        texts: dict[str, list[str]] = defaultdict(list)
        integers: dict[str, int] = {}
        tensors: list[Initializer] = []
        scopes, names = "", _FIELD_ROWS["node"]
        for number, value in self._reader.fields(span):
            field = names.get(number)
            if field == "attribute":
                self._read_attribute(value, integers, tensors)
            elif field == "property":
                pair = self._gather("pair", value)
                scopes = self._text(pair["value"]) if self._text(pair["key"]) == _SCOPES_KEY else scopes
            elif field:
                texts[field].append(self._reader.text(value))
        node = GraphNode(
            name="".join(texts["name"]),
            operator="".join(texts["operator"]),
            domain="".join(texts["domain"]),
            inputs=texts["input"],
            outputs=texts["output"],
            integers=integers,
            scopes=scopes,
        )
        self.nodes.append(node)
        limits.GRAPH_NODES.check(len(self.nodes))
        if node.operator == "Constant" and tensors and node.outputs:
            self.initializers.append(tensors[0]._replace(name=node.outputs[0], is_constant=True))

    def _read_attribute(self, span: Value, integers: dict[str, int], tensors: list[Initializer]) -> None:
        name, names = "", _FIELD_ROWS["attribute"]
        for number, value in self._reader.fields(span):
            field = names.get(number)
            if field == "name":
                name = self._reader.text(value)
            elif field == "integer":
                integers[name] = signed(value)
            elif field == "tensor":
                tensors.append(self._tensor(value))
            elif field == "graph":
                self._read_graph(value)
            elif field == "list":  # A forest of decision trees has millions of items, each a field.
                return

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
