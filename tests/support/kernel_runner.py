"""Many kernel calls in one program, outside any artifact. kernel_driver.h has the other side."""

import subprocess
from dataclasses import dataclass, field

import numpy as np

from nnc.backends.cpp import Instance, Struct
from nnc.emit.network import declare_constant
from nnc.sequence.model import aligned

_MOST_AXES = 8
_UNTOUCHED = 0xFFFFFFFF


@dataclass
class Case:
    """A float32 task with its operands. Each tensor's rows lie `gaps[value]` elements further apart than they need."""

    task: object
    arrays: dict
    gaps: dict = field(default_factory=dict)
    static: bool = False  # Otherwise the geometry is passed at run time.

    def __post_init__(self):
        self.kernel = self.task.kernel(self.pitch)
        self.output = self.task.outputs[0]

    def __str__(self):
        return f"{self.kernel.method}: {dict(self.kernel.type.arguments[0].constants)}"

    def pitch(self, value):
        return (value.shape[-1] if value.rank else 1) + self.gaps.get(value, 0)

    def offsets(self, value):
        """Where each element lies in the value's buffer."""
        row = value.shape[-1] if value.rank else 1
        return np.arange(value.size) // row * self.pitch(value) + np.arange(value.size) % row

    def buffer(self, value):
        words = np.full(self.offsets(value)[-1] + 1, _UNTOUCHED, np.uint32)
        array = self.arrays[value] if value.data is None else value.data
        words[self.offsets(value)] = np.ascontiguousarray(array).reshape(-1).view(np.uint32)
        return words


def run_cases(cases, toolchain, folder):
    """Each case's output, after checking that its ranges write every element once, alike, and nothing else."""
    program, rng, request = _Program(), np.random.default_rng(0), []
    for case in cases:
        kernel = case.kernel
        parameters = b"" if kernel.parameters is None else kernel.parameters.tobytes()
        request += [
            _numbers(program.add(kernel.type, case.static)),
            _sized(b"" if case.static else _geometry_bytes(kernel.type.arguments[0])),
            _sized(parameters.ljust(aligned(len(parameters)), b"\xff")),
            _numbers(aligned(kernel.scratch_bytes), 4 * (case.offsets(case.output)[-1] + 1), len(case.task.inputs)),
            *(_sized(case.buffer(value).tobytes()) for value in case.task.inputs),
            _numbers(*rng.integers(2**31, size=2)),
        ]
    (folder / "kernels.cpp").write_text(program.source())
    executable = toolchain.compile(folder / "kernels.cpp", folder / "kernels")
    done = subprocess.run([*toolchain.emulator, executable], input=b"".join(request), capture_output=True)

    words = np.frombuffer(done.stdout, np.uint32)
    for case in cases:
        offsets = case.offsets(case.output)
        length = 4 * (offsets[-1] + 1)
        assert len(words) >= length, f"exit {done.returncode} in {case}"
        (whole, *parts), words = words[:length].reshape(4, -1), words[length:]
        written = np.stack(parts) != _UNTOUCHED
        assert np.array_equal(np.flatnonzero(whole != _UNTOUCHED), offsets), f"wrong elements written by {case}"
        assert np.array_equal(written.sum(axis=0), whole != _UNTOUCHED), f"ranges overlap or leave gaps in {case}"
        assert np.array_equal(np.minimum.reduce(parts), whole), f"the result depends on the range in {case}"
        yield whole[offsets].view(np.float32).reshape(case.output.shape)


def _numbers(*numbers):
    return np.array(numbers, np.uint32).tobytes()


def _sized(data):
    return _numbers(len(data)) + data


def _geometry_bytes(geometry):
    arrays = [np.asarray(value) for _, value in geometry.constants]
    padded = [np.pad(x, [(0, _MOST_AXES - extent) for extent in x.shape]) if x.ndim else x for x in arrays]
    return b"".join(x.astype(np.float32 if x.dtype.kind == "f" else np.int32).tobytes() for x in padded)


class _Program:
    def __init__(self):
        self.headers, self.structs, self.kernels = {"tests/support/kernel_driver.h"}, {}, {}

    def add(self, instance, static):
        return self.kernels.setdefault(self.spell(instance, static), len(self.kernels))

    def spell(self, argument, static):
        if isinstance(argument, Instance):
            self.headers.add(argument.header)
            return f"nnc::{argument.template}<{', '.join(self.spell(x, static) for x in argument.arguments)}>"
        if not isinstance(argument, Struct):
            return str(argument).lower() if isinstance(argument, bool) else str(argument)
        if static or argument.role != "Geometry":
            members = [f"[[maybe_unused]] static constexpr {declare_constant(*each)};" for each in argument.constants]
        else:
            members = [
                f"{'float' if isinstance(value, float) else 'int'} {name}{f'[{_MOST_AXES}]' * np.ndim(value)};"
                for name, value in argument.constants
            ]
        members += [f"static {method.signature} {{ {' '.join(method.body)} }}" for method in argument.methods]
        return self.structs.setdefault(" ".join(members), f"{argument.role}{len(self.structs)}")

    def source(self):
        return "\n".join(
            [
                *(f'#include "{header}"' for header in sorted(self.headers)),
                "namespace {",
                *(f"struct {name} {{ {members} }};" for members, name in self.structs.items()),
                f"void (*const kernels[])() = {{{', '.join(f'run_case<{kernel}>' for kernel in self.kernels)}}};",
                "}",
                "int main() { for (;;) kernels[read_number()](); }",
            ]
        )
