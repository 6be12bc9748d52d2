# The numbers of the system calls come from the kernel's headers for the CPU that is built for:
# native.inc, and on x86-64 i386.inc, with a line `{"name", N},` for each call. counts.inc has
# such lines with the number of arguments.
set(numbers_output ${PROJECT_BINARY_DIR}/generated/daemon/kernel/syscalls/numbers)
file(MAKE_DIRECTORY ${numbers_output})
set(preprocessor ${CMAKE_C_COMPILER} -E)
if(CMAKE_CROSSCOMPILING)
  list(APPEND preprocessor --target=${CMAKE_C_COMPILER_TARGET} --sysroot=${CMAKE_SYSROOT})
endif()

set(number_tables)
function(add_syscall_numbers name header)
  set(table ${numbers_output}/${name}.inc)
  add_custom_command(
    OUTPUT ${table}
    COMMAND ${CMAKE_COMMAND} "-DPREPROCESSOR=${preprocessor}" -DHEADER=${header} -DOUTPUT=${table}
            -P ${PROJECT_SOURCE_DIR}/cmake/WriteSyscallNumbers.cmake
    DEPENDS cmake/WriteSyscallNumbers.cmake
    VERBATIM)
  set(number_tables ${number_tables} ${table} PARENT_SCOPE)
endfunction()

add_syscall_numbers(native asm/unistd.h)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_syscall_numbers(i386 asm/unistd_32.h)
endif()
add_custom_command(
  OUTPUT ${numbers_output}/counts.inc
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${numbers_output}/counts.inc
          -P ${PROJECT_SOURCE_DIR}/cmake/WriteSyscallCounts.cmake
  DEPENDS cmake/WriteSyscallCounts.cmake
  VERBATIM)
add_custom_target(tracerd_syscall_numbers DEPENDS ${number_tables} ${numbers_output}/counts.inc)
add_dependencies(tracerd_generated tracerd_syscall_numbers)
