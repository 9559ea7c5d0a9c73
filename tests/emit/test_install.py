"""Two models in one program, found in each way that a build system can find them."""

import os
import shlex
import shutil
from pathlib import Path

import cmake
import ninja
import pytest

from tests.support.environment import tool
from tests.support.native import run
from tests.support.toy import build_toy, toy_weights

CMAKE = Path(cmake.CMAKE_BIN_DIR, "cmake")

# Model one embeds its weights. Model two reads them from the file that the argument names, or from beside its code.
PROGRAM = r"""
#include <stdio.h>
#include "one.h"
#include "two.h"
#define PRINT_FIRST_WEIGHT(N, file) { \
  static float x[N##_INPUT_0_ELEMENTS], y[N##_OUTPUT_0_ELEMENTS], rows[N##_OUTPUT_1_ELEMENTS]; \
  static int8_t index, echo; \
  N##_tensor in[] = {N##_input(0, x), N##_input(1, &index)}; \
  N##_tensor out[] = {N##_output(0, y), N##_output(1, rows), N##_output(2, &echo)}; \
  N##_options options = {.size = sizeof options, .weights_file = file}; \
  N##_model* model; \
  if (N##_create(&options, &model) || N##_run(model, in, 2, out, 3)) return puts(N##_last_error(model)), 1; \
  printf("%.9g ", rows[16]); \
}
int main(int argc, char** argv) {
  PRINT_FIRST_WEIGHT(one, NULL)
  PRINT_FIRST_WEIGHT(two, argc > 1 ? argv[1] : NULL)
}
"""


def build(source, tree, *settings):
    run(CMAKE, "-S", source, "-B", tree, "-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja.BIN_DIR}/ninja", *settings)
    run(CMAKE, "--build", tree)


def build_user(folder, lines, *settings):
    """Returns what the project was told about the weights."""
    folder.mkdir(exist_ok=True)
    (folder / "main.c").write_text(PROGRAM)
    head = ["cmake_minimum_required(VERSION 3.18)", "project(user C)"]
    tail = ["add_executable(main main.c)", "target_link_libraries(main nnc::one nnc::two)"]
    tail += ['file(WRITE "${PROJECT_BINARY_DIR}/weights.txt" "${two_WEIGHTS_FILE}")']
    (folder / "CMakeLists.txt").write_text("\n".join([*head, *lines, *tail]))
    build(folder, folder / "build", *settings)
    return (folder / "build/weights.txt").read_text()


def check(*command, **options):
    printed = map(float, run(*command, **options).split())
    assert list(printed) == pytest.approx([toy_weights(0)[0], toy_weights(1)[0]])


@pytest.mark.parametrize("shared", ["ON", pytest.param("OFF", marks=pytest.mark.slow)])
def test_added_installed_and_moved(tmp_path, shared):
    parent, prefix = tmp_path / "parent", tmp_path / "moved préfix"
    build_toy(parent / "one", 0, name="one", emit="source")
    build_toy(parent / "two", 1, name="two", emit="source", weights_mode="file")
    settings = [f"-D{name}_{key}" for name in ("one", "two") for key in (f"SHARED={shared}", "INSTALL=ON")]
    settings += ["-DCMAKE_LIBRARY_OUTPUT_DIRECTORY=../lib", f"-DCMAKE_RUNTIME_OUTPUT_DIRECTORY={parent}/build/bin"]
    weights = build_user(parent, ["add_subdirectory(one)", "add_subdirectory(two)"], *settings)
    check(parent / "build/bin/main")
    check(parent / "build/bin/main", weights)

    run(CMAKE, "--install", parent / "build", "--prefix", tmp_path / "prefix")
    shutil.rmtree(parent)
    (tmp_path / "prefix").rename(prefix)
    finds = ["find_package(one REQUIRED)", "find_package(two REQUIRED)"]
    weights = build_user(tmp_path / "user", finds, f"-DCMAKE_PREFIX_PATH={prefix}")
    check(tmp_path / "user/build/main", weights)
    if shared == "ON":
        check(tmp_path / "user/build/main")

    libraries = prefix.rename(tmp_path / "again") / Path(weights).parent.relative_to(prefix)
    environment = {**os.environ, "PKG_CONFIG_PATH": str(libraries / "pkgconfig"), "LD_LIBRARY_PATH": str(libraries)}
    pkg_config = tool("pkg-config", "pkgconf")
    flags = shlex.split(run(pkg_config, "--cflags", "--libs", "one", "two", env=environment))
    run(tool("cc", "gcc"), tmp_path / "user/main.c", *flags, "-o", tmp_path / "main")
    check(
        tmp_path / "main", run(pkg_config, "--variable=weights_file", "two", env=environment).strip(), env=environment
    )
