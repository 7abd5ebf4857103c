"""A diagram says that tensordoc drew it, so that a later run may replace it and no other picture."""

import re

_OPENING = '<svg xmlns="http://www.w3.org/2000/svg" class="diagram"'
_COMMENT = "<!-- Drawn by tensordoc. -->"
_DECLARATION = r"\s*(?:<\?xml.*?\?>)?"  # XML allows no comment before this.


def is_our_diagram(start: str) -> bool:
    return start.lstrip().startswith(_OPENING) or _COMMENT in start


def signed(svg: str) -> str:
    """Our template opens in a way of its own. A picture from the user's template gains a comment."""
    if is_our_diagram(svg):
        return svg
    return re.sub(_DECLARATION, lambda found: found[0] + _COMMENT, svg, count=1)
