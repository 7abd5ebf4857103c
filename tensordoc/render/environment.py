"""The Jinja environments. Each escapes every value that it prints, so no template can forget to."""

import os
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from typing import Any, Literal

import jinja2
from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from markupsafe import Markup

from tensordoc.errors import TensordocError
from tensordoc.render import escaping, filters
from tensordoc.render.cache import bytecode_cache

Language = Literal["markdown", "html", "text"]
_OUR_TEMPLATES = import_module("tensordoc.templates").__path__[0]


def _escaper(escape: Callable[[str], str]) -> Callable[[Any], Any]:
    escaped = lru_cache(maxsize=256)(escape)  # Types, shapes and figures repeat in every block.

    def finalize(value: Any) -> Any:
        return value if type(value) is int or isinstance(value, Markup) else escaped(str(value))

    return finalize


def _visible_html(value: Any) -> Any:
    """Autoescape does the rest."""
    return escaping.block(value) if type(value) is str else value


_FINALIZERS = {
    "markdown": _escaper(escaping.markdown),
    "pager": _escaper(escaping.markdown_for_pagers),
    "text": _escaper(escaping.one_line),
    "html": _visible_html,
}


class _WithoutHtmlEscaping(CodeGenerator):
    """Outside HTML, autoescape serves only to mark what is already escaped, and `finalize` does the work."""

    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        super().visit_Template(node, frame)
        self.writeline("escape = str")


class _Loader(jinja2.FileSystemLoader):
    def get_source(self, environment: jinja2.Environment, template: str) -> tuple[str, str, Callable[[], bool]]:
        try:
            return super().get_source(environment, template)
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            path = os.path.join(self.searchpath[0], template)
            raise TensordocError(f"{path}:{line}: the template is not UTF-8. Save it as UTF-8.") from error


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
    dialect = "pager" if language == "markdown" and not variables["anchors"] else language
    loader = _Loader(folders, encoding="utf-8-sig")
    environment = jinja2.Environment(
        loader=loader,
        autoescape=True,
        finalize=_FINALIZERS[dialect],
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        bytecode_cache=bytecode_cache(dialect),
    )
    if language != "html":
        environment.code_generator_class = _WithoutHtmlEscaping
    own = {"markdown": filters.MARKDOWN, "html": filters.HTML, "text": filters.TEXT}[language]
    environment.filters.update(filters.COMMON | own)
    environment.globals["asset"] = lambda asset: Markup(loader.get_source(environment, asset)[0])
    try:
        return environment.get_template(name).render(variables)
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
    """The file and line of a mistake, in the user's templates if any took part."""
    import traceback

    if isinstance(error, jinja2.TemplateSyntaxError):
        return f"{error.filename}:{error.lineno}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.endswith(".py")]
    for root in (os.path.join(os.path.abspath(folder), "") for folder in folders):
        if inside := [frame for frame in frames if os.path.abspath(frame.filename).startswith(root)]:
            return f"{inside[-1].filename}:{inside[-1].lineno}"
    return folders[0]
