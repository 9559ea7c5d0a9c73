# The package fuzzer. It needs Clang, and the folders NNC_RUNTIME_DIR and NNC_TARGET_DIR.
cmake_minimum_required(VERSION 3.18)
project(nnc_fuzzer LANGUAGES C CXX)

set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all)
add_compile_options(${sanitizers} -fsanitize=fuzzer-no-link -gline-tables-only)
add_compile_definitions(NNC_FUZZING FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
add_subdirectory("${NNC_RUNTIME_DIR}" runtime EXCLUDE_FROM_ALL)
# The runtime's own flag comes first. Instrumented code takes much longer to optimise further.
foreach(part core package nnfw)
  target_compile_options(${part} PRIVATE -O1)
endforeach()
# Unrolled and instrumented, the shared kernels would take minutes each. The OpenCL backend is only linked.
file(GLOB kernels "${NNC_RUNTIME_DIR}/cpu/kernels/*.cpp")
set_property(SOURCE ${kernels} TARGET_DIRECTORY core APPEND PROPERTY COMPILE_OPTIONS -O0 -fno-sanitize=fuzzer-no-link)
target_compile_options(gpu PRIVATE -O0 -fno-sanitize=all)

add_executable(package_fuzzer package_fuzzer.cpp $<TARGET_OBJECTS:nnfw>)
target_compile_features(package_fuzzer PRIVATE cxx_std_17)
target_include_directories(package_fuzzer PRIVATE "${NNC_RUNTIME_DIR}/include")
target_link_options(package_fuzzer PRIVATE ${sanitizers} -fsanitize=fuzzer)
target_link_libraries(package_fuzzer PRIVATE package gpu core dl)
