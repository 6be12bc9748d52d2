#include "daemon/kernel/bpf/refusal.h"

#include <cerrno>

#include "daemon/host/identity.h"

namespace tracerd::inline bpf {

Status RefusalOf(std::string_view programs, int error, const char* since) {
  if (error == EINVAL && KernelIsBefore(since)) {
    return Unsupported("{} need Linux {} or later, and this is {}", programs, since,
                       DescribeHost().kernel());
  }
  return ErrnoError(error, "the kernel refuses {}", programs);
}

}  // namespace tracerd::inline bpf
