# The suites, their shared code and the benchmarks. faults/ and fuzz/ are added from the top.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The peers' tests need this beside the tools.
add_executable(gradients peers/gradients.c)
target_link_libraries(gradients PRIVATE ternkit)

pkg_check_modules(CHECK QUIET IMPORTED_TARGET check)
if(NOT CHECK_FOUND)
  message(STATUS "Check is not installed, so the tests are not built")
  return()
endif()

# Check's own macros trip these.
add_compile_options(-Wno-conversion -Wno-sign-conversion -Wno-pedantic -Wno-format-nonliteral)
if(WIN32)
  add_compile_options(-Wno-format) # and here they declare Microsoft's printf, which lacks %zu
endif()
# GCC 12 for aarch64 crashes while it vectorizes the common loop `worst = fmax(worst, error)`.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64" AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-fno-tree-vectorize)
endif()

# Under the sanitizers, the checks of pointers and scopes keep these kernels' accumulators in
# memory, which makes calibration far slower. ASan still checks each load and store of theirs.
if(TERNKIT_SANITIZE)
  set(hot_kernels ${library_sources})
  list(FILTER hot_kernels INCLUDE REGEX "/(arithmetic|panels|search|tables|transform)_avx[^/]*$")
  set_property(SOURCE ${hot_kernels} TARGET_DIRECTORY objects APPEND PROPERTY COMPILE_OPTIONS -O2
               -fno-sanitize=alignment,null,object-size,pointer-overflow
               -fno-sanitize-address-use-after-scope)
endif()

# Suites start the tools through a shell, so in a cross build they find scripts that emulate them.
set(tools_folder ${PROJECT_BINARY_DIR}/bin)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  set(tools_folder ${PROJECT_BINARY_DIR}/emulated)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
  foreach(tool IN LISTS tools)
    set(script ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${tool})
    set(program ${PROJECT_BINARY_DIR}/bin/${tool}${CMAKE_EXECUTABLE_SUFFIX})
    file(WRITE ${script} "#!/bin/sh\nexec ${emulator} '${program}' \"$@\"\n")
    file(COPY ${script} DESTINATION ${tools_folder}
         FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  endforeach()
endif()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
list(FILTER support_sources EXCLUDE REGEX "${other_system}\\.c$")
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC ternkit PkgConfig::CHECK)
target_compile_definitions(test_support PUBLIC SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                               TOOLS_DIR="${tools_folder}")

# Each FOLDER/test_NAME.c is one suite, and one program.
file(GLOB suites CONFIGURE_DEPENDS */test_*.c)
list(FILTER suites EXCLUDE REGEX "/faults/[^/]+$")
list(FILTER suites EXCLUDE REGEX "${other_system}\\.c$")
if(WIN32)
  # The others need bash.
  list(FILTER suites INCLUDE REGEX
       "test_(codecs|forward|jinja|matmul|pass|system|tokenizer|transform|verdict|windows)\\.c$")
endif()
foreach(source IN LISTS suites)
  get_filename_component(suite ${source} NAME_WE)
  add_executable(${suite} ${source})
  target_link_libraries(${suite} PRIVATE test_support)
  target_compile_options(${suite} PRIVATE $<$<CONFIG:Release>:-O1>) # which builds faster
  add_test(NAME ${suite} COMMAND ${suite} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()

add_subdirectory(kernels)
if(WIN32)
  return()
endif()

if(TARGET ternkit::ternkit AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(release)
endif()

set_tests_properties(test_published PROPERTIES SKIP_REGULAR_EXPRESSION "Skipped, because")

list(JOIN library_folders " " folders)
target_compile_definitions(test_structure PRIVATE LIBRARY_FOLDERS="${folders}"
                           OBJECTS_DIR="${PROJECT_BINARY_DIR}/CMakeFiles/objects.dir")

# Each bench/NAME.c is a program for ./dev bench. Peers are loaded at run time.
file(GLOB benchmarks CONFIGURE_DEPENDS bench/*.c)
file(GLOB bench_sources CONFIGURE_DEPENDS bench/support/*.c)
add_library(bench_support STATIC ${bench_sources})
target_link_libraries(bench_support PUBLIC ternkit ${CMAKE_DL_LIBS})
foreach(source IN LISTS benchmarks)
  get_filename_component(name ${source} NAME_WE)
  add_executable(bench_${name} ${source})
  target_link_libraries(bench_${name} PRIVATE bench_support)
endforeach()
