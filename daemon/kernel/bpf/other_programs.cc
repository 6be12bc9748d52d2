#include "daemon/kernel/bpf/other_programs.h"

#include "daemon/kernel/bpf/libbpf_calls.h"
#include "lib/base/fd.h"

namespace tracerd::inline bpf {

bool OtherProgramsMayDropSamples(uint32_t& harmless_up_to) {
  constexpr uint32_t kTypes[] = {BPF_PROG_TYPE_KPROBE, BPF_PROG_TYPE_TRACEPOINT, BPF_PROG_TYPE_XDP,
                                 BPF_PROG_TYPE_SCHED_CLS};
  // Each new program gets a higher id.
  for (uint32_t id = 0; bpf_prog_get_next_id(harmless_up_to, &id) == 0; harmless_up_to = id) {
    const int number = bpf_prog_get_fd_by_id(id);
    if (number == -ENOENT) continue;
    // Such as for want of an fd. It is tried again next time.
    if (number < 0) return false;
    const Fd program(number);
    bpf_prog_info info{};
    if (!ReadBpfInfo(program.get(), info) || std::ranges::count(kTypes, info.type) == 0) continue;
    // libbpf's tests of the kernel's features have no names, and are attached to nothing.
    const std::string_view name = info.name;
    if (!name.empty() && !name.starts_with("tracerd")) return true;
  }
  return false;
}

}  // namespace tracerd::inline bpf
