# Lists in OUTPUT how many arguments each system call has, by the kernel's own declarations. One
# header has them for every CPU, but only the headers for building modules include it.
file(GLOB headers /usr/src/linux-headers-*/include/linux/syscalls.h
     /usr/src/kernels/*/include/linux/syscalls.h)
if(NOT headers)
  message(FATAL_ERROR "The kernel's include/linux/syscalls.h is not under /usr/src; "
                      "on Debian, install linux-headers-generic")
endif()
list(SORT headers COMPARE NATURAL)
list(GET headers -1 newest)
file(READ ${newest} text)

set(declaration "asmlinkage long[ \t\n]+sys_([a-z0-9_]+) *\\(([^;)]*)\\)")
string(REGEX MATCHALL "${declaration}" declarations "${text}")
set(lines)
foreach(found IN LISTS declarations)
  string(REGEX MATCH "${declaration}" found "${found}")
  set(name ${CMAKE_MATCH_1})
  string(REPLACE "," ";" arguments "${CMAKE_MATCH_2}")
  list(REMOVE_ITEM arguments void)
  list(LENGTH arguments count)
  string(APPEND lines "{\"${name}\", ${count}},\n")
endforeach()
file(WRITE ${OUTPUT} "${lines}")
