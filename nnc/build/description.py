"""What the manifest says of a sequence and its project."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nnc.build.extents import extent_to_json
from nnc.build.manifest import FORMAT, FORMAT_VERSION, MANIFEST, CallInfo, Manifest, OpenCLInfo, SizeInfo
from nnc.emit import Project
from nnc.emit.interface import PixelsView, pixel_inputs
from nnc.ir import Size, is_sized
from nnc.sequence import CallFunction, Sequence, Tensor
from nnc.targets import ToolchainChoice
from nnc.version import __version__


def describe(
    sequence: Sequence,
    project: Project,
    choice: ToolchainChoice,
    folder: Path,
    sources: list[str],
    details: Mapping[str, Any],
) -> Manifest:
    built = project.products
    pixels = {k: _describe_pixels(view) for k, view in pixel_inputs(sequence).items()}
    sizes, storage = sequence.sizes, project.storage(sequence)
    manifest = Manifest(
        format=FORMAT,
        format_version=FORMAT_VERSION,
        nnc_version=__version__,
        name=project.name,
        target=project.target.name,
        architecture=project.target.architecture,
        toolchain=choice.toolchain,
        sysroot=choice.sysroot,
        self_test=project.self_test is not None,
        opencl=_describe_opencl(sequence),
        predicted_seconds=sequence.prediction.totals if sequence.prediction else None,
        emit=project.emit,
        weights_mode=project.weights_mode,
        details=dict(details),
        inputs=[_describe_port(tensor, sizes) | pixels.get(k, {}) for k, tensor in enumerate(sequence.inputs)],
        outputs=[_describe_port(tensor, sizes) for tensor in sequence.outputs],
        state=[_describe_port(tensor, sizes) for tensor in sequence.state.starts],
        saved_state_bytes=sequence.state.format.saved_size,
        arena_bytes=sequence.arena.size,
        arena_bytes_per_extra_thread=sequence.arena.worker_scratch,
        instance_bytes=storage.instance,
        ram_bytes=storage.ram,
        weights_bytes=sequence.weights.stored_size,
        prepared_weights_bytes=sequence.weights.prepared_size,
        unpacked_weights_bytes=sequence.weights.unpacked_size,
        calls=[_describe_call(call) for call in sequence.calls] if project.profiling else None,
        sources_sha256=sources_digest(project, folder, sources),
        library=project.library,
        example_program=project.example if built else None,
        weights_file=project.weights,
        files=sorted([*sources, *built, MANIFEST]),
    )
    if sizes:
        manifest["sizes"] = [
            SizeInfo(name=n.name, least=n.least, most=n.most, step=n.step, is_count=n.is_count) for n in sizes
        ]
    return manifest


def sources_digest(project: Project, folder: Path, sources: list[str]) -> str:
    digest = hashlib.sha256()
    for source in sources:
        if source != project.weights:  # The sources hold their checksum.
            digest.update((folder / source).read_bytes())
    return digest.hexdigest()


def _describe_port(tensor: Tensor, sizes: tuple[Size, ...]) -> dict[str, Any]:
    quantization, shape = tensor.type.quantization, tensor.type.shape
    extents = {"largest_shape": list(tensor.type.largest_shape), "extents": [extent_to_json(n, sizes) for n in shape]}
    return {
        "name": tensor.name,
        "shape": [n if isinstance(n, int) else str(n) for n in shape],
        **(extents if is_sized(shape) else {}),
        "dtype": tensor.type.dtype.name,
        "quantization": asdict(quantization) if quantization else None,
        **({"alias": tensor.alias} if tensor.alias else {}),
    }


def _describe_pixels(view: PixelsView) -> dict[str, Any]:
    if (frame := view.frame) is None:
        return {"pixel_format": view.format}
    lists = {key: list(getattr(frame, key)) for key in ("fill", "scale", "offset")}
    return {"pixel_format": view.format, "frame": asdict(frame) | lists}


def _describe_opencl(sequence: Sequence) -> OpenCLInfo | None:
    if sequence.device_arena is None:
        return None
    prediction = sequence.prediction
    return OpenCLInfo(
        arena_bytes=sequence.device_arena.size,
        flops=sum(int(call.flops) for call in sequence.calls if call.device != "cpu"),
        total_flops=sum(int(call.flops) for call in sequence.calls),
        profiled_device=prediction.opencl_device if prediction else None,
        profiled_threads=prediction.threads if prediction else None,
    )


def _describe_call(call: CallFunction) -> CallInfo:
    return CallInfo(
        layers=list(call.layers),
        kernel=call.kernel.type.template,
        method=call.kernel.method,
        device=call.device,
        flops=int(call.flops),
        inputs=[list(tensor.type.largest_shape) for tensor in call.inputs],
        outputs=[list(tensor.type.largest_shape) for tensor in call.outputs],
    )
