"""The algorithms of adapters, a row each: their tensors, and what those say of the layer that they change."""

import math
from collections.abc import Callable, Container, Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

from tensordoc.knowledge.layer_shapes import Shape, of_weight
from tensordoc.knowledge.tensor_parts import Suffix, Suffixes, labelled, spelled_as

PartShapes = Mapping[str, tuple[int, ...]]  # the shapes of one module's tensors, outermost first


class Factors(NamedTuple):
    """Factors are two parts that are multiplied together, and so must share a rank."""

    down: str
    up: str
    is_transposed: bool = False


class Product(NamedTuple):
    """This is up @ down, with each flattened to its first axis and the rest."""

    up: str
    down: str
    core: str = ""  # a Tucker core, which stands between them in the modules that have one
    diagonal: str = ""  # singular values, which stand between them
    is_up_turned_by_core: bool = False  # Beside a core, up has the rank first.
    is_transposed: bool = False  # Both are stored inputs first.


class Pair(NamedTuple):
    operation: Literal["elementwise", "kronecker"]
    first: "Formula"
    second: "Formula"


Formula = str | Product | Pair  # A string is a part that holds the matrix itself.


class Algorithm(NamedTuple):
    name: str
    suffixes: Suffixes
    # Each stored form has the parts that a module then has, and how they give its layer's shape.
    forms: Mapping[str, Callable[[PartShapes], Shape]]
    declared_as: str = ""  # by LyCORIS; and in capitals the peft_type, if PEFT stores it in one of these forms
    rank_from: tuple[tuple[str, int], ...] = ()  # parts and their axes, in order. With no rank there is no scale
    factors: tuple[Factors, ...] = ()
    widths_from: tuple[str, ...] = ()  # a matrix with a row for each output, and one with a column for each input
    either_way: str = ""  # a part whose one length may be that of the inputs or of the outputs
    # Given a module's parts, this says how its update is formed, before the scale. Without it, that is unknown.
    update: Callable[[Container[str]], Formula] | None = None


def _lora(parts: PartShapes) -> Shape:
    kernel = math.prod(parts.get("mid", ())[2:]) * math.prod(parts["up"][2:])
    return Shape(outputs=parts["up"][0], inputs=math.prod(parts["down"][1:]) * kernel)


def _mlx(parts: PartShapes) -> Shape:
    down, up = parts["mlx_down"], parts["mlx_up"]
    if len(down) == 3:
        return Shape(outputs=up[1], inputs=down[2], experts=down[0])
    return Shape(outputs=up[1], inputs=down[0])


def _product(parts: PartShapes, up: str, down: str, core: str = "") -> Shape:
    """Beside a Tucker core, both factors have the rank first."""
    if core in parts:
        return Shape(outputs=parts[up][1], inputs=parts[down][1] * math.prod(parts[core][2:]))
    return Shape(outputs=parts[up][0], inputs=math.prod(parts[down][1:]))


def _lokr(parts: PartShapes) -> Shape:
    first, second = (
        of_weight(parts[name]) if name in parts else _product(parts, f"{name}_a", f"{name}_b", core)
        for name, core in (("lokr_w1", ""), ("lokr_w2", "lokr_t2"))
    )
    if not (first.outputs and first.inputs and second.outputs and second.inputs):
        return Shape()
    return Shape(outputs=first.outputs * second.outputs, inputs=first.inputs * second.inputs)


def _lora_update(parts: Container[str]) -> Formula:
    return Product("mlx_up", "mlx_down", is_transposed=True) if "mlx_up" in parts else Product("up", "down", "mid")


def _lycoris_factor(parts: Container[str], name: str, core: str = "") -> Formula:
    return name if name in parts else Product(f"{name}_a", f"{name}_b", core, is_up_turned_by_core=True)


def _loha_update(parts: Container[str]) -> Formula:
    first, second = (_lycoris_factor(parts, f"hada_w{number}", f"hada_t{number}") for number in (1, 2))
    return Pair("elementwise", first, second)


def _lokr_update(parts: Container[str]) -> Formula:
    return Pair("kronecker", _lycoris_factor(parts, "lokr_w1"), _lycoris_factor(parts, "lokr_w2", "lokr_t2"))


def _peft_ia3(parts: PartShapes) -> Shape:
    scales = parts["ia3_l"]
    if len(scales) != 2:
        return Shape()
    return Shape(inputs=scales[1]) if scales[0] == 1 else Shape(outputs=scales[0])


def rotation_size(part: str, last_axis: int) -> int:
    """PEFT stores only the s(s-1)/2 entries above the diagonal of a block of size s."""
    return (1 + math.isqrt(1 + 8 * last_axis)) // 2 if part == "oft_R" else last_axis


def _rotations(parts: PartShapes) -> Shape:
    part, axis = ("oft_R", 0) if "oft_R" in parts else ("oft_blocks", -3)
    blocks = parts[part][axis]
    if blocks <= 1:  # One block may be shared by any number.
        return Shape()
    length = blocks * rotation_size(part, parts[part][-1])
    return Shape(inputs=length) if part == "oft_R" else Shape(outputs=length)


def _like(part: str) -> Callable[[PartShapes], Shape]:
    return lambda parts: of_weight(parts[part])


def _lora_factor(part: str, letter: str) -> dict[str, Suffix]:
    spellings = (f"lora_{part}", f"lora_{letter}", f"lora.{part}", f"lora_linear_layer.{part}")
    others = (f"lora_embedding_{letter}", f"lora_{letter}", f"weight.lora_{letter.lower()}")
    return spelled_as(part, f"LoRA {part.title()} (W)", *(f"{spelling}.weight" for spelling in spellings), *others)


# The first form that fits a module wins.
ALGORITHMS = (
    Algorithm(
        "AdaLoRA",
        spelled_as("singular_values", "AdaLoRA Singular Values", "lora_E"),
        {"singular_values down up": _lora},
        declared_as="ADALORA",
        rank_from=(("down", 0),),
        update=lambda _: Product("up", "down", diagonal="singular_values"),
    ),
    Algorithm(
        "T-LoRA",
        labelled(lambda_layer="T-LoRA Singular Values"),
        {"lambda_layer q_layer p_layer": lambda parts: _product(parts, "p_layer", "q_layer")},
        declared_as="tlora",
        rank_from=(("q_layer", 0),),
        widths_from=("p_layer", "q_layer"),
    ),
    Algorithm(
        "LoRA",
        _lora_factor("down", "A")
        | _lora_factor("up", "B")
        | spelled_as("mlx_down", "LoRA Down (W)", "lora_a")
        | spelled_as("mlx_up", "LoRA Up (W)", "lora_b")
        | spelled_as("up_bias", "LoRA Up (B)", "lora_B.bias", "lora_up.bias")
        | spelled_as("mid", "LoRA Tucker Core (W)", "lora_mid.weight")
        | spelled_as(
            "magnitude", "DoRA Magnitude", "dora_scale", "lora_magnitude_vector", "lora_magnitude_vector.weight"
        ),
        {"down": _lora, "up": _lora, "mlx_down mlx_up": _mlx},
        declared_as="LORA locon dylora",
        rank_from=(("up", 1), ("mlx_down", -1), ("down", 0)),
        factors=(Factors("down", "up"), Factors("mlx_down", "mlx_up", is_transposed=True)),
        widths_from=("up", "down"),
        update=_lora_update,
    ),
    Algorithm(
        "LoHa",
        labelled(hada_w1_a="LoHa First Up", hada_w1_b="LoHa First Down", hada_t1="LoHa First Tucker Core")
        | labelled(hada_w2_a="LoHa Second Up", hada_w2_b="LoHa Second Down", hada_t2="LoHa Second Tucker Core"),
        {"hada_w1_b": lambda parts: _product(parts, "hada_w1_a", "hada_w1_b", "hada_t1")},
        declared_as="LOHA",
        rank_from=(("hada_w1_b", 0),),
        factors=(Factors("hada_w1_b", "hada_w1_a"), Factors("hada_w2_b", "hada_w2_a")),
        widths_from=("hada_w1_a", "hada_w1_b"),
        update=_loha_update,
    ),
    Algorithm(
        "LoKr",
        labelled(lokr_w1="LoKr First Factor", lokr_w1_a="LoKr First Up", lokr_w1_b="LoKr First Down")
        | labelled(lokr_w2="LoKr Second Factor", lokr_w2_a="LoKr Second Up", lokr_w2_b="LoKr Second Down")
        | labelled(lokr_t2="LoKr Tucker Core"),
        {"lokr_w1": _lokr, "lokr_w1_b": _lokr},
        declared_as="LOKR",
        rank_from=(("lokr_w1_b", 0), ("lokr_w2_b", 0)),
        factors=(Factors("lokr_w1_b", "lokr_w1_a"), Factors("lokr_w2_b", "lokr_w2_a")),
        update=_lokr_update,
    ),
    Algorithm(
        "GLoRA",
        {f"{factor}.weight": Suffix(factor, f"{factor.upper()} (W)") for factor in ("a1", "a2", "b1", "b2")},
        {"a1 a2 b1 b2": lambda parts: Shape(outputs=parts["b1"][0])},
        declared_as="glora",
        rank_from=(("a2", 0),),
        widths_from=("b1", "a2"),
    ),
    Algorithm(
        "IA3",
        labelled(ia3_l="IA3 Scales", on_input="IA3 Side Flag"),
        {
            "ia3_l": _peft_ia3,
            "on_input": lambda parts: of_weight(parts["weight"]) if len(parts["weight"]) == 1 else Shape(),
        },
        declared_as="IA3",
        either_way="on_input",
    ),
    Algorithm(
        "BOFT",
        labelled(boft_R="BOFT Rotation Blocks", boft_s="BOFT Scales"),
        {"boft_R": lambda parts: Shape(outputs=math.prod(parts["boft_s"]))},
        declared_as="BOFT",
    ),
    Algorithm(
        "OFT",
        spelled_as("oft_blocks", "OFT Rotation Blocks", "oft_blocks", "oft_r")
        | spelled_as("oft_R", "OFT Rotation Blocks", "oft_R.weight"),
        {"oft_blocks": _rotations, "oft_R": _rotations},
        declared_as="OFT diag-oft",
        either_way="oft_blocks",
    ),
    Algorithm(
        "Full",
        labelled(diff="Weight Difference", diff_b="Bias Difference", w_norm="Trained (W)", b_norm="Trained (B)"),
        {"diff": _like("diff"), "diff_b": _like("diff_b")},
        declared_as="full",
        widths_from=("diff", "diff"),
        update=lambda _: "diff",
    ),
    # PEFT's other methods are known by their names alone, and these show a shape too.
    Algorithm("VERA", {}, {"vera_lambda_b": _like("vera_lambda_b")}),
    Algorithm("HRA", {}, {"hra_u": lambda parts: Shape(inputs=parts["hra_u"][0])}),
    Algorithm("LN_TUNING", {}, {"ln_tuning_layers.weight": _like("ln_tuning_layers.weight")}),
)

# Any algorithm's module may have these parts. Each vector is added to the layer's weight or to its bias.
ADDED_VECTORS = {"w_norm": "weight", "b_norm": "bias", "diff_b": "bias", "up_bias": "bias"}
SCALED_VECTORS = ("up_bias",)
MAGNITUDES = ("magnitude", "m")  # DoRA gives the adapted weight these norms.
# These values of PEFT's init_lora_weights take the first factors out of the base, and those are not saved.
INITIALISED_FROM_BASE = ("pissa", "corda", "astra", "olora", "loftq", "lora_ga")


def is_magnitude_of_inputs(name: str, shape: tuple[int, ...]) -> bool:
    """PEFT stores a convolution's magnitudes in the same shape as LyCORIS's of inputs, but means the outputs."""
    return name.endswith("dora_scale") and len(shape) > 1 and shape[0] == 1


@lru_cache(maxsize=64)  # A thousand modules have two or three sets of parts between them.
def form_of(parts: tuple[str, ...]) -> tuple[Algorithm, Callable[[PartShapes], Shape]] | tuple[None, None]:
    """Returns the algorithm of a module with these parts, and the function that reads its layer's shape."""
    for algorithm in ALGORITHMS:
        for needed, read_shape in algorithm.forms.items():
            if set(needed.split()).issubset(parts):
                return algorithm, read_shape
    return None, None


def adapted_shape(parts: PartShapes) -> Shape:
    """Returns the shape of the layer that a module adapts.

    It is unknown where a factor is absent or lacks an axis.
    """
    _, read_shape = form_of(tuple(parts))
    try:
        return read_shape(parts) if read_shape else Shape()
    except LookupError:
        return Shape()
