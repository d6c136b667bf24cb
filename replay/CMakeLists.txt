add_library(reprise_replay STATIC
  address_space.cpp
  evidence.cpp
  excuses.cpp
  gpu.cpp
  gpu_memory.cpp
  launcher.cpp
  modules.cpp
  new_code.cpp
  plan.cpp
  protocol.cpp
  reach.cpp
  replayer.cpp
  supervisor.cpp
  textures.cpp
  worker.cpp
  worker_process.cpp
)
target_include_directories(reprise_replay PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(reprise_replay PUBLIC reprise_core)
