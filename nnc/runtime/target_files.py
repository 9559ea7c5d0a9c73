"""What the runtime's sources and its CMake project need to know about a target."""

from nnc.targets import Product, Target

_MOST_ROWS = 8  # With a geometry that is known only at run time, each row of a tile takes a register for its address.


def target_files(target: Target) -> dict[str, str]:
    """The texts, by their names in the folder NNC_TARGET_DIR."""
    return {"target.cmake": _cmake(target), "target.h": _header(target)}


def _cmake(target: Target) -> str:
    return f"""\
set(NNC_KERNEL_FLAGS {" ".join(target.kernel_flags)})
if(CMAKE_CXX_COMPILER MATCHES "zig[^/]*$")
  set(NNC_KERNEL_FLAGS {" ".join(target.zig_kernel_flags)})
endif()
"""


def _header(target: Target) -> str:
    isa = target.instruction_set
    macros = {
        "TARGET_NAME": f'"{target.name}"',
        "TARGET_FEATURES(X)": " ".join(f"X({feature})" for feature in target.features),
        "SIMD_HEADER": f'"simd/{isa.name}.h"',
        "LANES": isa.lanes,
        "CACHE_BYTES": isa.cache_bytes,
        "FLOAT_TILES": _rows(isa.tiles),
        **_product("PAIR", isa.pairs),
        **(_product("QUAD", isa.quads) if isa.quads else {}),
    }
    return "#pragma once\n" + "".join(f"#define NNC_{name} {value}\n" for name, value in macros.items())


def _product(kind: str, product: Product) -> dict[str, object]:
    return {
        f"{kind}_PRODUCT": product.name,
        f"{kind}_HEADER": f'"{product.header}"',
        f"{kind}_TILES": _rows(product.tiles),
        f"{kind}_TAKES_HALVES": int(product.takes_halves),
        f"{kind}_FACTOR": f"{product.factor}_t",
        f"{kind}_LOWEST_WEIGHT": f"({product.lowest_weight})",
    }


def _rows(tiles: tuple[int, ...]) -> str:
    """For one vector, two, and so on."""
    return ", ".join(str(min(rows, _MOST_ROWS)) for rows in tiles[:4])
