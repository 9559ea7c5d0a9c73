"""The tables of a Circle file, and their bytes."""

from typing import Any

import flatbuffers
import numpy as np

from nnc.errors import Unsupported
from nnc.importers.tflite.schema import BUILTINS, circle, table_name
from nnc.importers.tflite.versions import NEWEST_VERSION
from nnc.ir import Array

_IDENTIFIER = b"CIR0"
_DATA_ALIGNMENT = 64
_MOST_DATA = 2**31 - 2**26  # A flatbuffer ends at 2 GiB, and the tables need room too.
_OPTION_TABLES = {
    name.lower() + "t": (name, code)
    for name, code in vars(circle.BuiltinOptions.BuiltinOptions).items()
    if name[0] != "_"
}
_OLDEST_VERSIONS = {"BROADCAST_TO": 2}


def table(kind: str, /, **fields: object) -> Any:
    made = getattr(getattr(circle, kind), kind + "T")()
    assert fields.keys() <= vars(made).keys(), f"{kind} lacks one of {list(fields)}"
    vars(made).update(fields)
    return made


class _AlignedBuffer:
    """Stands in for the bindings' own, which ignores the schema's alignment."""

    def __init__(self, data: Array) -> None:
        self.data = data

    def Pack(self, builder: Any) -> Any:
        builder.Prep(_DATA_ALIGNMENT, self.data.nbytes)
        return table("Buffer", data=np.ascontiguousarray(self.data).reshape(-1).view(np.uint8)).Pack(builder)


class CircleFile:
    def __init__(self) -> None:
        self.subgraphs: list[Any] = []
        self.signatures: list[Any] = []
        self._buffers: list[_AlignedBuffer] = []
        self._codes: dict[tuple[str, str | None], int] = {}

    def buffer(self, data: Array) -> int:
        """Buffer 0 means no data."""
        self._buffers.append(_AlignedBuffer(data))
        return len(self._buffers)

    def operator(self, code: str, inputs: list[int], outputs: list[int], **options: Any) -> Any:
        index = self._codes.setdefault((code, options.pop("customCode", None)), len(self._codes))
        made = table("Operator", opcodeIndex=index, inputs=inputs, outputs=outputs)
        if code == "CUSTOM":
            made.customOptions = np.frombuffer(options["customOptions"], np.uint8)
        elif table_name(code) in _OPTION_TABLES and code not in ("RESHAPE", "CAST"):  # Their tensors say it all.
            name, made.builtinOptionsType = _OPTION_TABLES[table_name(code)]
            made.builtinOptions = table(name, **options)
        return made

    def to_bytes(self) -> bytes:
        size = sum(buffer.data.nbytes + 2 * _DATA_ALIGNMENT for buffer in self._buffers)
        if size > _MOST_DATA:
            raise Unsupported(
                f"{size} bytes of weights do not fit a Circle file", "quantize the model, or cut it in two"
            )
        model = table(
            "Model",
            version=NEWEST_VERSION,
            description="nnc",
            operatorCodes=[_operator_code(*key) for key in self._codes],
            subgraphs=self.subgraphs,
            signatureDefs=self.signatures or None,
            buffers=[table("Buffer"), *self._buffers],
        )
        builder = flatbuffers.Builder(size + 2**20)
        builder.Finish(model.Pack(builder), _IDENTIFIER)
        return bytes(memoryview(builder.Bytes)[builder.Head() :])


def _operator_code(name: str, custom: str | None) -> Any:
    code, version = getattr(BUILTINS, name), _OLDEST_VERSIONS.get(name, 1)
    narrow = min(code, BUILTINS.PLACEHOLDER_FOR_GREATER_OP_CODES)
    return table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=narrow, customCode=custom, version=version)
