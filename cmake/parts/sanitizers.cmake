# Links tests/sanitizers/ into each program of a sanitized build.
function(link_sanitizer_support)
  set(folder ${PROJECT_SOURCE_DIR}/tests/sanitizers)
  # Every build compiles these, so that the linters see them.
  foreach(name options thread_order)
    add_library(sanitizer_${name} OBJECT ${folder}/${name}.cc)
    use_project_headers(sanitizer_${name})
  endforeach()

  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/thread_order.cc)
  file(READ ${folder}/thread_order.cc source)
  string(REGEX MATCHALL "\"_ZN4absl[A-Za-z0-9_]+" wrapped "${source}")
  list(TRANSFORM wrapped REPLACE "\"" "LINKER:--wrap=")
  target_link_options(sanitizer_thread_order INTERFACE ${wrapped})

  # Instrumentation keeps code alive that the helper never calls, and that needs the messages.
  if(TRACERD_SANITIZE)
    target_link_libraries(tracerd-symbols PRIVATE tracerd_proto)
  endif()

  foreach(program tracerd tracerctl tracerd-symbols unit_tests integration_tests)
    if(TARGET ${program} AND TRACERD_SANITIZE)
      target_link_libraries(${program} PRIVATE sanitizer_options)
    endif()
    if(TARGET ${program} AND TRACERD_SANITIZE MATCHES thread)
      target_link_libraries(${program} PRIVATE sanitizer_thread_order)
    endif()
  endforeach()
endfunction()

cmake_language(DEFER CALL link_sanitizer_support)
