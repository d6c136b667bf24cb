find_package(Threads REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

# Headers and static archives only: the preload library may depend on nothing but glibc.
find_path(REPRISE_SPDLOG_INCLUDE spdlog/spdlog.h REQUIRED)
find_path(REPRISE_FMT_INCLUDE fmt/format.h REQUIRED)
find_path(REPRISE_CLI11_INCLUDE CLI/CLI.hpp REQUIRED)
find_path(REPRISE_BOOST_INCLUDE boost/icl/interval_map.hpp REQUIRED)
find_path(REPRISE_PUGIXML_INCLUDE pugixml.hpp REQUIRED)
find_path(REPRISE_LIBDW_INCLUDE elfutils/libdwfl.h REQUIRED)
find_library(REPRISE_PUGIXML libpugixml.a REQUIRED)
find_library(REPRISE_ZSTD libzstd.a REQUIRED)
find_library(REPRISE_LZ4 liblz4.a REQUIRED)

add_library(reprise_pugixml INTERFACE)
target_link_libraries(reprise_pugixml INTERFACE "${REPRISE_PUGIXML}")

add_library(reprise_dependencies INTERFACE)
target_include_directories(reprise_dependencies SYSTEM INTERFACE
  "${REPRISE_SPDLOG_INCLUDE}" "${REPRISE_FMT_INCLUDE}" "${REPRISE_CLI11_INCLUDE}"
  "${REPRISE_BOOST_INCLUDE}" "${REPRISE_PUGIXML_INCLUDE}" "${REPRISE_LIBDW_INCLUDE}")
target_compile_definitions(reprise_dependencies INTERFACE SPDLOG_FMT_EXTERNAL)
target_link_libraries(reprise_dependencies INTERFACE
  nlohmann_json::nlohmann_json "${REPRISE_ZSTD}" "${REPRISE_LZ4}" Threads::Threads ${CMAKE_DL_LIBS} reprise_cuda_headers)
