# The samples, against an installed ternkit:  cmake -B build && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(ternkit_samples C)

if(NOT TARGET ternkit::ternkit)
  find_package(ternkit REQUIRED)
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
foreach(sample read_tensor convert_file multiply publish)
  add_executable(${sample} ${sample}.c)
  target_link_libraries(${sample} PRIVATE ternkit::ternkit)
endforeach()
