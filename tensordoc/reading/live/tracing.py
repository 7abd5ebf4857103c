"""One forward pass of a module, recorded as the operators that torch ran."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from tensordoc import wording
from tensordoc.errors import TensordocError
from tensordoc.model import Port
from tensordoc.reading.computation import Computation, Operator, Stored
from tensordoc.reading.formats.pytorch.storages import element_type
from tensordoc.reading.live.arrays import is_plain, is_torch
from tensordoc.reading.live.calling import arguments_of, named_tensors
from tensordoc.reading.live.state import StateEntry
from tensordoc.reading.live.untouched import Untouched

# torch breaks these up in a different way on each device, so each is recorded whole.
_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")
_WHOLE = (
    *("linear", "matmul", "scaled_dot_product_attention", "interpolate", *_RECURRENT),
    *("batch_norm", "instance_norm", "group_norm", "layer_norm", "rms_norm"),
)
# These settings of torch's operators are kept, under the names that ONNX has for them.
_ATTRIBUTES = {
    "stride": "strides",
    "groups": "group",
    "transposed": "transposed",
    "min_val": "min",
    "max_val": "max",
}
_LEADING = ("input", "query", "key", "value", "other", "weight")  # the order of operands given by keyword


def trace(module: Any, inputs: Any, entries: Sequence[StateEntry]) -> Computation:
    """`entries` give the names that the checkpoint has for the module's tensors."""
    arguments, keywords, given = arguments_of(module, inputs)
    with Untouched(module, given.values()) as untouched:
        recorder = _Recorder(entries, untouched)
        input_ports = tuple(recorder.take_in(name, tensor) for name, tensor in given.items())
        try:
            with recorder.watching(module):
                result = module(*arguments, **keywords)
        except Exception as error:  # It is the caller's own code, which may raise anything.
            message = wording.shorten(" ".join(str(error).split()), 300)
            raise TensordocError(
                f"its forward pass failed on these inputs ({type(error).__name__}: {message}). "
                "Give inputs that it accepts, or leave them out."
            ) from error
        output_ports = tuple(recorder.give_out(name, tensor) for name, tensor in named_tensors("", result).items())
    return Computation(input_ports, output_ports, tuple(recorder.operators), recorder.stored, {}, recorder.shapes)


def _storage(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata) if is_plain(tensor) else id(tensor)


def _type_of(tensor: Any) -> str:
    return element_type(str(tensor.dtype)).name


def _port(name: str, tensor: Any) -> Port:
    return Port(name, _type_of(tensor), tuple(map(int, tensor.shape)))


def _tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item)
    elif is_torch(value):
        yield value


class _Recorder:
    def __init__(self, entries: Sequence[StateEntry], untouched: Untouched) -> None:
        self.operators: list[Operator] = []
        self.stored: dict[str, Stored] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._untouched, self._is_muted = untouched, False
        self._modules: list[str] = [""]  # the paths of those that are running
        self._entries: dict[int, list[StateEntry]] = defaultdict(list)
        for entry in entries:
            if is_torch(entry.array):
                self._entries[_storage(entry.array)].append(entry)
        # The keys are weak, so that the pass needs no more memory than it would anyway.
        weak = sys.modules["torch"].utils.weak.WeakIdKeyDictionary
        self._names, self._writes, self._seen_writes = weak(), weak(), weak()

    def take_in(self, name: str, tensor: Any) -> Port:
        self._names.setdefault(tensor, name)
        return _port(name, tensor)

    def give_out(self, name: str, tensor: Any) -> Port:
        while name in self._names.values():
            name = f"output.{name}"
        self._add("alias", [self._name_of(tensor)], {name: tensor}, {})
        return _port(name, tensor)

    @contextmanager
    def watching(self, root: Any) -> Iterator[None]:
        torch, recorder = sys.modules["torch"], self

        class Functions(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined, misc]
            def __torch_function__(self, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
                return recorder._function(function, arguments, named or {})

        class Operators(torch.utils._python_dispatch.TorchDispatchMode):  # type: ignore[name-defined, misc]
            def __torch_dispatch__(self, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
                return recorder._operator(function, arguments, named or {})

        with ExitStack() as stack:
            for path, module in root.named_modules():
                if not isinstance(module, torch.jit.ScriptModule):
                    stack.enter_context(module.register_forward_pre_hook(partial(self._enter, path)))
                    stack.enter_context(module.register_forward_hook(self._leave, always_call=True))
            # In inference mode torch would hand over its composite operators whole.
            for context in (torch.inference_mode(False), torch.no_grad(), Functions(), Operators()):
                stack.enter_context(context)
            yield

    def _enter(self, path: str, *_: Any) -> None:
        self._modules.append(path)

    def _leave(self, *_: Any) -> None:
        del self._modules[max(len(self._modules) - 1, 1) :]

    def _function(self, function: Any, arguments: Any, named: dict[str, Any]) -> Any:
        name = getattr(function, "__name__", "")
        if name not in _WHOLE or self._is_muted:
            return function(*arguments, **named)
        self._is_muted = True
        try:
            result = function(*arguments, **named)
        finally:
            self._is_muted = False
        attributes: dict[str, Any] = {}
        if name in _RECURRENT and len(arguments) == 9:
            is_packed = isinstance(arguments[3], list | tuple)
            layers, is_two_way = (arguments[5], arguments[8]) if is_packed else (arguments[4], arguments[7])
            states = sum(each.ndim == 2 for each in _tensors_in(arguments[1 : 2 + is_packed]))
            attributes = {"layers": layers, "states": states, "direction": "bidirectional" * is_two_way}
            attributes["layout"] = int(not is_packed and arguments[8])
        by_keyword = [named[key] for key in dict.fromkeys((*_LEADING, *named)) if key in named]
        self._record(name, [*arguments, *by_keyword], result, attributes)
        return result

    def _operator(self, function: Any, arguments: Any, named: dict[str, Any]) -> Any:
        declared = function._schema.arguments
        given = {each.name: value for each, value in zip(declared, arguments, strict=False)} | named
        domain, _, name = function._schema.name.partition("::")
        changed = [given.get(each.name) for each in declared if each.alias_info and each.alias_info.is_write]
        # A batch norm changes its statistics without declaring it.
        for tensor in _tensors_in([changed, given.get("running_mean"), given.get("running_var")]):
            self._untouched.before_writing(tensor)
        result = function(*arguments, **named)
        if not self._is_muted:
            attributes = {
                ours: tuple(given[theirs]) if isinstance(given[theirs], list) else given[theirs]
                for theirs, ours in _ATTRIBUTES.items()
                if theirs in given
            }
            self._record(name.removesuffix("_"), list(given.values()), [result, changed], attributes, domain)
            for tensor in _tensors_in(changed):
                if is_plain(tensor):
                    self._writes[tensor.untyped_storage()] = self._seen_writes[tensor] = self._names[tensor]
        return result

    def _record(self, name: str, operands: list[Any], result: Any, attributes: Any, domain: str = "aten") -> None:
        inputs = [self._name_of(tensor) for tensor in _tensors_in(operands)]
        distinct = {id(tensor): tensor for tensor in _tensors_in(result)}.values()
        outputs = {f"%{len(self.operators)}.{position}": tensor for position, tensor in enumerate(distinct)}
        self._add(name, inputs, outputs, attributes, domain)

    def _add(
        self, name: str, inputs: list[str], outputs: Mapping[str, Any], kept: Any, domain: str = "aten"
    ) -> None:
        for output, tensor in outputs.items():
            self._names[tensor], self.shapes[output] = output, tuple(map(int, tensor.shape))
            self._seen_writes[tensor] = self._last_write(tensor)
        path = "/".join(["", *filter(None, self._modules[-1].split(".")), name])
        self.operators.append(Operator(name, domain, path, tuple(inputs), tuple(outputs), kept))

    def _last_write(self, tensor: Any) -> str | None:
        return self._writes.get(tensor.untyped_storage()) if is_plain(tensor) else None

    def _name_of(self, tensor: Any) -> str:
        """A tensor also depends on what has been written into it through another view."""
        name: str = self._names.get(tensor) or self._held(tensor)
        if (write := self._last_write(tensor)) and write != self._seen_writes.get(tensor):
            self._add("copy", [name, write], {(name := f"%{len(self.operators)}"): tensor}, {})
        return name

    def _held(self, tensor: Any) -> str:
        """Names a tensor that the pass did not make. The checkpoint may have it twice, or in parts."""
        sharing = self._entries.get(_storage(tensor), [])
        same = [entry for entry in sharing if entry.array is tensor]
        own = [entry for entry in same if entry.name.startswith(self._modules[-1])]
        entries = (own or same)[:1] or sharing
        names = [f"%{entry.name}" for entry in entries]
        for name, entry in zip(names, entries, strict=True):
            self.stored[name] = Stored(_type_of(entry.array), tuple(entry.array.shape), None, entry.name)
        if same:
            return names[0]
        self._add("alias", names, {(name := f"%{len(self.operators)}"): tensor}, {})
        return name
