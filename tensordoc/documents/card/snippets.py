"""What the snippets of Python have in common."""

import json

PLACEHOLDER = "BASE_MODEL"


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def introduction(library: str, base: str = "") -> str:
    if base:
        return f"With {library}:"
    return f"With {library}, where `{PLACEHOLDER}` is the model that it was trained on:"
