"""Collecting everything that stops an import, to report it all at once."""

from collections import defaultdict
from collections.abc import Sequence

from nnc.errors import Error, InvalidModel, Unsupported, shell_word
from nnc.importers.source import Layer

_MOST_SUGGESTED_OUTPUTS = 8


class Problems:
    def __init__(self) -> None:
        self._found: list[tuple[Layer, Error]] = []

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(self, layer: Layer, error: Error) -> None:
        self._found += error.problems._found if isinstance(error, ProblemsInBody) else [(layer, error)]

    @property
    def first_reason(self) -> str:
        layer, error = self._found[0]
        return f"{layer.kind}, node {layer.name!r}: {error.message}"

    def error(self, file_name: str, last_good_tensors: Sequence[str]) -> Error:
        alike: dict[tuple[str, str], list[Layer]] = defaultdict(list)
        for layer, error in self._found:
            alike[layer.kind, error.message].append(layer)
        count = len({kind for kind, _ in alike})
        lines = [f"{file_name} uses {count} operator{'s' * (count > 1)} that nnc cannot compile"]
        for (kind, reason), layers in alike.items():
            where = "node" if len(layers) == 1 else f"{len(layers)} nodes, first"
            lines.append(f"  {repr(kind)[1:-1]}, {where} {layers[0].name!r}: {reason}")
        hints = list(dict.fromkeys(error.hint for _, error in self._found if error.hint))
        if 0 < len(last_good_tensors) <= _MOST_SUGGESTED_OUTPUTS:
            outputs = shell_word(",".join(last_good_tensors))
            hints.append(f"cut the graph before {'them' if count > 1 else 'it'} with --outputs {outputs}")
        elif not hints:
            hints.append(
                "compile the part of the graph that nnc can, by naming its tensors with --inputs and --outputs"
            )
        is_valid = all(isinstance(error, Unsupported) for _, error in self._found)
        return (Unsupported if is_valid else InvalidModel)("\n".join(lines), "; or ".join(hints))


class ProblemsInBody(Error):
    """Carries the problems of a function or a branch out to the report of the graph around it."""

    def __init__(self, problems: Problems) -> None:
        super().__init__(problems.first_reason)
        self.problems = problems
