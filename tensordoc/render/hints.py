"""A message names an option by its flag. In a notebook, the reader needs what Python calls it."""

import re

SWITCHES = ("stats", "offsets", "prompt_format", "values", "verify", "hash")
WITH_VALUES = (
    "detail",
    "group_by",
    "match",
    "context",
    "cache_type",
    "budget",
    "title",
    "base",
    "imatrix",
    "adapter",
)
_SPELLED_OTHERWISE = {
    "--no-redact": "redact=False",
    "--json": "to_dict()",
    "--html": "to_html()",
    "--markdown": "to_markdown()",
    "--svg": "to_svg()",
}
_CHOICES = ("summary", "folded", "full")
# What stands between backticks is a name from a file or a whole command, and is passed over.
_FLAG = rf"`[^`]+`|(?<![^\s(])(--[a-z-]+)(?: ([A-Z]{{3,}}|{'|'.join(_CHOICES)}))?(?=[.,;:)]*(?:\s|$))"


def _in_python(found: re.Match[str]) -> str:
    flag, value = found[1] or "", found[2]
    keyword = flag.removeprefix("--").replace("-", "_")
    if keyword in WITH_VALUES:
        return f'`{keyword}="{value}"`' if value in _CHOICES else f"`{keyword}={value or '...'}`"
    spelling = f"{keyword}=True" if keyword in SWITCHES else _SPELLED_OTHERWISE.get(flag)
    return found[0].replace(flag, f"`{spelling}`") if spelling else found[0]


def for_python(message: str) -> str:
    """Turns "Add --values" into "Add `values=True`". Other programs' flags stay as they are."""
    return re.sub(_FLAG, _in_python, message)
