#include "daemon/sources/attachments/fd_finder.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <unistd.h>

#include <mutex>

#include "bpf/fd_finder.skel.h"
#include "daemon/host/proc.h"
#include "daemon/kernel/bpf/iterator.h"
#include "daemon/kernel/bpf/libbpf_log.h"
#include "daemon/sources/attachments/program_image.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

namespace tracerd::sources::attachments {
namespace {

std::mutex images_mutex;

// The cached images of the two iterator programs, indexed by `reads_tables`.
std::array<std::optional<ProgramImage>, 2>& Images() {
  static auto* const images = new std::array<std::optional<ProgramImage>, 2>;
  return *images;
}

// The same fd can come twice: from each thread, once a process's first thread has exited.
void SortByFd(FoundFds& fds) {
  const auto key = [](const fd_finder_record& fd) { return std::pair(fd.pid, fd.fd); };
  std::stable_sort(fds.begin(), fds.end(), [&](auto& a, auto& b) { return key(a) < key(b); });
  fds.erase(std::unique(fds.begin(), fds.end(), [&](auto& a, auto& b) { return key(a) == key(b); }),
            fds.end());
}

uint32_t KindOfLinkText(std::string_view text) {
  if (text == "anon_inode:[perf_event]") return FD_FINDER_PERF_EVENT;
  if (text == "anon_inode:bpf_link" || text == "anon_inode:bpf-link") return FD_FINDER_LINK;
  return text == "anon_inode:bpf-prog" ? FD_FINDER_PROGRAM : 0;
}

// False if the thread has no fds.
bool AddFdsOfThread(pid_t pid, pid_t tid, FoundFds& found) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(fmt::format("/proc/{}/fd", tid).c_str()),
                                                   closedir);
  bool has_any = false;
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    const auto fd = ParseInteger<uint32_t>(entry->d_name);
    if (!fd) continue;
    has_any = true;
    char text[32];
    const ssize_t size = readlinkat(dirfd(folder.get()), entry->d_name, text, sizeof(text));
    const uint32_t kind = size > 0 ? KindOfLinkText({text, static_cast<size_t>(size)}) : 0;
    if (kind != 0) found.push_back({uint32_t(pid), uint32_t(tid), *fd, kind});
  }
  return has_any;
}

}  // namespace

FoundFds FindFdsInProc(const std::function<bool(pid_t)>& wanted) {
  FoundFds found;
  for (const pid_t pid : ListProcesses()) {
    if (!wanted(pid) || AddFdsOfThread(pid, pid, found)) continue;
    for (const pid_t tid : ListThreads(pid)) {
      if (tid != pid && AddFdsOfThread(pid, tid, found)) break;
    }
  }
  SortByFd(found);
  return found;
}

bool IsFdIteratorName(std::string_view name) {
  return name == "tracerd_fds" || name == "tracerd_tables";
}

StatusOr<FdIterator> FdIterator::Load() {
  auto iterator = Load(/*reads_tables=*/true);
  return iterator.ok() ? std::move(iterator) : Load(/*reads_tables=*/false);
}

StatusOr<FdIterator> FdIterator::Load(bool reads_tables) {
  RouteLibbpfLog();
  const std::lock_guard lock(images_mutex);
  std::optional<ProgramImage>& image = Images()[reads_tables];
  if (image) {
    auto program = image->Load();
    if (program.ok()) return FdIterator(*std::move(program), reads_tables);
    Log(LogLevel::kDebug, "{}; relocating it again", MessageOf(program.status()));
  }

  const std::unique_ptr<fd_finder_bpf, void (*)(fd_finder_bpf*)> object(fd_finder_bpf::open(),
                                                                        fd_finder_bpf::destroy);
  if (!object) return ErrnoError(errno, "cannot open the BPF iterator");
  bpf_program* wanted = reads_tables ? object->progs.tracerd_tables : object->progs.tracerd_fds;
  bpf_program* other = reads_tables ? object->progs.tracerd_fds : object->progs.tracerd_tables;
  bpf_program__set_autoload(other, false);
  if (fd_finder_bpf::load(object.get()) != 0) {
    return ErrnoError(errno, "cannot load the BPF iterator, which needs kernel BTF");
  }
  auto captured = ProgramImage::Capture(object->obj, wanted, "visit_slot");
  if (captured.ok()) image = *std::move(captured);
  ASSIGN_OR_RETURN(Fd program, Duplicate(bpf_program__fd(wanted)));
  return FdIterator(std::move(program), reads_tables);
}

StatusOr<FoundFds> FdIterator::Find() {
  auto found = Run();
  if (!reads_tables_) return found;
  // A read fails when one process's records overflow the kernel's buffer of eight pages.
  if (found.ok() && std::none_of(found->begin(), found->end(), [](const fd_finder_record& record) {
        return record.kind == FD_FINDER_TABLE_TOO_LARGE;
      })) {
    return found;
  }
  ASSIGN_OR_RETURN(*this, Load(/*reads_tables=*/false));
  return Run();
}

StatusOr<FoundFds> FdIterator::Run() const {
  ASSIGN_OR_RETURN(const Fd link, LinkIterator(program_.get()));
  ASSIGN_OR_RETURN(const std::string bytes, RunIterator(link));
  FoundFds found(bytes.size() / sizeof(fd_finder_record));
  bytes.copy(reinterpret_cast<char*>(found.data()), found.size() * sizeof(fd_finder_record));
  SortByFd(found);
  return found;
}

}  // namespace tracerd::sources::attachments
