# Picks a compiler for NNC_TRIPLE. Each target's toolchain file includes this one. It takes these -D settings:
#
#   NNC_TOOLCHAIN        zig (glibc 2.23) or gnu (NNC_TRIPLE-g++). By default zig, if it is found and fits.
#   NNC_ZIG              The zig program. By default the one on the PATH, or else Python's ziglang package.
#   CMAKE_SYSROOT        The device's headers and libraries, in place of the compiler's own.
#   CMAKE_C_COMPILER, CMAKE_CXX_COMPILER   Your own GCC or Clang.
set(CMAKE_SYSTEM_NAME Linux)
string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR "${NNC_TRIPLE}")
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES NNC_TOOLCHAIN NNC_ZIG)

if(NOT NNC_TOOLCHAIN AND CMAKE_CXX_COMPILER)
  set(NNC_TOOLCHAIN own CACHE STRING "zig, gnu or own")
endif()

# Zig has no softfp, and always links with its own C library.
if(NNC_TRIPLE MATCHES "gnueabi$" OR CMAKE_SYSROOT)
  if(NNC_TOOLCHAIN STREQUAL "zig")
    message(FATAL_ERROR "zig builds neither for softfp nor with a sysroot: use -DNNC_TOOLCHAIN=gnu")
  endif()
elseif(NOT NNC_TOOLCHAIN OR NNC_TOOLCHAIN STREQUAL "zig")
  if(NOT NNC_ZIG)
    execute_process(COMMAND python3 -c "import ziglang; print(ziglang.__path__[0], end='')"
      OUTPUT_VARIABLE nnc_ziglang ERROR_QUIET)
    find_program(NNC_ZIG zig PATHS "${nnc_ziglang}")
  endif()
  if(NNC_ZIG)
    set(NNC_TOOLCHAIN zig CACHE STRING "zig, gnu or own")
  elseif(NNC_TOOLCHAIN)
    message(FATAL_ERROR "zig was not found: pip install ziglang")
  endif()
endif()
set(NNC_TOOLCHAIN gnu CACHE STRING "zig, gnu or own")

# The flags here suit every processor of the ABI. A model adds NEON for its kernels alone, so that the rest of it can
# run anywhere and refuse a processor that has none.
if(NNC_TOOLCHAIN STREQUAL "zig")
  if(CMAKE_VERSION VERSION_LESS 3.19)
    message(FATAL_ERROR "zig needs CMake 3.19: upgrade it, or use -DNNC_TOOLCHAIN=gnu")
  endif()
  set(CMAKE_C_COMPILER "${NNC_ZIG}" cc -target ${NNC_TRIPLE}.2.23)
  set(CMAKE_CXX_COMPILER "${NNC_ZIG}" c++ -target ${NNC_TRIPLE}.2.23)
  # Undoes zig's own defaults, which cost a register and much space.
  set(nnc_flags "-g0 -fomit-frame-pointer -fno-sanitize=undefined")
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "arm")
    string(APPEND nnc_flags " -mcpu=generic+v7a+vfp3d16-neon-d32")
  endif()
  # Linking a C++ trial program would make zig build libc++, for minutes.
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
  foreach(language C CXX)
    set(CMAKE_${language}_COMPILER_ID_FLAGS_ALWAYS -c)
    set(CMAKE_${language}_ARCHIVE_CREATE "\"${NNC_ZIG}\" ar qcs <TARGET> <OBJECTS>")
    set(CMAKE_${language}_ARCHIVE_APPEND "\"${NNC_ZIG}\" ar qs <TARGET> <OBJECTS>")
    set(CMAKE_${language}_ARCHIVE_FINISH "")
  endforeach()
else()
  if(NNC_TOOLCHAIN STREQUAL "gnu")
    find_program(NNC_GNU_CXX ${NNC_TRIPLE}-g++)
    if(NOT NNC_GNU_CXX)
      message(FATAL_ERROR "${NNC_TRIPLE}-g++ was not found: apt-get install g++-${NNC_TRIPLE}")
    endif()
    set(CMAKE_C_COMPILER ${NNC_TRIPLE}-gcc)
    set(CMAKE_CXX_COMPILER ${NNC_TRIPLE}-g++)
  elseif(NOT NNC_TOOLCHAIN STREQUAL "own")
    message(FATAL_ERROR "NNC_TOOLCHAIN is '${NNC_TOOLCHAIN}', not zig or gnu")
  endif()
  set(CMAKE_C_COMPILER_TARGET ${NNC_TRIPLE}) # For Clang.
  set(CMAKE_CXX_COMPILER_TARGET ${NNC_TRIPLE})
  set(nnc_flags "")
  if(NNC_TRIPLE MATCHES "gnueabihf$")
    set(nnc_flags "-march=armv7-a -mfpu=vfpv3-d16 -mfloat-abi=hard")
  elseif(NNC_TRIPLE MATCHES "gnueabi$")
    set(nnc_flags "-march=armv7-a -mfpu=vfpv3-d16 -mfloat-abi=softfp")
  endif()
endif()

# Zig's support library has slow copies of these functions, which the linker would prefer to the C library's. They are
# weak, so a jump to the C library's version replaces each.
if(NNC_TOOLCHAIN STREQUAL "zig" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "arm")
  file(CONFIGURE OUTPUT "${CMAKE_BINARY_DIR}/nnc_libc.s" CONTENT [[
.irp name, memcpy, memmove, memset, memcmp, bcmp, strlen
  .section .text.\name, "ax"
  .balign 4
  .symver libc_\name, \name\()@GLIBC_2.4
  .globl \name
  .hidden \name
  .type \name, %function
  \name: b libc_\name
.endr
.section .note.GNU-stack, ""
]] @ONLY NEWLINE_STYLE UNIX)
  add_link_options("${CMAKE_BINARY_DIR}/nnc_libc.s" -Wno-unused-command-line-argument)
endif()

# A Cortex-A53 can access a wrong address after an `adrp` in the last two words of a page (erratum 843419). Linkers
# repair that if they are asked, but zig refuses the option. So Clang and zig compile through assembly, where a macro
# keeps each `adrp` out of the last two words of any 32 bytes. Such code is safe whatever links it, and wherever.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  if(NNC_TOOLCHAIN STREQUAL "zig" OR CMAKE_CXX_COMPILER MATCHES "(clang|zig)[^/]*$")
    file(CONFIGURE OUTPUT "${CMAKE_BINARY_DIR}/nnc_adrp.h" CONTENT [[
__asm__(".macro adrp operands:vararg\n.balign 32,,8\nADRP \\operands\n.endm");
]] @ONLY)
    # The compiler does not know of the padding, so its jump tables and shortest branches must leave room for it.
    foreach(option IN ITEMS "--include=${CMAKE_BINARY_DIR}/nnc_adrp.h" -via-file-asm "SHELL:-Xclang -no-integrated-as"
        "SHELL:-mllvm -aarch64-enable-compress-jump-tables=0" "SHELL:-mllvm -aarch64-tbz-offset-bits=13")
      add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${option}>")
    endforeach()
  endif()
  if(NOT NNC_TOOLCHAIN STREQUAL "zig" AND NOT CMAKE_CXX_COMPILER MATCHES "zig[^/]*$")
    add_link_options(-Wl,--fix-cortex-a53-843419)
  endif()
endif()

if(CMAKE_SYSROOT)
  # Debian's cross-compilers search their own C library before the sysroot's, unless they are told of each folder.
  foreach(folder usr/include/${NNC_TRIPLE} usr/include)
    string(APPEND nnc_flags " -isystem \"${CMAKE_SYSROOT}/${folder}\"")
  endforeach()
  foreach(folder usr/lib/${NNC_TRIPLE} lib/${NNC_TRIPLE} usr/lib64 lib64 usr/lib lib)
    if(IS_DIRECTORY "${CMAKE_SYSROOT}/${folder}")
      string(APPEND nnc_flags " -B \"${CMAKE_SYSROOT}/${folder}\"")
    endif()
  endforeach()
  set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
  foreach(kind LIBRARY INCLUDE PACKAGE)
    set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
  endforeach()
endif()

set(CMAKE_C_FLAGS_INIT "${nnc_flags}")
set(CMAKE_CXX_FLAGS_INIT "${nnc_flags}")
