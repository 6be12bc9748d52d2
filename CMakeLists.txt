cmake_minimum_required(VERSION 3.25)
project(tracerd VERSION 0.1.0 LANGUAGES C CXX)

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Precompile.cmake)
include(cmake/Folders.cmake)
include(cmake/Proto.cmake)

# In dependency order: a folder includes only the folders named before it. The folders that one `*`
# stands for do not include each other.
set(LIB_FOLDERS
    lib/base lib/spec lib/stream lib/binary lib/runtimes lib/perf lib/tracefmt lib/perfdata
    lib/analysis lib/formats lib/http)
set(DAEMON_FOLDERS
    daemon/host daemon/policy daemon/source daemon/tasks
    daemon/kernel/bpf daemon/labels
    daemon/kernel/perf daemon/kernel/tracefs daemon/kernel/pmu daemon/stacks
    daemon/kernel/probes daemon/kernel/syscalls daemon/kernel/events daemon/kernel/pairs
    daemon/kernel/waits
    daemon/sources/*
    daemon/store daemon/history daemon/session daemon/metrics daemon/rpc daemon/service)
set(CLIENT_FOLDERS client/cli client/connection client/reports client/top client/web client/commands)

add_folders(tracerd_lib STATIC ${LIB_FOLDERS})
add_folders(tracerd_daemon OBJECT ${DAEMON_FOLDERS})
add_folders(tracerd_client OBJECT ${CLIENT_FOLDERS})

add_program(tracerd daemon/main.cc tracerd_daemon tracerd_grpc)
add_program(tracerctl client/main.cc tracerd_client tracerd_grpc)

# Each file here adds one further part: the symbol helper, BPF programs, installation.
file(GLOB parts CONFIGURE_DEPENDS cmake/parts/*.cmake)
foreach(part IN LISTS parts)
  include(${part})
endforeach()

option(TRACERD_TESTS "Build the tests, their workloads and the benchmarks" ON)
if(TRACERD_TESTS)
  add_subdirectory(tests)
endif()
