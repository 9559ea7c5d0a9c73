"""Custom operators: finding them in the user's plugins, and converting the layers that they stand for."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import cast

from nnc.errors import Error
from nnc.importers.source import Converter, Layer, SourceModel
from nnc.ir import FLOAT16, FLOAT32, Value
from nnc.ops.custom import CustomOperator, describe_failure

Plugin = CustomOperator | str | os.PathLike[str]

# Those of the import in progress, which also serve the functions, branches and loops inside it.
_operators: ContextVar[Sequence[CustomOperator]] = ContextVar("operators", default=())


@contextmanager
def using_plugins(plugins: Plugin | Iterable[Plugin] | None) -> Iterator[None]:
    token = _operators.set(_collect(plugins))
    try:
        yield
    finally:
        _operators.reset(token)


def has_plugin(name: str) -> bool:
    return any(each.name == name for each in _operators.get())


def plugin_converter(model: SourceModel, layer: Layer) -> Converter | None:
    """A plugin comes before nnc's own converter, and one for the layer's domain before one for any."""
    domain, name = model.operator_name(layer)
    matches = [each for each in _operators.get() if each.name == name and each.domain in (domain, None)]
    if not matches:
        return None
    operator = min(matches, key=lambda each: each.domain is None)
    attributes = model.plugin_attributes(layer, operator.names_attribute)
    apply = model.on_real_values(layer, lambda *operands: operator.apply(operands, attributes))

    def convert(*operands: Value | None, **_: object) -> Sequence[Value]:
        results = cast(Sequence[Value], apply(*operands))
        if any(layer.outputs[len(results) :]):
            raise Error(f"it has {len(layer.outputs)} outputs, but the shape rule of {operator} gives {len(results)}")
        if len(results) > 1:
            model.require_output_order(layer)
        for tensor, result in zip(layer.outputs, results, strict=False):
            declared = model.declaration(tensor).dtype
            if declared is not None and declared != result.dtype and (declared, result.dtype) != (FLOAT16, FLOAT32):
                raise Error(
                    f"{tensor!r} is {declared} in the model, but {result.dtype} by the shape rule of {operator}"
                )
        return results

    return convert


def _collect(plugins: Plugin | Iterable[Plugin] | None) -> list[CustomOperator]:
    is_list = isinstance(plugins, Iterable) and not isinstance(plugins, str)
    found: dict[tuple[str | None, str], CustomOperator] = {}
    given: list[object] = [] if plugins is None else list(plugins) if is_list else [plugins]  # type: ignore[arg-type]
    unique = {Path(x).resolve() if isinstance(x, str | os.PathLike) else id(x): x for x in given}
    for plugin in unique.values():
        for operator in _operators_of(plugin):
            _check_source(operator)
            if (twin := found.setdefault((operator.domain, operator.name), operator)) is not operator:
                raise Error(f"{operator} is defined twice, with {twin.path} and {operator.path}", "keep one of them")
    return list(found.values())


def _operators_of(plugin: object) -> list[CustomOperator]:
    """With absolute paths. In a file, a source's path starts at that file's folder."""
    if isinstance(plugin, CustomOperator):
        return [replace(plugin, source=plugin.path.absolute())]
    if not isinstance(plugin, str | os.PathLike):
        raise Error(f"a plugin is an nnc.CustomOperator or the path of a .py file, not {plugin!r:.200}")
    path = Path(plugin)
    members = [
        x for value in vars(_run(path)).values() for x in (value if isinstance(value, list | tuple) else [value])
    ]
    if not (defined := dict.fromkeys(x for x in members if isinstance(x, CustomOperator))):
        raise Error(f"the plugin {path} defines no operator", "assign an nnc.CustomOperator to a name at its top level")
    return [replace(operator, source=path.absolute().parent / operator.path) for operator in defined]


def _run(path: Path) -> ModuleType:
    if path.suffix != ".py":
        raise Error(f"the plugin {path} is not a .py file", "name the Python file that defines the operator")
    try:
        code = path.read_bytes()
    except OSError as problem:
        raise Error(f"cannot read the plugin {path}: {problem.strerror}") from None
    module = ModuleType(f"nnc_plugin_{path.stem}")
    module.__file__, folder = str(path.absolute()), str(path.absolute().parent)
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    sys.path.append(folder)
    try:
        exec(compile(code, module.__file__, "exec"), vars(module))
    except (Exception, SystemExit) as failure:  # The user's code may raise anything.
        hint = failure.hint if isinstance(failure, Error) else None
        raise Error(f"the plugin {path} failed: {describe_failure(failure)}", hint) from failure
    finally:
        sys.path.remove(folder)
    return module


def _check_source(operator: CustomOperator) -> None:
    try:
        text = operator.path.read_bytes()
    except OSError as problem:
        raise Error(f"cannot read {operator.path}, the source of {operator}: {problem.strerror}") from None
    if not re.search(rb"\b%b\s*\(" % operator.symbol.encode(), text):
        hint = f"define `const char* {operator.symbol}(const nnc_custom_call* call)`, or name another with `function`"
        raise Error(f"{operator.path} has no function {operator.symbol!r} for {operator}", hint)
