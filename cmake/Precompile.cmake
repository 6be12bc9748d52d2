# A package's files keep the times of their making, so Ninja takes an upgraded header for an old one
# and keeps a precompiled header that the compiler then refuses. This listing of the system's headers
# is taken in every build, and is rewritten only when it differs.
set(system_headers ${PROJECT_BINARY_DIR}/system_headers.txt)
# CMake lists some folders of a cross compiler under names that do not exist. They lie below others.
file(GLOB header_folders ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
add_custom_target(tracerd_system_headers
  COMMAND find -H ${header_folders} -type f
          -fprintf ${system_headers}.new "%p %s %T@\\n"
  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${system_headers}.new ${system_headers}
  BYPRODUCTS ${system_headers}
  COMMENT "Looking for changes in the system's headers"
  VERBATIM)

# Other targets use the result with `target_precompile_headers(... REUSE_FROM target)`.
function(precompile target header)
  target_precompile_headers(${target} PRIVATE ${header})
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir/cmake_pch.hxx.cxx
                              PROPERTIES OBJECT_DEPENDS ${system_headers})
endfunction()
