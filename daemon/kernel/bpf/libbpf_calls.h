// Small wrappers around libbpf's C interface.
#pragma once

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include <cstring>
#include <string>

namespace tracerd::inline bpf {

// The licence that bpf/*.bpf.c declare, for programs that are loaded without their object file.
inline constexpr char kBpfLicense[] = "Dual BSD/GPL";

// libbpf refuses options whose padding is not zero, which no initialiser promises.
template <typename Options>
void ClearBpfOptions(Options& options) {
  std::memset(&options, 0, sizeof(options));
  options.sz = sizeof(options);
}

// `info` is that of a program, a link or a BTF object, with any buffers that it points to set.
template <typename Info>
bool ReadBpfInfo(int fd, Info& info) {
  __u32 size = sizeof(info);
  return bpf_obj_get_info_by_fd(fd, &info, &size) == 0;
}

// Empty if `types` is null, or has no such type.
inline std::string BtfTypeName(const btf* types, uint32_t id) {
  const btf_type* type = types ? btf__type_by_id(types, id) : nullptr;
  const char* name = type ? btf__name_by_offset(types, type->name_off) : nullptr;
  return name ? name : "";
}

}  // namespace tracerd::inline bpf
