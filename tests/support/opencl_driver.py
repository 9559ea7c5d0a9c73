"""Runs the job of `run_in_exact_buffers` on the OpenCL library that is preloaded, and replaces it by its results."""

import ctypes
import pickle
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

library = ctypes.CDLL(None)


def call(name, *arguments):
    assert library[f"cl{name}"](*arguments) == 0, name


def create(name, *arguments):
    function, status = library[f"clCreate{name}"], c_int()
    function.restype = c_void_p
    handle = c_void_p(function(*arguments, byref(status)))
    assert status.value == 0, name
    return handle


def main(job):
    source, contents, steps, results = pickle.loads(job.read_bytes())
    platform, device, unordered = c_void_p(), c_void_p(), (0, None, None)
    call("GetPlatformIDs", 1, byref(platform), None)
    call("GetDeviceIDs", platform, c_uint64(0xFFFFFFFF), 1, byref(device), None)
    context = create("Context", None, 1, byref(device), None, None)
    queue = create("CommandQueue", context, device, c_uint64(0))
    program = create("ProgramWithSource", context, 1, byref(c_char_p(source.encode())), None)
    if library.clBuildProgram(program, 0, None, b"-cl-std=CL1.1 -Werror", None, None):
        log = ctypes.create_string_buffer(2**22)
        call("GetProgramBuildInfo", program, device, 0x1183, c_size_t(len(log)), log, None)
        sys.exit(log.value[:3000].decode())
    buffers = [create("Buffer", context, c_uint64(1 | 32), c_size_t(len(data)), data) for data in contents]

    def copy(source, start, target, offset, size):
        call(
            "EnqueueCopyBuffer",
            queue,
            buffers[source],
            buffers[target],
            *map(c_size_t, (start, offset, size)),
            *unordered,
        )

    def launch(name, items, group, split, arguments):
        kernel = create("Kernel", program, name.encode())
        values = [x for k, start in arguments for x in (buffers[k], *([] if start is None else [c_int(start)]))]
        for position, value in enumerate(values):
            call("SetKernelArg", kernel, position, c_size_t(ctypes.sizeof(value)), byref(value))
        sizes = [(c_size_t * 2)(size, split) for size in (-(-items // group) * group, group)]
        call("EnqueueNDRangeKernel", queue, kernel, 2, None, *sizes, *unordered)

    for kind, *details in steps:
        {"copy": copy, "launch": launch}[kind](*details)
    outputs = [ctypes.create_string_buffer(len(contents[k])) for k in results]
    for k, output in zip(results, outputs, strict=True):
        call("EnqueueReadBuffer", queue, buffers[k], 1, c_size_t(0), c_size_t(len(output)), output, *unordered)
    job.write_bytes(pickle.dumps([output.raw for output in outputs]))


main(Path(sys.argv[1]))
