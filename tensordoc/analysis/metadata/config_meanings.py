"""Each config in one spelling, so that two which mean the same are equal whichever library saved them."""

import re
from collections.abc import Mapping
from typing import Any

from tensordoc.embedded_json import as_object

Config = Mapping[str, Any]

# These say only which library saved a file, how, and from where.
_BOOKKEEPING = (
    r"\w+\.json:(?:.*\.)?(?:transformers|_diffusers|peft|unsloth)_version",
    r"\w+\.json:(?:.*\.)?(?:_name_or_path|_commit_hash|_from_model_config|__version__|_attn_implementation_autoset)",
    r"config\.json:_use_default_values",
    r"adapter_config\.json:(?:auto_mapping|inference_mode)",
    r"tokenizer_config\.json:(?:name_or_path|is_local|local_files_only|backend|(?:tokenizer|special_tokens_map)_file)",
    r"pytorch-lightning_version",
)
# Each row has another name for a key, and the name under which it is compared.
_RENAMED = {
    "torch_dtype": "dtype",
    "rope_parameters": "rope_scaling",
    "rotary_emb_base": "rope_theta",
    "rotary_pct": "partial_rotary_factor",
    "global_rope_theta": "rope_theta",
    "local_rope_theta": "rope_local_base_freq",
    "additional_special_tokens": "extra_special_tokens",
}
_BESIDE_ROPE_SCALING = ("rope_theta", "rope_local_base_freq", "partial_rotary_factor")
_PEFT_SETS = ("target_modules", "exclude_modules")  # PEFT writes these in an order that changes from run to run.
# What transformers does where a setting is absent.
_GENERATION_DEFAULTS = {
    **dict.fromkeys(("do_sample", "early_stopping", "remove_invalid_values", "return_dict_in_generate"), False),
    **dict.fromkeys(("output_scores", "output_attentions", "output_hidden_states"), False),
    **dict.fromkeys(("temperature", "top_p", "typical_p", "num_beams", "num_beam_groups"), 1),
    **dict.fromkeys(("repetition_penalty", "encoder_repetition_penalty", "length_penalty"), 1),
    **dict.fromkeys(("min_length", "no_repeat_ngram_size", "encoder_no_repeat_ngram_size"), 0),
    **dict.fromkeys(("epsilon_cutoff", "eta_cutoff", "diversity_penalty"), 0),
    **dict.fromkeys(
        f"{word}_token_id" for word in ("bos", "eos", "pad", "decoder_start", "forced_bos", "forced_eos")
    ),
    **dict.fromkeys(("bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "forced_decoder_ids")),
    "max_length": 20,
    "top_k": 50,
    "num_return_sequences": 1,
    "use_cache": True,
}
_MOST_NESTED = 8


def is_bookkeeping(key: str) -> bool:
    """The key includes the name of its file, as in config.json:transformers_version."""
    return any(re.fullmatch(pattern, key) for pattern in _BOOKKEEPING)


def of_model(config: Config, depth: int = 0) -> dict[str, Any]:
    """A nested config's keys come under names like text_config.rope_theta."""
    settings: dict[str, Any] = {}
    for key, value in _with_rope_apart(_renamed(config)).items():
        is_config = isinstance(value, dict) and (key.endswith("_config") or "model_type" in value)
        if is_config and value and depth < _MOST_NESTED:
            settings |= {f"{key}.{inner}": each for inner, each in of_model(value, depth + 1).items()}
        else:
            settings[key] = value
    return settings


def of_adapter(config: Config) -> dict[str, Any]:
    """Each release of PEFT adds options, and writes null for those that are not in use."""
    return {
        key: sorted(value, key=str) if key in _PEFT_SETS and isinstance(value, list) else value
        for key, value in config.items()
        if value is not None
    }


def of_generation(config: Config) -> dict[str, Any]:
    settings = {key: value for key, value in config.items() if value != _GENERATION_DEFAULTS.get(key)}
    if isinstance(stops := settings.get("eos_token_id"), list) and len(stops) == 1:
        settings["eos_token_id"] = stops[0]
    return settings


def generation_in(config: Config) -> dict[str, Any]:
    """Returns the settings of config.json that transformers generates with if generation_config.json is absent."""
    sections = (as_object(config.get("decoder") or config.get("text_config")), config)
    return {key: own[key] for own in sections for key in _GENERATION_DEFAULTS if own.get(key) is not None}


def of_tokenizer(config: Config, added_tokens: Mapping[str, Config]) -> dict[str, Any]:
    """Leaves out what is compared elsewhere: the chat template, and the `added_tokens` of tokenizer.json by id."""
    settings = _renamed({key: value for key, value in config.items() if value not in ([], {})})
    settings.pop("chat_template", None)
    listed = as_object(settings.pop("added_tokens_decoder", None))
    if unlike := {number: token for number, token in listed.items() if token != added_tokens.get(number)}:
        settings["added_tokens_decoder"] = unlike
    # Loading gives a token that is named here the flags that it has among the added tokens.
    texts = [token.get("content") for token in added_tokens.values()]
    for key, value in settings.items():
        if key.endswith("_token") and isinstance(value, dict) and value.get("content") in texts:
            settings[key] = value["content"]
    if isinstance(name := settings.get("tokenizer_class"), str):
        settings["tokenizer_class"] = name.removesuffix("Fast")
    return settings


def _renamed(config: Config) -> dict[str, Any]:
    """Where two names disagree both are kept, since which one counts depends on the version that loads them."""
    names = {*_RENAMED, *_RENAMED.values()}
    settings = {key: value for key, value in config.items() if value is not None or key not in names}
    for other, name in _RENAMED.items():
        if other in settings and settings.setdefault(name, settings[other]) == settings[other]:
            del settings[other]
    return settings


def _with_rope_apart(config: Config) -> dict[str, Any]:
    """transformers 5 keeps rope_theta with the scaling, and sometimes by kind of layer. This undoes that."""
    settings = dict(config)
    if not isinstance(settings.get("rope_scaling"), dict):
        return settings
    rope = _plain_rope(settings.pop("rope_scaling"))
    local = _plain_rope(as_object(rope.get("sliding_attention")))
    if set(rope) == {"full_attention", "sliding_attention"} and set(local) == {"rope_theta"}:
        rope = _plain_rope(as_object(rope["full_attention"])) | {"rope_local_base_freq": local["rope_theta"]}
    for key in _BESIDE_ROPE_SCALING:
        if key in rope and settings.get(key) in (None, rope[key]):
            settings[key] = rope.pop(key)
    return settings | {"rope_scaling": rope} if rope else settings


def _plain_rope(stored: Config) -> dict[str, Any]:
    rope = dict(stored)
    if "type" in rope and rope.setdefault("rope_type", rope["type"]) == rope["type"]:
        del rope["type"]
    if rope.get("rope_type") == "default":
        del rope["rope_type"]
    return rope
