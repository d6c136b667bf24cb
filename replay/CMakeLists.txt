add_library(reprise_replay STATIC
  address_space.cpp
  bencher.cpp
  evidence.cpp
  excuses.cpp
  extraction.cpp
  gpu.cpp
  gpu_memory.cpp
  guards.cpp
  job_runner.cpp
  launcher.cpp
  modules.cpp
  new_code.cpp
  plan.cpp
  protocol.cpp
  reach.cpp
  replayer.cpp
  shrinker.cpp
  standalone.cpp
  stopwatch.cpp
  supervisor.cpp
  texture_references.cpp
  textures.cpp
  tool.cpp
  worker.cpp
  worker_process.cpp
)
reprise_embed(reprise_replay reprise_standalone_source "${CMAKE_CURRENT_SOURCE_DIR}/standalone.cpp.in")
reprise_portable_ptx("${CMAKE_CURRENT_BINARY_DIR}/small_kernels.ptx" small_kernels.cu)
reprise_embed(reprise_replay reprise_small_kernels_ptx "${CMAKE_CURRENT_BINARY_DIR}/small_kernels.ptx")
target_include_directories(reprise_replay PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(reprise_replay PUBLIC reprise_core)
