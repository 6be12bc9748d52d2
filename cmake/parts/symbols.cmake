# tracerd-symbols, the unprivileged process that parses users' files for the daemon.
get_target_property(daemon_sources daemon_symbols SOURCES)
set(helper_sources ${daemon_sources})
list(FILTER daemon_sources EXCLUDE REGEX "/daemon/symbols/helper/")
list(FILTER helper_sources INCLUDE REGEX "/daemon/symbols/helper/|/(channel|messages|sandbox)\\.cc$")
set_target_properties(daemon_symbols PROPERTIES SOURCES "${daemon_sources}")

add_executable(tracerd-symbols ${helper_sources})
target_link_libraries(tracerd-symbols PRIVATE tracerd_lib)
use_project_headers(tracerd-symbols)
add_dependencies(tracerd tracerd-symbols)
