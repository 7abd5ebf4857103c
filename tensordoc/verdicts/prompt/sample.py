"""The sample conversation, and the ways in which a template may want it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

SYSTEM, GREETING = "You are a helpful assistant.", "Hello!"
ANSWER, QUESTION = "Hello. How can I help?", "What is a tensor?"
CONVERSATION = (("system", SYSTEM), ("user", GREETING), ("assistant", ANSWER), ("user", QUESTION))


class Form(NamedTuple):
    """A form is one way to hand the conversation to a template."""

    with_system: bool
    in_parts: bool  # Templates of multimodal models may take only lists of typed parts.

    def messages(self, conversation: Sequence[tuple[str, str]] = CONVERSATION) -> list[dict[str, Any]]:
        return [
            {"role": role, "content": [{"type": "text", "text": text}] if self.in_parts else text}
            for role, text in conversation
            if self.with_system or role != "system"
        ]


# The forms are in order of preference.
FORMS = [Form(with_system=system, in_parts=parts) for parts in (False, True) for system in (True, False)]


def holds(text: str, message: str) -> bool:
    return message.lower() in text.lower()
