"""The few lines that load an adapter, or the download alone where none are known to work."""

import shlex

from tensordoc.analysis.adapters.adapter import TEXTUAL_INVERSION
from tensordoc.analysis.identity.generator_parts import PARTS
from tensordoc.documents.card.diffusers_snippet import diffusers_step
from tensordoc.documents.card.downloads import PLACEHOLDER, Published, UsageStep, download_steps, introduction
from tensordoc.documents.card.peft_snippet import peft_step
from tensordoc.verdicts.loaders.llama_cpp import is_llama_cpp_lora
from tensordoc.verdicts.loaders.peft import is_mlx_adapter


def steps_to_load(file: Published) -> list[UsageStep]:
    if file.entry.may_not_load:
        return download_steps(file)
    steps = [
        step for make_step in (_llama_cpp, _mlx, peft_step, diffusers_step, _comfy_ui) if (step := make_step(file))
    ]
    # The Python libraries fetch their files themselves, but not from a data set or a Space.
    needs_download = not steps or (steps[0].language == "python" and not file.is_in_model_repository)
    return download_steps(file) + steps if needs_download else steps


def _shell_step(text: str, file: Published, command: list[str]) -> UsageStep:
    return UsageStep(text, "\n".join([*file.download(), shlex.join(command)]))


def _llama_cpp(file: Published) -> UsageStep | None:
    if not is_llama_cpp_lora(file.entry.analysis):
        return None
    if "," in file.local_path:  # --lora takes a list.
        return None
    command = ["llama-cli", "-m", f"{PLACEHOLDER}.gguf", "--lora", file.local_path]
    return _shell_step(f"With llama.cpp, where `{PLACEHOLDER}.gguf` is the base model:", file, command)


def _mlx(file: Published) -> UsageStep | None:
    if not is_mlx_adapter(file.entry.report.checkpoint):
        return None
    base = file.public_base("model")
    command = ["mlx_lm.generate", "--model", base or PLACEHOLDER, "--adapter-path", f"./{file.entry.folder}"]
    return _shell_step(introduction("mlx-lm", base), file, [*command, "--prompt", "Hello"])


def _comfy_ui(file: Published) -> UsageStep | None:
    report = file.entry.report
    if not report.adapter or not report.adapter.is_for_comfy_ui or report.checkpoint.traits.has_ggml_types:
        return None
    is_embedding = report.adapter.algorithm == TEXTUAL_INVERSION
    if not is_embedding and not file.entry.analysis.family:
        return None
    folder = PARTS["textual_inversion" if is_embedding else "lora"].folder
    command = ["cp", file.local_path, f"ComfyUI/models/{folder}/"]
    return _shell_step(f"ComfyUI looks for such files in `models/{folder}`:", file, command)
