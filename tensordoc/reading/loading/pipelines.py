"""A diffusers pipeline is a folder whose model_index.json names a subfolder for each of its components."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence

from tensordoc import wording
from tensordoc.errors import TensordocError
from tensordoc.model import Finding
from tensordoc.reading.checkpoint import Checkpoint, PipelineIndex
from tensordoc.reading.formats import sidecars
from tensordoc.reading.loading.file_kinds import select_models
from tensordoc.reading.loading.parsed_files import stop_if_server_failed
from tensordoc.reading.sources.base import Folder
from tensordoc.reading.sources.stream import Stream

_INDEX = "model_index.json"
_MOST_COMPONENTS, _LONGEST_NAME = 32, 100


class Pipelines:
    """This holds the index of each pipeline among a folder's files."""

    def __init__(self, folder: Folder, listing: Sequence[str]) -> None:
        self._folder, self._listing = folder, listing
        self._by_home: dict[str, PipelineIndex | Finding] = {
            name.removesuffix(_INDEX): _read(folder, name) for name in listing if posixpath.basename(name) == _INDEX
        }

    def passed_over(self, models: Sequence[str]) -> list[str]:
        """One component's safetensors file is no reason to leave out another that has only a .bin."""
        lacking = {
            home + component
            for home, index in self._by_home.items()
            if isinstance(index, PipelineIndex)
            for component in index.components
        } - set(map(posixpath.dirname, models))
        files = defaultdict(list)
        for name in self._listing:
            if (subfolder := posixpath.dirname(name)) in lacking:
                files[subfolder].append(name)
        return [name for names in files.values() for name in select_models(self._folder, names)[0]]

    def placed(self, checkpoint: Checkpoint, all_models: Sequence[Checkpoint]) -> Checkpoint:
        """All the models in a pipeline's folder share one index, as long as it names one of them."""
        homes = [home for home in self._by_home if checkpoint.files[0].name.startswith(home)]
        if not homes:
            return checkpoint
        home = max(homes, key=len)
        index = self._by_home[home]
        if isinstance(index, PipelineIndex):
            subfolders = {home + component for component in index.components}
            has_parts = any(posixpath.dirname(model.files[0].name) in subfolders for model in all_models)
            return checkpoint._replace(pipeline=index) if has_parts else checkpoint
        del self._by_home[home]  # One warning is enough.
        return checkpoint._replace(warnings=(*checkpoint.warnings, index))


def _read(folder: Folder, path: str) -> PipelineIndex | Finding:
    try:
        declared = sidecars.read_json(Stream(folder.open(path)))
        # An unused component is [null, null], and the other keys are settings.
        components = {
            name: wording.shorten(value[1], _LONGEST_NAME)
            for name, value in declared.items()
            if isinstance(value, list) and list(map(type, value)) == [str, str]
            if name.isidentifier() and not name.startswith("_") and len(name) <= _LONGEST_NAME
        }
        if not components:
            raise TensordocError("it names no components. Download it again.")
        if len(components) > _MOST_COMPONENTS:
            raise TensordocError(f"it names more than the limit of {_MOST_COMPONENTS} components.")
    except TensordocError as error:
        stop_if_server_failed(folder, path, error)
        return Finding("config_unreadable", f"{path} was not used: {error}")
    class_name = declared.get("_class_name")
    class_name = wording.shorten(class_name, _LONGEST_NAME) if isinstance(class_name, str) else ""
    return PipelineIndex(class_name, components, depth=path.count("/"))
