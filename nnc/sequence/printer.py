"""A sequence as text: the table of tensors, then the actions."""

from textwrap import indent

from nnc.sequence.model import Block, CallFunction, Sequence, Tensor


def format_sequence(sequence: Sequence) -> str:
    return _format_block(sequence, sequence)


def _format_block(block: Block, sequence: Sequence) -> str:
    labels = {tensor: f"t{number}" for number, tensor in enumerate(block.tensors)}
    state = sequence.state
    kept = {t: f" at state+{offset}" for t, offset in zip(state.starts, state.format.offsets, strict=True)}
    kept |= {t: f" at next state+{offset}" for t, offset in zip(state.ends, state.format.offsets, strict=True)}

    def where(tensor: Tensor) -> str:
        if tensor.base:
            return f" in {labels[tensor.base]}+{tensor.offset}" + (f" pitch {tensor.pitch}" if tensor.pitch else "")
        if tensor in block.arena.offsets:
            return f" at arena+{block.arena.offsets[tensor]}"
        if sequence.device_arena and tensor in sequence.device_arena.offsets:
            return f" at {tensor.space} arena+{sequence.device_arena.offsets[tensor]}"
        if tensor in sequence.constants:
            return f" at weights+{sequence.constants[tensor]}"
        return kept.get(tensor, "")

    def listed(tensors: tuple[Tensor, ...]) -> str:
        return ", ".join(labels[tensor] for tensor in tensors)

    lines = [f"{labels[t]}: {t.storage} {t.type}{where(t)}  # {t.name!r}" for t in block.tensors]
    lines.append("")
    for action in block.actions:
        if isinstance(action, CallFunction):
            parameters = "" if action.parameters is None else f" with weights+{action.parameters}"
            call = f"[{action.kernel.method}] ({listed(action.inputs)}) -> ({listed(action.outputs)}){parameters}"
            device = "" if action.device == "cpu" else f" on {action.device}"
            lines.append(f"{type(action).__name__} {call}{device}  # {', '.join(map(repr, action.layers))}")
            for number, inner in enumerate(action.blocks):
                lines += [f"  block {number}:", indent(_format_block(inner, sequence), "    ")]
        else:
            lines.append(f"{type(action).__name__} {labels[action.tensor]}")
    return "\n".join(lines)
