"""The Jinja environments. Each escapes every value that it prints, so no template can forget to."""

import contextlib
import os
import re
import stat
import zlib
from collections.abc import Callable
from importlib import import_module
from typing import Any, Literal

import jinja2
from jinja2.bccache import Bucket
from markupsafe import Markup

from tensordoc.errors import TensordocError
from tensordoc.render import escaping, filters
from tensordoc.render.rendered import REVISION, Markdown, PagerMarkdown, RenderedEnvironment, TerminalText
from tensordoc.version import VERSION

Language = Literal["markdown", "html", "text"]
_OUR_TEMPLATES = import_module("tensordoc.templates").__path__[0]
_INCLUDE = r"(?m)^// include (\S+\.js)$"


class _TemplateCache(jinja2.FileSystemBytecodeCache):
    """Any failure is a miss. Entries are compressed for zlib's checksum: damaged bytecode can crash Python."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError, zlib.error), open(self._path(bucket), "rb") as file:
            bucket.bytecode_from_string(zlib.decompress(file.read()))

    def dump_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError), open(self._path(bucket), "wb") as file:
            file.write(zlib.compress(bucket.bytecode_to_string()))

    def _path(self, bucket: Bucket) -> str:
        return os.path.join(self.directory, self.pattern % bucket.key)


class _Loader(jinja2.FileSystemLoader):
    def get_source(self, environment: jinja2.Environment, template: str) -> tuple[str, str, Callable[[], bool]]:
        try:
            return super().get_source(environment, template)
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            path = os.path.join(self.searchpath[0], template)
            raise TensordocError(f"{path}:{line}: the template is not UTF-8. Save it as UTF-8.") from error


def _visible_html(value: Any) -> Any:
    """Autoescape does the rest."""
    return escaping.block(value) if type(value) is str else value


def _asset(loader: _Loader, environment: jinja2.Environment, name: str) -> Markup:
    """Returns a style sheet or a script, unescaped.

    A page has one script, so `// include FILE.js` brings in its parts.
    """
    source = loader.get_source(environment, name)[0]
    return Markup(re.sub(_INCLUDE, lambda line: loader.get_source(environment, line[1])[0], source))


def _environment(language: Language, anchors: bool, loader: _Loader) -> jinja2.Environment:
    settings: dict[str, Any] = {
        "loader": loader,
        "undefined": jinja2.StrictUndefined,
        "trim_blocks": True,
        "lstrip_blocks": True,
        "keep_trailing_newline": True,
        "auto_reload": False,
        "bytecode_cache": bytecode_cache(language if anchors else f"{language}-plain"),
    }
    environment: jinja2.Environment
    if language == "html":
        environment = jinja2.Environment(autoescape=True, finalize=_visible_html, **settings)
    elif language == "text":
        environment = RenderedEnvironment(TerminalText, **settings)
    else:
        environment = RenderedEnvironment(Markdown if anchors else PagerMarkdown, **settings)
    environment.filters.update(filters.COMMON | filters.BY_LANGUAGE[language])
    environment.globals["asset"] = lambda asset: _asset(loader, environment, asset)
    return environment


def compile_ahead(language: Language, folders: tuple[str, ...]) -> None:
    """Fills the cache with our templates in these folders."""
    environment = _environment(language, anchors=True, loader=_Loader([_OUR_TEMPLATES], encoding="utf-8-sig"))
    for name in environment.list_templates(extensions=("html", "svg", "md")):
        if name.startswith(folders):
            environment.get_template(name)


def render(
    language: Language,
    name: str,
    variables: dict[str, Any],
    templates: str | os.PathLike[str] | None = None,
) -> str:
    folders = [_OUR_TEMPLATES]
    if templates is not None:
        if not os.path.isdir(templates):
            raise TensordocError(f"{os.fspath(templates)}: no such folder of templates. Check the path.")
        folders.insert(0, os.fspath(templates))
    environment = _environment(language, variables["anchors"], _Loader(folders, encoding="utf-8-sig"))
    environment.globals["in_notebook"] = name.startswith("notebook/")  # Imported macros see only globals.
    try:
        return str(environment.get_template(name).render(variables))
    except TensordocError:
        raise
    except Exception as error:
        if templates is None:
            raise
        cause = error.message if isinstance(error, jinja2.TemplateError) else f"{type(error).__name__}: {error}"
        if isinstance(error, jinja2.TemplateNotFound):
            cause = f"there is no template {error.name}"
        place = _place_of(error, folders)
        raise TensordocError(
            f"{place}: {str(cause).rstrip('.')}. Correct the templates in {folders[0]}."
        ) from error


def _place_of(error: Exception, folders: list[str]) -> str:
    """Returns the file and line of a mistake, in the user's templates if any took part."""
    import traceback

    if isinstance(error, jinja2.TemplateSyntaxError):
        return f"{error.filename}:{error.lineno}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.endswith(".py")]
    for root in (os.path.join(os.path.abspath(folder), "") for folder in folders):
        if inside := [frame for frame in frames if os.path.abspath(frame.filename).startswith(root)]:
            return f"{inside[-1].filename}:{inside[-1].lineno}"
    return folders[0]


def bytecode_cache(language: str) -> jinja2.BytecodeCache | None:
    """Compiled templates are kept in the user's cache folder, provided that nobody else can write there."""
    home = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    folder = os.path.join(home, "tensordoc")
    if not os.path.isabs(folder):
        return None
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        status = os.stat(folder)
    except OSError:
        return None
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)):
        return None
    return _TemplateCache(folder, f"{VERSION}-{REVISION}-{jinja2.__version__}-{language}-%s")
