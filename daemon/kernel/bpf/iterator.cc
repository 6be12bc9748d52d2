#include "daemon/kernel/bpf/iterator.h"

#include <bpf/bpf.h>
#include <unistd.h>

namespace tracerd::inline bpf {

StatusOr<Fd> LinkIterator(int program_fd) {
  Fd link(bpf_link_create(program_fd, 0, BPF_TRACE_ITER, nullptr));
  if (!link.valid()) return ErrnoError(errno, "cannot start the BPF iterator");
  return link;
}

StatusOr<std::string> RunIterator(const Fd& link) {
  const Fd reader(bpf_iter_create(link.get()));
  if (!reader.valid()) return ErrnoError(errno, "cannot start the BPF iterator");
  std::string bytes;
  char buffer[32 * 1024];
  while (const ssize_t size = read(reader.get(), buffer, sizeof(buffer))) {
    // EAGAIN means that it visited a million objects without output, and must be read again.
    if (size < 0 && errno != EAGAIN && errno != EINTR) {
      return ErrnoError(errno, "cannot read the BPF iterator");
    }
    if (size > 0) bytes.append(buffer, size);
  }
  return bytes;
}

}  // namespace tracerd::inline bpf
