"""A sequence as text: the table of tensors, then the actions."""

from nnc.sequence.model import CallFunction, Sequence, Tensor


def format_sequence(sequence: Sequence) -> str:
    labels = {tensor: f"t{number}" for number, tensor in enumerate(sequence.tensors)}

    def where(tensor: Tensor) -> str:
        if tensor.base:
            return f" in {labels[tensor.base]}+{tensor.offset}" + (f" pitch {tensor.pitch}" if tensor.pitch else "")
        if tensor in sequence.arena.offsets:
            return f" at arena+{sequence.arena.offsets[tensor]}"
        return f" at weights+{sequence.weights.offsets[tensor]}" if tensor in sequence.weights.offsets else ""

    def listed(tensors: tuple[Tensor, ...]) -> str:
        return ", ".join(labels[tensor] for tensor in tensors)

    lines = [f"{labels[t]}: {t.storage} {t.type}{where(t)}  # {t.name!r}" for t in sequence.tensors]
    lines.append("")
    for action in sequence.actions:
        if isinstance(action, CallFunction):
            parameters = "" if action.parameters is None else f" with weights+{action.parameters}"
            call = f"[{action.kernel.method}] ({listed(action.inputs)}) -> ({listed(action.outputs)}){parameters}"
            lines.append(f"{type(action).__name__} {call}  # {', '.join(map(repr, action.layers))}")
        else:
            lines.append(f"{type(action).__name__} {labels[action.tensor]}")
    return "\n".join(lines)
