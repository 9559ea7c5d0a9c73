# The OpenCL backend and the scheduler. The kernels of compiled artifacts go into it as text.
file(GLOB opencl_kernels CONFIGURE_DEPENDS ../../opencl/kernels/*.cl)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${opencl_kernels})
set(arrays "")
foreach(path IN LISTS opencl_kernels)
  get_filename_component(name "${path}" NAME_WE)
  file(READ "${path}" text)
  string(APPEND arrays "constexpr char ${name}_cl[] = R\"cl(\n${text})cl\";\n")
endforeach()
file(CONFIGURE OUTPUT opencl_sources.h CONTENT "@arrays@" @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gpu OBJECT ${sources})
target_include_directories(gpu PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
