# The device runtime. `nnc runtime` builds it with NNC_TARGET_DIR, where it has written the target's settings.
cmake_minimum_required(VERSION 3.18)
project(nnc_runtime LANGUAGES C CXX)
include("${NNC_TARGET_DIR}/target.cmake")

# It is C++, but needs no C++ runtime: link it as C.
set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-O2 -fno-fast-math -fno-math-errno -fno-exceptions -fno-rtti -fno-threadsafe-statics -pthread
  -ffunction-sections -fdata-sections)
add_compile_definitions(_FILE_OFFSET_BITS=64 NNC_PLATFORM_HEADER="platform/linux.h")
include_directories(. .. include "${NNC_TARGET_DIR}")

file(GLOB baseline CONFIGURE_DEPENDS base/*.cpp graph/*.cpp operators/*.cpp plan/*.cpp cpu/*.cpp)
file(GLOB kernels CONFIGURE_DEPENDS cpu/kernels/*.cpp)
set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS "${NNC_KERNEL_FLAGS}")
# The kernels come last, so that the linker keeps the baseline's copy of an inline function.
add_library(core OBJECT ${baseline} ${kernels})

add_subdirectory(gpu)

# It exports only what its folder's exports.map names.
function(add_api_library name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(${name} SHARED ${sources})
  set(exports "${PROJECT_SOURCE_DIR}/${folder}/exports.map")
  set_target_properties(${name} PROPERTIES
    LINKER_LANGUAGE C LINK_DEPENDS "${exports}" LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}")
  target_link_options(${name} PRIVATE "-Wl,--version-script=${exports}" -Wl,--gc-sections)
  target_link_libraries(${name} PRIVATE ${ARGN} core m dl -pthread)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS package/*.cpp)
add_library(package OBJECT ${sources})
add_api_library(nnfw nnfw package gpu)
add_api_library(neuralnetworks nnapi)
