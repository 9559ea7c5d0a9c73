"""Collecting everything that stops an import, to report it all at once."""

from collections import defaultdict
from collections.abc import Sequence

from nnc.errors import Error, InvalidModel, Unsupported
from nnc.importers.source import Layer

_MOST_SUGGESTED_OUTPUTS = 8


class Problems:
    def __init__(self) -> None:
        self._layers: dict[tuple[str, str], list[Layer]] = defaultdict(list)
        self._hints: dict[str, None] = {}
        self._all_unsupported = True

    def __bool__(self) -> bool:
        return bool(self._layers)

    def add(self, layer: Layer, error: Error) -> None:
        self._layers[layer.kind, error.message].append(layer)
        self._all_unsupported &= isinstance(error, Unsupported)
        if error.hint:
            self._hints[error.hint] = None

    def error(self, file_name: str, last_good_tensors: Sequence[str]) -> Error:
        count = len({kind for kind, _ in self._layers})
        lines = [f"{file_name} uses {count} operator{'s' * (count > 1)} that nnc cannot compile"]
        for (kind, reason), layers in self._layers.items():
            where = "node" if len(layers) == 1 else f"{len(layers)} nodes, first"
            lines.append(f"  {kind}, {where} {layers[0].name!r}: {reason}")
        hints = list(self._hints)
        if 0 < len(last_good_tensors) <= _MOST_SUGGESTED_OUTPUTS:
            hints.append(
                f"cut the graph before {'them' if count > 1 else 'it'} with --outputs {','.join(last_good_tensors)}"
            )
        elif not hints:
            hints.append(
                "compile the part of the graph that nnc can, by naming its tensors with --inputs and --outputs"
            )
        return (Unsupported if self._all_unsupported else InvalidModel)("\n".join(lines), "; or ".join(hints))
