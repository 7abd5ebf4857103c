"""The files of models that were named on the command line, so that the page can list them and add to them."""

import json
import posixpath
from collections.abc import Sequence

from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.loading.configs import CONFIG_FIELDS
from tensordoc.reading.sources.base import InMemory, Source


def held_files(checkpoints: Sequence[Checkpoint]) -> dict[str, Source]:
    held: dict[str, Source] = {}
    for number, model in enumerate(checkpoints, 1):
        files = {file.name: file.source for file in model.files if file.source.size}
        for name, field in CONFIG_FIELDS.items():
            if config := getattr(model, field):
                text = config if isinstance(config, str) else json.dumps(config)
                files[posixpath.join(posixpath.dirname(model.files[0].name), name)] = InMemory(text.encode())
        # Several models' files may have the same names.
        folder = f"model {number}/" if len(checkpoints) > 1 else ""
        held |= {folder + name: source for name, source in files.items()}
    return held
