set(REPRISE_TEST_ARCHITECTURE 90 CACHE STRING "The architecture of the test programs' cubins; set it to your GPU's")

# Everything that a test needs is found relative to its executable, so the build folder can be copied to a GPU machine.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test")
set(CMAKE_SKIP_BUILD_RPATH ON)  # LD_LIBRARY_PATH decides between the stand-in and the real driver
set(test_folder "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")

# ---- Images of the test kernels

set(native -gencode arch=compute_${REPRISE_TEST_ARCHITECTURE},code=sm_${REPRISE_TEST_ARCHITECTURE})
set(virtual -gencode arch=compute_${REPRISE_TEST_ARCHITECTURE},code=compute_${REPRISE_TEST_ARCHITECTURE})
set(images)
file(GLOB other_kernels CONFIGURE_DEPENDS programs/*.cu)
list(FILTER other_kernels EXCLUDE REGEX "/(kernels|regressions).cu$")
set(checked_options -lineinfo)
foreach(build first second)
  string(TOUPPER "-D${build}_BUILD" define)
  set(stem "${test_folder}/images/${build}")
  reprise_nvcc("${stem}.cubin" programs/kernels.cu ${define} -cubin ${native})
  reprise_nvcc("${stem}.ptx" programs/kernels.cu ${define} -ptx ${virtual})
  reprise_nvcc("${stem}.fatbin" programs/kernels.cu ${define} -fatbin ${native} ${virtual} -gencode arch=compute_75,code=sm_75)
  reprise_nvcc("${test_folder}/images/regressions-${build}.cubin" programs/regressions.cu ${define} -cubin ${native})
  list(APPEND images "${stem}.cubin" "${stem}.ptx" "${stem}.fatbin" "${test_folder}/images/regressions-${build}.cubin")
  foreach(source IN LISTS other_kernels)
    cmake_path(GET source STEM name)
    reprise_nvcc("${test_folder}/images/${name}-${build}.fatbin" "${source}" ${define} -fatbin ${native} ${virtual} ${${name}_options})
    list(APPEND images "${test_folder}/images/${name}-${build}.fatbin")
  endforeach()
endforeach()
configure_file(programs/checked.cu "${test_folder}/images/checked.cu" COPYONLY)
configure_file(programs/numerics.cu "${test_folder}/images/numerics.cu" COPYONLY)
reprise_nvcc("${test_folder}/images/first-lz4.fatbin" programs/kernels.cu -fatbin ${native} --compress-mode=speed -Xfatbin=-compress-all)
set(options_100 -arch=sm_100)
set(options_120 -arch=sm_120)
set(options_120-debug -arch=sm_120 -G -Xptxas=-suppress-stack-size-warning)
foreach(build 100 120 120-debug)
  reprise_nvcc("${test_folder}/images/first-${build}.cubin" programs/kernels.cu -cubin ${options_${build}})
  list(APPEND images "${test_folder}/images/first-${build}.cubin")
endforeach()
configure_file(ocelot/kernels.ptx "${test_folder}/images/ocelot.ptx" COPYONLY)
add_custom_command(
  OUTPUT "${test_folder}/images/ocelot.cubin"
  COMMAND "${REPRISE_CUDA_ROOT}/bin/ptxas" -arch=sm_${REPRISE_TEST_ARCHITECTURE} "${test_folder}/images/ocelot.ptx" -o "${test_folder}/images/ocelot.cubin"
  DEPENDS "${test_folder}/images/ocelot.ptx"
  VERBATIM)
add_custom_target(test_images DEPENDS ${images} "${test_folder}/images/ocelot.cubin" "${test_folder}/images/first-lz4.fatbin")

# ---- The stand-in driver

add_library(standin SHARED)
reprise_sources(standin FLAT standin)
add_dependencies(standin test_images)
reprise_embed(standin first_build_cubin "${test_folder}/images/first.cubin")
reprise_embed(standin second_build_cubin "${test_folder}/images/second.cubin")
foreach(build first second)
  reprise_embed(standin regressions_${build}_cubin "${test_folder}/images/regressions-${build}.cubin")
endforeach()
reprise_embed(standin ocelot_cubin "${test_folder}/images/ocelot.cubin")
target_include_directories(standin PRIVATE . .. ../tools)
target_compile_definitions(standin PRIVATE STANDIN_DEFAULT_ARCHITECTURE=${REPRISE_TEST_ARCHITECTURE})
target_link_libraries(standin PRIVATE reprise_image reprise_snapshot reprise_self_contained)
target_link_options(standin PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/standin/exports.map" LINKER:-Bsymbolic LINKER:-z,defs LINKER:-z,nodelete)
set_target_properties(standin PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY "${test_folder}/standin")
# Kernels fault on purpose, and the driver must see that rather than a sanitizer.
file(GLOB host_kernels CONFIGURE_DEPENDS standin/kernels/*.cpp)
target_sources(standin PRIVATE ${host_kernels})
set_source_files_properties(${host_kernels} PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
set_property(SOURCE standin/kernels/sanitizer.cpp APPEND PROPERTY COMPILE_OPTIONS -O2 -fno-strict-aliasing)
set_source_files_properties(standin/snapshot_kernels.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-strict-aliasing")
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND REPRISE_SANITIZERS MATCHES address)
  # Scans are much of the tests' time, so their checks are inline, and their locals stay in registers.
  set_property(SOURCE standin/snapshot_kernels.cpp APPEND PROPERTY COMPILE_OPTIONS
               --param=asan-instrumentation-with-call-threshold=7000 --param=asan-stack=0 -fno-sanitize-address-use-after-scope)
endif()
# The GPU orders memory with fences and volatile words, which ThreadSanitizer does not follow.
set_property(SOURCE standin/snapshot_kernels.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=thread)
add_custom_command(TARGET standin POST_BUILD
  COMMAND "${CMAKE_COMMAND}" -E create_symlink libcuda.so.1 "${test_folder}/standin/libnvidia-ptxjitcompiler.so.1")

# ---- Tiny programs

add_library(test_program STATIC programs/program.cpp)
target_link_libraries(test_program PUBLIC reprise_cuda_headers standin ${CMAKE_DL_LIBS})
target_compile_options(test_program PUBLIC -O1)
set(preloaded decoy other_preload slow_writes)
file(GLOB programs CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/programs" programs/*.cpp)
list(TRANSFORM programs REPLACE "\\.cpp$" "")
list(REMOVE_ITEM programs program lookups nccl_proxy waiting_observer ${preloaded})
foreach(program IN LISTS programs)
  add_executable(${program} programs/${program}.cpp)
  target_link_libraries(${program} PRIVATE test_program)
endforeach()
target_compile_options(basic PRIVATE -g1)  # its stacks have lines
set_target_properties(own_libraries PROPERTIES ENABLE_EXPORTS ON)
add_executable(lookups programs/lookups.cpp)
target_link_libraries(lookups PRIVATE reprise_cuda_headers ${CMAKE_DL_LIBS})
foreach(library IN LISTS preloaded)
  add_library(${library} MODULE programs/${library}.cpp)
endforeach()

# ---- Plug-ins, each built unlike reprise, and the examples

add_library(waiting_observer MODULE programs/waiting_observer.cpp)
target_link_libraries(waiting_observer PRIVATE reprise::observer reprise_cuda_headers standin)
target_compile_definitions(waiting_observer PRIVATE _GLIBCXX_USE_CXX11_ABI=0)
add_custom_command(
  OUTPUT "${test_folder}/libplain_observer.so"
  COMMAND "${CMAKE_CXX_COMPILER}" -x c -std=c99 -Wall -Werror -shared -fPIC "-I${PROJECT_SOURCE_DIR}/include"
          -include reprise/capture_abi.h "${CMAKE_CURRENT_SOURCE_DIR}/programs/plain_observer.c"
          -o "${test_folder}/libplain_observer.so"
  DEPENDS programs/plain_observer.c ../include/reprise/observer_abi.h ../include/reprise/capture_abi.h
  VERBATIM)
add_custom_target(plain_observer DEPENDS "${test_folder}/libplain_observer.so")
add_subdirectory(../docs/examples examples)

# The CUDA runtime needs the real driver, so these are for the GPU tests alone.
set(runtime_programs)
function(runtime_program name source)
  reprise_nvcc("${test_folder}/${name}" runtime/${source}.cu ${ARGN})
  set(runtime_programs ${runtime_programs} "${test_folder}/${name}" PARENT_SCOPE)
endfunction()
if(NOT REPRISE_SANITIZERS)
  runtime_program(indirect_calls indirect_calls ${native})
  runtime_program(indirect_calls_rdc indirect_calls ${native} -rdc=true)
  runtime_program(indirect_calls_debug indirect_calls ${native} -G)
  runtime_program(indirect_calls_ptx indirect_calls -gencode arch=compute_75,code=compute_75)
  runtime_program(indirect_calls_shared indirect_calls ${native} -cudart=none -l:libcudart.so.13
                  "-Xlinker=-rpath,${REPRISE_CUDA_ROOT}/lib")
  runtime_program(local_names local_names ${native})
  configure_file(runtime/local_names.cu elsewhere/local_names.cu COPYONLY)
  reprise_nvcc("${test_folder}/images/local_names.cubin" "${CMAKE_CURRENT_BINARY_DIR}/elsewhere/local_names.cu" -cubin ${native}
               "-I${CMAKE_CURRENT_SOURCE_DIR}/runtime")
  list(APPEND runtime_programs "${test_folder}/images/local_names.cubin")
  runtime_program(limits limits ${native})
  runtime_program(tensor_map tensor_map ${native})
  runtime_program(device_side device_side ${native} -rdc=true -lcudadevrt)
  runtime_program(interop interop ${native} "-Xlinker=-rpath,${REPRISE_CUDA_ROOT}/lib")
endif()
add_custom_target(runtime_programs ALL DEPENDS ${runtime_programs})

# ---- The demo's program, without and with its bug

foreach(build IN ITEMS good bug)
  set(fatbin "${CMAKE_CURRENT_BINARY_DIR}/demo_${build}.fatbin")
  string(REPLACE bug PLANTED_BUG define "-D${build}")
  reprise_nvcc("${fatbin}" ../tools/demo_program/kernels.cu ${define} -fatbin -gencode arch=compute_75,code=compute_75)
  add_executable(demo_${build} ../tools/demo_program/main.cpp)
  reprise_embed(demo_${build} demo_${build}_kernels "${fatbin}")
  target_compile_definitions(demo_${build} PRIVATE KERNELS=demo_${build}_kernels)
  target_link_libraries(demo_${build} PRIVATE reprise_cuda_headers standin)
endforeach()
add_executable(has_gpu has_gpu.cpp)
target_link_libraries(has_gpu PRIVATE reprise_driver)
add_custom_target(demo DEPENDS reprise demo_good demo_bug has_gpu)

# ---- The tests

find_package(GTest REQUIRED)
include(GoogleTest)

add_library(test_support STATIC)
reprise_sources(test_support support)
target_include_directories(test_support PUBLIC .)
target_compile_definitions(test_support PUBLIC TEST_ARCHITECTURE=${REPRISE_TEST_ARCHITECTURE})
target_compile_options(test_support PUBLIC -O0 -Wno-sign-compare)  # quick to build; they time nothing
target_link_libraries(test_support PUBLIC reprise_import reprise_replay reprise_report GTest::gmock GTest::gtest_main)
if(REPRISE_SANITIZERS MATCHES address)
  execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libasan.so
                  OUTPUT_VARIABLE sanitizer_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  target_compile_definitions(test_support PUBLIC SANITIZER_RUNTIME="${sanitizer_runtime}")
endif()

add_library(fuzz_readers STATIC fuzz/readers.cpp)
target_include_directories(fuzz_readers PUBLIC .)
target_link_libraries(fuzz_readers PUBLIC reprise_golden reprise_import reprise_record reprise_report)
add_executable(fuzz_seeds fuzz/seeds.cpp)
target_link_libraries(fuzz_seeds PRIVATE test_support)
if(REPRISE_SANITIZERS MATCHES fuzzer)
  add_subdirectory(fuzz)
endif()

add_custom_command(
  OUTPUT "${test_folder}/cuda_api.preprocessed"
  COMMAND "${CMAKE_CXX_COMPILER}" -std=c++20 -E -P -w "-I${REPRISE_CUDA_ROOT}/include" -x c++
          "${PROJECT_SOURCE_DIR}/src/driver/cuda_api.hpp" -o "${test_folder}/cuda_api.preprocessed"
  DEPENDS ../src/driver/cuda_api.hpp "${REPRISE_CUDA_ROOT}/include/cuda.h"
  VERBATIM)
add_executable(unit_tests "${test_folder}/cuda_api.preprocessed")
reprise_sources(unit_tests unit)
target_link_libraries(unit_tests PRIVATE fuzz_readers reprise_record test_support)
add_dependencies(unit_tests test_images)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST PROPERTIES LABELS unit)

add_executable(end_to_end_tests)
reprise_sources(end_to_end_tests end_to_end)
target_compile_options(end_to_end_tests PRIVATE -fno-sanitize=all)  # the product runs in the libraries and commands that it calls
target_compile_definitions(end_to_end_tests PRIVATE CUDA_INCLUDE="${REPRISE_CUDA_ROOT}/include")
target_link_libraries(end_to_end_tests PRIVATE test_support reprise::reprise)
set_target_properties(end_to_end_tests capture_test PROPERTIES SKIP_BUILD_RPATH OFF BUILD_RPATH_USE_ORIGIN ON)
add_dependencies(end_to_end_tests demo lookups ${preloaded} ${programs}
                 capture_test plain_observer stray_pointers waiting_observer)
configure_file(../docs/reference/commands.md "${test_folder}/commands.md" COPYONLY)
file(COPY accesses captures DESTINATION "${test_folder}")
gtest_discover_tests(end_to_end_tests DISCOVERY_MODE PRE_TEST TEST_PREFIX standin. TEST_FILTER "-Runtime.*:*OnGpu.*"
                     PROPERTIES LABELS standin TIMEOUT 300)
gtest_discover_tests(end_to_end_tests DISCOVERY_MODE PRE_TEST TEST_PREFIX gpu. TEST_FILTER "-*OnStandIn.*:Reading.*"
                     PROPERTIES LABELS gpu TIMEOUT 300 ENVIRONMENT REPRISE_TEST_GPU=1)

if(REPRISE_SANITIZERS MATCHES address)
  # Relocating the sanitizers' data would be most of the time that these take to start.
  foreach(program IN ITEMS reprise unit_tests end_to_end_tests)
    target_link_options(${program} PRIVATE -no-pie)
  endforeach()
endif()

if(NOT REPRISE_SANITIZERS)
  foreach(library IN ITEMS c10_cuda torch_cpu)
    add_library(${library} MODULE python/imitation/${library}.cpp)
    target_compile_options(${library} PRIVATE -O0)
  endforeach()
  target_link_libraries(c10_cuda PRIVATE reprise_cuda_headers standin)
  add_library(nccl_proxy MODULE programs/nccl_proxy.cpp)
  target_link_libraries(nccl_proxy PRIVATE reprise_cuda_headers standin)
  foreach(subject IN ITEMS check collectives exact_reads forward nans races refactoring sites tensors why)
    add_test(NAME python.${subject} COMMAND python3 -B -m unittest test_${subject} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/python")
    set_tests_properties(python.${subject} PROPERTIES LABELS standin TIMEOUT 600 ENVIRONMENT "REPRISE_BUILD=${PROJECT_BINARY_DIR}")
  endforeach()
  add_test(NAME page COMMAND python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/page/test_page.py")
  set_tests_properties(page PROPERTIES LABELS page TIMEOUT 300 SKIP_RETURN_CODE 77 ENVIRONMENT "REPRISE_BUILD=${PROJECT_BINARY_DIR}")
  foreach(way IN ITEMS tarball deb find_package fetch_content pip)
    add_test(NAME packages.${way} COMMAND python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/packages/test_packages.py" -k "_${way}_")
    set_tests_properties(packages.${way} PROPERTIES LABELS packages TIMEOUT 1800 ENVIRONMENT "REPRISE_BUILD=${PROJECT_BINARY_DIR}")
  endforeach()
endif()
