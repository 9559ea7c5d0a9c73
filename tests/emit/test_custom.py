"""Custom operators in compiled code."""

import shutil
import subprocess
import sys

import cmake
import numpy as np
import pytest

import nnc
from nnc.api import Pipeline
from nnc.ir import Graph, constant, placeholder
from nnc.profiling import profile_graph
from tests.support.environment import ROOT, tool
from tests.support.toolchains import WARNINGS, toolchain

EXAMPLE = ROOT / "examples/custom_operator"

# Writes out all that it is told. Its helpers are not static.
DESCRIBE = r"""
#include <stdio.h>
#include "../shared/text.h"
#include "nnc_custom.h"
int unused_global = 1;
const char* describe(const nnc_custom_call* call) {
  char* text = (char*)call->outputs[0]->data;
  memset(text, 0, call->outputs[0]->elements);
  memset(call->scratch, 1, call->scratch_size);
  text += sprintf(text, "%s v%d %d@%d", greeting(), call->version, (int)call->scratch_size,
                  (int)((size_t)call->scratch % 64));
  for (size_t k = 0; k < call->input_count; ++k) {
    const nnc_custom_tensor* x = call->inputs[k];
    text += x ? sprintf(text, " %d:%d:%d", x->type, x->rank, (int)x->elements) : sprintf(text, " omitted");
  }
  const nnc_custom_attribute *axes = nnc_custom_find(call, "axes"), *raw = nnc_custom_find(call, "raw");
  sprintf(text, " %d %lld %g %s %d %d %d", (int)axes->count, (long long)axes->ints[1],
          nnc_custom_float(call, "axes", 0), nnc_custom_string(call, "mode", ""),
          (int)nnc_custom_int(call, "mode", -1), raw->bytes[1], (int)nnc_custom_find(call, "empty")->count);
  *(int64_t*)call->outputs[1]->data = *(const int64_t*)call->inputs[2]->data;
  if (*(const float*)call->inputs[0]->data >= 0) return NULL;
  snprintf((char*)call->scratch, call->scratch_size, "%g is negative", *(const float*)call->inputs[0]->data);
  return (const char*)call->scratch;
}
"""
PROGRAM = """
#include <stdio.h>
#include "one.h"
#include "two.h"
int unused_global = 2;
const char* greeting(void) { return "mine"; }
void describe(void) {}
#define RUN(N) { N##_model* m; float x[6] = {0}; char text[128]; int64_t n; if (N##_create(NULL, &m)) return 1; \\
  N##_tensor in = N##_input(0, x), out[] = {N##_output(0, text), N##_output(1, &n)}; \\
  if (N##_run(m, &in, 1, out, 2)) return 2; \\
  printf("%.3s ", text); }
int main(void) { RUN(one) RUN(two) puts(greeting()); return 0; }
"""


def describing_graph(folder, suffix, greeting):
    for path, text in {
        f"kernel/describe{suffix}": DESCRIBE,
        "shared/text.h": f'const char* greeting(void) {{ return "{greeting}"; }}',
    }.items():
        (folder / path).parent.mkdir(parents=True)
        (folder / path).write_text(text)
    operator = nnc.CustomOperator(
        "describe",
        infer=lambda *_, **__: [((128,), "uint8"), ((), "int64"), ((3,), "float32")],
        evaluate=print,
        source=folder / f"kernel/describe{suffix}",
        scratch_bytes=lambda x, *_: 100 * x.size,
    )
    x = placeholder("x", (2, 3))
    attributes = {"axes": (7, -(2**63)), "mode": 'é"??/', "raw": b"\0\xfe", "empty": ()}
    text, number, _ = operator.apply([x, None, constant(np.int64(5)), constant(np.zeros((0, 2), bool))], attributes)
    text.producer.name = "teller"
    return Graph([x], {"text": text, "number": number})


@pytest.fixture(scope="module")
def two_libraries(tmp_path_factory):
    """From one kernel as C, and as C++ with another header. Their plugins' folders are gone."""
    folder = tmp_path_factory.mktemp("custom")
    for name, suffix in ("one", ".c"), ("two", ".cpp"):
        graph = describing_graph(folder / "plugin", suffix, name)
        nnc.compile(graph, folder / name, name=name, emit="source")
        shutil.rmtree(folder / "plugin")
    return folder


def test_the_kernel_sees_its_call_and_can_fail(two_libraries):
    with nnc.Artifact.open(two_libraries / "one").session(threads=2) as session:
        with pytest.raises(nnc.Error, match=r"layer 'teller' \(describe\): -1 is negative"):
            session.run([-np.ones((2, 3))])
        text, number = session.run([np.ones((2, 3))])
    assert (
        text.tobytes().rstrip(b"\0").decode()
        == f'one v1 600@0 1:2:6 omitted 10:0:1 12:2:0 2 {-(2**63)} 7 é"??/ -1 254 0'
    )
    assert number == 5


@pytest.mark.parametrize("compilers", [("gcc", "g++"), pytest.param(("clang", "clang++"), marks=pytest.mark.slow)])
def test_two_static_libraries_and_their_program_keep_their_names_apart(two_libraries, compilers, tmp_path):
    (tmp_path / "main.c").write_text(PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(app C CXX)\nadd_executable(app main.c)\n"
        + "".join(f"add_subdirectory({two_libraries / name} {name})\n" for name in ("one", "two"))
        + "target_link_libraries(app nnc::one nnc::two)\n"
    )
    settings = [f"-DCMAKE_{language}_FLAGS={' '.join(WARNINGS)}" for language in ("C", "CXX")]
    settings += [
        f"-DCMAKE_{language}_COMPILER={tool(c, c)}" for language, c in zip(("C", "CXX"), compilers, strict=True)
    ]
    for arguments in ["-S", ".", "-B", "build", *settings], ["--build", "build"]:
        done = subprocess.run(
            [f"{cmake.CMAKE_BIN_DIR}/cmake", *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
    assert subprocess.check_output(tmp_path / "build/app", text=True) == "one two mine\n"
    for name in "one", "two":
        listing = subprocess.check_output(
            [tool("nm", "binutils"), "-gP", tmp_path / f"build/{name}/lib{name}.a"], text=True
        )
        defined = [
            line.split()[0] for line in listing.splitlines() if line.split()[1:2] in (["T"], ["D"], ["R"], ["B"])
        ]
        assert defined and all(f"{name}_" in symbol for symbol in defined), defined


@pytest.mark.parametrize(
    "source",
    [
        "int wrong(float* x) { return !x; }",
        pytest.param(
            "void absent(void); const char* wrong(const nnc_custom_call* c) { absent(); return 0; }",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_source_that_does_not_build_is_blamed(source, tmp_path):
    (tmp_path / "wrong.c").write_text(f'#include "nnc_custom.h"\n{source}')
    operator = nnc.CustomOperator("wrong", infer=lambda x: x, evaluate=abs, source=tmp_path / "wrong.c")
    x = placeholder("x", (2,))
    with pytest.raises(nnc.Error, match="source of a custom operator did not build"):
        nnc.compile(Graph([x], {"y": operator.apply([x], {})[0]}), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("target", "flag"), [("host", "--plugin"), ("odroid-xu4", "--plugins")])
def test_the_example_verifies(target, flag):
    if target != "host":
        toolchain("armv7")
    command = ["verify", EXAMPLE / "spots.onnx", flag, EXAMPLE / "plugin.py", "--target", target]
    done = subprocess.run([sys.executable, "-m", "nnc", *command], capture_output=True, text=True)
    assert done.returncode == 0 and "matches the interpreter" in done.stdout, done.stderr


@pytest.mark.slow
def test_the_example_is_profiled():
    graph = nnc.load(EXAMPLE / "spots.onnx", plugins=[EXAMPLE / "plugin.py"])
    found = profile_graph(graph, [np.ones(graph.inputs[0].shape)], Pipeline.of(), runs=3, threads=1)
    assert [call.layers for call in found.calls if "FindPeaks" in call.kernel and call.seconds > 0] == [("positions",)]
