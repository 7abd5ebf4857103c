"""Recognising access tokens, keys and passwords, by the name that they stand under or by their shape."""

import re
from typing import Any

MASK = "[redacted]"
UNDER_A_SECRET = "secret."  # how the key of anything inside a secret begins, however deep it lies
# \n, \x0a, \u000a, \012 and %0A spelled out, and a terminal's colours: a new word can start right after them.
AFTER_AN_ESCAPE = (
    r"(?<=\\[abfnrtv0])|(?<=\\x[0-9A-Fa-f]{2})|(?<=\\u[0-9A-Fa-f]{4})|(?<=\\[0-7]{3})"
    r"|(?<=%[0-9A-Fa-f]{2})|(?<=[\[;]\dm)|(?<=[\[;]\d\dm)"
)

_SERVICE = r"(?:hugging_?face|github|wandb|civitai|openai|anthropic|comet|neptune)"
# A bare "token" is as often a trigger word or a special token, so it needs a service's name or a secret's length.
# A dot or a slash joins a key to its parent, so that {"wandb": {"key": ...}} is read as wandb_key is.
_NAME = (
    rf"(?:api key|(?:api|access|private|secret|{_SERVICE})[_./-]?key|pass(?:word|wd|phrase)|secret|credential"
    rf"|authorization|(?:hf|hub|gh|access|auth|api|bearer|refresh|{_SERVICE})[_./-]?token"
    rf"|(?:key|token)s?[./](?:hf|{_SERVICE}))s?(?:[_-](?:\d+|read|write|value|old|new))?"
)
_SHAPES = (
    rf"(?=[hsgAwx])(?:(?<![A-Za-z0-9])|{AFTER_AN_ESCAPE}|(?=hf_[A-Za-z0-9]{{34}}\b))"
    r"(?:hf_[A-Za-z0-9]{20,}|sk-(?=[\w-]{0,60}\d)[\w-]{20,}|gh[pousr]_[A-Za-z0-9]{30,}"
    r"|github_pat_\w{20,}|AKIA[A-Z0-9]{16}|wandb_v1_\w{20,}|xox[abp]-[A-Za-z0-9-]{10,})"
)
_NOT_A_PLACEHOLDER = r"(?!(?i:none|null|true|false)\b|\[redacted)"
_QUOTED = rf"""((?i:{_NAME})\\?["']? ?[=:] ?\\?["']){_NOT_A_PLACEHOLDER}[^"'\\\n]+"""
_QUOTED_CODE = rf"""((?i:{_NAME})\\?["']? ?[=:] ?\\?["'])(?=[\w.+/=-]{{0,60}}\d)[\w.+/=-]{{16,}}(?=\\?["'])"""
_BARE = (
    rf"((?i:{_NAME}) ?= ?|[?&](?i:token|sig|[\w-]{{0,20}}signature)="
    rf"|(?im:(?:^|(?<=\\n)) {{0,16}}[\w-]{{0,40}}{_NAME}: (?=\S+$))"
    rf"|(?i:{_NAME}): (?=\S*\d))"
    rf"""{_NOT_A_PLACEHOLDER}(?!["'\\])\S+?(?=,? |[)"']|\s|$)"""
)
_ARGUMENT = rf"((?i:--[\w-]{{0,30}}{_NAME}) (?!-)|(?:--token[ =]|Bearer )(?=\S{{16}})){_NOT_A_PLACEHOLDER}[^\s\"']+"
_WORDS = ("key", "pass", "secret", "token", "credential", "authoriz", "bearer", "sig=", "signature=")
_PREFIXES = ("hf_", "sk-", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_", "akia", "xox", "wandb_")
# Each has a pattern, whose group leads up to the secret and stays, and two sorts of text that every match holds.
# Most metadata lacks them, and is spared compiling and running the pattern.
_Rule = tuple[str, tuple[str, ...], tuple[str, ...]]
_BY_SHAPE = (
    (rf"(){_SHAPES}", _PREFIXES, ("",)),
    (r"""(://)[^/\s:?#"<]{0,200}:[^/\s"<]{1,2000}(?=@)""", ("@",), ("://",)),  # a user's name and password
)
_CERTAIN = (*_BY_SHAPE, (_QUOTED_CODE, _WORDS, ("=", ":")))
_IN_TEXT = (
    *_BY_SHAPE,
    (_QUOTED, _WORDS, ("=", ":")),
    (_BARE, _WORDS, ("=", ":")),
    (_ARGUMENT, _WORDS, ("--", "bearer ")),
)
_REPEAT = r" \((?:duplicate )?\d+\)"  # what a repeated key's name is given
_YAML_LINE = r"(?m)^( *)(?:- )?(?:([\w.-]+):(?: +|(?=\r?$))|(?<=- ))([^\r\n]*)"  # indent, key and value
_LONGEST_PARENT = 60  # characters
_DATA_URI = r"data:[a-z]+/[a-z0-9.+-]+(?:;charset=[\w-]{1,12})?;base64,[A-Za-z0-9+/\r\n]*=*\s*"
_PLACEHOLDERS = {"", "none", "null", "true", "false", MASK}
_LEAST_TOKEN_LENGTH, _SHORTEST_WITH_A_SECRET = 20, 10
_LEAST_NUMERIC_SECRET = 100_000  # Smaller ones are more likely a count of the caption tag "password".


def _holds(text: str, pieces: tuple[str, ...]) -> bool:
    return any(map(text.__contains__, pieces))


def is_data_uri(text: str) -> bool:
    """A data URI embeds a file, such as a thumbnail. Its base64 can look like anything by chance."""
    return text.startswith("data:") and bool(re.fullmatch(_DATA_URI, text))


def names_a_secret(key: str) -> bool:
    """A key names a secret if it or any of its parents does, as in `secrets.db` and `cfg/wandb/key`."""
    key = key.lower()
    return _holds(key, _WORDS) and bool(re.search(rf"{_NAME}(?:$|[./]|__)", re.sub(_REPEAT, "", key)))


def parent_prefix(key: str) -> str:
    """The prefix goes before the name of each of the key's members, so that they are judged with the key."""
    return UNDER_A_SECRET if names_a_secret(key) else f"{key[-_LONGEST_PARENT:]}."


def mask(key: str, value: Any) -> Any:
    """Returns `value` itself if it holds no secret."""
    if type(value) is int:
        return MASK if value >= _LEAST_NUMERIC_SECRET and names_a_secret(key) else value
    if not isinstance(value, str) or value.strip().lower() in _PLACEHOLDERS:
        return value
    is_long_token = len(value) >= _LEAST_TOKEN_LENGTH and re.sub(_REPEAT, "", key).lower().endswith("token")
    if names_a_secret(key) or (is_long_token and re.fullmatch(r"[\w.+/=-]*\d[\w.+/=-]*", value[:200])):
        return MASK
    return _mask_in_yaml(_mask_in_text(value, _IN_TEXT))


def mask_certain(key: str, value: Any) -> Any:
    """Masks only what must be a secret, which suits text in which "password" is just a word."""
    return _mask_in_text(value, _CERTAIN) if isinstance(value, str) else value


def _mask_in_text(text: str, rules: tuple[_Rule, ...]) -> str:
    if len(text) < _SHORTEST_WITH_A_SECRET or is_data_uri(text):
        return text
    masked, lowered = text, text.lower()
    for pattern, words, marks in rules:
        if _holds(lowered, marks) and _holds(lowered, words):
            masked = re.sub(pattern, rf"\1{MASK}", masked)
    return text if masked == text else masked


def _mask_in_yaml(text: str) -> str:
    """Masks the values that are indented under a secret's name, in a config that was stored as text."""
    if not re.search(r":\r?\n", text) or not _holds(text.lower(), _WORDS):
        return text
    parents: list[tuple[int, str]] = []  # the indent and the prefix of each mapping that is open

    def mask_line(line: re.Match[str]) -> str:
        indent, name, value = len(line[1]), line[2] or "", line[3]
        if line[0].startswith("- ", indent):  # A list may stand level with its key.
            indent += 1
        while parents and parents[-1][0] >= indent:
            parents.pop()
        key = parents[-1][1] + name if parents else name
        if not value:
            parents.append((indent, parent_prefix(key)))
        elif parents and names_a_secret(key) and value.strip("\"' ").lower() not in _PLACEHOLDERS:
            return line[0].removesuffix(value) + MASK
        return line[0]

    masked = re.sub(_YAML_LINE, mask_line, text)
    return text if masked == text else masked
