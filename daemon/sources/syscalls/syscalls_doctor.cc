// Whether this kernel can run the BPF programs that `syscalls` and `watch` need.
#include <bpf/libbpf.h>

#include "daemon/kernel/bpf/kernel_offsets.h"
#include "daemon/kernel/bpf/libbpf_log.h"
#include "daemon/source/catalog.h"

namespace tracerd::sources::syscalls {
namespace {

std::vector<v1::Finding> Check(const Caller& /*caller*/) {
  constexpr std::string_view kName = "system calls";
  RouteLibbpfLog();
  if (const Status types = FindKernelOffsets().status(); !types.ok()) {
    return {MakeFinding(kName, v1::Finding::UNAVAILABLE, MessageOf(types),
                        "use a kernel with CONFIG_DEBUG_INFO_BTF")};
  }
  // It is the newest helper that the programs call. Its probe also passes if nothing may be loaded.
  if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_RAW_TRACEPOINT, nullptr) != 1 ||
      libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, BPF_FUNC_loop, nullptr) != 1) {
    return {MakeFinding(kName, v1::Finding::UNAVAILABLE,
                        "the kernel refuses the BPF programs of `syscalls`, `why` and `watch open`",
                        "use Linux 5.17 or later, and give tracerd CAP_BPF and CAP_PERFMON; "
                        "meanwhile, use `trace -e 'syscalls:*'` and `profile --off-cpu`")};
  }
  return {MakeFinding(kName, v1::Finding::WORKS, "for `syscalls` and `watch`, with BPF")};
}

const Registered<DoctorCheck> kCheck({.run = Check});

}  // namespace
}  // namespace tracerd::sources::syscalls
