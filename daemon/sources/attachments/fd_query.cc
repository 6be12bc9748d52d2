#include "daemon/sources/attachments/fd_query.h"

#include <bpf/bpf.h>
#include <linux/kcmp.h>
#include <linux/limits.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/host/kernel_files.h"
#include "lib/base/fd.h"

namespace tracerd::sources::attachments {

std::optional<Attachment> QueryFd(const fd_finder_record& fd) {
  constexpr std::string_view kKinds[] = {"raw_tracepoint", "tracepoint", "kprobe",
                                         "kretprobe",      "uprobe",     "uretprobe"};
  char name[PATH_MAX] = "";
  __u32 length = sizeof(name);
  __u32 program = 0;
  __u32 type = 0;
  __u64 offset = 0;
  __u64 address = 0;
  const int result = bpf_task_fd_query(static_cast<int>(fd.tid), static_cast<int>(fd.fd), 0, name,
                                       &length, &program, &type, &offset, &address);
  Attachment attachment{.point = {"perf_event"}, .holders = {{fd.pid, fd.fd}}};
  if (result == -EOPNOTSUPP) return attachment;
  // ENOSPC only says that the name was cut.
  if (result != 0 && result != -ENOSPC) return std::nullopt;

  attachment.program.id = program;
  if (type < std::size(kKinds)) attachment.point.kind = kKinds[type];
  attachment.point.target = name;
  attachment.point.offset = offset;
  // For a uprobe, later kernels put its reference counter here.
  if (attachment.point.target.empty()) attachment.point.address = address;
  return attachment;
}

std::string ReadFdInfo(pid_t tid, uint32_t fd) {
  const std::string owner = tid == 0 ? "self" : std::to_string(tid);
  return ReadFile(fmt::format("/proc/{}/fdinfo/{}", owner, fd)).value_or("");
}

uint32_t FdInfoId(std::string_view info, std::string_view key) {
  return ParseInteger<uint32_t>(ValueOfKey(info, key)).value_or(0);
}

std::optional<std::strong_ordering> CompareFiles(const fd_finder_record& a,
                                                 const fd_finder_record& b) {
  switch (syscall(SYS_kcmp, a.tid, b.tid, KCMP_FILE, long{a.fd}, long{b.fd})) {
    case 0:
      return std::strong_ordering::equal;
    case 1:
      return std::strong_ordering::less;
    case 2:
      return std::strong_ordering::greater;
    default:
      return std::nullopt;
  }
}

}  // namespace tracerd::sources::attachments
