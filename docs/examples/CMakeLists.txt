cmake_minimum_required(VERSION 3.22)
project(reprise_examples LANGUAGES CXX)

if(NOT TARGET reprise::reprise)
  find_package(reprise REQUIRED)
endif()
find_package(GTest REQUIRED)

add_library(stray_pointers MODULE stray_pointers.cpp)
target_link_libraries(stray_pointers PRIVATE reprise::observer)

add_executable(capture_test capture_test.cpp)
target_link_libraries(capture_test PRIVATE reprise::reprise GTest::gtest_main)
