"""What someone needs to know to chat with a model, besides its prompt."""

from typing import NamedTuple

from tensordoc import wording
from tensordoc.knowledge.value_types import as_real
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.prompt.features import Features

_MOST_STOPS = 32
# This gives a setting's name in generation_config.json, and in GGUF after general.sampling.
_SAMPLING = {
    "temperature": "temp",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "typical_p": "typical_p",
    "repetition_penalty": "penalty_repeat",
    **{name: name for name in ("presence_penalty", "frequency_penalty", "penalty_last_n")},
    **{name: name for name in ("xtc_probability", "xtc_threshold", "mirostat", "mirostat_tau", "mirostat_eta")},
}


class Stop(NamedTuple):
    id: int
    text: str | None

    def __str__(self) -> str:
        return f"{wording.shorten(self.text, 40)} ({self.id})" if self.text else str(self.id)


class Chat(NamedTuple):
    """JSON has these fields as they stand."""

    template: Features | None  # None where there is none, or it failed
    stop_tokens: list[Stop]
    sampling: dict[str, float]
    repeats_start_token: bool = False  # The template writes it, and the tokenizer adds it to any text.

    @property
    def lines(self) -> dict[str, str]:
        """Returns the lines that have something to say, keyed by their captions."""
        settings = [
            "greedy" if name == "do_sample" else f"{name} {wording.number(value)}"
            for name, value in self.sampling.items()
        ]
        lines = {
            "Template": str(self.template or ""),
            "Stop tokens": wording.some(list(map(str, self.stop_tokens)), _MOST_STOPS) if self.stop_tokens else "",
            "Sampling": ", ".join(settings) or "The model's files recommend no settings.",
            "Start token": _REPEATS_START if self.repeats_start_token else "",
        }
        return {caption: line for caption, line in lines.items() if line}


_REPEATS_START = (
    "The template writes it, and the tokenizer adds it. A chat request gets only one. To send this text as a raw "
    "prompt, leave it out, or it is doubled."
)


def recommended_sampling(checkpoint: Checkpoint) -> dict[str, float]:
    config = checkpoint.generation_config
    settings: dict[str, float] = {"do_sample": False} if config.get("do_sample") is False else {}
    for name, gguf_name in _SAMPLING.items():
        value = as_real(config.get(name, checkpoint.values.get(f"general.sampling.{gguf_name}")))
        if value is not None:  # GGUF's 32 bits turn 0.6 into 0.60000002.
            settings[name] = int(value) if value.is_integer() else round(value, 6)
    return settings
