# Scripts, styles and markup under lib/ and client/ are compiled into the programs. Each FILE
# becomes a string literal in FILE.inc:
#
#   constexpr std::string_view kScript =
#   #include "lib/formats/web/page.js.inc"
#       ;
set(literals)
function(embed input name)
  set(literal ${PROJECT_BINARY_DIR}/generated/${name}.inc)
  add_custom_command(
    OUTPUT ${literal}
    COMMAND ${CMAKE_COMMAND} -DINPUT=${input} -DOUTPUT=${literal}
            -P ${PROJECT_SOURCE_DIR}/cmake/WriteLiteral.cmake
    DEPENDS ${input} cmake/WriteLiteral.cmake)
  set(literals ${literals} ${literal} PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE embedded_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     lib/*.js lib/*.css lib/*.html client/*.js client/*.css client/*.html)
foreach(file IN LISTS embedded_files)
  embed(${PROJECT_SOURCE_DIR}/${file} ${file})
endforeach()

# The charts of `tracerctl web`. A script is the same for every architecture.
find_file(DYGRAPHS_SCRIPT dygraph.min.js PATHS /usr/share/javascript/dygraphs
          NO_CMAKE_FIND_ROOT_PATH)
if(NOT DYGRAPHS_SCRIPT)
  message(FATAL_ERROR "dygraph.min.js is missing: install libjs-dygraphs, or set DYGRAPHS_SCRIPT")
endif()
embed(${DYGRAPHS_SCRIPT} tracerd/dygraph.min.js)

add_custom_target(tracerd_embedded DEPENDS ${literals})
add_dependencies(tracerd_generated tracerd_embedded)
