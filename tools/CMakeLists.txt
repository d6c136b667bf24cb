add_subdirectory(library)
reprise_headers(reprise_library_objects library)

add_executable(reprise)
reprise_sources(reprise cli)
reprise_headers(reprise cli)
target_link_libraries(reprise PRIVATE reprise_library_objects reprise_self_contained)
set_target_properties(reprise PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin" EXPORT_NAME command)
add_dependencies(reprise reprise-preload)
add_executable(reprise::command ALIAS reprise)

reprise_nvcc("${PROJECT_BINARY_DIR}/bench/launch_cost" bench/launch_cost.cu -O2 -gencode arch=compute_75,code=compute_75)
add_custom_target(launch_cost DEPENDS "${PROJECT_BINARY_DIR}/bench/launch_cost")

set(timed "${PROJECT_BINARY_DIR}/bench/timed_kernels")
reprise_nvcc("${timed}" bench/timed_kernels.cu -O2 -gencode arch=compute_75,code=compute_75)
reprise_nvcc("${timed}_slower.fatbin" bench/timed_kernels.cu -fatbin -DROUNDS=11000 -gencode arch=compute_75,code=compute_75)
add_custom_target(timed_kernels DEPENDS "${timed}" "${timed}_slower.fatbin")
