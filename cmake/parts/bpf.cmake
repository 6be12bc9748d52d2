# Each bpf/NAME.bpf.c becomes "bpf/NAME.skel.h": a libbpf skeleton, struct NAME_bpf, that embeds the
# object. Kernel types are declared by hand and relocated at load, so no BTF is read while building.
find_program(BPF_CLANG NAMES clang-22 clang-19 clang REQUIRED)
find_program(BPFTOOL bpftool HINTS /usr/sbin REQUIRED)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(bpf_architecture arm64)
else()
  set(bpf_architecture x86)
endif()

set(bpf_output ${PROJECT_BINARY_DIR}/generated/bpf)
file(MAKE_DIRECTORY ${bpf_output})
file(GLOB bpf_sources CONFIGURE_DEPENDS bpf/*.bpf.c)
set(bpf_skeletons)
foreach(source IN LISTS bpf_sources)
  get_filename_component(name ${source} NAME_WE)
  set(stem ${bpf_output}/${name})
  # -mcpu=v2 avoids instructions that 5.10 lacks. `gen object` drops the DWARF and keeps the BTF.
  add_custom_command(
    OUTPUT ${stem}.skel.h
    COMMAND ${BPF_CLANG} -target bpf -mcpu=v2 -O2 -g -Wall ${werror}
            -D__TARGET_ARCH_${bpf_architecture} -I${PROJECT_SOURCE_DIR}
            --sysroot=${CMAKE_SYSROOT}/
            -idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
            -MD -MF ${stem}.d -MT ${stem}.skel.h -c ${source} -o ${stem}.debug.o
    COMMAND ${BPFTOOL} gen object ${stem}.o ${stem}.debug.o
    COMMAND ${BPFTOOL} gen skeleton ${stem}.o name ${name}_bpf > ${stem}.skel.h
    DEPENDS ${source}
    DEPFILE ${stem}.d)
  list(APPEND bpf_skeletons ${stem}.skel.h)
endforeach()
add_custom_target(tracerd_bpf DEPENDS ${bpf_skeletons})
add_dependencies(tracerd_generated tracerd_bpf)
