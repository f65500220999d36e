# Cross-builds for 64-bit ARM Linux with Debian's cross compiler, and runs tests under qemu-user.
# TERNKIT_SYSROOT is a folder with the arm64 libraries; scripts/cross.sh makes one.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES TERNKIT_SYSROOT)

set(cross_headers ${TERNKIT_SYSROOT}/usr/include)
set(cross_libraries ${TERNKIT_SYSROOT}/usr/lib/aarch64-linux-gnu)
set(ENV{PKG_CONFIG_PATH} "")
set(ENV{PKG_CONFIG_LIBDIR} ${cross_libraries}/pkgconfig)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${TERNKIT_SYSROOT})
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES ${cross_headers} ${cross_headers}/aarch64-linux-gnu)
set(CMAKE_EXE_LINKER_FLAGS_INIT "-L${cross_libraries} -Wl,-rpath,${cross_libraries}")
set(CMAKE_SHARED_LINKER_FLAGS_INIT ${CMAKE_EXE_LINKER_FLAGS_INIT})
set(CMAKE_FIND_ROOT_PATH ${TERNKIT_SYSROOT} /usr/aarch64-linux-gnu)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)

set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)
