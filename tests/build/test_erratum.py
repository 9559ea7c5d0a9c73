"""Cortex-A53 erratum 843419. No emulator has it, so these tests read the code."""

import re

import pytest

from nnc import Error
from nnc.build.elf import check_program
from nnc.build.erratum import find_erratum_843419
from nnc.targets import TARGETS, Toolchain, ToolchainChoice
from tests.support.devices import emulator
from tests.support.environment import tool
from tests.support.native import run
from tests.support.toy import assert_toy_outputs, build_toy, toy_inputs

TOOLS = "aarch64-linux-gnu"
ACCESS = "ldr x3, [x0, 8]"
# What follows `adrp x0`.
FAULTY = [
    *(
        f"{second}; {ACCESS}"
        for second in (
            *("ldr x1, [x2]", "ldr q0, [x2]", "str x0, [x2]", "ldrsb w1, [x0, x2]", "str w1, [x2, 4]!", "ldr x1, ."),
            *("ldar x1, [x2]", "stp x1, x2, [sp, -16]!", "stnp q1, q2, [x0]", "st1 {v1.4s, v2.4s}, [x2], 32"),
            *("st1 {v1.s}[1], [x0]", "ldr x1, [x2]; add x4, x4, x0"),
        )
    ),
    "ldr x1, [x2]; str q0, [x0, 16]",
]
HARMLESS = [
    *(
        f"{second}; {ACCESS}"
        for second in (
            *("add x1, x2, x3", "ldr x0, [x0]", "ldrsw x0, [x2]", "ldr x1, [x0], 8", "stp x1, x2, [x0, 16]!"),
            *("ldp x1, x2, [x4]", "st2 {v1.4s, v2.4s}, [x2]", "ldr x1, [x2]; cbz x1, .", "ldr x1, [x2]; nop; nop"),
        )
    ),
    "ldr x1, [x2]; ldr x3, [x1]",
    "ldr x1, [x2]; ldur x3, [x0, -8]",
]


def assembly(cases):
    """Each at its offset in a page of its own."""
    pages = (f".balign 4096; .space {offset}; adrp x0, main; {rest}; ret" for offset, rest in cases)
    return "\n".join([".text; .globl main; main:", *pages, '.section .note.GNU-stack, ""', ""])


def link(folder, cases, *options):
    (folder / "code.s").write_text(assembly(cases))
    run(tool(f"{TOOLS}-gcc", f"g++-{TOOLS}"), folder / "code.s", "-o", folder / "program", *options)
    return folder / "program"


def test_the_scan_finds_the_sequence_only_at_the_end_of_a_page(tmp_path):
    cases = [(offset, rest) for offset in (0xFF4, 0xFF8, 0xFFC) for rest in (*FAULTY, *HARMLESS)]
    run(f"{TOOLS}-objcopy", "-Obinary", link(tmp_path, cases, "-c"), tmp_path / "code")
    code, found = (tmp_path / "code").read_bytes(), []
    for index, (offset, rest) in enumerate(cases):
        if find_erratum_843419(code[8192 * index + 16 :][:8000], 0x10010) == 0x10000 + offset:
            found.append((offset, rest))
    assert found == [(offset, rest) for offset in (0xFF8, 0xFFC) for rest in FAULTY]


def test_a_program_is_refused_unless_the_linker_has_repaired_it(tmp_path):
    cases, compiler = [(offset, rest) for offset in (0xFF8, 0xFFC) for rest in FAULTY], Toolchain("mine")
    check_program(link(tmp_path, cases, "-Wl,--fix-cortex-a53-843419"), TARGETS["aarch64"], compiler)
    faulty = link(tmp_path, cases, "-mno-fix-cortex-a53-843419")
    check_program(faulty, TARGETS["raspberry-pi-5"], compiler)
    for target in "aarch64", "raspberry-pi-3", "scalar":
        with pytest.raises(Error, match=r"(?s)erratum 843419.*--toolchain gnu"):
            check_program(faulty, TARGETS[target], compiler)


@pytest.mark.parametrize("toolchain", ["zig", pytest.param("clang++", marks=pytest.mark.slow)])
def test_a_static_library_is_safe_wherever_it_is_linked(tmp_path, toolchain):
    emulator("raspberry-pi-3")
    toy = build_toy(tmp_path, target="raspberry-pi-3", emit="static", choice=ToolchainChoice.of(toolchain, None))
    listing = run(f"{TOOLS}-objdump", "--disassemble", "--section-headers", "--wide", toy.library)
    offsets = [int(offset, 16) % 32 for offset in re.findall(r"(\w+):.*\sadrp\s", listing)]
    assert len(offsets) > 30 and max(offsets) < 24
    with_adrp = [member for member in listing.split("file format") if re.search(r"\sadrp\s", member)]
    assert min(int(re.search(r" \.text .*2\*\*(\d+)", member)[1]) for member in with_adrp) >= 5
    with toy.session() as session:
        assert_toy_outputs(session.run(toy_inputs()))
