# Lists the __NR_ macros of HEADER in OUTPUT. Some are defined by others, so a second pass of
# PREPROCESSOR gives their values.
execute_process(COMMAND ${PREPROCESSOR} -dM -include ${HEADER} -x c /dev/null
                OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "define __NR_[a-z0-9_]+" names "${macros}")
# These two are bounds, and no calls.
list(FILTER names EXCLUDE REGEX "__NR_(syscalls|arch_specific_syscall)$")
list(TRANSFORM names REPLACE "define __NR_(.+)" "{\"\\1\", __NR_\\1},\n")
file(WRITE ${OUTPUT}.in ${names})
execute_process(COMMAND ${PREPROCESSOR} -P -imacros ${HEADER} -x c ${OUTPUT}.in -o ${OUTPUT}
                COMMAND_ERROR_IS_FATAL ANY)
