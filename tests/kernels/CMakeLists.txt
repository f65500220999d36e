file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(test_kernels ${sources})
target_link_libraries(test_kernels PRIVATE test_support)
add_test(NAME test_kernels COMMAND test_kernels WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# The same for the x86 levels beyond AVX2, whether or not this machine has them. These objects come
# before the library's in the link, and so replace them.
set(TERNKIT_SIMDE "" CACHE PATH "The include folder of SIMDe 0.8, to test every x86 level")
if(TERNKIT_SIMDE)
  set(wide_sources ${library_sources})
  list(FILTER wide_sources INCLUDE REGEX "_avx(512|_vnni)[^/]*$")
  add_library(emulated_kernels OBJECT ${wide_sources})
  target_link_libraries(emulated_kernels PRIVATE ternkit)
  target_include_directories(emulated_kernels SYSTEM PRIVATE ${TERNKIT_SIMDE})
  target_compile_options(emulated_kernels PRIVATE -O1 -mavx2 -mfma -mf16c -Wno-psabi
                         -include ${CMAKE_CURRENT_SOURCE_DIR}/simde.h)
  # So that clang-tidy reads these files as the library has them.
  set_target_properties(emulated_kernels PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

  add_executable(test_emulated_kernels ${sources})
  target_compile_definitions(test_emulated_kernels PRIVATE EMULATED)
  target_link_libraries(test_emulated_kernels PRIVATE emulated_kernels test_support)
  add_test(NAME test_emulated_kernels COMMAND test_emulated_kernels)
endif()
