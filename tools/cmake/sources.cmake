# reprise_sources(<target> <folder>...): every .cpp file of those folders. Each folder is compiled as one unit, since
# parsing the same headers again for each file takes four times as long.
function(reprise_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${REPRISE_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  foreach(folder IN LISTS ARGN)
    file(REAL_PATH "${folder}" path)
    cmake_path(GET path FILENAME group)
    file(GLOB files CONFIGURE_DEPENDS "${path}/*.cpp")
    target_sources(${target} PRIVATE ${files})
    set_source_files_properties(${files} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
