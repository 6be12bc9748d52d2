#include "daemon/stacks/runtimes/sampled_process.h"

#include <elf.h>
#include <unistd.h>

#include <optional>

#include "daemon/host/proc.h"
#include "daemon/kernel/perf/attach.h"
#include "daemon/policy/access.h"
#include "lib/base/clock.h"
#include "lib/binary/bytes.h"

namespace tracerd::inline stacks {
namespace {

// Never later than the true time, which the kernel rounds down to a tick.
StatusOr<uint64_t> ReadBirthNs(pid_t pid) {
  ASSIGN_OR_RETURN(const uint64_t ticks, ReadStartTicks(pid));
  const uint64_t since_boot_ns = ticks * (kSecond / sysconf(_SC_CLK_TCK));
  const uint64_t now_ns = NowNs();
  const uint64_t age_ns = ClockNs(CLOCK_BOOTTIME) - since_boot_ns;
  return now_ns - std::min(age_ns, now_ns);
}

// Unlike the list of mappings, this is short, and its reader waits for no lock of the target's.
std::optional<uint64_t> ReadVdsoAddress(pid_t tid) {
  const std::string vector = ReadFile(fmt::format("/proc/{}/auxv", tid)).value_or("");
  for (size_t at = 0; at + sizeof(Elf64_auxv_t) <= vector.size(); at += sizeof(Elf64_auxv_t)) {
    const auto entry = LoadAt<Elf64_auxv_t>(vector, at);
    if (entry.a_type == AT_SYSINFO_EHDR) return entry.a_un.a_val;
  }
  return std::nullopt;
}

// The kernel may refuse access to a thread for no other reason than that it is on its way out.
Status MayRead(const Caller& caller, pid_t tid) {
  const Status verdict = MayTrace(caller, tid);
  return !verdict.ok() && IsExiting(tid) ? NotFound("it has ended") : verdict;
}

}  // namespace

SampledProcess::SampledProcess(const AddressSpace& space, uint64_t seen_ns)
    : pid_(space.pid()), seen_ns_(seen_ns) {
  for (const Mapping& mapping : space.List()) {
    if (mapping.file->kind() == MappedFile::kVdso) vdso_ = mapping.start;
  }
}

Status SampledProcess::CheckAccess(const Caller& caller) const {
  const Status verdict = MayRead(caller, pid_);
  return absl::IsNotFound(verdict) ? MayRead(caller, ThreadWithFiles(pid_)) : verdict;
}

// The checks follow the opening: what is still the sampled program afterwards was so before too.
StatusOr<OpenedMemory> SampledProcess::OpenMemory(const Caller& caller) const {
  const Status gone = NotFound("it has ended");
  const pid_t tid = ThreadWithFiles(pid_);
  StatusOr<Fd> memory = Open(fmt::format("/proc/{}/mem", tid));
  const Status allowed = MayRead(caller, tid);
  const StatusOr<TaskStatus> status = ReadTaskStatus(tid);
  if (!status.ok() || status->pid != pid_ || IsExiting(tid)) return gone;
  const uint64_t born_ns = ReadBirthNs(pid_).value_or(kNever);
  if (born_ns > seen_ns_) return gone;
  RETURN_IF_ERROR(memory.status());
  if (vdso_ != 0 && ReadVdsoAddress(tid) != vdso_) return gone;
  RETURN_IF_ERROR(allowed);
  return OpenedMemory{*std::move(memory), status->uids[1], born_ns};
}

}  // namespace tracerd::inline stacks
