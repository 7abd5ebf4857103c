"""A title that tells one model from another. It is never a path."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import PurePath

from tensordoc import wording
from tensordoc.analysis.identity.naming import file_stem
from tensordoc.analysis.metadata.model_classes import declared_model_classes
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.model import Kind
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.sources.local import LocalFile

_LONGEST = 200
_NAME_KEYS = ("general.name", "modelspec.title", "ss_output_name", "general.basename")
GENERIC_FILE = (
    r"(?:(?:adapter_|diffusion_pytorch_|open_clip_|pytorch_|open_clip_pytorch_)?model"
    r"|consolidated|weights|pytorch_lora_weights)(?:\.\w+)*"
)
_GENERIC_VARIANT = r"model_(\w{1,40})"  # model_fp16, model_quantized
# These folders hold a part or a version of a model, and so are named with the folder above.
INNER_FOLDER = (
    r"unet|transformer(?:_\d)?|vae|text_encoder(?:_\d)?|image_encoder|safety_checker|onnx|original"
    r"|checkpoints?(?:[-_]\d+)?|final|best|last|merged|adapter|model"
)
_HOLDERS_OF_HOMES = ("home", "homes", "users")
# These folders may hold anything.
_SHARED_FOLDERS = {"downloads", "desktop", "documents", "tmp", "temp", "models", "loras", "content", "workspace"}


def title(checkpoint: Checkpoint, architecture_name: str, kind: Kind, from_folder: bool) -> str:
    """`from_folder` allows the name of the folder that the model happens to be in."""
    for key in _NAME_KEYS:
        name = checkpoint.text(key).strip()
        if re.match(r"[/\\~]|\.+[/\\]|[A-Za-z]:[/\\]", name):
            name = re.split(r"[/\\]", name.rstrip("/\\"))[-1]
        if name.strip(".") and name != "None":
            return wording.shorten(name, _LONGEST)
    subfolder, _, stem = file_stem(checkpoint).rpartition("/")
    variant = re.fullmatch(_GENERIC_VARIANT, stem) if checkpoint.traits.is_exported else None
    if not (variant or re.fullmatch(GENERIC_FILE, stem)):
        return stem or "Model"
    borrowed = _from_surroundings(checkpoint, subfolder, architecture_name, kind, from_folder)
    return f"{borrowed} {variant[1]}" if borrowed and variant else borrowed or stem


def _from_surroundings(
    checkpoint: Checkpoint, subfolder: str, architecture_name: str, kind: Kind, from_folder: bool
) -> str:
    if checkpoint.repository:
        is_at_top = not subfolder or "snapshots/" in subfolder
        return checkpoint.repository if is_at_top else f"{checkpoint.repository} {subfolder}"
    if folder := _folder_title(folders_above(checkpoint) if from_folder else subfolder.split("/")):
        return wording.shorten(redact_value("", folder), _LONGEST)
    declared = next(iter(declared_model_classes(checkpoint)), checkpoint.config.get("_class_name"))
    if isinstance(declared, str) and declared and kind == "model":
        return wording.shorten(declared, _LONGEST)
    return f"{wording.shorten(architecture_name, _LONGEST)} {kind}" if architecture_name else ""


def folders_above(checkpoint: Checkpoint) -> list[str]:
    """Returns only the folders that the user typed, outermost first, since any others are private."""
    file = checkpoint.files[0]
    if not isinstance(file.source, LocalFile):
        return file.name.split("/")[:-1]
    folders = _below_home(PurePath(file.source.path).parent.parts[1:])
    return folders[max(len(folders) - _typed_depth(checkpoint), 0) :]


def _below_home(folders: Sequence[str]) -> list[str]:
    """A home folder has its owner's name, so it and those above it are left out."""
    owner = os.path.basename(os.path.expanduser("~"))
    below: list[str] = []
    for parent, name in pairwise(("", *folders)):
        below = [] if parent.lower() in _HOLDERS_OF_HOMES or name == owner else [*below, name]
    return below


def _typed_depth(checkpoint: Checkpoint) -> int:
    """Counts the typed folders that lie above the first file. A bare `.` or `..` names one."""
    name, typed = checkpoint.files[0].name, checkpoint.path.replace(os.sep, "/")
    if not os.path.isdir(typed):
        typed = typed.removesuffix(name) if typed.endswith(name) else os.path.dirname(typed)
    named = [step for step in os.path.normpath(typed).split(os.sep) if step.strip(".")]
    return name.count("/") + (max(len(named), 1) if typed else 0)


def _folder_title(folders: list[str]) -> str:
    names: list[str] = []
    for name in reversed(folders):
        if name.lower() in _SHARED_FOLDERS:
            break
        names.insert(0, name)
        if not re.fullmatch(INNER_FOLDER, name):
            break
    return " ".join(names)
