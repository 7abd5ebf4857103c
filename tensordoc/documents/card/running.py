"""The commands that download a model and run it with llama.cpp and Ollama."""

import re
import shlex
from collections.abc import Iterator, Sequence

from tensordoc.analysis.identity import naming
from tensordoc.documents.card.downloads import Published, Repositories, UsageStep, download_steps
from tensordoc.documents.card.entries import CardEntry
from tensordoc.documents.card.onnx_snippet import onnxruntime_steps
from tensordoc.documents.report.report import Report, examination_of
from tensordoc.reading.formats.ggml_types import RECIPES
from tensordoc.reading.sources.base import without_shard_number
from tensordoc.verdicts.loaders.llama_cpp import runs_as_embedder, runs_as_generator

_OLLAMA_TAG = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,79}"
_LONGEST_OLLAMA_NAME = 80


def steps_to_run(
    entry: CardEntry, projector: CardEntry | None, everything: Sequence[CardEntry], repositories: Repositories
) -> Iterator[UsageStep]:
    model = repositories.place(entry)
    command = [] if entry.may_not_load else _llama_cpp(entry.report)
    files = [model, repositories.place(projector)] if projector else [model]
    if not command:
        yield from download_steps(*files)
        yield from onnxruntime_steps(model)
        return

    program, *options = command
    is_generator = program != "llama-embedding"
    if projector and is_generator and not projector.may_not_load:
        program, options = "llama-cli", ["--mmproj", files[1].local_path, *_chat_options(entry.report)]
    downloads = [command for file in files for command in file.download()]
    text = "With [llama.cpp](https://github.com/ggml-org/llama.cpp)"
    if downloads:
        text += ", and `hf` from `pip install huggingface_hub` for the download"
    if model.is_split:
        text += ". Keep the parts in one folder, and name the first"
    yield UsageStep(f"{text}:", "\n".join([*downloads, shlex.join([program, "-m", model.local_path, *options])]))
    # Ollama takes a separate projector for some architectures only, and stops on the others.
    if is_generator and not projector and entry.analysis.settings.row.runs.ollama:
        yield _ollama(model, everything)


def _llama_cpp(report: Report) -> list[str]:
    """Returns the program and its options, or nothing for a file that llama.cpp is not known to run."""
    analysis = examination_of(report).analysis
    if not analysis.stated.has_tokenizer:
        return []
    if runs_as_embedder(analysis):
        return ["llama-embedding", "-p", "Hello, world"]
    if not runs_as_generator(analysis):
        return []
    if report.checkpoint.chat_templates:
        return ["llama-cli", *_chat_options(report)]
    options = report.memory.options if report.memory else []  # It makes no context checkpoints.
    return ["llama-completion", *options, "-n", "128", "-p", "Once upon a time"]


def _chat_options(report: Report) -> list[str]:
    return report.memory.chat_options if report.memory else []


def _ollama(model: Published, everything: Sequence[CardEntry]) -> UsageStep:
    text = "With [Ollama](https://ollama.com)"
    address, tag = model.address, _ollama_tag(model.entry, everything)
    if address and (address.kind, address.revision) == ("model", "main") and tag and not model.is_split:
        return UsageStep(f"{text}:", shlex.join(["ollama", "run", f"hf.co/{address.repository}:{tag}"]))

    path, commands = model.local_path, []
    if model.is_split:
        text += ", after merging the parts into the one file that it takes"
        path = without_shard_number(path).removesuffix(".gguf") + "-merged.gguf"
        commands.append(shlex.join(["llama-gguf-split", "--merge", model.local_path, path]))
    elif address:
        text += ", after the same download"
    line = shlex.quote(f"FROM ./{path.removeprefix('./')}")
    commands.append(f"echo {line} > Modelfile")
    stem = naming.file_stem(model.entry.report.checkpoint).rpartition("/")[2]
    name = "-".join(re.findall(r"[a-z0-9_]+(?:\.[a-z0-9_]+)*", stem.lower()))[:_LONGEST_OLLAMA_NAME] or "model"
    return UsageStep(f"{text}:", "\n".join([*commands, f"ollama create {name} -f Modelfile", f"ollama run {name}"]))


def _ollama_tag(entry: CardEntry, everything: Sequence[CardEntry]) -> str | None:
    """The Hub takes a standard label or a file's name. A label must be in no other model's name."""
    holders = [each for each in everything if each.report.kind == "model" and entry.label in each.file_name.upper()]
    if entry.label in RECIPES.values() and [each.link for each in holders] == [entry.link]:
        return entry.label
    return entry.path if re.fullmatch(_OLLAMA_TAG, entry.path) else None
