cmake_minimum_required(VERSION 3.18)

file(STRINGS include/ternkit/core/api.h version REGEX "define TK_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(ternkit VERSION ${version} LANGUAGES C
        DESCRIPTION "An offline toolkit for ternary GGUF models")

option(TERNKIT_WERROR "Treat compiler warnings as errors" OFF)
option(TERNKIT_OPENMP "Use threads, if the compiler has OpenMP" ON)
option(TERNKIT_TESTS "Build the tests, if Check is installed" ON)
set(TERNKIT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(TERNKIT_STATIC "Link the tools statically, and install nothing else" OFF)
if(APPLE)
  set(lapack /System/Library/Frameworks/Accelerate.framework/Accelerate)
elseif(WIN32)
  set(lapack libopenblas.dll)
else()
  set(lapack liblapack.so.3)
endif()
set(TERNKIT_LAPACK ${lapack} CACHE STRING "The LAPACK to open, or OpenBLAS's archive to link")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_definitions(_GNU_SOURCE _DARWIN_C_SOURCE)
# A fused multiply-add rounds differently, and files must be the same on every CPU.
add_compile_options(-ffp-contract=off -fno-math-errno)
# Many plain C kernels count on being vectorized, which GCC mostly does not do at -O2.
add_compile_options($<$<C_COMPILER_ID:GNU>:-ftree-vectorize>)
add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wstrict-prototypes
                    -Wmissing-prototypes -Wformat=2 -Wundef -Wvla -Wwrite-strings
                    -Wno-missing-field-initializers
                    $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>
                    $<$<BOOL:${TERNKIT_WERROR}>:-Werror>)
if(TERNKIT_SANITIZE)
  add_compile_options(-fsanitize=${TERNKIT_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${TERNKIT_SANITIZE})
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
if(TERNKIT_STATIC)
  set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
  set(CMAKE_EXE_LINKER_FLAGS "${CMAKE_EXE_LINKER_FLAGS} -static")
endif()
set(packages libxxhash libzip zlib libpcre2-8 jansson yaml-0.1)
if(WIN32)
  set(other_system posix)
  set(system_libraries bcrypt normaliz shlwapi)
  add_compile_definitions(_WIN32_WINNT=0x0A00 YAML_DECLARE_STATIC)
  add_compile_options(-Wno-float-conversion) # which mingw-w64's own isfinite() trips
  # GCC spills wide vectors to a stack that this system aligns to 16 bytes only.
  add_compile_options($<$<C_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
  add_link_options(LINKER:--stack,8388608)
else()
  set(other_system windows)
  find_path(UNISTRING_HEADERS unistr.h REQUIRED) # it has no pkg-config file
  find_library(UNISTRING unistring REQUIRED)
  set(system_libraries ${UNISTRING} m ${CMAKE_DL_LIBS})
  list(APPEND packages libcrypto)
endif()
pkg_check_modules(TERNKIT_DEPS REQUIRED IMPORTED_TARGET ${packages})
if(TERNKIT_OPENMP)
  find_package(OpenMP COMPONENTS C)
endif()

# The library. Each folder includes only those before it.
set(library_folders core gguf model quant hadamard formats infer verify convert)
list(TRANSFORM library_folders APPEND /*.c OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS ${patterns})
list(FILTER library_sources EXCLUDE REGEX "(/core/system/${other_system}/[^/]+|_${other_system}\\.c)$")
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  list(FILTER library_sources EXCLUDE REGEX "/x86/[^/]+$")
endif()
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(FILTER library_sources EXCLUDE REGEX "/arm/[^/]+$")
endif()

# model/family.c lists the families by the names of their files.
file(GLOB families CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/model/families model/families/*.c)
list(TRANSFORM families REPLACE "(.*)\\.c" "FAMILY(\\1)")
list(JOIN families "\n" families)
file(CONFIGURE OUTPUT families/families.inc CONTENT "${families}\n")
set_property(SOURCE model/family.c PROPERTY INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/families)

set(library_dependencies PkgConfig::TERNKIT_DEPS Threads::Threads ${system_libraries})
if(TERNKIT_OPENMP AND OpenMP_C_FOUND)
  list(APPEND library_dependencies OpenMP::OpenMP_C)
endif()

add_library(objects OBJECT ${library_sources})
target_include_directories(objects PRIVATE ${PROJECT_SOURCE_DIR} include)
target_include_directories(objects SYSTEM PRIVATE ${UNISTRING_HEADERS})
if(TERNKIT_LAPACK MATCHES "\\.a$")
  # The archive must be safe to call from several threads, which Debian's serial build is not.
  list(PREPEND library_dependencies ${TERNKIT_LAPACK})
  set(lapack_definitions TK_LAPACK="the linked one" TK_LAPACK_IS_LINKED)
else()
  set(lapack_definitions TK_LAPACK="${TERNKIT_LAPACK}")
endif()
set_property(SOURCE core/compute/algebra.c PROPERTY COMPILE_DEFINITIONS ${lapack_definitions})
target_link_libraries(objects PRIVATE ${library_dependencies})

# The tools and the tests link the static library, and may use its internal headers.
add_library(ternkit STATIC $<TARGET_OBJECTS:objects>)
target_include_directories(ternkit PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
                                          $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(ternkit PUBLIC ${library_dependencies})

add_library(ternkit_shared SHARED $<TARGET_OBJECTS:objects>)
target_link_libraries(ternkit_shared PRIVATE ${library_dependencies})
# The soname rises when a public struct changes its size or a public function goes.
set(soversion 0.3)
set_target_properties(ternkit_shared PROPERTIES OUTPUT_NAME ternkit VERSION ${PROJECT_VERSION}
                      SOVERSION ${soversion})

# The tools: each cli/gguf-NAME/ is one, and the other folders are what they share.
file(GLOB_RECURSE shared_sources CONFIGURE_DEPENDS cli/*.c)
list(FILTER shared_sources EXCLUDE REGEX "/cli/gguf-[^/]+/[^/]+$")
file(GLOB tools CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/cli cli/gguf-*)
add_library(cli STATIC ${shared_sources})
target_link_libraries(cli PUBLIC ternkit)
foreach(tool IN LISTS tools)
  file(GLOB tool_sources CONFIGURE_DEPENDS cli/${tool}/*.c)
  add_library(${tool}-objects OBJECT ${tool_sources})
  target_link_libraries(${tool}-objects PUBLIC cli)
  add_executable(${tool})
  target_link_libraries(${tool} PRIVATE ${tool}-objects)
endforeach()
add_custom_target(tools DEPENDS ternkit ${tools})

if(TERNKIT_STATIC)
  set_target_properties(ternkit_shared PROPERTIES EXCLUDE_FROM_ALL ON)
  install(TARGETS ${tools})
else()
  include(cmake/install.cmake)
endif()

if(TERNKIT_TESTS)
  enable_testing()
  if(TERNKIT_SANITIZE OR CMAKE_CROSSCOMPILING OR APPLE)
    add_compile_definitions(NO_MEMORY_CAP)
  endif()
  add_subdirectory(tests)
  if(NOT TERNKIT_STATIC AND NOT WIN32)
    add_subdirectory(tests/faults)
    add_subdirectory(tests/fuzz)
    add_subdirectory(samples)
  endif()
endif()
