reprise_layer(device device USES capture)
reprise_layer(record record USES device describe probe)

add_library(reprise-preload SHARED)
reprise_sources(reprise-preload hooks)
reprise_headers(reprise-preload hooks)
target_link_libraries(reprise-preload PRIVATE reprise_record reprise_self_contained)
target_link_options(reprise-preload PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" LINKER:-Bsymbolic LINKER:-z,defs LINKER:-z,now)
set_target_properties(reprise-preload PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_source_files_properties(hooks/dlsym_hook.cpp hooks/hook_table.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
# It must be the first to include cuda.h, to export what that declares.
set_source_files_properties(hooks/entry_points.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
