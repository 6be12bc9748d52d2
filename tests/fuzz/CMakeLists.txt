# The targets go into unit_tests in every build, and with AddressSanitizer into `fuzzer` too.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(fuzz_targets OBJECT ${sources})
target_link_libraries(unit_tests PRIVATE fuzz_targets)

if(NOT TRACERD_SANITIZE MATCHES address)
  use_test_headers(fuzz_targets)
  return()
endif()

# As the product is, optimised and with coverage: they hold the code of its inline parsers.
use_project_headers(fuzz_targets)

add_program(fuzzer tests/fuzz/main.cc fuzz_targets tracerd_daemon tracerd_client tracerd_grpc
            PkgConfig::GTEST
            "$<FILTER:$<TARGET_OBJECTS:test_rig>,EXCLUDE,/rig/main\\.cc>")
# -fsanitize=fuzzer would bring a main function of its own.
execute_process(COMMAND ${CMAKE_CXX_COMPILER}
                        -print-file-name=libclang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR}.a
                OUTPUT_VARIABLE libfuzzer OUTPUT_STRIP_TRAILING_WHITESPACE)
target_link_libraries(fuzzer PRIVATE ${libfuzzer})
add_dependencies(fuzzer test_rig)
