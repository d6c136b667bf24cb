add_library(reprise_core STATIC
  base/bytes.cpp
  base/file.cpp
  base/fmt_library.cpp
  base/hash.cpp
  base/log.cpp
  base/quantity.cpp
  base/shell.cpp
  base/thread.cpp
  capture/arguments.cpp
  capture/capture.cpp
  capture/chunk_reader.cpp
  capture/chunk_table.cpp
  capture/chunk_writer.cpp
  capture/cursor.cpp
  capture/indexer.cpp
  capture/job.cpp
  capture/journal_reader.cpp
  capture/launch_table.cpp
  capture/layout.cpp
  capture/line_codec.cpp
  capture/memory_state.cpp
  capture/pack.cpp
  capture/process_writer.cpp
  capture/record_options.cpp
  capture/roster.cpp
  capture/selection.cpp
  capture/state_change.cpp
  diff/difference.cpp
  diff/launch_diff.cpp
  diff/noise_gauge.cpp
  diff/replay_result.cpp
  diff/run_diff.cpp
  driver/arrays.cpp
  driver/attributes.cpp
  driver/cuda_device.cpp
  driver/ptx_compiler.cpp
  driver/support.cpp
  image/cubin.cpp
  image/fatbin.cpp
  image/kernel_name.cpp
  image/rebind.cpp
  image/variables.cpp
  report/common.cpp
  report/diff_report.cpp
  report/launch_details.cpp
  report/record_summary.cpp
  report/replay_report.cpp
  report/show_report.cpp
  snapshot/kernels.cpp
  snapshot/ring.cpp
  snapshot/scanner.cpp
  snapshot/slot_allocator.cpp
  snapshot/stretches.cpp
)
target_include_directories(reprise_core PUBLIC . ../include)
target_compile_definitions(reprise_core PUBLIC REPRISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(reprise_core PUBLIC reprise_dependencies)
set_source_files_properties(base/hash.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(base/log.cpp PROPERTIES COMPILE_DEFINITIONS FMT_HEADER_ONLY COMPILE_OPTIONS -O0)

set(kernels "${CMAKE_CURRENT_BINARY_DIR}/kernels")
reprise_nvcc("${kernels}.fatbin" snapshot/kernels.cu -fatbin --threads 0 ${REPRISE_ALL_ARCHITECTURES})
reprise_nvcc("${kernels}-new.ptx" snapshot/kernels.cu -ptx -arch=compute_75)
add_custom_command(
  OUTPUT "${kernels}.ptx"
  COMMAND "${CMAKE_COMMAND}" "-DINPUT=${kernels}-new.ptx" "-DOUTPUT=${kernels}.ptx"
          "-DPTXAS=${REPRISE_CUDA_ROOT}/bin/ptxas" -P "${PROJECT_SOURCE_DIR}/tools/cmake/lower_ptx_version.cmake"
  DEPENDS "${kernels}-new.ptx"
  VERBATIM)
# A target of their own, so that the rest need not wait for nvcc.
add_library(reprise_kernel_images STATIC)
reprise_embed(reprise_kernel_images reprise_kernels_fatbin "${kernels}.fatbin")
reprise_embed(reprise_kernel_images reprise_kernels_ptx "${kernels}.ptx")
target_link_libraries(reprise_core INTERFACE reprise_kernel_images)
