"""What each initializer is to the model, from the nodes that read it."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tensordoc.distinct import distinct
from tensordoc.model import QUANTISATION_DATA, Dequantisation, Details
from tensordoc.reading.formats.onnx.messages import GraphNode, Initializer
from tensordoc.reading.formats.onnx.operators import (
    INPUTS_FIRST,
    OWN_WORDS,
    PASSING,
    QUANTISATION_PARTS,
    SCALED_BY_OUTPUT,
    SCALED_BY_TWO_INPUTS_AFTER,
    part_at,
)

_CONSTANTS = "the graph's constants"
# What exporters and optimisers call a tensor that they made.
_ANONYMOUS = (
    r"onnx::|/|(?:_?v(?:al)?|t|permute|transpose|const(?:ant)?|const_fold_opt_?)?_?[0-9]+$|ortshared_"
    r"|Attention_[0-9]+_qkv_|reorder(?:_token_[0-9]+)?$"
)
# torch's newer exporter names what it works out in advance after the last operation. These need no weights.
_MADE_FROM_NOTHING = (
    r"(?:new_)?(?:zeros|ones|full|arange|eye|tri[lu]|cos|sin|where|masked_fill)(?:_like)?(?:_[0-9]+)?$"
)
# These may have been applied to a parameter, or to a constant.
_REARRANGED = r"(?:unsqueeze|expand|view|reshape|slice|cat|mul|clone|_to_copy|convert_element_type)(?:_[0-9]+)?$"
_COMPUTED = r"(?i)(?:^|[/_.])constants?(?:[/_.0-9]|$)|_output_[0-9]|^ortshared_|(?:cos|sin)_cache"
_QUANTISED_ENDING = r"(?:_quantized|_Q[248]|_Bnb4|_DQ_Q[248])$"
_SCALE_ENDING = r"(?:_DQ)?(_scale|_zero_point)s?$"
_OPERATOR_IN_NAME = r"\.(?:MatMul|MatMulNBits|Add)(?=\.(?:weight|qweight|bias)$)"
_RESPELLINGS = {r"\.weight_bias$": ".bias", r"(?<=weight)_Transposed$": "", _OPERATOR_IN_NAME: ""}
_ACTIVATION_AT_END = r"(?<![^.])(?:relu|act|activation)_?[0-9]*$"
# A node's path says where it is in the model, but may begin with the folder that the model was exported from.
_UP_TO_A_HOME_FOLDER = r"^.*[/\\](?:home|Users)[/\\]+[^/\\]+"
_NO_MODULE_NAME = r"[=:@?\\]"  # as in a URL, a setting or a Windows path
_SCHEMES = {"I8": "INT8", "U8": "INT8", "I4": "INT4", "U4": "INT4", "I2": "INT2", "U2": "INT2", "F4": "FP4"}
_SCHEMES |= {"F6_E2M3": "FP6", "F6_E3M2": "FP6"}
# Each quant_type of QMoE other than `int` gives a scheme and its bits.
_FLOAT_EXPERTS = {"fp4": ("MXFP4", 4), "wfp4afp8": ("MXFP4", 4), "nvfp4": ("NVFP4", 4), "fp8": ("FP8", 8)}
_NEVER_WEIGHTS = ("I64", "U64", "BOOL", "STRING")
_MOST_HOPS, _MOST_READERS, _LONGEST_SCOPE = 4, 8, 1000


class _Use(NamedTuple):
    node: GraphNode
    part: str  # "" where the operator does not say
    is_transposed: bool
    dequantiser: GraphNode | None  # the DequantizeLinear that it passes through


class Meanings:
    def __init__(self, nodes: Sequence[GraphNode], initializers: Sequence[Initializer]) -> None:
        self._stored = {initializer.name: initializer for initializer in initializers}
        self._by_plain_name = {_plain_name(name): name for name in self._stored if _plain_name(name) != name}
        self._readers: dict[str, list[tuple[GraphNode, int]]] = defaultdict(list)
        for node in nodes:
            for position, name in enumerate(node.inputs):
                if len(self._readers[name]) < _MOST_READERS:
                    self._readers[name].append((node, position))
        self._uses = {name: self._use(name) for name in self._stored}
        self._prefixes = self._learn_prefixes()

    def is_layers_own(self, initializer: Initializer) -> bool:
        """Tells whether an operator takes the initializer as its weight or bias."""
        use = self._uses[initializer.name]
        return use is not None and use.part not in ("", "initial_state") and initializer.type not in _NEVER_WEIGHTS

    def details(self, initializers: Sequence[Initializer]) -> list[Details]:
        found = [self._details(initializer) for initializer in initializers]
        paths = [details.alias or each.name for details, each in zip(found, initializers, strict=True)]
        return [
            details._replace(alias="" if path == each.name else path)
            for details, each, path in zip(found, initializers, distinct(paths, "{}_{}"), strict=True)
        ]

    def _use(self, name: str) -> _Use | None:
        is_transposed, dequantiser = False, None
        for _ in range(_MOST_HOPS):
            if not (readers := self._readers.get(name)):
                return None
            node, position = next((each for each in readers if part_at(each[0].operator, each[1])), readers[0])
            if node.operator not in PASSING or position or not node.outputs:
                break
            is_transposed ^= node.operator == "Transpose"
            dequantiser = node if node.operator == "DequantizeLinear" else dequantiser
            name = node.outputs[0]
        part = part_at(node.operator, position)
        if node.operator in INPUTS_FIRST and part == "weight" and position:
            is_transposed ^= not node.integers.get("transB")
        return _Use(node=node, part=part, is_transposed=is_transposed, dequantiser=dequantiser)

    def _learn_prefixes(self) -> dict[str, str]:
        """Node paths omit steps: if the node /head/a reads body.head.a.weight, `head` means `body.head`."""
        votes: dict[str, Counter[str]] = defaultdict(Counter)
        for name, use in self._uses.items():
            if use and not _is_anonymous(name):
                scope, module = _scope(use.node).split("."), _plain_name(name).split(".")[:-1]
                while scope and scope[-1:] == module[-1:]:
                    votes[".".join(scope)][".".join(module)] += 1
                    scope, module = scope[:-1], module[:-1]
        return {opening: counted.most_common(1)[0][0] for opening, counted in votes.items()}

    def _details(self, initializer: Initializer) -> Details:
        name, use = initializer.name, self._uses[initializer.name]
        if scaled := self._scaled(name, use):
            return Details(alias=scaled, buffer=QUANTISATION_DATA)
        if self._is_constant(initializer):
            return Details(alias=self._constant_alias(name), buffer=_CONSTANTS)
        details = Details(alias=self._alias(name))
        if use is None:
            return details
        details = details._replace(dequantisation=self._dequantisation(initializer, use))
        if packed := _packed(initializer, use):
            return packed._replace(alias=details.alias, dequantisation=details.dequantisation)
        type_name = initializer.type
        is_quantised = use.dequantiser is not None or use.part.endswith("weight") or _plain_name(name) != name
        scheme = "FP8" if type_name.startswith("F8") else _SCHEMES.get(type_name, "")
        is_matrix = len(initializer.shape) == 2 and use.part == "weight"
        return details._replace(
            scheme=scheme if is_quantised else "", is_transposed=use.is_transposed and is_matrix
        )

    def _dequantisation(self, initializer: Initializer, use: _Use) -> Dequantisation | None:
        """Returns None for a tensor that is not quantised, or whose scales the graph does not show."""
        name, node = initializer.name, use.node
        for reader, position in self._readers.get(name, ()):
            if reader.operator == "DequantizeLinear" and not position:
                scale, zero = (*reader.inputs, "", "")[1:3]
                axis, block = reader.integers.get("axis", 1), max(reader.integers.get("block_size", 0), 0)
                return Dequantisation((scale,), zero, axis, block)
        if initializer.type not in ("I8", "U8", "I32"):
            return None
        inputs = {part_at(node.operator, position): each for position, each in enumerate(node.inputs)}
        scale, zero = inputs.get("weight_scale", ""), inputs.get("weight_zero_point", "")
        if inputs.get("bias") == name and scale and inputs.get("input_scale"):
            return Dequantisation((inputs["input_scale"], scale))
        if node.operator == "MatMulNBits" and inputs.get("weight") == name:
            block, bits = node.integers.get("block_size", 0), node.integers.get("bits", 4)
            return Dequantisation((scale,), zero, 1, block, bits, inputs.get("weight_g_idx", ""))
        if node.operator in SCALED_BY_TWO_INPUTS_AFTER and name in node.inputs:
            scale, zero = (*node.inputs, "", "")[node.inputs.index(name) + 1 :][:2]
            return Dequantisation((scale,), zero)
        if node.operator == "DynamicQuantizeLSTM" and name in node.inputs[1:3] and len(initializer.shape) == 3:
            scale, zero = (*node.inputs[6 + 2 * node.inputs.index(name) :], "", "")[:2]
            has_one_for_each_row = scale in self._stored and len(self._stored[scale].shape) > 1
            return Dequantisation((scale,), zero, *((1, initializer.shape[1]) if has_one_for_each_row else ()))
        axis = 0 if node.operator.endswith(("Conv", "ConvInteger")) or node.integers.get("transB") else -1
        if node.operator in SCALED_BY_OUTPUT and inputs.get("weight") == name and scale:
            return Dequantisation((scale,), zero, axis)
        return self._dequantised_later(name, node, zero, axis)

    def _dequantised_later(self, name: str, node: GraphNode, zero: str, axis: int) -> Dequantisation | None:
        """Some operators work on the codes, and a later node applies the scale."""
        after = self._readers.get(node.outputs[0], []) if node.outputs else []
        scale = f"{_plain_name(name)}_scale"  # as onnxruntime's quantiser names it
        if node.operator == "Gather":
            later = next((each for each, _ in after if each.operator == "DequantizeLinear"), None)
            point = f"{_plain_name(name)}_zero_point"
            scale, zero = (*later.inputs, "", "")[1:3] if later else (scale, point)
            is_one = scale in self._stored and math.prod(self._stored[scale].shape) == 1
            return Dequantisation((scale,), zero) if is_one else None
        is_integer = node.operator in ("MatMulInteger", "ConvInteger") and node.inputs[1:2] == [name]
        return Dequantisation((scale,), zero, axis) if is_integer and scale in self._stored else None

    def _scaled(self, name: str, use: _Use | None) -> str:
        """Returns the alias of a scale or a zero point, and "" for anything else."""
        ending = re.search(_SCALE_ENDING, name)
        if ending and (owner := self._by_plain_name.get(name[: ending.start()])):
            return self._alias(owner) + ending[1]
        if not (use and use.part.endswith(QUANTISATION_PARTS)):
            return ""
        if use.node.operator == "QMoE" and "." in name and not _is_anonymous(name):
            return name  # gate_up_proj.scales says more than the operator's fc1 does.
        if use.node.operator == "DequantizeLinear" and use.node.inputs[0] in self._stored:
            return self._alias(use.node.inputs[0]) + use.part.removeprefix("input")
        return f"{module}.{use.part}" if (module := self._module(use.node)) else name

    def _is_constant(self, initializer: Initializer) -> bool:
        name, use = _plain_name(initializer.name), self._uses[initializer.name]
        if self.is_layers_own(initializer):
            # This is a table to look things up in, or a filter bank, that the exporter worked out.
            is_lookup = use is not None and use.node.operator in ("Gather", "InstanceNormalization")
            return is_lookup and re.search(_COMPUTED, name) is not None
        if initializer.type in _NEVER_WEIGHTS or re.search(_COMPUTED, name) or re.match(_MADE_FROM_NOTHING, name):
            return True
        if _is_anonymous(name) and use and use.part == "initial_state":
            return True
        if re.match(_REARRANGED, name):  # A parameter belongs to one module, and a table of positions serves many.
            return len({_scope(node) for node, _ in self._readers.get(name, ())}) > 1
        is_index = initializer.type == "I32" and name == initializer.name and len(initializer.shape) < 2
        is_scalar = math.prod(initializer.shape) == 1 and (not initializer.shape or _is_anonymous(name))
        return is_index or (is_scalar and not name.endswith(("weight", "bias")))

    def _constant_alias(self, name: str) -> str:
        """A constant that the model named keeps its name. The others are grouped, outside any block."""
        if "." in name and not _is_anonymous(name) and not name.endswith("_reshape_shape"):
            return name
        readers = self._readers.get(name)
        role = f"{readers[0][0].operator[:_LONGEST_SCOPE]}_input" if readers else "unused"
        return f"graph_constants.{role}"

    def _alias(self, name: str) -> str:
        plain, use = _plain_name(name), self._uses[name]
        is_bare = "." not in plain and use is not None and use.part != "" and _scope(use.node) != ""
        if not (_is_anonymous(plain) or is_bare):
            return self._as_embedding(name) or _respelled(plain)
        if use is None:
            return plain
        part = use.part or ("bias" if self._is_added(use.node) else "weight")
        if part == "weight" and (bias := self._bias_beside(use.node)).endswith("_bias"):
            return bias.removesuffix("bias") + part  # MultiheadAttention's in_proj_bias
        return f"{module[:_LONGEST_SCOPE]}.{part}" if (module := self._module(use.node)) else plain

    def _is_added(self, node: GraphNode) -> bool:
        """ConvInteger takes no bias, so a quantiser reshapes the bias and adds it afterwards."""
        readers = self._readers.get(node.outputs[0]) if node.operator == "Reshape" and node.outputs else None
        return (readers[0][0] if readers else node).operator == "Add"

    def _as_embedding(self, name: str) -> str:
        """A table that is tied to the output is stored once, and may be under the output's name."""
        use = self._uses[name]
        if use and use.node.operator == "Gather" and name.endswith("lm_head.weight") and _scope(use.node):
            return f"{self._module(use.node)}.weight"
        return ""

    def _module(self, node: GraphNode) -> str:
        """Finds a node's module from its own path, or from the name of the bias that goes with it."""
        scope, bias = _scope(node), self._bias_beside(node)
        of_bias = bias.removesuffix(".bias") if bias.endswith(".bias") else ""
        # A path leaves out any container that is never called, and a bias's name does not.
        if not scope or scope.rpartition(".")[2] == of_bias.rpartition(".")[2]:
            return of_bias
        opening = scope
        while opening and opening not in self._prefixes:
            opening = opening.rpartition(".")[0]
        return self._prefixes.get(opening, "") + scope.removeprefix(opening)

    def _bias_beside(self, node: GraphNode) -> str:
        for _ in range(_MOST_HOPS):
            for name in map(_plain_name, node.inputs[:_MOST_READERS]):
                if name.endswith((".bias", ".in_proj_bias")):
                    return name
            readers = self._readers.get(node.outputs[0]) if node.outputs else None
            if not readers or node.operator == "Add" or readers[0][0].operator not in ("Add", "Cast", "Mul"):
                break
            node = readers[0][0]
        return ""


def _plain_name(name: str) -> str:
    return re.sub(_QUANTISED_ENDING, "", name)


def _respelled(name: str) -> str:
    """Removes what exporters add to a parameter's name."""
    for pattern, spelling in _RESPELLINGS.items():
        name = re.sub(pattern, spelling, name)
    return name


def _is_anonymous(name: str) -> bool:
    return re.match(_ANONYMOUS, name) is not None


def _scope(node: GraphNode) -> str:
    """The node /layer1/layer1.0/conv1/Conv has the scope layer1.0.conv1."""
    if node.scopes:
        modules = re.findall(r"'([^']*)'", node.scopes[:_LONGEST_SCOPE])
        return ".".join(module_names(modules[-2])) if len(modules) > 1 else ""
    # A node that an optimiser fused from several has a name of its own, and the output of the last.
    path = next((name for name in (node.name, *node.outputs[:1]) if name.startswith("/")), "")
    steps = module_names(path[:_LONGEST_SCOPE].rpartition("/")[0])
    scope = ".".join(step for step, after in pairwise([*steps, ""]) if not after.startswith(f"{step}."))
    if scope and (word := OWN_WORDS.get(node.operator)) and not scope.endswith(word):
        return f"{scope}.{word}"
    return re.sub(_ACTIVATION_AT_END, "conv", scope) if node.operator.endswith("Conv") else scope


def module_names(path: str) -> list[str]:
    steps = re.sub(_UP_TO_A_HOME_FOLDER, "", path).split("/")
    return [step for step in steps if step and not re.search(_NO_MODULE_NAME, step)]


def _packed(initializer: Initializer, use: _Use) -> Details | None:
    """Some of onnxruntime's operators keep several weights in a byte. Returns None for any other weight."""
    operator, attributes = use.node.operator, use.node.integers
    if not use.part.endswith("weight") or initializer.type != "U8" or not initializer.shape:
        return None
    scheme, bits = _packing_of(use)
    if bits not in range(1, 9):
        return None
    if operator in ("GatherBlockQuantized", "QMoE"):
        shape = (*initializer.shape[:-1], initializer.shape[-1] * 8 // bits)
    elif operator in ("MatMulNBits", "MatMulBnb4"):
        shape = (max(attributes.get("N", 0), 0), max(attributes.get("K", 0), 0))
    else:
        return None
    return Details(scheme=scheme, packed_shape=shape)


def _packing_of(use: _Use) -> tuple[str, int]:
    """Returns the name of the scheme, and the bits of each weight."""
    node = use.node
    if node.operator == "MatMulBnb4":
        return "bitsandbytes 4-bit", 4
    bits = node.integers.get("bits", 4)
    if node.operator == "QMoE":
        matrix = use.part.split(".")[1]  # fc1, fc2 or fc3
        bits = node.integers.get(f"{matrix}_expert_weight_bits", node.integers.get("expert_weight_bits", 4))
    return _FLOAT_EXPERTS.get(node.words.get("quant_type", ""), (f"INT{bits}", bits))
