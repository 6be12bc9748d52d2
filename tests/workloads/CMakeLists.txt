# Each NAME.c or NAME.cc here becomes build/workloads/NAME, free of the project's own flags.
# Comment lines in the source add flags to that program, or further programs from the same source:
#   // flags: -O0
#   // variant NAME_pg: -pg
#   // variant libNAME.so: gcc -shared -fPIC     (a first word that is no flag is the compiler)

set(folder ${PROJECT_BINARY_DIR}/workloads)
file(MAKE_DIRECTORY ${folder})
set(programs)

function(add_workload name source flags)
  separate_arguments(flags UNIX_COMMAND "${flags}")
  if(flags MATCHES "^[^-]")
    list(POP_FRONT flags compiler)
  elseif(source MATCHES "\\.cc$")
    set(compiler ${CMAKE_CXX_COMPILER})
  else()
    set(compiler ${CMAKE_C_COMPILER})
  endif()
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    # Its counterpart, which also signs return addresses.
    list(TRANSFORM flags REPLACE "^-fcf-protection$" -mbranch-protection=standard)
  endif()
  if(CMAKE_CROSSCOMPILING AND compiler MATCHES "^g(cc|[+][+])$")
    # A cross gcc brings its own C library, and looks for linkers only under its own prefix.
    set(compiler ${CMAKE_C_COMPILER_TARGET}-${compiler})
    list(APPEND flags -idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
    list(TRANSFORM flags REPLACE "^-fuse-ld=mold$" -B/usr/libexec/mold)
  elseif(CMAKE_CROSSCOMPILING)
    list(PREPEND flags --target=${CMAKE_C_COMPILER_TARGET} --sysroot=${CMAKE_SYSROOT})
  endif()
  if(source MATCHES "\\.cc$")
    list(PREPEND flags -std=c++20)
  endif()
  set(depfile ${CMAKE_CURRENT_BINARY_DIR}/${name}.d)
  add_custom_command(
    OUTPUT ${folder}/${name}
    COMMAND ${compiler} ${source} -o ${folder}/${name} -MD -MF ${depfile} -I${PROJECT_SOURCE_DIR}
            -O2 -g -fno-omit-frame-pointer -pthread -Wall -Wextra ${werror} -Wl,--build-id ${flags}
    DEPENDS ${source}
    DEPFILE ${depfile}
    COMMENT "Building workload ${name}"
    VERBATIM)
  set(programs ${programs} ${folder}/${name} PARENT_SCOPE)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.c *.cc)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  file(STRINGS ${source} flags REGEX "^// flags:" LIMIT_COUNT 1)
  string(REPLACE "// flags:" "" flags "${flags}")
  add_workload(${name} ${source} "${flags}")

  file(STRINGS ${source} variants REGEX "^// variant [^ :]+:")
  foreach(variant IN LISTS variants)
    string(REGEX MATCH "^// variant ([^ :]+):(.*)" variant "${variant}")
    add_workload(${CMAKE_MATCH_1} ${source} "${CMAKE_MATCH_2}")
  endforeach()
endforeach()

add_custom_target(workloads ALL DEPENDS ${programs})

# Each go/NAME.go becomes build/workloads/NAME_go. Only the tests need these, and Go with them.
set(go_programs)
string(REPLACE aarch64 arm64 go_architecture ${CMAKE_SYSTEM_PROCESSOR})
string(REPLACE x86_64 amd64 go_architecture ${go_architecture})
file(GLOB go_sources CONFIGURE_DEPENDS go/*.go)
foreach(source IN LISTS go_sources)
  cmake_path(GET source STEM name)
  add_custom_command(
    OUTPUT ${folder}/${name}_go
    COMMAND env GOARCH=${go_architecture} GOCACHE=${CMAKE_CURRENT_BINARY_DIR}/go-cache
            go build -o ${folder}/${name}_go ${source}
    DEPENDS ${source}
    VERBATIM)
  list(APPEND go_programs ${folder}/${name}_go)
endforeach()
add_custom_target(go_workloads ALL DEPENDS ${go_programs})
