# reprise_sources(<target> [FLAT] <folder>...): every .cpp file in those folders and, unless FLAT, below them.
# They are compiled as one unit, since instantiating the same templates again for each file takes five times as long.
function(reprise_sources target)
  cmake_parse_arguments(arg FLAT "" "" ${ARGN})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${REPRISE_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  set(mode GLOB_RECURSE)
  if(arg_FLAT)
    set(mode GLOB)
  endif()
  foreach(folder IN LISTS arg_UNPARSED_ARGUMENTS)
    file(REAL_PATH "${folder}" path)
    file(${mode} files CONFIGURE_DEPENDS "${path}/*.cpp")
    target_sources(${target} PRIVATE ${files})
    set_source_files_properties(${files} PROPERTIES UNITY_GROUP all)
  endforeach()
endfunction()

# reprise_precompiled(<target>): it takes the libraries' headers from one precompiled file. That saves a tenth of a
# build. A file with options of its own needs SKIP_PRECOMPILE_HEADERS.
function(reprise_precompiled target)
  if(NOT REPRISE_UNITY_BUILD)
    return()
  endif()
  if(NOT TARGET reprise_precompiled)
    file(CONFIGURE OUTPUT precompiled.cpp CONTENT "")
    add_library(reprise_precompiled OBJECT "${CMAKE_CURRENT_BINARY_DIR}/precompiled.cpp")
    target_link_libraries(reprise_precompiled PRIVATE reprise_dependencies)
    target_precompile_headers(reprise_precompiled PRIVATE "${PROJECT_SOURCE_DIR}/tools/cmake/precompiled.hpp")
  endif()
  target_precompile_headers(${target} REUSE_FROM reprise_precompiled)
endfunction()

# reprise_headers(<target> <folder>...): lets the target, and those that link it, include "<folder>/…". No include path
# leads to the source tree itself, so including a layer that is not linked fails the build.
function(reprise_headers target)
  set(root "${PROJECT_BINARY_DIR}/layers/${target}")
  foreach(folder IN LISTS ARGN)
    cmake_path(GET folder PARENT_PATH parent)
    file(MAKE_DIRECTORY "${root}/${parent}")
    file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${folder}" "${root}/${folder}" SYMBOLIC)
  endforeach()
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${root}>")
endfunction()

# reprise_layer(<name> <folder>... USES <layer>...): the static library reprise_<name>.
function(reprise_layer name)
  cmake_parse_arguments(arg "" "" USES ${ARGN})
  add_library(reprise_${name} STATIC)
  reprise_sources(reprise_${name} ${arg_UNPARSED_ARGUMENTS})
  reprise_headers(reprise_${name} ${arg_UNPARSED_ARGUMENTS})
  reprise_precompiled(reprise_${name})
  list(TRANSFORM arg_USES PREPEND reprise_)
  target_link_libraries(reprise_${name} PUBLIC ${arg_USES})
endfunction()
