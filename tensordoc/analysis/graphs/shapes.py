"""The shapes that an ONNX operator puts out. Small tensors' values are followed too, since shapes are made of them.

A rule that lacks something simply fails, and then the outputs are unknown.
"""

import itertools
import math
import operator as arithmetic
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

Shape = tuple[Any, ...]  # Each length is a number, the name of a free axis, or None where it is unknown.
LACKING = (TypeError, ValueError, LookupError, ArithmeticError, AttributeError)
_MOST_ITEMS, _MOST_AXES, _LONGEST_AXIS = 64, 16, 2**63
_INTEGER_TYPES = (2, 3, 4, 5, 6, 7, 12, 13)


class Known(NamedTuple):
    """This is what is known of one tensor. Either field may be None."""

    shape: Any = None
    items: Any = None


UNKNOWN = Known()


class Call(NamedTuple):
    type: str
    inputs: Sequence[Any]  # a Known for each, or None where an optional one is left out
    attributes: Mapping[str, Any]
    operands: tuple[int, ...]
    outputs: int

    @property
    def first(self) -> Any:
        return self.inputs[self.operands[0]].shape

    @property
    def second(self) -> Any:
        return self.inputs[self.operands[1]].shape

    def given(self, name: str, position: int, default: Any = None) -> Any:
        """Later opsets take as an input what earlier ones took as an attribute."""
        if name in self.attributes:
            return self.attributes[name]
        if position >= len(self.inputs) or self.inputs[position] is None:
            return default
        return tuple(self.inputs[position].items)


def infer(rule: str, call: Call) -> list[Known]:
    """Returns what is known of the first outputs, which may be none of them."""
    try:
        found = _RULES[rule](call)
    except LACKING:
        return []
    return [_checked(each) for each in (found if isinstance(found, list) else [found])]


def _checked(known: Known) -> Known:
    """A damaged graph must not make lengths that are negative or grow without bound."""
    shape, items = known
    if shape is None or len(shape) > _MOST_AXES:
        return UNKNOWN
    for length in shape:
        if not (0 <= length < _LONGEST_AXIS if type(length) is int else length is None or type(length) is str):
            return UNKNOWN
    return known if items is None or len(items) <= _MOST_ITEMS else Known(shape)


def product(lengths: Iterable[Any]) -> Any:
    rest = [length for length in lengths if length != 1]
    if all(type(length) is int for length in rest):
        return math.prod(rest)
    return rest[0] if len(rest) == 1 else None


def _plus(first: Any, second: Any) -> Any:
    if type(first) is int and type(second) is int:
        return first + second
    return first if second == 0 else second if first == 0 else None


def _wider(first: Any, second: Any) -> Any:
    if first == second or second == 1:
        return first
    if first == 1 or type(second) is int:
        return second
    return first if type(first) is int else None


def _together(first: Shape, second: Shape) -> Shape:
    if first == second:
        return tuple(first)
    extra = len(first) - len(second)
    return tuple(map(_wider, (1,) * -extra + first, (1,) * extra + second))


def _divided(first: Any, second: Any) -> Any:
    if type(first) is type(second) is int:
        return abs(first) // abs(second) * (1 if (first < 0) == (second < 0) else -1)
    return first / second


_ON_ITEMS: dict[str, Callable[..., Any]] = {
    "Add": arithmetic.add,
    "Sub": arithmetic.sub,
    "Mul": arithmetic.mul,
    "Div": _divided,
    "Mod": arithmetic.mod,
    "Neg": arithmetic.neg,
    "Not": arithmetic.not_,
    "And": arithmetic.and_,
    "Or": arithmetic.or_,
    "Equal": arithmetic.eq,
    "Less": arithmetic.lt,
    "Greater": arithmetic.gt,
    "LessOrEqual": arithmetic.le,
    "GreaterOrEqual": arithmetic.ge,
    "Min": min,
    "Max": max,
    "Floor": lambda value: float(math.floor(value)),
    "Ceil": lambda value: float(math.ceil(value)),
}
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


def _item(name: str, *values: Any) -> Any:
    if name == "Where":
        return None if values[0] is None else values[1 if values[0] else 2]
    if not any(value is None or type(value) is str for value in values):
        result = _ON_ITEMS[name](*values)
        return result if abs(result) <= _LONGEST_AXIS else None
    if name == "Equal" and -1 in values and None not in values:
        return False
    if name in _NEUTRAL and values[1] == _NEUTRAL[name]:
        return values[0]
    return values[1] if name in ("Add", "Mul") and values[0] == _NEUTRAL[name] else None


def _broadcast(call: Call) -> Known:
    shape = reduce(_together, [each.shape for each in call.inputs])
    columns = [each.items for each in call.inputs]
    if None in columns or not (call.type in _ON_ITEMS or call.type == "Where") or call.attributes.get("fmod"):
        return Known(shape)
    count = math.prod(shape)
    if any(len(items) not in (1, count) for items in columns):
        return Known(shape)
    rows = zip(*(items if len(items) == count else items * count for items in columns), strict=True)
    return Known(shape, tuple(_item(call.type, *row) for row in rows))


def _cast(call: Call) -> Known:
    shape, items = call.inputs[0]
    target = call.attributes["to"]
    convert = int if target in _INTEGER_TYPES else bool if target == 9 else float
    if items is None or (convert is bool and str in map(type, items)):
        return Known(shape)
    return Known(shape, tuple(each if each is None or type(each) is str else convert(each) for each in items))


def _constant(call: Call) -> Known:
    [value] = call.attributes.values()
    return Known((len(value),), value) if type(value) is tuple else Known((), (value + 0,))


def _filled(shape: Shape, value: Any) -> Known:
    count = product(shape)
    return Known(shape, value * count if value and type(count) is int and count <= _MOST_ITEMS else None)


def _lengths(known: Known) -> Shape:
    """Even if a shape's values are unknown, their number tells the rank."""
    return (None,) * min(known.shape[0], _MOST_AXES + 1) if known.items is None else tuple(known.items)


def _constant_of_shape(call: Call) -> Known:
    value = call.attributes.get("value")
    return _filled(_lengths(call.inputs[0]), value.items if value else (0.0,))


def _expand(call: Call) -> Known:
    items = call.inputs[0].items
    return _filled(_together(call.first, _lengths(call.inputs[1])), items if items and len(items) == 1 else None)


def _shape(call: Call) -> Known:
    items = call.first[call.attributes.get("start", 0) : call.attributes.get("end")]
    return Known((len(items),), items)


def _reshape(call: Call) -> Known:
    shape, items = call.inputs[0]
    wanted = list(call.attributes.get("shape") or _lengths(call.inputs[1]))
    if not call.attributes.get("allowzero"):
        wanted = [(shape and shape[axis]) if length == 0 else length for axis, length in enumerate(wanted)]
    if -1 in wanted:
        axis = wanted.index(-1)
        wanted[axis] = _remaining(shape, wanted[:axis] + wanted[axis + 1 :])
    return Known(tuple(wanted), items if all(type(length) is int for length in wanted) else None)


def _remaining(shape: Any, others: list[Any]) -> Any:
    if shape is None or None in shape or None in others:
        return None
    names = Counter(length for length in shape if type(length) is str)
    names.subtract(length for length in others if type(length) is str)
    whole, part = (math.prod(length for length in each if type(length) is int) for each in (shape, others))
    return None if -names or not part or whole % part else product([whole // part, *names.elements()])


def _flatten(call: Call) -> Known:
    axis = call.attributes.get("axis", 1)
    return Known((product(call.first[:axis]), product(call.first[axis:])), call.inputs[0].items)


def _squeeze(call: Call) -> Known:
    shape, items = call.inputs[0]
    axes = call.given("axes", 1) or [axis for axis, length in enumerate(shape) if length + 0 == 1]
    gone = {axis % len(shape) for axis in axes}
    return Known(tuple(length for axis, length in enumerate(shape) if axis not in gone), items)


def _unsqueeze(call: Call) -> Known:
    shape, axes = list(call.first), call.given("axes", 1)
    for axis in sorted(axis % (len(shape) + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return Known(tuple(shape), call.inputs[0].items)


def _picked(known: Known, places: Iterable[tuple[int, Iterable[int]]]) -> Any:
    """Returns the items at these places along each axis. The axes come in the order that the result has."""
    if known.items is None:
        return None
    steps = [[place * math.prod(known.shape[axis + 1 :]) for place in along] for axis, along in places]
    return tuple(known.items[sum(offsets)] for offsets in itertools.product(*steps))


def _transpose(call: Call) -> Known:
    shape = call.first
    order = call.attributes.get("perm") or range(len(shape))[::-1]
    items = call.inputs[0].items and _picked(call.inputs[0], ((axis, range(shape[axis])) for axis in order))
    return Known(tuple(shape[axis] for axis in order), items)


def _slice(call: Call) -> Known:
    starts, ends = (
        call.attributes.get(name) or _lengths(call.inputs[at]) for at, name in ((1, "starts"), (2, "ends"))
    )
    axes, steps = call.given("axes", 3, range(len(starts))), call.given("steps", 4, (1,) * len(starts))
    shape, kept = list(call.first), {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if type(shape[axis]) is type(start) is type(end) is int:
            kept[axis % len(shape)] = places = range(shape[axis])[start:end:step]
            shape[axis] = len(places)
        elif (start, step) != (0, 1) or not (type(end) is int and end >= 2**31 - 1):
            shape[axis] = end if (start, step) == (0, 1) and type(end) is str else None
    if not call.inputs[0].items or len(kept) < len(axes):
        return Known(tuple(shape))
    everywhere = ((axis, kept.get(axis, range(length))) for axis, length in enumerate(call.first))
    return Known(tuple(shape), _picked(call.inputs[0], everywhere))


def _with(shape: Shape, axis: int, *lengths: Any) -> Shape:
    axis = range(len(shape))[axis]
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def _gather(call: Call) -> Known:
    table, indices = call.inputs
    shape = _with(table.shape, call.attributes.get("axis", 0), *indices.shape)
    if len(table.shape) == 1 and table.items and indices.items and set(map(type, indices.items)) == {int}:
        return Known(shape, tuple(table.items[index] for index in indices.items))
    return Known(shape)


def _concat(call: Call) -> Known:
    axis, shapes = call.attributes["axis"], [each.shape for each in call.inputs]
    across = reduce(_together, (_with(shape, axis, 1) for shape in shapes))
    shape = _with(across, axis, reduce(_plus, (shape[axis] for shape in shapes)))
    if axis % len(shape) or any(each.items is None for each in call.inputs):
        return Known(shape)
    return Known(shape, tuple(item for each in call.inputs for item in each.items))


def _split(call: Call) -> list[Known]:
    axis = call.attributes.get("axis", 0)
    whole, lengths = call.first[axis], call.given("split", 1)
    if not lengths and type(whole) is int:
        each = -(-whole // call.outputs)
        lengths = [min(each, whole - part * each) for part in range(call.outputs)]
    return [Known(_with(call.first, axis, length)) for length in lengths or [None] * call.outputs]


def _pad(call: Call) -> Known:
    shape, pads = list(call.first), call.attributes.get("pads") or _lengths(call.inputs[1])
    axes = call.given("axes", 3, range(len(shape)))
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        shape[axis] = _plus(shape[axis], _plus(before, after))
    return Known(tuple(shape))


def _range(call: Call) -> Known:
    bounds: list[Any] = [(each.items or (None,))[0] for each in call.inputs]
    start, end, step = bounds
    if any(value is None or type(value) is str for value in bounds):
        return Known((end if (start, step) == (0, 1) else None,))
    count = max(math.ceil((end - start) / step), 0)
    return Known((count,), tuple(start + step * at for at in range(count)) if count <= _MOST_ITEMS else None)


def _reduce(call: Call) -> Known:
    shape, items = call.inputs[0]
    axes = (call.attributes.get("axis", 0),) if call.type.startswith("Arg") else call.given("axes", 1)
    if not axes and call.attributes.get("noop_with_empty_axes"):
        return Known(shape)
    gone, keeps = {axis % len(shape) for axis in axes or range(len(shape))}, call.attributes.get("keepdims", 1)
    result = tuple(1 if axis in gone else length for axis, length in enumerate(shape) if keeps or axis not in gone)
    return Known(result, (product(items),) if call.type == "ReduceProd" and items and len(shape) == 1 else None)


def _windows(call: Call, kernel: Sequence[int]) -> Iterable[tuple[Any, int, int, int, int]]:
    """Yields each spatial axis's length, the span of the kernel, the stride, and the padding at either end."""
    rank, named = len(kernel), call.attributes
    strides, dilations = (named.get(name) or (1,) * rank for name in ("strides", "dilations"))
    pads = named.get("pads") or (0,) * 2 * rank
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    return zip(
        call.first[2:] if call.first else (None,) * rank, spans, strides, pads[:rank], pads[rank:], strict=True
    )


def _slid(call: Call, kernel: Sequence[int], channels: Any) -> Known:
    is_same, lengths = call.attributes.get("auto_pad", "").startswith("SAME"), []
    for length, span, stride, before, after in _windows(call, kernel):
        lost = 1 if is_same else span - before - after
        if type(length) is not int:
            lengths.append(length if stride == lost == 1 else None)
        elif call.attributes.get("ceil_mode") and not is_same:
            count = -((lost - length) // stride) + 1
            lengths.append(count - ((count - 1) * stride >= length + before))  # No window starts in the padding.
        else:
            lengths.append((length - lost) // stride + 1)
    return Known((call.first and call.first[0], channels, *lengths))


def _transposed(call: Call) -> Known:
    named, kernel, lengths = call.attributes, call.second[2:], []
    extras = named.get("output_padding") or (0,) * len(kernel)
    for (length, span, stride, before, after), extra in zip(_windows(call, kernel), extras, strict=True):
        last = stride if named.get("auto_pad", "").startswith("SAME") else span + extra - before - after
        lengths.append((length - 1) * stride + last if type(length) is int else None)
    spatial = (named.get("output_shape") or lengths)[-len(kernel) :]
    return Known((call.first and call.first[0], call.second[1] * named.get("group", 1), *spatial))


def _resize(call: Call) -> Known:
    shape, named = list(call.first), call.attributes
    axes = named.get("axes") or range(len(shape))
    if named.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        return UNKNOWN
    if len(call.inputs) > 3 and call.inputs[3]:
        lengths = _lengths(call.inputs[3])
    else:
        scales = zip(axes, call.given("scales", min(len(call.inputs), 3) - 1), strict=True)
        lengths = tuple(_scaled(shape[axis], scale) for axis, scale in scales)
    for axis, length in zip(axes, lengths, strict=True):
        shape[axis] = length
    return Known(tuple(shape))


def _scaled(length: Any, scale: float) -> Any:
    return math.floor(length * scale + 1e-4) if type(length) is int else length if scale == 1 else None


def _depth_to_space(call: Call) -> Known:
    (batch, channels, *lengths), block = call.first, call.attributes["blocksize"]
    return Known((batch, channels // block**2, *(_scaled(length, block) for length in lengths)))


def _matmul(call: Call) -> Known:
    left, right = call.first, call.second
    columns = right[-1:] if len(right) > 1 else ()
    return Known((*_together(left[:-2], right[:-2]), *left[-2:-1], *columns))


def _gemm(call: Call) -> Known:
    if call.attributes.get("transBatchA") or call.attributes.get("transBatchB"):
        return UNKNOWN
    rows = call.first[-1 if call.attributes.get("transA") else -2]
    columns = call.second[-2 if call.attributes.get("transB") else -1]
    return Known((*_together(call.first[:-2], call.second[:-2]), rows, columns))


def einsum_axes(call: Call) -> tuple[dict[str, Any], list[str]]:
    """Returns the length of each letter of the equation, and the letters of the result."""
    terms, result = call.attributes["equation"].replace(" ", "").replace("...", ".").split("->")
    lengths: dict[str, Any] = {}
    for term, known in zip(terms.split(","), call.inputs, strict=True):
        spread = "".join(map(chr, range(len(known.shape) - len(term) + 1)))[::-1]
        for letter, length in zip(term.replace(".", spread), known.shape, strict=True):
            lengths[letter] = _wider(lengths.get(letter, 1), length)
    spread = "".join(sorted((letter for letter in lengths if not letter.isalpha()), reverse=True))
    return lengths, list(result.replace(".", spread))


def _einsum(call: Call) -> Known:
    lengths, result = einsum_axes(call)
    return Known(tuple(lengths[letter] for letter in result))


def _recurrent(call: Call) -> list[Known]:
    (first, second, _), width = call.first, call.attributes["hidden_size"]
    ways = 2 if call.attributes.get("direction") == "bidirectional" else 1
    if call.attributes.get("layout"):
        return [Known((first, second, ways, width)), *[Known((first, ways, width))] * 2]
    return [Known((first, ways, second, width)), *[Known((ways, second, width))] * 2]


def _attention(call: Call) -> Known:
    width = call.inputs[2].shape[-1]
    if len(call.first) == 3:
        width = width // call.attributes["kv_num_heads"] * call.attributes["q_num_heads"]
    return Known((*call.first[:-1], width))


def _fused_attention(call: Call) -> Known:
    """The width is not the query's if the keys are packed in with it, or the values have a width of their own."""
    keys, values = call.inputs[1:3]
    is_plain = keys and values and len(call.first) == 3 and keys.shape == values.shape
    return Known((*call.first[:2], call.first[2] if is_plain else None))


def _either(call: Call) -> Known:
    first, second = (each.shape for each in call.inputs[-2:])
    return Known(tuple(one if one == other else None for one, other in zip(first, second, strict=True)))


def _gather_nd(call: Call) -> Known:
    return Known((*call.second[:-1], *call.first[call.attributes.get("batch_dims", 0) + call.second[-1] :]))


_RULES: dict[str, Callable[[Call], Known | list[Known]]] = {
    "same": lambda call: Known(call.first),
    "identity": lambda call: call.inputs[0],
    "skip_norm": lambda call: [Known(call.first), UNKNOWN, UNKNOWN, Known(call.first)],
    "dynamic_quantize_linear": lambda call: [Known(call.first), Known(()), Known(())],
    "broadcast": _broadcast,
    "broadcast_pair": lambda call: Known(_together(call.first, call.second)),
    "cast": _cast,
    "constant": _constant,
    "constant_of_shape": _constant_of_shape,
    "expand": _expand,
    "shape": _shape,
    "size": lambda call: Known((), (product(call.first),)),
    "reshape": _reshape,
    "flatten": _flatten,
    "squeeze": _squeeze,
    "unsqueeze": _unsqueeze,
    "transpose": _transpose,
    "slice": _slice,
    "gather": _gather,
    "gather_elements": lambda call: Known(call.second),
    "gather_nd": _gather_nd,
    "concat": _concat,
    "split": _split,
    "tile": lambda call: Known(tuple(map(product, zip(call.first, _lengths(call.inputs[1]), strict=True)))),
    "pad": _pad,
    "range": _range,
    "top_k": lambda call: (
        [Known(_with(call.first, call.attributes.get("axis", -1), *_lengths(call.inputs[1])))] * 2
    ),
    "reduce": _reduce,
    "convolution": lambda call: _slid(call, call.second[2:], call.second[0]),
    "transposed": _transposed,
    "pool": lambda call: _slid(call, call.attributes["kernel_shape"], call.first[1]),
    "global_pool": lambda call: Known((*call.first[:2], *(1 for _ in call.first[2:]))),
    "resize": _resize,
    "depth_to_space": _depth_to_space,
    "matmul": _matmul,
    "gemm": _gemm,
    "packed_matmul": lambda call: Known((*call.first[:-1], call.attributes["N"])),
    "einsum": _einsum,
    "recurrent": _recurrent,
    "attention": _attention,
    "fused_attention": _fused_attention,
    "packed_gather": lambda call: Known((*call.second, None) if len(call.first) == 2 else None),
    "either": _either,
}
