"""Jinja's autoescape knows only HTML. This does the same job for Markdown and for a terminal.

What a template has already printed is `Rendered`, and any other value is escaped as it is printed. Whatever mixes
the two, such as `~` and `join`, escapes the plain pieces first.
"""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.filters import make_attrgetter
from jinja2.visitor import NodeTransformer
from markupsafe import Markup

from tensordoc.render import escaping

REVISION = 3  # of how templates are compiled. Raise it with any change to that, so that the cache is not used.


class Rendered(Markup):
    """Markup's own operators, `+`, `%` and the rest, escape through the `escape` of a subclass."""

    @staticmethod
    def escape_text(text: str) -> str:
        raise NotImplementedError

    @classmethod
    def escape(cls, value: Any, /) -> Any:
        if isinstance(value, Markup):
            return cls(value)
        text = str(value)
        inner = text.strip(" ")  # The spaces around a piece are what keep it apart from its neighbours.
        return cls(text.replace(inner, cls.escape_text(inner), 1))


class Markdown(Rendered):
    escape_text = staticmethod(escaping.markdown)


class PagerMarkdown(Rendered):
    escape_text = staticmethod(escaping.markdown_for_pagers)


class TerminalText(Rendered):
    escape_text = staticmethod(escaping.one_line)


class _Quoted(str):
    """This marks a string that the template's author wrote. Beside rendered text it is markup too."""


class _MixWithEscaping(NodeTransformer):
    """Turns `a ~ b` into `[a, b]|join`, and marks the author's own strings in both.

    Jinja trusts the result of a filter block, and the prefix of `indent`, so their arguments are escaped.
    """

    def __init__(self, template: nodes.Template) -> None:
        stored = Counter(name.name for name in template.find_all(nodes.Name) if name.ctx != "load")
        self._constants = {
            each.target.name
            for each in template.find_all(nodes.Assign)
            if isinstance(each.node, nodes.Const) and isinstance(each.target, nodes.Name)
            if stored[each.target.name] == 1
        }

    def visit_Concat(self, node: nodes.Concat) -> nodes.Filter:
        pieces = [self._marked(self.visit(piece)) for piece in node.nodes]
        return self._filtered(nodes.List(pieces, lineno=node.lineno), "join")

    def visit_Filter(self, node: nodes.Filter) -> nodes.Node:
        if node.name == "join":
            node.args = list(map(self._marked, node.args))
        self.generic_visit(node)
        if node.name == "indent":
            self._escape_arguments(node)
        return node

    def visit_FilterBlock(self, node: nodes.FilterBlock) -> nodes.Node:
        self.generic_visit(node)
        step: nodes.Expr | None = node.filter
        while isinstance(step, nodes.Filter):
            self._escape_arguments(step)
            step = step.node
        return node

    def _escape_arguments(self, node: nodes.Filter) -> None:
        unprinted = 1 if node.name == "replace" else 0  # what it looks for
        node.args[unprinted:] = map(self._escaped, node.args[unprinted:])
        for keyword in node.kwargs:
            keyword.value = self._escaped(keyword.value)

    def _escaped(self, node: nodes.Expr) -> nodes.Expr:
        """An expression is the author's, and is not escaped, if its only variables are the template's own
        constants.
        """
        if isinstance(node, nodes.Filter) and node.name == "join" and isinstance(node.node, nodes.List):
            node.node.items = list(map(self._escaped, node.node.items))
            return node
        names = [node] if isinstance(node, nodes.Name) else node.find_all(nodes.Name)
        is_authors = all(name.name in self._constants for name in names)
        return node if is_authors else self._filtered(node, "escape_if_text")

    def _marked(self, node: Any) -> Any:
        is_string = isinstance(node, nodes.Const) and isinstance(node.value, str)
        return self._filtered(node, "quoted") if is_string else node

    def _filtered(self, node: nodes.Expr, name: str) -> nodes.Filter:
        return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


class RenderedEnvironment(jinja2.Environment):
    def __init__(self, rendered: type[Rendered], **settings: Any) -> None:
        super().__init__(finalize=self._print, optimized=False, **settings)
        self.rendered = rendered
        self.filters.update(
            safe=rendered,
            e=rendered.escape,
            escape=rendered.escape,
            escape_if_text=self._escape_if_text,
            forceescape=self._force_escape,
            join=self._join,
            quoted=_Quoted,
            tojson=json.dumps,
        )

    def concat(self, pieces: Iterable[str]) -> Rendered:
        """Jinja calls this with the output of a macro or a block."""
        return self.rendered("".join(pieces))

    def compile(self, source: Any, name: Any = None, filename: Any = None, *more: Any, **keywords: Any) -> Any:
        tree = self.parse(source, name, filename)
        tree = _MixWithEscaping(tree).visit(tree)
        return super().compile(tree.set_environment(self), name, filename, *more, **keywords)

    def _print(self, value: Any) -> Any:
        return value if type(value) is int or isinstance(value, Markup) else self.rendered.escape_text(str(value))

    def _escape_if_text(self, value: Any) -> Any:
        return self.rendered.escape(value) if isinstance(value, str) else value

    def _force_escape(self, value: Any) -> Any:
        return self.rendered.escape(str(value))

    def _join(self, value: Iterable[Any], d: Any = "", attribute: str | int | None = None) -> str:
        """The arguments are those of Jinja's own join filter."""
        items = list(value if attribute is None else map(make_attrgetter(self, attribute), value))
        if not any(isinstance(item, Markup) for item in (d, *items)):
            return str(d).join(map(str, items))
        separator, *pieces = (
            item if isinstance(item, _Quoted) else self.rendered.escape(item) for item in (d, *items)
        )
        return self.rendered(str(separator).join(pieces))
