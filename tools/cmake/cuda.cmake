# nvcc only turns .cu files into images and test programs, so it is run as a plain command. That also works with the
# toolkit in NVIDIA's Python wheels, whose layout CMake's own CUDA support does not know.

find_program(REPRISE_NVCC nvcc
  HINTS "${PROJECT_SOURCE_DIR}/.toolkit/nvidia/cu13" ENV CUDA_HOME ENV CUDA_PATH
  PATHS /usr/local/cuda
  PATH_SUFFIXES bin)
if(NOT REPRISE_NVCC)
  message(FATAL_ERROR "nvcc was not found. Run tools/setup, or set CUDA_HOME to a CUDA 13 toolkit.")
endif()

# The nvcc on PATH may be a link or a wrapper script, so ask it where it lives.
execute_process(COMMAND "${REPRISE_NVCC}" --dryrun -E -x cu /dev/null ERROR_VARIABLE nvcc_settings OUTPUT_QUIET)
string(REGEX MATCH "#\\$ TOP=([^\n]*)" ignored "${nvcc_settings}")
file(REAL_PATH "${CMAKE_MATCH_1}" REPRISE_CUDA_ROOT)
if(NOT EXISTS "${REPRISE_CUDA_ROOT}/include/cuda.h")
  message(FATAL_ERROR "${REPRISE_NVCC} has no cuda.h beside it. Run tools/setup, or set CUDA_HOME to a CUDA 13 toolkit.")
endif()
add_library(reprise_cuda_headers INTERFACE)
target_include_directories(reprise_cuda_headers SYSTEM INTERFACE "${REPRISE_CUDA_ROOT}/include")

# Machine code for sm_75 and every later architecture that this toolkit knows, and PTX for those that it does not.
set(REPRISE_ARCHITECTURES "" CACHE STRING "Build reprise's own kernels only for these, such as 80;90")
set(known_architectures ${REPRISE_ARCHITECTURES})
if(NOT known_architectures)
  execute_process(COMMAND "${REPRISE_NVCC}" --list-gpu-code OUTPUT_VARIABLE known_architectures)
  string(REGEX MATCHALL "[0-9]+" known_architectures "${known_architectures}")
endif()
set(REPRISE_NATIVE_ARCHITECTURES)
foreach(architecture IN LISTS known_architectures)
  if(architecture GREATER_EQUAL 75)
    list(APPEND REPRISE_NATIVE_ARCHITECTURES -gencode arch=compute_${architecture},code=sm_${architecture})
  endif()
endforeach()
set(REPRISE_ALL_ARCHITECTURES -gencode arch=compute_75,code=compute_75 ${REPRISE_NATIVE_ARCHITECTURES})

# Of the host's addresses. nvcc cannot tell that by itself when the build is for another processor.
set(REPRISE_ADDRESS_BITS 47)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(REPRISE_ADDRESS_BITS 48)
endif()
add_compile_definitions(REPRISE_ADDRESS_BITS=${REPRISE_ADDRESS_BITS})

# reprise_nvcc(<output> <source> <nvcc options>...)
function(reprise_nvcc output source)
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(GET output PARENT_PATH folder)
  file(MAKE_DIRECTORY "${folder}")
  string(MD5 name "${output}")
  set(dependencies "${CMAKE_CURRENT_BINARY_DIR}/${name}.d")
  if(REPRISE_WARNINGS_AS_ERRORS)
    set(strict -Werror all-warnings)
  endif()
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${REPRISE_NVCC}" -std=c++20 ${strict} -DREPRISE_ADDRESS_BITS=${REPRISE_ADDRESS_BITS}
            "-I${PROJECT_SOURCE_DIR}/src" "-L${REPRISE_CUDA_ROOT}/lib"
            -MD -MF "${dependencies}" "${source}" -o "${output}" ${ARGN}
    DEPENDS "${source}"
    DEPFILE "${dependencies}"
    VERBATIM)
endfunction()

# reprise_portable_ptx(<output> <source>): PTX that every supported driver and GPU takes.
function(reprise_portable_ptx output source)
  reprise_nvcc("${output}.new" "${source}" -ptx -arch=compute_75)
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" "-DINPUT=${output}.new" "-DOUTPUT=${output}"
            "-DPTXAS=${REPRISE_CUDA_ROOT}/bin/ptxas" -P "${PROJECT_SOURCE_DIR}/tools/cmake/lower_ptx_version.cmake"
    DEPENDS "${output}.new"
    VERBATIM)
endfunction()

# reprise_embed(<target> <symbol> <file>): the file's bytes and a terminating zero, as extern "C" const char symbol[].
function(reprise_embed target symbol file)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/${symbol}.cpp")
  file(CONFIGURE OUTPUT "${source}" @ONLY CONTENT [[
asm(R"(.section .rodata
.balign 16
.globl @symbol@
.hidden @symbol@
@symbol@: .incbin "@file@"
.byte 0
.text)");
]])
  set_source_files_properties("${source}" PROPERTIES OBJECT_DEPENDS "${file}" SKIP_UNITY_BUILD_INCLUSION ON
                              SKIP_PRECOMPILE_HEADERS ON)
  target_sources(${target} PRIVATE "${source}" "${file}")
endfunction()
