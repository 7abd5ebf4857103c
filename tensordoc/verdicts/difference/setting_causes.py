"""Which changes in the metadata make another model, and which only say how it is stored or described."""

import re
from collections.abc import Sequence
from typing import Literal

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.metadata.tokenizer import End, llama_cpp_adds
from tensordoc.verdicts.difference.changes import Cause, GraphChange, MetadataChange
from tensordoc.verdicts.difference.crossings.converted_settings import agree, in_effect, metadata_of, rules_of
from tensordoc.verdicts.difference.extent import listed

Bearing = Literal["setting", "tokenizer", "graph", "in doubt", "filled in", "none"]
# The first row whose pattern matches the start of a key decides. A key that none matches only describes the file.
_BEARINGS: tuple[tuple[str, Bearing], ...] = (
    (r"config\.json:(?:.*\.)?(?:dtype|quantization\w*|compression_config|use_cache|\w*dropout\w*)(?:\.|$)", "none"),
    (r"config\.json:(?:.*\.)?(?:_attn_impl|transformers\.js|gradient_check|unsloth|initializer_)", "none"),
    (r"config\.json:|modules\.json:|generation_config\.json:eos_token_id$|general\.architecture$", "setting"),
    (r"tokenizer\.json:(?:padding|truncation)$", "none"),
    (r"tokenizer\.|chat_template|ollama:template$", "tokenizer"),
    (
        r"tokenizer_config\.json:(?:\w+_token|add_\w+|added_tokens_decoder|do_lower_case|strip_accents)$",
        "tokenizer",
    ),
)
# A library that saves a config writes its own defaults out. No default of these is anything but the usual one.
_NEVER_FILLED_IN = r"rope|rotary|softcap|tokenizer\.json:|chat_template"
# These change what a model computes, and a library's default for them depends on the architecture.
_SELDOM_A_DEFAULT = (
    r"(?:window(?:_size)?|_act|activation\w*|multiplier|_scal(?:e|ar|ing)|_factor|eps(?:ilon)?|clip\w*"
    r"|bidirectional\w*|alibi)=(?!(?:null|false|0|1)$)|causal=false|prediction_type="
)
_USUAL = ("null", "false", "0", "1", "10000")
_ENDS: dict[str, End] = {"tokenizer.ggml.add_bos_token": "bos", "tokenizer.ggml.add_eos_token": "eos"}
_MOST_SPELLED_OUT = 2


def bearing_of(change: MetadataChange, models: Sequence[Analysis], is_conversion: bool) -> Bearing:
    if isinstance(change, GraphChange):
        return "graph"
    if change.is_bookkeeping or change.is_inert:
        return "none"
    if "unreadable" in (change.before, change.after):
        return "in doubt"
    if is_conversion:
        return (
            "setting" if "." in change.key and not change.key.startswith(("chat_", "tokenizer.")) else "tokenizer"
        )
    if change.key.startswith(f"{models[0].checkpoint.text('general.architecture') or ' '}."):
        return _in_gguf(change.key.partition(".")[2], models)
    if change.key == "config.json:sliding_window" and all(
        model.checkpoint.config.get("use_sliding_window") is False for model in models
    ):
        return "none"  # transformers saves a window that is not in use as null.
    bearing: Bearing = next((each for pattern, each in _BEARINGS if re.match(pattern, change.key)), "none")
    if bearing == "none" or (change.before is not None and change.after is not None):
        return bearing
    if end := _ENDS.get(change.key):
        return "none" if len({llama_cpp_adds(model.checkpoint, end) for model in models}) == 1 else bearing
    if change.key.startswith("tokenizer.ggml."):
        return "in doubt" if change.key.endswith(("_token_id", "add_space_prefix", "add_sep_token")) else bearing
    versions = {str(model.checkpoint.config.get("transformers_version")) for model in models}
    is_unusual = re.search(_NEVER_FILLED_IN, change.key) and (change.before or change.after) not in _USUAL
    if len(versions) > 1 and not is_unusual:
        is_telling = re.search(_SELDOM_A_DEFAULT, f"{change.key}={change.before or change.after}")
        return "in doubt" if is_telling else "filled in"
    return bearing


def _in_gguf(key: str, models: Sequence[Analysis]) -> Bearing:
    rules, both = rules_of(models[0].settings.row.converter), [metadata_of(model.checkpoint) for model in models]
    rule = rules.get(key)
    values = [in_effect(key, rule, metadata) if rule else metadata.get(key) for metadata in both]
    if agree(values[0], values[1]) or (rule and rule.is_inert):
        return "none"
    return "in doubt" if None in values and not rule else "setting"


def cause_of(code: str, changes: Sequence[MetadataChange]) -> Cause:
    keys = [change.key for change in changes]
    if clauses := [change.clause for change in changes if isinstance(change, GraphChange)]:
        more = len(clauses[_MOST_SPELLED_OUT:])
        rest = [f"the graphs differ in {wording.counted(more, 'more way')}"] if more else []
        return Cause(code, keys, "; ".join([*clauses[:_MOST_SPELLED_OUT], *rest]))
    if len(changes) > _MOST_SPELLED_OUT:
        return Cause(code, keys, f"the {code}s differ in {listed(keys)}")
    return Cause(code, keys, ", and ".join(map(_clause, changes)))


def _clause(change: MetadataChange) -> str:
    if change.before is None or change.after is None:
        return f"only {'B' if change.before is None else 'A'} has `{change.key}`"
    remark = f" ({change.remark})" if change.remark else ""
    if change.text_diff or change.before == change.after:
        return f"`{change.key}` differs{remark}"
    return f"`{change.key}` is {change.before} in A and {change.after} in B{remark}"
