"""An ONNX graph as it would be in plain floats, with no casts or quantise steps and its functions written out."""

from collections import ChainMap, Counter
from collections.abc import Hashable, Mapping, MutableMapping, Sequence
from typing import Any

from tensordoc.analysis.graphs.shapes import Call, Known, infer
from tensordoc.analysis.graphs.steps import in_running_order, resolved
from tensordoc.knowledge import graph_forms as forms
from tensordoc.knowledge.graph_operators import operator_row
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.computation import Computation, Operator, Stored
from tensordoc.verdicts.matching.graphs.nodes import ABSENT, ARGUMENT, INPUT, STORED, Node, Value

WRONG_SCALE = "a scale that does not fit its codes"
_DEEPEST_CALL, _MOST_OPERATORS, _MOST_MOVES = 32, 500_000, 8
_Names = MutableMapping[str, Value]


class PlainGraph:
    def __init__(self, model: Checkpoint, input_names: Mapping[str, str] | None = None) -> None:
        """The checkpoint gives packed tensors their true shapes. `input_names` gives inputs other names."""
        assert model.computation and model.graph
        self._model, self._functions = model, model.computation.functions
        self._opset = model.graph.opsets.get("ai.onnx", forms.FIRST_OPSET_WITH_ONE_SOFTMAX_AXIS)
        self._listed = {tensor.name for tensor in model.tensors}
        self._followed, self._nesting = 0, 0
        self.is_whole = True  # Otherwise its functions are too many or too deep to write out.
        self.storage: Counter[Hashable] = Counter()  # the casts and quantise steps that were left out
        self.is_calibrated = False  # It rounds activations to fixed ranges.
        self.copies: dict[str, str] = {}  # the tensor behind each name that an Identity gives to one
        names: _Names = {}
        for port in model.graph.inputs:
            names[port.name] = Value(Node(INPUT, (input_names or {}).get(port.name, port.name)))
            names[port.name].node.known = [Known(None if port.shape is None else (None,) * len(port.shape))]
        graph = model.computation
        self.outputs = dict(
            zip((port.name for port in graph.outputs), self._follow(graph, names, {}, 0), strict=True)
        )
        if not graph.outputs:  # Then all that nothing reads is a result.
            read = {name for operator in graph.operators for name in operator.inputs}
            ends = (name for each in graph.operators for name in each.outputs if name not in read)
            self.outputs = {name: names[name] for name in ends if name in names}

    def _follow(self, graph: Computation, names: _Names, given: Mapping[str, Any], depth: int) -> list[Value]:
        def named(name: str) -> Value:
            return (names.get(name) or Value(Node(INPUT, name))) if name else ABSENT

        names.update({name: self._leaf(name, stored) for name, stored in graph.stored.items()})
        for operator in in_running_order(graph.operators):
            if operator.type == "Constant" and operator.outputs and operator.outputs[0] in graph.stored:
                continue
            self._followed += 1
            operator = operator._replace(attributes=resolved(operator.attributes, given)) if given else operator
            inputs = list(map(named, operator.inputs))
            function = self._functions.get((operator.domain, operator.type))
            if function and depth < _DEEPEST_CALL and self._followed < _MOST_OPERATORS:
                own = {port.name: _at(inputs, position) for position, port in enumerate(function.inputs)}
                outputs = self._follow(function, own, {**function.defaults, **operator.attributes}, depth + 1)
            elif operator.subgraphs:
                outputs = self._control(operator, inputs, names, given, depth + 1)
            else:
                self.is_whole &= not function
                outputs = self._plain(operator, inputs)
            names.update(zip(operator.outputs, outputs, strict=False))
        return [_as_number(named(port.name)) for port in graph.outputs]

    def _leaf(self, name: str, stored: Stored) -> Value:
        node = Node(STORED, name)
        # A module's library may have set some of the file's tensors aside.
        node.stored = stored if stored.tensor in self._listed else stored._replace(tensor="")
        node.known = [Known(stored.shape, stored.items)]
        return Value(node)

    def _control(
        self, operator: Operator, inputs: list[Value], names: _Names, given: Mapping[str, Any], depth: int
    ) -> list[Value]:
        """The results of a branch or of a loop's body become further inputs of its operator."""
        attributes, self._nesting = dict(operator.attributes), self._nesting + 1
        for key, body in sorted(operator.attributes.items()):
            if isinstance(body, Computation):
                own = {p.name: Value(Node(ARGUMENT, f"{self._nesting}.{n}")) for n, p in enumerate(body.inputs)}
                inputs = inputs + self._follow(body, ChainMap(own, names), given, depth)
                attributes[key] = f"{len(body.inputs)} in, {len(body.outputs)} out"
        self._nesting -= 1
        return self._node(operator, operator.type, inputs, attributes)

    def _plain(self, operator: Operator, inputs: list[Value]) -> list[Value]:
        kind, attributes, first = operator.type, operator.attributes, _at(inputs, 0)
        if operator.domain not in ("", "com.microsoft"):
            return self._node(operator, f"{operator.domain}.{kind}", inputs, attributes)
        if kind == "Constant" and (stored := _as_stored(attributes)):
            return [self._leaf(operator.name, stored)]
        if kind == "Identity" or (kind == "Dropout" and (len(inputs) < 3 or inputs[2].items == (0,))):
            self.copies |= {name: first.tensor for name in operator.outputs if first.tensor}
            return [first]
        if kind == "Cast" and type(to := attributes.get("to")) is int and to in forms.FLOATS:
            self.storage[kind, to] += 1
            return [first]
        if kind == "QuantizeLinear":
            return [self._quantised(first, _at(inputs, 1), _at(inputs, 2))]
        if kind == "DequantizeLinear":
            return [self._dequantised(first, _at(inputs, 1), _at(inputs, 2))]
        if kind == "DynamicQuantizeLinear":
            self.storage[kind] += 1
            scale, zero = self._node(operator, kind, inputs, {}, count=3)[1:]
            return [_as_number(first)._replace(owed=(_identity(scale), _identity(zero))), scale, zero]
        if kind in forms.ON_INTEGERS:
            return [self._on_integers(operator, inputs)]
        if kind == "QLinearConcat":
            operands = tuple(range(2, len(inputs), 3))
            return self._on_codes(operator, forms.Quantised("Concat", operands, operands, 0), inputs)
        if kind in forms.QUANTISED:
            return self._on_codes(operator, forms.QUANTISED[kind], inputs)
        return self._simplest(operator, f"{operator.domain}.{kind}".lstrip("."), inputs, attributes)

    def _quantised(self, value: Value, scale: Value, zero: Value) -> Value:
        value, bounds = _as_number(value), value.bounds
        self.storage[scale.items, zero.items] += 1
        self.is_calibrated |= not value.node.stored
        codes = forms.RANGES.get(zero.node.stored.type if zero.node.stored else "U8")
        if codes and scale.items and len(scale.items) == 1:
            low, high = ((code - (zero.items or (0,))[0]) * scale.items[0] for code in codes)
            bounds = (max(low, bounds[0]), min(high, bounds[1])) if bounds else (low, high)
        return value._replace(owed=(_identity(scale), _identity(zero)), bounds=bounds)

    def _dequantised(self, value: Value, scale: Value, zero: Value) -> Value:
        """A weight's decoder applies its scales, so only those of activations and constants matter here."""
        if value.owed:
            fits = value.owed == (_identity(scale), _identity(zero))
            return value._replace(owed=None) if fits else _as_number(value)
        stored, source = value.node.stored, _table_behind(value)
        if stored and stored.items and scale.items and len(scale.items) == 1 and not self._scales_of(value):
            items = tuple((code - (zero.items or (0,))[0]) * scale.items[0] for code in stored.items)
            constant = self._leaf(value.node.name, stored._replace(type="F32", items=items))
            constant.node.step = abs(scale.items[0])
            return constant
        if not source.node.stored:
            return Value(Node("DequantizeLinear", value.node.name, [value, scale, zero]))
        scales = self._scales_of(source)
        fits = len(scales) != 1 or scales[0] == _identity(scale)
        return value if fits else Value(Node(WRONG_SCALE, source.node.name, [value]))

    def _scales_of(self, weight: Value) -> list[Hashable]:
        """Returns those that the weight's decoder applies."""
        assert self._model.computation
        how = self._model.tensor(weight.tensor).details.dequantisation if weight.tensor else None
        found = [(name, self._model.computation.stored.get(name)) for name in (how.scales if how else ())]
        return [_identity(self._leaf(name, stored)) if stored else name for name, stored in found]

    def _on_integers(self, operator: Operator, inputs: list[Value]) -> Value:
        operands, scales = [], []
        for position in (0, 1):
            operand = _at(inputs, position)
            if isinstance(operand.owed, tuple) and operand.owed[1] == _identity(_at(inputs, position + 2)):
                scales.append(operand.owed[0])
                operand = operand._replace(owed=None)
            operands.append(operand)
            scales += self._scales_of(operand)
        result = self._node(operator, forms.ON_INTEGERS[operator.type], operands, operator.attributes, count=1)[0]
        return result._replace(owed=frozenset(scales))

    def _on_codes(self, operator: Operator, row: forms.Quantised, inputs: list[Value]) -> list[Value]:
        operands = []
        for position in row.operands:
            operand = _at(inputs, position)
            if position in row.coded:
                operand = self._dequantised(operand, _at(inputs, position + 1), _at(inputs, position + 2))
            if operand.tensor:
                operand.node.known = [
                    Known(self._model.tensor(operand.tensor).details.packed_shape or operand.known.shape)
                ]
            operands.append(operand._replace(is_turned=True) if position in row.turned else operand)
        attributes = {
            key.removeprefix("gather_"): value
            for key, value in operator.attributes.items()
            if key not in forms.OF_STORAGE
        }
        first, *others = self._simplest(operator, row.plain, operands, attributes)
        if row.bias is not None and _at(inputs, row.bias) is not ABSENT:
            first = self._node(operator, "Add", [first, inputs[row.bias]], {})[0]
        if row.output is not None and _at(inputs, row.output) is not ABSENT:
            first = self._quantised(first, inputs[row.output], _at(inputs, row.output + 1))
        return [first, *others]

    def _simplest(
        self, operator: Operator, kind: str, inputs: list[Value], given: Mapping[str, Any]
    ) -> list[Value]:
        """Of the ways to write one thing, this always takes the same."""
        first, second, attributes = _at(inputs, 0), _at(inputs, 1), dict(given)
        for one, other in ((first, second), (second, first))[: 1 + (kind in forms.COMMUTATIVE)]:
            if (
                kind == "Mul"
                and other.node.kind == "Mul"
                and one.owed == frozenset(map(_identity, other.node.inputs))
            ):
                return [one._replace(owed=None)]
            if kind in forms.NEUTRAL and other.items == (forms.NEUTRAL[kind],) and other.known.shape == ():
                return [one]
            if kind == "Add" and (bias := _bias_of(one, other)):
                layer = operator._replace(name=one.node.name, type=one.node.written)
                return self._node(layer, "Conv", [*one.node.inputs, bias], one.node.attributes)
        is_matrix = first.node.stored and len(first.node.stored.shape) == 2
        if kind == "Transpose" and is_matrix and attributes.get("perm", (1, 0)) == (1, 0):
            return [first._replace(is_turned=not first.is_turned)]
        if kind == "Gemm" and second.node.stored and _is_only_a_product(attributes):
            weight = second._replace(is_turned=second.is_turned != bool(attributes.get("transB")))
            product = self._node(operator, "MatMul", [first, weight], {})
            return product if _at(inputs, 2) is ABSENT else self._node(operator, "Add", [product[0], inputs[2]], {})
        keys = forms.AS_INPUTS.get(kind, ())
        if keys and len(inputs) <= len(keys) + 1 and all(each.items or each is ABSENT for each in inputs[1:]):
            for key, each in zip(keys, inputs[1:], strict=False):
                attributes |= {key: each.items[0] if kind == "Clip" else each.items} if each.items else {}
            return self._node(operator, kind, inputs[:1], attributes, as_written=(inputs, given))
        if kind in ("Softmax", "LogSoftmax") and self._opset < forms.FIRST_OPSET_WITH_ONE_SOFTMAX_AXIS:
            is_last = attributes.setdefault("axis", 1) in (-1, len(first.known.shape or ()) - 1)
            attributes |= {} if is_last else {"over later axes too": 1}
        return self._node(operator, kind, inputs, attributes)

    def _node(
        self,
        operator: Operator,
        kind: str,
        inputs: Sequence[Value],
        attributes: Mapping[str, Any],
        count: int = 0,
        as_written: tuple[Sequence[Value], Mapping[str, Any]] | None = None,
    ) -> list[Value]:
        first, count = _at(inputs, 0), count or max(len(operator.outputs), 1)
        keeps_codes = kind in forms.KEEP_CODES or kind == "Shape"
        numbers = [each if keeps_codes and not n else _as_number(each) for n, each in enumerate(inputs)]
        while numbers and numbers[-1] is ABSENT:
            numbers.pop()
        node = Node(kind, operator.name or "".join(operator.outputs[:1]), numbers, attributes, operator.type)
        row, (operands, settings) = operator_row("", kind), as_written or (numbers, attributes)
        if row.shape:
            known = [None if each is ABSENT else each.known for each in operands]
            node.known = infer(row.shape, Call(kind, known, settings, row.operands, count))
        owed = first.owed if keeps_codes and kind not in ("Shape", "ArgMax") else None
        return [Value(node, port, owed=owed) for port in range(count)]


def _at(values: Sequence[Value], position: int) -> Value:
    return values[position] if position < len(values) else ABSENT


def _identity(part: Value) -> Hashable:
    """Two scales or zero points that hold the same values are one."""
    if part is ABSENT or part.items:
        return part.items or (0,)
    return part.node.name if part.node.stored else (part.node, part.port)


def _as_number(value: Value) -> Value:
    """Codes that are read as numbers have lost their scale, and that must show."""
    return Value(Node(WRONG_SCALE, value.node.name, [value._replace(owed=None)])) if value.owed else value


def _table_behind(value: Value) -> Value:
    """Rows may be looked up among a table's codes, and be dequantised afterwards."""
    for _ in range(_MOST_MOVES):
        value = value.node.inputs[0] if value.node.kind in forms.KEEP_CODES and value.node.inputs else value
    return value


def _as_stored(attributes: Mapping[str, Any]) -> Stored | None:
    for key, value in attributes.items():
        if isinstance(value, Stored):
            return value
        if key in ("value_int", "value_float") and isinstance(value, int | float):
            return Stored("I64" if key == "value_int" else "F32", (), (value,))
        if key == "value_ints" and type(value) is tuple:
            return Stored("I64", (len(value),), value)
    return None


def _bias_of(layer: Value, value: Value) -> Value | None:
    """ConvInteger takes no bias, so a quantiser reshapes the bias and adds it afterwards."""
    forms_of_both = [(each.node.kind, len(each.node.inputs)) for each in (layer, value)]
    if forms_of_both != [("Conv", 2), ("Reshape", 2)] or layer.owed or layer.bounds:
        return None
    rank = len(layer.node.inputs[1].known.shape or ())
    bias, shape = value.node.inputs
    return bias if bias.node.stored and shape.items == (1, -1, *[1] * (rank - 2)) else None


def _is_only_a_product(attributes: Mapping[str, Any]) -> bool:
    return all(
        attributes.get(key, usual) == usual for key, usual in forms.DEFAULTS["Gemm"].items() if key != "transB"
    )
