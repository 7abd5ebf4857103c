"""What an adapter is as a whole: its algorithm, its targets and the dialect of its keys."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.adapters.adapted_modules import AdaptedModule, AdapterSettings, adapt
from tensordoc.analysis.adapters.peft_config import MOST_EXPRESSIONS, PeftConfig
from tensordoc.analysis.structure.english import english
from tensordoc.analysis.structure.groups import Group, Module, Structure
from tensordoc.analysis.structure.suffixes import ADAPTER_PARTS
from tensordoc.analysis.structure.vocabulary import Terms
from tensordoc.knowledge.algorithms import ALGORITHMS, rotation_size
from tensordoc.knowledge.value_types import as_number
from tensordoc.knowledge.wrappers import PEFT_ROOT
from tensordoc.model import Finding, Tensor, TinyValues
from tensordoc.reading.checkpoint import Checkpoint

TEXTUAL_INVERSION = "Textual Inversion"
_PARTS = {suffix.part for suffix in ADAPTER_PARTS.values()}
_MOST_EMBEDDINGS = 256
_COMPANIONS = ("Full", "TRAINABLE_TOKENS")  # These usually patch a few layers beside another algorithm.
_PROMPT_TENSORS = ("prompt_embeddings", "prefix_task_cols", "prefix_task_rows")
_LORA_FORMS = ("DoRA", "rsLoRA", "LoCon", "LoRA")  # most specific first
_PARENTS = ("attention", "self_attention", "cross_attention", "feed_forward", "residual_block", "time_embedding")
_EMBEDDING_NAME = r"emb_params|clip_[lg]|t5(?:xxl)?|string_to_param\..*|<[^<>]+>(?:_\d+)?"
_EMBEDDING_OR_HEAD = (
    r"(?:emb|head|wte|shared|output|proj_out|predictions\.decoder)\w*(?:\.token_adapter)?\.base_layer$"
)
_PEFT = "PEFT (transformers, vLLM)"
_ONE_TRAINER = "OneTrainer (kohya's keys on diffusers' layer names)"
# The first pattern found in a tensor's name wins.
_DIALECTS = (
    (r"\.weight\.lora_[ab]$", "GGUF (llama.cpp)"),
    (r"\.lora_[ab]$", "MLX (mlx-lm)"),
    (r"^base_model\.", _PEFT),
    (r"\.processor\.(?:qkv|proj)_lora\d?\.(?:down|up)\.", "XLabs (x-flux)"),
    (r"\.(?:down|up)$", "Control-LoRA (ComfyUI)"),
    (r"^lora_transformer_", _ONE_TRAINER),
    (
        r"^lycoris_|\.(?:hada_|lokr_|on_input|diff$|[ab][12]\.weight$|oft_blocks|lora_mid|lambda_layer)",
        "LyCORIS (ComfyUI, A1111)",
    ),
    (r"^(?:lora|oft)_", "kohya (ComfyUI, A1111, diffusers)"),
    (r"^(?:model\.)?diffusion_model\.|^text_encoders\.", "ComfyUI (the original layer names)"),
    (r"[._]lora\.(?:down|up)\.|lora_linear_layer", "diffusers, old names"),
    (r"^(?:unet|transformer|text_encoder(?:_\d)?)\.", "diffusers"),
    (r"\.lora_[AB]\.", "PEFT's suffixes, with no prefix"),
)
_FEATURES = (
    ({"mid", "hada_t1", "lokr_t2"}, "Tucker form"),
    ({"up_bias", "diff_b"}, "trained biases"),
    ({"rescale"}, "rescaling"),
)
_DECLARED_AS = {declared.lower(): row.name for row in ALGORITHMS for declared in row.declared_as.split()}


class AdaptedStack(NamedTuple):
    part: str  # Text Encoder 1
    blocks: str  # 0-11
    layers: list[str]
    modules: int


class Adapter(NamedTuple):
    algorithm: str
    mix: dict[str, int]  # modules, by algorithm
    dialect: str
    features: Sequence[str] = ()
    # A textual inversion or a learned prompt has none of these.
    ranks: Sequence[int] = ()
    alphas: Sequence[float] = ()
    scales: Sequence[float] = ()
    modules: Sequence[AdaptedModule] = ()
    targets: Sequence[AdaptedStack] = ()
    notes: Sequence[Finding] = ()

    @property
    def module_count(self) -> int:
        return sum(self.mix.values())

    @property
    def is_for_comfy_ui(self) -> bool:
        return "ComfyUI" in self.dialect  # A dialect's name lists the programs that read it.


def describe_adapter(checkpoint: Checkpoint, structure: Structure, tiny_values: TinyValues) -> Adapter | None:
    is_prefixed = all(tensor.path.startswith(PEFT_ROOT) for tensor in checkpoint.tensors)
    if _PARTS.isdisjoint(structure.parts) and not is_prefixed:
        return _textual_inversion(checkpoint.tensors) or _without_modules(checkpoint, is_prefixed)
    settings = AdapterSettings(checkpoint, "alpha" in structure.parts)
    outcomes = [(module, adapt(checkpoint, module, settings, tiny_values)) for module in structure.modules]
    adapted = [outcome for _, outcome in outcomes if outcome]
    norms = [module for module, outcome in outcomes if not outcome and "w_norm" in module.parts]
    saved = [module for module in structure.modules if "weight" in module.parts and "on_input" not in module.parts]
    if _is_whole_model(checkpoint, saved, len(adapted)):
        return None
    if not (adapted or norms):
        return _without_modules(checkpoint, is_prefixed)

    mix = Counter(module.algorithm for module in adapted)
    return Adapter(
        algorithm=_overall(mix),
        mix=dict(mix.most_common()),
        features=list(_features(checkpoint, adapted, norms, saved)),
        ranks=sorted({module.rank for module in adapted if module.rank is not None}),
        alphas=sorted({module.alpha for module in adapted if module.alpha is not None}),
        scales=sorted({module.scale for module in adapted if module.scale is not None}),
        dialect=_dialect(checkpoint, adapted),
        modules=adapted,
        targets=_targets([module.module for module in adapted] or norms),
        notes=list(_disagreements(checkpoint, settings, adapted)),
    )


def _is_whole_model(checkpoint: Checkpoint, saved: list[Module], adapted: int) -> bool:
    """A whole model that carries a few adapters is still a whole model."""
    matrices = [module for module in saved if len(module.parts["weight"].shape) > 1]
    for module in matrices:
        # PEFT saves the base's own embedding and head where they are adapted, and no other base layer.
        is_embedding_or_head = module.group.number is None and re.search(_EMBEDDING_OR_HEAD, module.name)
        if module.name.endswith(".base_layer") and not is_embedding_or_head:
            return True
    is_peft_save = checkpoint.adapter_config or all(module.name.startswith(PEFT_ROOT) for module in matrices)
    return len(matrices) >= max(adapted, 3) and not is_peft_save


def _textual_inversion(tensors: Sequence[Tensor]) -> Adapter | None:
    if not 0 < len(tensors) <= _MOST_EMBEDDINGS:
        return None
    if not all(re.fullmatch(_EMBEDDING_NAME, t.path) and len(t.shape) in (1, 2) for t in tensors):
        return None
    vectors = [
        f"{wording.counted(tensor.shape[0] if len(tensor.shape) == 2 else 1, 'vector')} of width {tensor.shape[-1]}"
        for tensor in tensors[:4]
    ]
    dialect = "diffusers" if tensors[0].path.startswith("<") else "A1111 and ComfyUI"
    return Adapter(TEXTUAL_INVERSION, {TEXTUAL_INVERSION: len(tensors)}, dialect, features=vectors)


def _without_modules(checkpoint: Checkpoint, is_prefixed: bool) -> Adapter | None:
    """Recognises what PEFT saves for a learned prompt, or for a method whose tensors no table knows."""
    method = PeftConfig(checkpoint.adapter_config).other_method
    tensors = checkpoint.tensors
    if all(tensor.path.startswith((*_PROMPT_TENSORS, PEFT_ROOT)) for tensor in tensors):
        for prompt in tensors:
            if prompt.path == "prompt_embeddings" and prompt.shape:
                method = method or "Prompt learning"
                return Adapter(method, {method: 1}, _PEFT, [wording.counted(prompt.shape[0], "virtual token")])
    # A merged model may have been left beside its adapter's config.
    if method and tensors and (is_prefixed or "adapter_model" in checkpoint.files[0].name):
        modules = {tensor.path.removesuffix(".weight").rpartition(".")[0] for tensor in tensors}
        return Adapter(method, {method: len(modules)}, _PEFT)
    return None


def _general_form(algorithm: str) -> str:
    return "LoRA" if algorithm in _LORA_FORMS else algorithm


def _overall(mix: Counter[str]) -> str:
    forms: Counter[str] = Counter()
    for algorithm, count in mix.items():
        if algorithm not in _COMPANIONS:
            forms[_general_form(algorithm)] += count
    if not forms:
        return next(iter(mix), "Full")
    commonest = forms.most_common(1)[0][0]
    return next(form for form in _LORA_FORMS if form in mix) if commonest == "LoRA" else commonest


def _features(
    checkpoint: Checkpoint, adapted: list[AdaptedModule], norms: list[Module], saved: list[Module]
) -> Iterator[str]:
    for parts, feature in _FEATURES:
        if count := sum(not parts.isdisjoint(module.module.parts) for module in adapted):
            yield f"{feature} in {wording.counted(count, 'module')}"
    if count := sum("magnitude" in module.module.parts and module.algorithm != "DoRA" for module in adapted):
        yield f"DoRA magnitudes in {wording.counted(count, 'module')}"
    if count := sum(module.algorithm == "LoKr" and module.rank is None for module in adapted):
        yield f"both factors whole, so no rank, in {wording.counted(count, 'module')}"
    last_axes = [
        (part, t.shape[-1]) for m in adapted for part, t in m.module.parts.items() if "oft" in part and t.shape
    ]
    if sizes := sorted({rotation_size(part, length) for part, length in last_axes if part != "boft_s"}):
        yield f"rotation blocks of size {wording.some(list(map(str, sizes)), 6)}"
    if norms:
        yield wording.counted(len(norms), "trained norm")
    if saved:
        names = wording.some([module.name for module in saved])
        yield f"{wording.counted(len(saved), 'whole saved layer')} ({names})"
    if bundled := {
        tensor.path.split(".")[1] for tensor in checkpoint.tensors if tensor.path.startswith("bundle_emb.")
    }:
        yield f"{wording.counted(len(bundled), 'bundled textual inversion')} ({wording.some(sorted(bundled))})"


def _dialect(checkpoint: Checkpoint, adapted: list[AdaptedModule]) -> str:
    samples = {(module.module.group.component, *module.module.parts): module.module for module in adapted}
    names = "\n".join(tensor.path for module in samples.values() for tensor in module.parts.values())
    dialect = next((name for pattern, name in _DIALECTS if re.search(pattern, names, re.MULTILINE)), "unknown")
    is_one_trainer = "ot_branch" in checkpoint.values and dialect != _ONE_TRAINER
    return f"{dialect}, written by OneTrainer" if is_one_trainer else dialect


def _grouped(layers: set[Terms]) -> list[str]:
    """Layers that begin alike are named together, as in "Cross-Attention (Key, Query)"."""
    endings: dict[str, list[str]] = defaultdict(list)
    for terms in sorted(layers, key=english):
        cut = next((position for position, term in enumerate(terms, 1) if term in _PARENTS), len(terms))
        endings[english(terms[:cut])].append(english(terms[cut:]))
    return [
        f"{parent} ({', '.join(filter(None, parts))})" if len(parts) > 1 else f"{parent} {parts[0]}".strip()
        for parent, parts in endings.items()
    ]


def _targets(modules: Iterable[Module]) -> list[AdaptedStack]:
    by_stack: dict[str, list[Module]] = defaultdict(list)
    for module in modules:
        by_stack[module.group.stack_id].append(module)
    return [
        AdaptedStack(
            part=_title_of_stack(members[0].group),
            blocks=wording.ranges(module.group.number for module in members if module.group.number is not None),
            layers=_grouped({module.meaning.general_terms for module in members}),
            modules=len(members),
        )
        for members in by_stack.values()
    ]


def _title_of_stack(group: Group) -> str:
    title = group.title if group.number is None else f"{group.noun}s"
    return f"{group.component.title} {title}" if group.component.category == "main" else title


def _disagreements(
    checkpoint: Checkpoint, settings: AdapterSettings, adapted: list[AdaptedModule]
) -> Iterator[Finding]:
    config = settings.peft(adapted[0].module.name).values if adapted else {}
    ranks = {module.rank for module in adapted if module.rank}
    alphas = {module.alpha for module in adapted if module.alpha}
    is_stabilised = bool(adapted) and settings.is_rank_stabilised(adapted[0].module.name)
    has_own_ranks = config.get("rank_pattern") or config.get("init_r")
    claims = (
        ("ss_network_dim", checkpoint.values.get("ss_network_dim"), "rank", ranks),
        ("r in the adapter's config", None if has_own_ranks else config.get("r"), "rank", ranks),
        ("ss_network_alpha", None if is_stabilised else checkpoint.values.get("ss_network_alpha"), "alpha", alphas),
    )
    faults = []
    for source, claim, noun, found in claims:
        claimed = as_number(claim)
        tolerance = 0.01 if noun == "alpha" else 0  # An alpha stored as BF16 has lost some digits.
        if claimed and found and not any(abs(claimed - value) <= claimed * tolerance for value in found):
            actual = wording.some([wording.number(value) for value in sorted(found)])
            faults.append(f"{source} says {wording.number(claimed)}, but the tensors have {noun} {actual}")
    algorithm = str(settings.network_arguments.get("algo") or config.get("peft_type") or "").lower()
    forms = {_general_form(module.algorithm) for module in adapted}
    if adapted and algorithm in _DECLARED_AS and forms.isdisjoint((_DECLARED_AS[algorithm], algorithm.upper())):
        faults.append(f"the metadata names the algorithm {algorithm}, but the tensors are {adapted[0].algorithm}")
    if faults:
        yield Finding("adapter_mismatch", f"The metadata disagrees with the tensors: {'; '.join(faults)}.")
    if settings.has_refused_patterns:
        yield Finding(
            "alphas_unknown",
            "Some alphas may be unknown: alpha_pattern has a regular expression that is broken or might never "
            f"finish, or more than the limit of {MOST_EXPRESSIONS} expressions.",
        )
