"""What a template supports, told by what it makes of variations on the sample."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tensordoc import wording
from tensordoc.errors import TensordocError
from tensordoc.verdicts.prompt.process import run_template
from tensordoc.verdicts.prompt.sample import GREETING, SYSTEM, Form, holds

_TOOL_NAME, _THOUGHT = "measure_tensor", "A greeting calls for a greeting."
_CALL_ID = "call00001"  # Mistral's templates insist on nine characters.
_PARAMETERS = {
    "type": "object",
    "properties": {"name": {"type": "string", "description": "Its name."}},
    "required": ["name"],
}
_TOOL = {"name": _TOOL_NAME, "description": "Gives a tensor's size.", "parameters": _PARAMETERS}
_CALL = {"id": _CALL_ID, "type": "function", "function": {"name": _TOOL_NAME, "arguments": {"name": "output"}}}
_THINKING_ON = {"enable_thinking": True, "thinking": True, "reasoning_effort": "high", "thinking_budget": 512}
_THINKING_OFF = {"enable_thinking": False, "thinking": False, "reasoning_effort": "low", "thinking_budget": 0}
_THINKING_MARKS = ("<think>", "</think>", "[THINK]")
_BRACKETED = r"<[^<>\s]*>|\[[^\[\]\s]*\]"
# This matches three words in a row, or six Chinese characters. A role's name and a start token are less.
_PROSE = r"\w\W? \w+\W? \w|[\u4e00-\u9fff]{6}"


class Features(NamedTuple):
    """A feature is None where the template does not tell."""

    tools: bool | None
    thinking: bool | None
    system_message: bool
    own_system_prompt: bool | None  # where it is given none

    def __str__(self) -> str:
        answers = {"tools": self.tools, "thinking": self.thinking, "a system message": self.system_message}
        sentences = [
            f"{opening} {wording.some(names).replace(' and ', f' {joint} ')}."
            for opening, joint, wanted in _OPENINGS
            if (names := [name for name, answer in answers.items() if answer is wanted])
        ]
        return " ".join(filter(None, [*sentences, _OWN_PROMPT[self.own_system_prompt]]))


_OPENINGS = (("Supports", "and", True), ("Does not support", "or", False), ("May or may not support", "or", None))
_OWN_PROMPT = {True: "Adds a system prompt of its own.", False: "Adds no system prompt of its own.", None: ""}


def vary_sample(template: str, variables: Mapping[str, Any], form: Form) -> dict[str, str]:
    """Returns the text of each variation that the template accepts."""
    *opening, answer, _ = form.messages()
    result = {"role": "tool", "tool_call_id": _CALL_ID, "name": _TOOL_NAME, "content": "576"}
    thoughts = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), _THOUGHT)
    variations: dict[str, dict[str, Any]] = {
        "no_system": {"messages": form._replace(with_system=False).messages()},
        "finished": {"messages": [*opening, answer], "add_generation_prompt": False},
        "thought": {"messages": [*opening, answer | thoughts], "add_generation_prompt": False},
        "thinking_on": _THINKING_ON,
        "thinking_off": _THINKING_OFF,
        "tools": {"tools": [{"type": "function", "function": _TOOL}]},
        "call": {"messages": [*opening, {"role": "assistant", "content": "", "tool_calls": [_CALL]}, result]},
    }
    try:
        run = run_template(
            template, [{**variables, "messages": form.messages(), **each} for each in variations.values()]
        )
    except TensordocError:
        return {}
    outcomes = zip(variations, run.attempts, strict=True)
    return {name: attempt.text for name, attempt in outcomes if attempt.text is not None}


def features_of(template: str, text: str, varied: Mapping[str, str], has_tool_template: bool) -> Features:
    return Features(
        tools=has_tool_template or _takes_tools(template, varied),
        thinking=any(mark in template for mark in _THINKING_MARKS) or _thinks(varied),
        system_message=holds(text, SYSTEM),
        own_system_prompt=_adds_prompt(varied.get("no_system", "")),
    )


def _takes_tools(template: str, varied: Mapping[str, str]) -> bool | None:
    """DeepSeek's templates write calls, and leave it to the caller to list the tools."""
    if any(_TOOL_NAME in varied.get(name, "") for name in ("tools", "call")):
        return True
    # Some take them in a way of their own: Phi-4-mini looks for them in the system message.
    return None if re.search(r"tools|tool_calls|functions", template) else False


def _thinks(varied: Mapping[str, str]) -> bool | None:
    if _THOUGHT in varied.get("thought", ""):
        return True
    if "thinking_on" not in varied or "thinking_off" not in varied:
        return None
    return varied["thinking_on"] != varied["thinking_off"]


def _adds_prompt(text: str) -> bool | None:
    before, greeting, _ = text.partition(GREETING)
    return bool(re.search(_PROSE, re.sub(_BRACKETED, "\n", before))) if greeting else None
