#include "daemon/kernel/bpf/kernel_offsets.h"

#include <absl/synchronization/mutex.h>

#include "daemon/kernel/bpf/kernel_btf.h"

namespace tracerd::inline bpf {
namespace {

StatusOr<uint32_t> OffsetOf(KernelType type, std::initializer_list<std::string_view> path) {
  uint32_t offset = 0;
  for (const std::string_view name : path) {
    ASSIGN_OR_RETURN(const KernelMember member, KernelBtf::FindMember(type, name));
    offset += member.offset;
    type = member.type;
  }
  return offset;
}

StatusOr<kernel_offsets> ReadOffsets() {
  ASSIGN_OR_RETURN(const std::unique_ptr<KernelBtf> types, KernelBtf::Load());
  const KernelType task = types->FindStruct("task_struct");
  ASSIGN_OR_RETURN(const KernelMember mm, KernelBtf::FindMember(task, "mm"));
  kernel_offsets offsets{.task_mm = mm.offset};
#if defined(__aarch64__)
  ASSIGN_OR_RETURN(offsets.task_thread_pointer, OffsetOf(task, {"thread", "uw", "tp_value"}));
#else
  ASSIGN_OR_RETURN(offsets.task_thread_pointer, OffsetOf(task, {"thread", "fsbase"}));
#endif
  ASSIGN_OR_RETURN(offsets.task_waits, OffsetOf(task, {"nvcsw"}));
  ASSIGN_OR_RETURN(offsets.task_preemptions, OffsetOf(task, {"nivcsw"}));
  ASSIGN_OR_RETURN(offsets.mm_start_code, OffsetOf(mm.type, {"start_code"}));
  ASSIGN_OR_RETURN(offsets.mm_end_code, OffsetOf(mm.type, {"end_code"}));
  ASSIGN_OR_RETURN(offsets.mm_start_stack, OffsetOf(mm.type, {"start_stack"}));
  ASSIGN_OR_RETURN(offsets.event_count, OffsetOf(types->FindStruct("perf_event"), {"count"}));
  return offsets;
}

}  // namespace

StatusOr<kernel_offsets> FindKernelOffsets() {
  ABSL_CONST_INIT static absl::Mutex mutex(absl::kConstInit);
  static std::optional<kernel_offsets> known;
  const absl::MutexLock lock(&mutex);
  if (!known) {
    ASSIGN_OR_RETURN(known, ReadOffsets());
  }
  return *known;
}

}  // namespace tracerd::inline bpf
