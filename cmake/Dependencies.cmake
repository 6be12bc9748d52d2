find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

pkg_check_modules(PACKAGES REQUIRED IMPORTED_TARGET
                  absl_flat_hash_map absl_flat_hash_set absl_statusor absl_synchronization
                  protobuf spdlog fmt libzstd liblzma zlib libsystemd libbpf libtraceevent libelf
                  libdw libdebuginfod capstone libseccomp openssl)
# Only their headers: a program loads these when it is to serve HTTP.
pkg_check_modules(HTTP REQUIRED libmicrohttpd gnutls)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++)

# gRPC, Protobuf and Abseil are some fifty shared libraries, and loading them is half of a program's
# start. Only lld takes archives in any order, and tests/sanitizers/ needs gRPC to be shared.
option(TRACERD_STATIC_GRPC "Link gRPC, Protobuf and Abseil into the programs" ON)
find_library(GRPC_ARCHIVE libgrpc.a)
if(TRACERD_STATIC_GRPC AND GRPC_ARCHIVE AND LLD AND NOT TRACERD_SANITIZE)
  foreach(target PkgConfig::PACKAGES PkgConfig::GRPC)
    get_target_property(libraries ${target} INTERFACE_LINK_LIBRARIES)
    list(TRANSFORM libraries REPLACE
         "/lib(absl_.+|address_sorting|gpr|grpc.*|protobuf|re2|upb)\\.so$" "/lib\\1.a")
    set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "${libraries}")
  endforeach()
endif()

# Every program is offered every library, and --as-needed keeps the ones that it calls.
add_library(tracerd_dependencies INTERFACE)
target_include_directories(tracerd_dependencies INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(tracerd_dependencies SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(tracerd_dependencies INTERFACE
                      PkgConfig::PACKAGES Threads::Threads deflate iberty pfm Zydis prometheus-cpp-core
                      ncursesw tinfo)

configure_file(cmake/version.h.in generated/tracerd/version.h)
