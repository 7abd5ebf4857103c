"""What a model's chat template makes of a sample conversation."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tensordoc import wording
from tensordoc.checkpoint import Checkpoint
from tensordoc.errors import TensordocError
from tensordoc.metadata import paths, secrets
from tensordoc.metadata.redaction import redact_value
from tensordoc.model import Finding
from tensordoc.prompt.process import MOMENT, Attempt, Run, run_template
from tensordoc.prompt.tokens import USUAL_TOKENS, token_variables

_SYSTEM, _QUESTION = "You are a helpful assistant.", "What is a tensor?"
CONVERSATION = (
    ("system", _SYSTEM),
    ("user", "Hello!"),
    ("assistant", "Hello. How can I help?"),
    ("user", _QUESTION),
)
_LONGEST_ERROR = 200
_ADDRESS = r" at 0x[0-9A-Fa-f]+(?=>)"  # Python prints one with a function or a generator, and it varies.


class Prompt(NamedTuple):
    text: str | None  # None where there is no template, or it failed
    notes: list[Finding]


class _Form(NamedTuple):
    """One way to hand the conversation over."""

    with_system: bool
    in_parts: bool  # Templates of multimodal models may take only lists of typed parts.

    def messages(self) -> list[dict[str, Any]]:
        return [
            {"role": role, "content": [{"type": "text", "text": text}] if self.in_parts else text}
            for role, text in CONVERSATION
            if self.with_system or role != "system"
        ]


# In order of preference.
_FORMS = [_Form(with_system=system, in_parts=parts) for parts in (False, True) for system in (True, False)]


def render_prompt(checkpoint: Checkpoint, *, redact: bool = True) -> Prompt:
    if not checkpoint.chat_templates:
        return _without_text("prompt_no_template", "No chat template was found, so there is no prompt format.")
    place, template = next(iter(checkpoint.chat_templates.items()))
    tokens = token_variables(checkpoint)
    if redact:  # A template could disguise a secret that it was given, or put one together from pieces.
        place, template = redact_value("", place), redact_value("chat_template", template)
        tokens = {name: redact_value(name, text) for name, text in tokens.items()}
    fixed = {**tokens, "tools": None, "documents": None, "add_generation_prompt": True}
    try:
        run = run_template(template, [{**fixed, "messages": form.messages()} for form in _FORMS])
        form, text = _best(run, redact)
    except TensordocError as error:
        return _without_text("prompt_failed", f"The chat template was not rendered: {error}")

    text = re.sub(_ADDRESS, "", text)
    caveats = [*_caveats_on_sample(run, form, text), *_caveats_on_model(checkpoint, place, template, tokens)]
    return Prompt(
        text=_redacted(text) if redact else text,
        notes=[Finding("prompt_caveat", caveat) for caveat in caveats],
    )


def _without_text(code: str, message: str) -> Prompt:
    return Prompt(text=None, notes=[Finding(code, message)])


def _redacted(text: str) -> str:
    """By the rules for a chat template, which leave marks such as [/INST] alone."""
    return str(paths.cut_certain("", secrets.mask_certain("", text)))


def _holds(text: str, message: str) -> bool:
    return message.lower() in text.lower()


def _best(run: Run, redact: bool) -> tuple[_Form, str]:
    """The first form whose question comes through, or else the first that gives any text."""
    outcomes = zip(_FORMS, run.attempts, strict=True)
    rendered = [(form, attempt.text) for form, attempt in outcomes if attempt.text is not None]
    if not rendered:
        # The second has no system message, so its error is not just the refusal of one.
        raise TensordocError(f'it stopped with the error "{_error(run.attempts[1], redact)}".')
    return next(((form, text) for form, text in rendered if _holds(text, _QUESTION)), rendered[0])


def _error(attempt: Attempt, redact: bool) -> str:
    message = re.sub(_ADDRESS, "", attempt.error)
    shown = redact_value("", message) if redact else message
    return wording.shorten(" ".join(shown.split()), _LONGEST_ERROR)


def _caveats_on_sample(run: Run, form: _Form, text: str) -> Iterator[str]:
    if not form.with_system:
        yield "The chat template refuses a system message, so the sample has none."
    elif not _holds(text, _SYSTEM):
        yield "The chat template leaves out the system message that it was given."
    if form.in_parts:
        yield "The chat template takes each message as a list of parts, as a multimodal processor gives it."
    if run.read_clock:
        yield f"The chat template asks for today's date, and was given {MOMENT:%Y-%m-%d}."


def _caveats_on_model(
    checkpoint: Checkpoint, place: str, template: str, tokens: Mapping[str, str]
) -> Iterator[str]:
    _, is_named, name = place.partition("chat_template.")
    if is_named and name not in ("jinja", "default"):
        yield f"The model has no default chat template, so the one named {wording.shorten(name, 40)} was used."
    # A token that the config sets to null is known not to exist.
    known = {*tokens, *checkpoint.tokenizer_config}
    if unknown := [token for token in USUAL_TOKENS if token not in known and re.search(rf"\b{token}\b", template)]:
        yield (
            f"The chat template uses {wording.some(unknown)}, which the model's files do not give, "
            "so the prompt may lack a token that its tokenizer would supply."
        )
