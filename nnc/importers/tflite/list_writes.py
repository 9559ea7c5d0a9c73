"""TensorFlow's converter writes list[i] = x as concatenate(list[:i], [x], list[i + 1:]), whose parts vary in size."""

from collections.abc import Sequence
from dataclasses import replace

from nnc import ops
from nnc.importers.offsets import Offset, offsets
from nnc.importers.source import Converter, Layer
from nnc.importers.tf_common.slicing import sized_slice
from nnc.ir import Value
from nnc.ops.control import PutRow


def fuse_list_writes(layers: Sequence[Layer], converters: dict[Layer, Converter]) -> list[Layer]:
    """The layers, with each such concatenation reading past its slices. Enters their converter in `converters`."""
    slices = {name: x.inputs for x in layers if x.kind == "SLICE" and len(x.inputs) == 3 for name in x.outputs}
    computed = {name for layer in layers for name in layer.outputs}
    result = list(layers)
    for position, layer in enumerate(layers):
        if layer.kind == "CONCATENATION" and len(layer.inputs) == 3 and not layer.attributes:
            before, after = slices.get(layer.inputs[0]), slices.get(layer.inputs[2])
            if before and after and before[0] == after[0] and {before[2], after[1]} <= computed:
                result[position] = replace(layer, inputs=(*before, layer.inputs[1], *after[1:]))
                converters[result[position]] = _write
    return result


def _write(x: Value, begin: Value, size: Value, item: Value, rest_begin: Value, rest_size: Value) -> Value:
    begins, sizes, rest_begins, rest_sizes = (offsets(v, "slice") for v in (begin, size, rest_begin, rest_size))

    def reaches_end(sizes: Sequence[Offset]) -> bool:
        return all(n in (Offset(-1), Offset(extent)) for n, extent in zip(sizes[1:], x.shape[1:], strict=True))

    if (
        not sizes[0].is_known
        and rest_begins[0].since(sizes[0]) == 1
        and {*begins, *rest_begins[1:]} == {Offset(0)}
        and rest_sizes[0] == Offset(-1)
        and reaches_end(sizes)
        and reaches_end(rest_sizes)
    ):
        return PutRow()(x, sizes[0].value, ops.squeeze(item, [0]))
    return ops.concat([sized_slice(x, begin, size), item, sized_slice(x, rest_begin, rest_size)], 0)
