pkg_check_modules(GTEST REQUIRED IMPORTED_TARGET gmock gtest)

# Tests are mostly assertion macros, which take long to optimise and gain nothing from it.
add_library(test_settings INTERFACE)
target_compile_options(test_settings INTERFACE -O0)
# g++ objects to the `else` inside an assertion that follows an `if`, which is not ambiguous.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(test_settings INTERFACE -Wno-dangling-else)
endif()
if(TRACERD_SANITIZE)
  target_compile_options(test_settings INTERFACE -fno-sanitize=fuzzer-no-link)
endif()
target_link_libraries(test_settings INTERFACE tracerd_dependencies PkgConfig::GTEST)
target_compile_definitions(test_settings INTERFACE TRACERD_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_library(test_precompiled OBJECT ${PROJECT_BINARY_DIR}/generated/empty.cc)
target_link_libraries(test_precompiled PUBLIC test_settings)
precompile(test_precompiled precompiled.h)
add_dependencies(test_precompiled tracerd_generated)

function(use_test_headers target)
  target_link_libraries(${target} PRIVATE test_settings)
  target_precompile_headers(${target} REUSE_FROM test_precompiled)
  add_dependencies(${target} tracerd_generated)
endfunction()

add_subdirectory(workloads)

file(GLOB shared_sources CONFIGURE_DEPENDS rig/*.cc support/*.cc)
add_library(test_rig OBJECT ${shared_sources})
use_test_headers(test_rig)
# The fuzzer links the rest of the rig, with a main function of its own.
set_source_files_properties(rig/main.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Tests parse up to 100,000 lines at a time, also under emulation.
set_source_files_properties(rig/json_lines.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                                                         COMPILE_OPTIONS -O2)

foreach(kind unit integration)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${kind}/*.cc)
  add_executable(${kind}_tests ${sources})
  target_link_libraries(${kind}_tests PRIVATE test_rig tracerd_daemon tracerd_client tracerd_grpc
                                              tracerd_lib tracerd_proto)
  use_test_headers(${kind}_tests)
  add_dependencies(${kind}_tests workloads)
endforeach()

get_property(targets DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTY BUILDSYSTEM_TARGETS)
list(FILTER targets INCLUDE REGEX "^(tracerd|tracerctl|tracerd-.*)$")
add_dependencies(integration_tests workloads go_workloads ${targets})

add_subdirectory(fuzz)

# Optimised, as the product is. Its benchmark builds it.
add_program(history_week tests/bench/history_week.cc tracerd_daemon tracerd_grpc)
target_sources(history_week PRIVATE support/simulated_host.cc)
set_target_properties(history_week PROPERTIES EXCLUDE_FROM_ALL ON)
