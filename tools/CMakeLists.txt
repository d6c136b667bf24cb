add_executable(reprise
  cli/command_line.cpp
  cli/diff.cpp
  cli/main.cpp
  cli/program.cpp
  cli/progress_bar.cpp
  cli/record.cpp
  cli/replay.cpp
  cli/show.cpp
)
target_include_directories(reprise PRIVATE .)
target_link_libraries(reprise PRIVATE reprise_replay reprise_self_contained)
set_target_properties(reprise PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
add_dependencies(reprise reprise-preload)
