"""Importing Jinja without the standard modules that a cached template never calls, a third of its cost."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

# Each module, and the functions that Jinja takes from it by name.
_POSTPONED = {
    "ast": ("literal_eval",),
    "hashlib": ("sha1",),
    "inspect": ("getattr_static",),
    "random": ("choice", "randrange"),
    "tempfile": (),
    "urllib.parse": ("quote_from_bytes",),
}


class _StandIn(ModuleType):
    """Any real use imports the module, so a table that is out of date costs only time."""

    def __getattr__(self, name: str) -> Any:
        if name == "__path__":  # Every `from` import asks, and none of these is a package.
            raise AttributeError(name)
        if name in _POSTPONED[self.__name__]:
            return lambda *arguments, **keywords: self._real(name)(*arguments, **keywords)
        return self._real(name)

    def _real(self, name: str) -> Any:
        self.withdraw()
        return getattr(import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


@contextmanager
def postponed_imports() -> Iterator[None]:
    """For the command only: in someone else's program, another thread could be handed a stand-in."""
    stand_ins = {name: _StandIn(name) for name in _POSTPONED if name not in sys.modules}
    sys.modules.update(stand_ins)
    try:
        yield
    finally:
        for stand_in in stand_ins.values():
            stand_in.withdraw()
