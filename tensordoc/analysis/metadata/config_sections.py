"""Where in a config, or in GGUF metadata, each tower of a model is described."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from tensordoc.analysis.metadata.model_classes import declared_model_classes
from tensordoc.knowledge.spellings import SETTINGS
from tensordoc.reading.checkpoint import Checkpoint

Half = Literal["", "encoder", "decoder"]
Config = Mapping[str, Any]

LANGUAGE_SECTIONS = ("text_config", "llm_config", "language_config")
_WRAPPERS = ("thinker_config", "vlm_config", "model_config", "language_model_config")
_DECODERS = ("decoder", "decoder_config")
_GGUF_TOWERS = ("vision", "audio", "text")
_DEEPEST = 4
_MOST_TOWERS = 12


class TowerSection(NamedTuple):
    path: tuple[str, ...] = ()  # the keys that lead to it
    half: Half = ""  # where one object describes two towers, as encoder_layers and decoder_layers


def sections_of(checkpoint: Checkpoint) -> list[TowerSection]:
    """The main section comes first. It is the language model's, if there is one."""
    found = _in_config(checkpoint) if checkpoint.traits.uses_configs else _in_metadata(checkpoint)
    return found[: _MOST_TOWERS + 1]


def object_at(config: Config, path: tuple[str, ...]) -> Config:
    for key in path:
        inner = config.get(key)
        config = inner if isinstance(inner, dict) else {}
    return config


def for_half(name: str, half: Half) -> tuple[str, ...]:
    """For the decoder, num_layers may be spelled decoder_num_layers or num_decoder_layers."""
    if not half:
        return ()
    return (f"{half}_{name}", name.replace("num_", f"num_{half}_")) if "num_" in name else (f"{half}_{name}",)


def _in_metadata(checkpoint: Checkpoint) -> list[TowerSection]:
    def has(key: str) -> bool:
        return f"{checkpoint.text('general.architecture')}.{key}" in checkpoint.values

    towers = [TowerSection((name,)) for name in _GGUF_TOWERS if has(f"{name}.block_count")]
    if has("decoder_block_count") or checkpoint.text("general.architecture") == "t5":
        return [TowerSection(half="decoder"), TowerSection(half="encoder"), *towers]
    return towers if towers and not has("block_count") else [TowerSection(), *towers]


def _in_config(checkpoint: Checkpoint) -> list[TowerSection]:
    config, classes = checkpoint.config, " ".join(declared_model_classes(checkpoint))
    path = _main_path(config)
    main = [TowerSection(path, half) for half in _halves(object_at(config, path), classes)]
    return [*main, *(section for section in _nested(config, ()) if section.path != path)]


def _main_path(config: Config) -> tuple[str, ...]:
    path: tuple[str, ...] = ()
    while len(path) < _DEEPEST:
        here = object_at(config, path)
        keys = LANGUAGE_SECTIONS if _has_layers(here) else (*LANGUAGE_SECTIONS, *_WRAPPERS, *_DECODERS)
        inner = next((key for key in keys if object_at(here, (key,))), None)
        if inner is None:
            break
        path = (*path, inner)
    return path


def _halves(config: Config, classes: str) -> list[Half]:
    has_encoder, has_decoder = _has_layers(config, "encoder"), _has_layers(config, "decoder")
    if "EncoderModel" in classes:  # T5's encoder is often saved alone, with the whole model's config.
        return ["encoder"]
    if "ForCausalLM" in classes and has_decoder:
        return ["decoder"]
    # T5's num_layers is its encoder's, and its decoder's too unless num_decoder_layers is given.
    is_declared = config.get("is_encoder_decoder") is True or "num_decoder_layers" in config
    if (is_declared and _has_layers(config)) or (has_decoder and has_encoder):
        return ["decoder", "encoder"]
    if _has_layers(config):
        return [""]
    return ["decoder" if has_decoder else "encoder" if has_encoder else ""]


def _nested(config: Config, path: tuple[str, ...]) -> Iterator[TowerSection]:
    for key, inner in config.items():
        if not isinstance(inner, dict) or len(path) >= _DEEPEST:
            continue
        if _has_layers(inner, "encoder"):
            yield TowerSection((*path, key), "encoder")
        elif _has_layers(inner) or "depths" in inner:
            yield TowerSection((*path, key))
        elif _has_layers(inner, "decoder"):
            yield TowerSection((*path, key), "decoder")
        yield from _nested(inner, (*path, key))


def _has_layers(config: Config, half: Half = "") -> bool:
    setting = SETTINGS["block_count"]
    names = f"{setting.names} {setting.loose_names}".split()
    if half:
        names = [spelling for name in names for spelling in for_half(name, half)]
    return any(config.get(name) is not None for name in names)
