"""The commands that download a model and run it with llama.cpp and Ollama."""

import re
import shlex
from collections.abc import Iterator, Sequence

from tensordoc.card.downloads import Published, Repositories, UsageStep
from tensordoc.card.entries import CardEntry
from tensordoc.formats.ggml_types import GGML_TYPES_BY_NAME, RECIPES
from tensordoc.identity import naming
from tensordoc.report.report import Report
from tensordoc.sources.base import without_shard_number

_DEFAULT_LABEL = "Q4_K_M"  # what llama.cpp and Ollama fetch when they are given no other
_OLLAMA_TAG = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,79}"
_LONGEST_OLLAMA_NAME = 80


def example_of(entries: Sequence[CardEntry]) -> CardEntry:
    """The file that the commands name."""
    sound = [entry for entry in entries if not entry.is_damaged and _has_mainline_types(entry.report)] or entries
    defaults = [entry for entry in sound if naming.file_label(entry.report.checkpoint) == _DEFAULT_LABEL]
    return min(defaults, key=lambda entry: len(entry.label), default=sound[(len(sound) - 1) // 2])


def steps_to_run(
    entry: CardEntry, projector: CardEntry | None, everything: Sequence[CardEntry], repositories: Repositories
) -> Iterator[UsageStep]:
    model = repositories.place(entry)
    files = [model, repositories.place(projector)] if projector else [model]
    downloads = [command for file in files for command in file.download()]
    command = _llama_cpp(entry.report)
    if not command:
        if downloads:
            yield UsageStep("Download it with the Hugging Face CLI:", "\n".join(downloads))
        return

    program, *options = command
    if projector:
        program, options = "llama-cli", ["--mmproj", files[1].local_path, *_memory_options(entry.report)]
    text = "With [llama.cpp](https://github.com/ggml-org/llama.cpp)"
    if downloads:
        text += ", and `hf` from `pip install huggingface_hub` for the download"
    if model.is_split:
        text += ". Keep the parts in one folder, and name the first"
    yield UsageStep(f"{text}:", "\n".join([*downloads, shlex.join([program, "-m", model.local_path, *options])]))
    if program != "llama-embedding":
        yield _ollama(files, everything)


def _has_mainline_types(report: Report) -> bool:
    types = [GGML_TYPES_BY_NAME.get(row.name) for row in report.types]
    return all(each and each.standing == "mainline" for each in types)


def _llama_cpp(report: Report) -> list[str]:
    """The program and its options, or nothing for a file that llama.cpp is not known to run."""
    checkpoint, architecture = report.checkpoint, report.analysis.design.architecture
    is_language_model = not report.family and (architecture or checkpoint.text("tokenizer.ggml.model"))
    if not (checkpoint.traits.has_ggml_types and report.kind == "model" and is_language_model):
        return []
    if not _has_mainline_types(report):
        return []
    if checkpoint.values.get(f"{report.analysis.settings.architecture}.pooling_type"):
        return ["llama-embedding", "-p", "Hello, world"]
    if architecture and not architecture.cache.has_cache:
        return []
    if checkpoint.chat_templates:
        return ["llama-cli", *_memory_options(report)]
    return ["llama-completion", *_memory_options(report), "-n", "128", "-p", "Once upon a time"]


def _memory_options(report: Report) -> list[str]:
    """Those that the card's estimates assume. Left alone, llama.cpp may take the whole trained context."""
    if not report.memory:
        return []
    cache_type = report.memory.cache_type
    cache = [] if cache_type == "f16" else ["-ctk", cache_type, "-ctv", cache_type]
    return ["-c", str(report.memory.chosen.context), *cache]


def _ollama(files: Sequence[Published], everything: Sequence[CardEntry]) -> UsageStep:
    model, text = files[0], "With [Ollama](https://ollama.com)"
    if len(files) > 1:
        text += " (which uses a separate projector for some architectures only)"
    address, tag = model.address, _ollama_tag(model.entry, everything)
    if address and (address.kind, address.revision) == ("model", "main") and tag and not model.is_split:
        return UsageStep(f"{text}:", shlex.join(["ollama", "run", f"hf.co/{address.repository}:{tag}"]))

    paths, commands = [file.local_path for file in files], []
    if model.is_split:
        text += ", after merging the parts into the one file that it takes"
        paths[0] = without_shard_number(paths[0]).removesuffix(".gguf") + "-merged.gguf"
        commands.append(shlex.join(["llama-gguf-split", "--merge", model.local_path, paths[0]]))
    elif address:
        text += ", after the same download"
    for position, path in enumerate(paths):
        line = shlex.quote(f"FROM ./{path.removeprefix('./')}")
        commands.append(f"echo {line} {'>>' if position else '>'} Modelfile")
    stem = naming.file_stem(model.entry.report.checkpoint).rpartition("/")[2]
    name = "-".join(re.findall(r"[a-z0-9_]+(?:\.[a-z0-9_]+)*", stem.lower()))[:_LONGEST_OLLAMA_NAME] or "model"
    return UsageStep(f"{text}:", "\n".join([*commands, f"ollama create {name} -f Modelfile", f"ollama run {name}"]))


def _ollama_tag(entry: CardEntry, everything: Sequence[CardEntry]) -> str | None:
    """The Hub takes a standard label or a file's name. A label must be in no other model's name."""
    holders = [each for each in everything if each.report.kind == "model" and entry.label in each.file_name.upper()]
    if entry.label in RECIPES.values() and [each.link for each in holders] == [entry.link]:
        return entry.label
    return entry.path if re.fullmatch(_OLLAMA_TAG, entry.path) else None
