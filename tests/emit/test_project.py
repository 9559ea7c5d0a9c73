"""The generated project, built without nnc."""

import os
from pathlib import Path

import cmake
import ninja
import pytest

from tests.support.environment import tool
from tests.support.native import WARNINGS, run
from tests.support.toy import build_toy, toy_weights

CMAKE = Path(cmake.CMAKE_BIN_DIR, "cmake")

PRINT_FIRST_WEIGHT = """
#include <stdio.h>
#include "one.h"
int main(void) {
  static float x[one_INPUT_0_ELEMENTS], y[one_OUTPUT_0_ELEMENTS], rows[one_OUTPUT_1_ELEMENTS];
  static int8_t index, echo;
  one_tensor in[] = {one_input(0, x), one_input(1, &index)};
  one_tensor out[] = {one_output(0, y), one_output(1, rows), one_output(2, &echo)};
#ifdef __cplusplus
  one_instance first, second(static_cast<one_instance&&>(first));
  if (first || !second) return 1;
  first = static_cast<one_instance&&>(second);
  if (first.run(in, 2, out, 3) || *first.error()) return 1;
#else
  one_model* model;
  if (one_create(NULL, &model) || one_run(model, in, 2, out, 3)) return 1;
  one_destroy(model);
#endif
  printf("%g", rows[16]);
  return 0;
}
"""


def configure(source, tree, *settings):
    run(CMAKE, "-S", source, "-B", tree, "-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja.BIN_DIR}/ninja", *settings)


def write_parent(folder, *lines):
    (folder / "main.c").write_text(PRINT_FIRST_WEIGHT)
    head = ["cmake_minimum_required(VERSION 3.18)", "project(parent C)", "add_executable(main main.c)"]
    (folder / "CMakeLists.txt").write_text("\n".join([*head, *lines]))


def test_a_c_project_adds_two_models_and_follows_new_weights(tmp_path):
    parent, tree = tmp_path / "mon modèle", tmp_path / "build"
    build_toy(parent / "one", name="one", emit="source")
    build_toy(parent / "two", name="two", emit="source", weights_mode="file")
    write_parent(parent, "add_subdirectory(one)", "add_subdirectory(two)", "target_link_libraries(main one nnc::two)")
    compilers = [f"-DCMAKE_C_COMPILER={tool('clang', 'clang')}", f"-DCMAKE_CXX_COMPILER={tool('clang++', 'clang')}"]
    configure(parent, tree, *compilers, f"-DCMAKE_CXX_FLAGS={' '.join(WARNINGS)}", "-DCMAKE_BUILD_TYPE=Debug")
    for seed in (0, 1):
        build_toy(parent / "one", seed, name="one", emit="source")
        run(CMAKE, "--build", tree)
        assert float(run(tree / "main")) == toy_weights(seed)[0]


def test_an_installed_model_is_found_by_cmake_and_by_pkg_config(tmp_path):
    prefix, flags = tmp_path / "prefix", " ".join(WARNINGS)
    sources = build_toy(tmp_path / "one", name="one", emit="source").path
    configure(
        sources,
        tmp_path / "build",
        f"-DCMAKE_CXX_FLAGS={flags}",
        f"-DCMAKE_C_FLAGS={flags} -pedantic",
        "-DCMAKE_INSTALL_LIBDIR=lib",
    )
    run(CMAKE, "--build", tmp_path / "build")
    run(CMAKE, "--install", tmp_path / "build", "--prefix", prefix)

    write_parent(tmp_path, "find_package(one REQUIRED)", "target_link_libraries(main nnc::one)")
    configure(tmp_path, tmp_path / "user", f"-DCMAKE_PREFIX_PATH={prefix}")
    run(CMAKE, "--build", tmp_path / "user")
    assert float(run(tmp_path / "user/main")) == toy_weights()[0]

    environment = {**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    found = run(tool("pkg-config", "pkgconf"), "--cflags", "--libs", "one", env=environment).split()
    run(tool("g++", "g++"), "-std=c++11", *WARNINGS, "-xc++", tmp_path / "main.c", *found, "-o", tmp_path / "as_cpp")
    assert float(run(tmp_path / "as_cpp")) == toy_weights()[0]


def test_only_the_needed_runtime_is_copied(tmp_path):
    build_toy(tmp_path, emit="source")
    assert sorted(path.name for path in (tmp_path / "runtime/kernels").iterdir()) == ["args.h", "toy_kernels.h"]
    assert not (tmp_path / "runtime/simd").exists()


@pytest.mark.slow
def test_the_library_is_clean_under_the_sanitizers(tmp_path, monkeypatch):
    for variable in ("CFLAGS", "CXXFLAGS"):
        monkeypatch.setenv(variable, "-fsanitize=address,undefined -fno-sanitize-recover=all")
    program = build_toy(tmp_path, emit="static", weights_mode="file").example_program
    assert "echo: 0" in run(program, "-t", 3, "-r", 20)
