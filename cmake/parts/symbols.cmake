# tracerd-symbols, the unprivileged process that parses users' files for the daemon.
get_target_property(daemon_sources daemon_stacks SOURCES)
set(helper_sources ${daemon_sources})
list(FILTER daemon_sources EXCLUDE REGEX "/daemon/stacks/helper/")
list(FILTER helper_sources INCLUDE REGEX "/daemon/stacks/helper/|/(channel|messages|sandbox)\\.cc$")
set_target_properties(daemon_stacks PROPERTIES SOURCES "${daemon_sources}")

add_executable(tracerd-symbols ${helper_sources})
target_link_libraries(tracerd-symbols PRIVATE lib_runtimes lib_binary lib_base)

# It starts for every session, and Abseil is some thirty small shared libraries. The other programs
# must use those, since gRPC does.
find_library(ABSEIL_ARCHIVE libabsl_base.a)
if(ABSEIL_ARCHIVE)
  set(archives ${PACKAGES_LIBRARIES})
  list(FILTER archives INCLUDE REGEX "^absl_")
  list(TRANSFORM archives REPLACE "(.+)" "-l:lib\\1.a")
  list(JOIN archives "," archives)
  target_link_libraries(tracerd-symbols PRIVATE "-Wl,--start-group,${archives},--end-group")
endif()
# The shared C++ library would be a third of its memory.
if(NOT TRACERD_SANITIZE)
  target_link_options(tracerd-symbols PRIVATE -static-libstdc++ -static-libgcc)
endif()
set_source_files_properties(daemon/stacks/helper/own_fmt.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
use_project_headers(tracerd-symbols)
add_dependencies(tracerd tracerd-symbols)
