find_program(PROTOC protoc REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(GLOB_RECURSE protos CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/proto proto/*.proto)
set(message_sources)

# generate_messages(FOLDER PROTO...) appends to message_sources.
function(generate_messages folder)
  foreach(proto IN LISTS ARGN)
    string(REGEX REPLACE "\\.proto$" "" stem ${generated}/${proto})
    add_custom_command(
      OUTPUT ${stem}.pb.cc ${stem}.pb.h
      COMMAND ${PROTOC} -I${folder} --cpp_out=${generated} ${proto}
      DEPENDS ${folder}/${proto})
    list(APPEND message_sources ${stem}.pb.cc)
  endforeach()
  set(message_sources ${message_sources} PARENT_SCOPE)
endfunction()

generate_messages(${PROJECT_SOURCE_DIR}/proto ${protos})
find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATHS /usr/share/grpc-proto REQUIRED
          NO_CMAKE_FIND_ROOT_PATH)
generate_messages(${GRPC_PROTO_DIR} grpc/health/v1/health.proto grpc/reflection/v1/reflection.proto)
add_custom_target(tracerd_messages DEPENDS ${message_sources})
add_dependencies(tracerd_generated tracerd_messages)

add_library(tracerd_proto STATIC ${message_sources})
use_project_headers(tracerd_proto)
# Each generated source has private tables of the same names.
set_target_properties(tracerd_proto PROPERTIES UNITY_BUILD OFF)

# Both ends use gRPC's generic API, to pass serialised messages through untouched: no stubs needed.
add_library(tracerd_grpc INTERFACE)
target_link_libraries(tracerd_grpc INTERFACE PkgConfig::GRPC)
