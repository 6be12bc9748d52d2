# tracerd-symbols, the unprivileged process that parses users' files for the daemon.
get_target_property(daemon_sources daemon_stacks SOURCES)
set(helper_sources ${daemon_sources})
list(FILTER daemon_sources EXCLUDE REGEX "/daemon/stacks/helper/")
list(FILTER helper_sources INCLUDE REGEX "/daemon/stacks/helper/|/(channel|messages|sandbox)\\.cc$")
set_target_properties(daemon_stacks PROPERTIES SOURCES "${daemon_sources}")

add_executable(tracerd-symbols ${helper_sources})
target_link_libraries(tracerd-symbols PRIVATE lib_runtimes lib_binary lib_base)

# The shared C++ library would be a third of its memory.
if(NOT TRACERD_SANITIZE)
  target_link_options(tracerd-symbols PRIVATE -static-libstdc++ -static-libgcc)
endif()
set_source_files_properties(daemon/stacks/helper/own_fmt.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            SKIP_UNITY_BUILD_INCLUSION ON)
use_project_headers(tracerd-symbols)
add_dependencies(tracerd tracerd-symbols)
