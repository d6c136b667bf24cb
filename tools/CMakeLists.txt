add_executable(reprise
  cli/capture_folder.cpp
  cli/command_line.cpp
  cli/diff.cpp
  cli/export.cpp
  cli/extract.cpp
  cli/find_damage.cpp
  cli/main.cpp
  cli/new_folder.cpp
  cli/program.cpp
  cli/progress_bar.cpp
  cli/record.cpp
  cli/replay.cpp
  cli/report_files.cpp
  cli/rule_options.cpp
  cli/show.cpp
  cli/trigger.cpp
)
target_include_directories(reprise PRIVATE .)
target_link_libraries(reprise PRIVATE reprise_replay reprise_self_contained)
set_target_properties(reprise PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
add_dependencies(reprise reprise-preload)

reprise_nvcc("${PROJECT_BINARY_DIR}/bench/launch_cost" bench/launch_cost.cu -O2 -gencode arch=compute_75,code=compute_75)
add_custom_target(launch_cost DEPENDS "${PROJECT_BINARY_DIR}/bench/launch_cost")
