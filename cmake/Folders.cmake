file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/empty.cc CONTENT "")
add_library(tracerd_precompiled OBJECT ${PROJECT_BINARY_DIR}/generated/empty.cc)
target_link_libraries(tracerd_precompiled PUBLIC tracerd_dependencies)
target_precompile_headers(tracerd_precompiled PRIVATE cmake/precompiled.h)

# Code that is generated from other sources, and must exist before anything compiles.
add_custom_target(tracerd_generated)

function(use_project_headers target)
  target_link_libraries(${target} PRIVATE tracerd_dependencies)
  target_precompile_headers(${target} REUSE_FROM tracerd_precompiled)
  add_dependencies(${target} tracerd_generated)
endfunction()

# One library per folder, gathered under `group`. Sources, verbs and reports register themselves,
# so their folders are OBJECT libraries: from an archive the linker would leave them out.
function(add_folders group type)
  add_library(${group} INTERFACE)
  set(targets)
  foreach(folder IN LISTS ARGN)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
    if(sources)
      string(REPLACE / _ target ${folder})
      add_library(${target} ${type} ${sources})
      use_project_headers(${target})
      list(PREPEND targets ${target})
    endif()
  endforeach()
  foreach(target IN LISTS targets)
    if(type STREQUAL OBJECT)
      target_sources(${group} INTERFACE $<TARGET_OBJECTS:${target}>)
    else()
      target_link_libraries(${group} INTERFACE ${target})
    endif()
  endforeach()
endfunction()

# add_program(NAME MAIN [LIBRARY...]): an executable that also links lib/ and the messages.
function(add_program name main)
  add_executable(${name} ${PROJECT_SOURCE_DIR}/${main})
  target_link_libraries(${name} PRIVATE ${ARGN} tracerd_lib tracerd_proto)
  use_project_headers(${name})
endfunction()
