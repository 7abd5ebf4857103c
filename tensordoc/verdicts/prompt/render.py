"""What a model's chat template makes of a sample conversation."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.metadata import paths, secrets
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.analysis.metadata.tokenizer import vocabulary_of
from tensordoc.errors import TensordocError
from tensordoc.model import Finding
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.prompt import faults
from tensordoc.verdicts.prompt.chat import Chat, Stop, recommended_sampling
from tensordoc.verdicts.prompt.features import features_of, vary_sample
from tensordoc.verdicts.prompt.process import MOMENT, Attempt, SandboxRun, run_template
from tensordoc.verdicts.prompt.sample import FORMS, QUESTION, SYSTEM, Form, holds
from tensordoc.verdicts.prompt.stops import stop_tokens
from tensordoc.verdicts.prompt.tokens import USUAL_TOKENS, token_variables

_LONGEST_ERROR = 200
_ADDRESS = r" at 0x[0-9A-Fa-f]+(?=>)"  # Python prints one with a function or a generator, and it varies.


class Prompt(NamedTuple):
    text: str | None  # None where there is no template, or it failed
    notes: list[Finding]
    warnings: list[Finding]
    chat: Chat


def render_prompt(checkpoint: Checkpoint, *, redact: bool = True) -> Prompt:
    vocabulary = vocabulary_of(checkpoint)
    stops = stop_tokens(checkpoint, vocabulary)
    shown = [Stop(token_id, _redacted(text) if text and redact else text) for token_id, text in stops.items()]
    chat = Chat(template=None, stop_tokens=shown, sampling=recommended_sampling(checkpoint))
    if not checkpoint.chat_templates:
        absence = Finding("prompt_no_template", "No chat template was found, so there is no prompt format.")
        return _prompt(None, [absence], chat)
    place, template = next(iter(checkpoint.chat_templates.items()))
    tokens = token_variables(checkpoint)
    if redact:  # A template could disguise a secret that it was given, or put one together from pieces.
        place, template = redact_value("", place), redact_value("chat_template", template)
        tokens = {name: redact_value(name, text) for name, text in tokens.items()}
    fixed = {**tokens, "tools": None, "documents": None, "add_generation_prompt": True}
    try:
        run = run_template(template, [{**fixed, "messages": form.messages()} for form in FORMS])
        # Masking a secret can take a closing quote with it, which is no fault of the file's.
        if run.attempts[0].is_syntax_error and template in checkpoint.chat_templates.values():
            return _prompt(None, [_syntax_error(run.attempts[0], redact)], chat)
        form, text = _best(run, redact)
    except TensordocError as error:
        return _prompt(None, [Finding("prompt_failed", f"The chat template was not rendered: {error}")], chat)

    text = re.sub(_ADDRESS, "", text)
    text = _redacted(text) if redact else text
    varied = vary_sample(template, fixed, form)
    sample = faults.Sample(text, finished=varied.get("finished", ""), start_token=tokens.get("bos_token", ""))
    caveats = [*_caveats_on_sample(run, form, text), *_caveats_on_model(checkpoint, place, template, tokens)]
    findings = [
        *faults.marker_faults(checkpoint, vocabulary, text),
        *faults.doubled_start(checkpoint, sample),
        *faults.endless_turn(checkpoint, vocabulary, stops, sample),
        *(Finding("prompt_caveat", caveat) for caveat in caveats),
    ]
    has_tool_template = any(name.endswith(".tool_use") for name in checkpoint.chat_templates)
    writes_start = bool(sample.start_token) and text.startswith(sample.start_token)
    chat = chat._replace(
        template=features_of(template, text, varied, has_tool_template),
        repeats_start_token=writes_start and vocabulary.adds_start,
    )
    return _prompt(text, findings, chat)


def _prompt(text: str | None, findings: list[Finding], chat: Chat) -> Prompt:
    """The code of a note begins with prompt_, and that of a warning does not."""
    notes = [finding for finding in findings if finding.code.startswith("prompt_")]
    return Prompt(text, notes, warnings=[finding for finding in findings if finding not in notes], chat=chat)


def _syntax_error(attempt: Attempt, redact: bool) -> Finding:
    return Finding(
        "template_syntax",
        f'The chat template does not parse: "{_error(attempt, redact)}". So chat fails, and llama-server does '
        "not start. Correct it, or replace it with the original model's.",
    )


def _redacted(text: str) -> str:
    """Redacts by the rules for a chat template, which leave marks such as [/INST] alone."""
    return str(paths.cut_certain("", secrets.mask_certain("", text)))


def _best(run: SandboxRun, redact: bool) -> tuple[Form, str]:
    """Returns the first form whose question comes through, or else the first that gives any text."""
    outcomes = zip(FORMS, run.attempts, strict=True)
    rendered = [(form, attempt.text) for form, attempt in outcomes if attempt.text is not None]
    if not rendered:
        # The second has no system message, so its error is not just the refusal of one.
        raise TensordocError(f'it stopped with the error "{_error(run.attempts[1], redact)}".')
    return next(((form, text) for form, text in rendered if holds(text, QUESTION)), rendered[0])


def _error(attempt: Attempt, redact: bool) -> str:
    message = re.sub(_ADDRESS, "", attempt.error)
    shown = redact_value("", message) if redact else message
    return wording.shorten(" ".join(shown.split()), _LONGEST_ERROR)


def _caveats_on_sample(run: SandboxRun, form: Form, text: str) -> Iterator[str]:
    if not form.with_system:
        yield "The chat template refuses a system message, so the sample has none."
    elif not holds(text, SYSTEM):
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
