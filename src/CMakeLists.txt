add_library(reprise_core STATIC
  base/archive.cpp
  base/bytes.cpp
  base/draft_folder.cpp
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
  capture/excerpt_writer.cpp
  capture/indexer.cpp
  capture/job.cpp
  capture/journal_reader.cpp
  capture/launch_memory.cpp
  capture/launch_table.cpp
  capture/layout.cpp
  capture/libraries.cpp
  capture/line_codec.cpp
  capture/memory_state.cpp
  capture/observer_file.cpp
  capture/pack.cpp
  capture/process_writer.cpp
  capture/record_options.cpp
  capture/roster.cpp
  capture/selection.cpp
  capture/state_change.cpp
  capture/surroundings.cpp
  diff/alignment.cpp
  diff/authors.cpp
  diff/bench_result.cpp
  diff/blame.cpp
  diff/buffers.cpp
  diff/difference.cpp
  diff/edit_script.cpp
  diff/history.cpp
  diff/launch_diff.cpp
  diff/launch_pair.cpp
  diff/noise_gauge.cpp
  diff/noise_profile.cpp
  diff/nonfinite.cpp
  diff/process_diff.cpp
  diff/replay_result.cpp
  diff/rules.cpp
  diff/rules_file.cpp
  diff/run_changes.cpp
  diff/run_diff.cpp
  diff/values.cpp
  driver/arrays.cpp
  driver/attributes.cpp
  driver/cuda_device.cpp
  driver/inventory.cpp
  driver/launch_limits.cpp
  driver/nvrtc.cpp
  driver/ptx_compiler.cpp
  driver/resources.cpp
  driver/support.cpp
  image/cubin.cpp
  image/fatbin.cpp
  image/kernel_finder.cpp
  image/kernel_name.cpp
  image/ptx_entry.cpp
  image/rebind.cpp
  image/variables.cpp
  import/lone_launch.cpp
  import/ocelot.cpp
  import/ocelot_text.cpp
  import/relocation.cpp
  numeric/element_type.cpp
  numeric/nonfinite.cpp
  numeric/statistics.cpp
  numeric/timing.cpp
  numeric/type_guess.cpp
  numeric/type_hints.cpp
  numeric/value_difference.cpp
  report/bench_report.cpp
  report/common.cpp
  report/devices_report.cpp
  report/diff_report.cpp
  report/differences.cpp
  report/extract_report.cpp
  report/fetch_commands.cpp
  report/flight_summary.cpp
  report/history_report.cpp
  report/html.cpp
  report/junit.cpp
  report/launch_checks.cpp
  report/launch_details.cpp
  report/launch_export.cpp
  report/nan_report.cpp
  report/pointer_notes.cpp
  report/record_summary.cpp
  report/replay_report.cpp
  report/show_report.cpp
  report/stacks.cpp
  snapshot/kernels.cpp
  snapshot/ring.cpp
  snapshot/scanner.cpp
  snapshot/slot_allocator.cpp
  snapshot/stretches.cpp
)
target_include_directories(reprise_core PUBLIC . ../include)
target_compile_definitions(reprise_core PUBLIC REPRISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(reprise_core PUBLIC reprise_dependencies)
set_source_files_properties(base/hash.cpp numeric/nonfinite.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(base/log.cpp PROPERTIES COMPILE_DEFINITIONS FMT_HEADER_ONLY COMPILE_OPTIONS -O0)

foreach(file IN ITEMS page.html page.css common.js details.js page.js plot.js table.js)
  string(MAKE_C_IDENTIFIER "reprise_${file}" symbol)
  reprise_embed(reprise_core ${symbol} "${CMAKE_CURRENT_SOURCE_DIR}/report/page/${file}")
endforeach()

set(kernels "${CMAKE_CURRENT_BINARY_DIR}/kernels")
reprise_nvcc("${kernels}.fatbin" snapshot/kernels.cu -fatbin --threads 0 ${REPRISE_ALL_ARCHITECTURES})
reprise_portable_ptx("${kernels}.ptx" snapshot/kernels.cu)
# A target of their own, so that the rest need not wait for nvcc.
add_library(reprise_kernel_images STATIC)
reprise_embed(reprise_kernel_images reprise_kernels_fatbin "${kernels}.fatbin")
reprise_embed(reprise_kernel_images reprise_kernels_ptx "${kernels}.ptx")
target_link_libraries(reprise_core INTERFACE reprise_kernel_images)
