"""Text from a file stays text. Every output's escaping is here."""

import re

# These are control characters, what XML forbids, and the marks that reorder text or break lines unseen.
_INVISIBLE = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff"
_SPELLINGS = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}
_WORDS = r"""[A-Za-z0-9 ,()"%-]*"""
_PLAIN_MARKDOWN = re.compile(rf"""[A-Za-z0-9("]{_WORDS}(?:[._][A-Za-z0-9]{_WORDS})*""")
_MARKDOWN_SYNTAX = (
    r"[\\`*\[\]<>&|~$]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # Inside a word an underscore is no emphasis.
    r"|(?<!\S)#|^[-+](?![\w.])"  # what could open a heading or a list
    r"|:(?=//)|(?<=www)\."  # what GitHub would turn into a link
)
# GitHub makes a mailto: link of an address even if it is escaped, but not if it is in a code span.
_MAIL_ADDRESS = r"(?<![\w.+@-])((?=[\w.+-]*@[\w.+@-]*\.[\w-]{0,63}[A-Za-z])[\w.+@-]+)"
_LIST_NUMBER = r"^([0-9]+)([.)])(?= |$)"


def _spell(match: re.Match[str]) -> str:
    code = ord(match[0])
    return _SPELLINGS.get(match[0]) or (f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}")


def one_line(text: str) -> str:
    """Spells out line breaks and control characters."""
    return text if text.isprintable() else re.sub(rf"[\t\n{_INVISIBLE}]", _spell, text)


def block(text: str) -> str:
    """Spells out control characters, but keeps the lines."""
    if text.replace("\n", "").isprintable():
        return text
    return re.sub(rf"[{_INVISIBLE}]", _spell, text.replace("\r\n", "\n"))


def markdown(text: str) -> str:
    if _PLAIN_MARKDOWN.fullmatch(text) and "www." not in text and not (text[0].isdigit() and ")" in text[:11]):
        return text
    pieces = re.split(_MAIL_ADDRESS, one_line(text).strip(" "))
    pieces[::2] = [re.sub(_MARKDOWN_SYNTAX, r"\\\g<0>", piece) for piece in pieces[::2]]
    escaped = "`".join(pieces)
    return re.sub(_LIST_NUMBER, r"\1\\\2", escaped)


def markdown_for_pagers(text: str) -> str:
    """Older renderers, lowdown among them, take the underscores of Q4_K_M for emphasis. Code spans stop them."""
    escaped = markdown(text)
    if text.count("_") < 2 or "@" in text:
        return escaped
    return re.sub(
        r"(?<![\w\\.{}-])[A-Za-z0-9][A-Za-z0-9.{}-]*(?:_[A-Za-z0-9][A-Za-z0-9.{}-]*)+(?<!\.)", r"`\g<0>`", escaped
    )


def _longest_backtick_run(text: str) -> int:
    return max(map(len, re.findall("`+", text))) if "`" in text else 0


def code_span(text: str, in_table: bool = True) -> str:
    text = one_line(text)
    if not text:
        return '""'
    if in_table:
        text = text.replace("|", "\\|")  # A pipe ends a cell even inside a code span.
    fence = "`" * (_longest_backtick_run(text) + 1)
    # Markdown takes one space off each end, if both have one and there is anything else between.
    padding = " " if text.strip() and (text[0] in "` " or text[-1] in "` ") else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max(_longest_backtick_run(text) + 1, 3)
    opening, body = fence + one_line(language).replace("`", ""), block(text).removesuffix("\n")
    return f"{opening}\n{body}\n{fence}"
