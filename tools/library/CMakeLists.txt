# The command links these same objects, so that it needs no library at run time.
add_library(reprise_library_objects OBJECT)
reprise_sources(reprise_library_objects .)
reprise_precompiled(reprise_library_objects)
target_link_libraries(reprise_library_objects PUBLIC reprise_golden reprise_import reprise_replay reprise_report)

add_library(reprise_library SHARED)
add_library(reprise::reprise ALIAS reprise_library)
target_link_libraries(reprise_library PRIVATE reprise_library_objects reprise_self_contained)
target_include_directories(reprise_library INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" $<INSTALL_INTERFACE:include>)
target_compile_features(reprise_library INTERFACE cxx_std_17)
target_link_options(reprise_library PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" LINKER:-z,defs)
set_target_properties(reprise_library PROPERTIES
  OUTPUT_NAME reprise
  EXPORT_NAME reprise
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
# A wheel cannot hold links.
if(NOT SKBUILD)
  set_target_properties(reprise_library PROPERTIES SOVERSION 1)
endif()
add_dependencies(reprise_library reprise)

# For plug-ins, which link to nothing.
add_library(reprise_observer INTERFACE)
add_library(reprise::observer ALIAS reprise_observer)
target_include_directories(reprise_observer INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" $<INSTALL_INTERFACE:include>)
target_compile_features(reprise_observer INTERFACE cxx_std_17)
set_target_properties(reprise_observer PROPERTIES EXPORT_NAME observer)
