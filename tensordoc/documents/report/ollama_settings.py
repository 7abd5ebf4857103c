"""What Ollama runs a model with. It takes the place of the chat template in the file."""

import json
from typing import Any, NamedTuple

from tensordoc import wording
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.documents.report.configuration import Sidecar
from tensordoc.documents.report.metadata import LongValue
from tensordoc.embedded_json import embedded_object
from tensordoc.facts import Fact, facts
from tensordoc.reading.checkpoint import Checkpoint

_LONGEST_FACT = 300


class Ollama(NamedTuple):
    template: str | None
    parameters: dict[str, Any] | str | None  # text, where they cannot be read
    system: str | None

    @property
    def facts(self) -> list[Fact]:
        parameters = self.parameters
        if isinstance(parameters, dict):
            settings = (f"{key} {json.dumps(value, ensure_ascii=False)}" for key, value in parameters.items())
            parameters = "; ".join(settings)
        texts = {"ollama_parameters": parameters, "ollama_template": self.template, "system_prompt": self.system}
        return facts({key: wording.shorten(text, _LONGEST_FACT) for key, text in texts.items() if text})

    @property
    def sidecars(self) -> list[Sidecar]:
        has_parameters = isinstance(self.parameters, dict)
        texts = {
            "Ollama's template": LongValue(self.template or "", "text"),
            "Ollama's parameters": LongValue(
                json.dumps(self.parameters, indent=2, ensure_ascii=False) if has_parameters else "", "json"
            ),
            "Ollama's system prompt": LongValue(self.system or "", "text"),
        }
        return [Sidecar(name, details) for name, details in texts.items() if details.text]


def describe_ollama(checkpoint: Checkpoint, redact: bool) -> Ollama:
    stored = checkpoint.files[0].source.ollama or {}
    texts = {key: redact_value(key, text) if redact else text for key, text in stored.items()}
    parameters = texts.get("parameters")
    return Ollama(
        template=texts.get("template"),
        parameters=embedded_object(parameters or "") or parameters,
        system=texts.get("system"),
    )
