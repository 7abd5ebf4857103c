"""Which of a pickle's imports are known to be able to run commands or code."""

from collections.abc import Iterable

from tensordoc import wording
from tensordoc.model import Finding, Import

# Anything inside these counts.
_CAN_RUN_CODE = """
    os posix nt sys subprocess _posixsubprocess commands popen2 pty shutil signal multiprocessing asyncio
    socket _socket ssl http httplib urllib urllib2 urllib3 requests aiohttp httpx ftplib smtplib
    importlib _frozen_importlib _frozen_importlib_external imp pkgutil zipimport runpy code codeop marshal
    ctypes _ctypes cffi pickle _pickle cPickle shelve pdb bdb profile cProfile timeit trace doctest pydoc idlelib
    telnetlib webbrowser lib2to3 pip ensurepip venv setuptools distutils threading _thread atexit
    builtins.eval builtins.exec builtins.execfile builtins.compile builtins.open builtins.file builtins.apply
    builtins.breakpoint builtins.input builtins.globals builtins.locals builtins.vars io.open _io.open io.FileIO
    _io.FileIO codecs.open types.CodeType types.FunctionType platform.popen logging.config
    operator.attrgetter operator.methodcaller _operator.attrgetter _operator.methodcaller
    dill.loads dill._dill.loads dill._dill._create_function dill._dill._create_code dill._dill._import_module
    cloudpickle.cloudpickle._make_function cloudpickle.cloudpickle._builtin_type cloudpickle.cloudpickle.subimport
    joblib.load pandas.read_pickle yaml.load yaml.unsafe_load numpy.load numpy.f2py numpy.distutils numpy.testing
    torch.load torch.serialization.load torch.storage._load_from_bytes torch.hub torch.jit.load
    torch.utils.cpp_extension torch.utils.collect_env torch.utils.bottleneck torch._inductor.codecache
    torch.fx.graph_module.reduce_graph_module
"""
_KNOWN = set(_CAN_RUN_CODE.split())
# A name can reach these through any module that has them.
_STEPPING_STONES = {"os", "sys", "subprocess", "builtins", "importlib", "pickle"}
_STEPPING_STONES |= {"__import__", "__builtins__", "__globals__", "__subclasses__", "__getattribute__", "__code__"}


def judge(names: Iterable[str]) -> tuple[Import, ...]:
    return tuple(Import(name=name, can_run_code=_can_run_code(name)) for name in sorted(names))


def _can_run_code(name: str) -> bool:
    parts = name.split(".")
    openings = (".".join(parts[:length]) for length in range(1, 5))
    return not (_KNOWN.isdisjoint(openings) and _STEPPING_STONES.isdisjoint(parts[1:]))


def import_warnings(imports: Iterable[Import]) -> list[Finding]:
    names = [each.name for each in imports if each.can_run_code]
    if not names:
        return []
    message = (
        f"Loading this file would import {wording.some(names, 5)}, which can run commands or code. Do not load it "
        "unless you trust its source. tensordoc ran none of it, and this is no security scan."
    )
    return [Finding("unsafe_import", message)]
