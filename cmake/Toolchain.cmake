set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})

set(TRACERD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(TRACERD_PRECOMPILE "Use precompiled headers" ON)
# Most of the compiler's time goes on templates that every source uses, so this saves half of it.
option(CMAKE_UNITY_BUILD "Compile the sources of a folder together" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 24)

# A newer compiler's new warning must not stop a packager's build from a source archive.
set(is_checkout OFF)
if(EXISTS ${PROJECT_SOURCE_DIR}/.git)
  set(is_checkout ON)
endif()
option(TRACERD_WERROR "Treat warnings as errors" ${is_checkout})

if(TRACERD_WERROR)
  set(werror -Werror)
endif()
if(NOT TRACERD_PRECOMPILE)
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
endif()

add_compile_options(-O2 -g1 -fPIE -Wall -Wextra ${werror} -Wno-missing-field-initializers
                    -fstack-protector-strong -ffunction-sections -fdata-sections)
add_link_options(-pie -Wl,--gc-sections,--as-needed,--build-id,-z,relro,-z,now)

# As on x86-64, so that a recording gives the same report on both: char has a sign, and a product
# is rounded before it is added to anything.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  add_compile_options(-fsigned-char -ffp-contract=off)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # Without its timestamp a precompiled header is the same in every build, so ccache can reuse it.
  # Debian 12's libstdc++ and Abseil use what clang now calls deprecated, as in std::stable_sort.
  add_compile_options(-Wthread-safety -Wno-deprecated-builtins -Wno-deprecated-declarations
                      "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-Xclang -fno-pch-timestamp>")
else()
  # When it optimises, g++ 12 gives these falsely for code in its own library.
  add_compile_options(-Wno-restrict -Wno-error=maybe-uninitialized -Wno-error=array-bounds
                      -Wno-error=stringop-overflow -Wno-error=stringop-overread)
endif()

if(TRACERD_SANITIZE)
  add_compile_options(-O1 -fsanitize=${TRACERD_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TRACERD_SANITIZE})
endif()

# Races need no speed to be found, and the optimiser takes much of the time of compiling.
if(TRACERD_SANITIZE MATCHES thread)
  add_compile_options(-O0)
endif()

# With libFuzzer's coverage in it, one build serves both the sanitized tests and the fuzzers.
if(TRACERD_SANITIZE MATCHES address)
  add_compile_options(-fsanitize=fuzzer-no-link -D_GLIBCXX_ASSERTIONS)
endif()

# Unlike mold, lld leaves out a shared library that only unused functions call.
find_program(LLD ld.lld)
if(LLD)
  add_link_options(-fuse-ld=lld)
endif()
if(LLD AND NOT TRACERD_SANITIZE)
  add_link_options(-Wl,--icf=safe)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      CCACHE_DEPEND=1 CCACHE_INODECACHE=1 ${CCACHE})
endif()
