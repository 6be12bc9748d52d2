#include "client/reports/output_file.h"

#include <sys/sendfile.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <regex>

#include "lib/base/clock.h"

namespace tracerd::inline reports {
namespace {

constexpr mode_t kOwnerMode = 0600;
constexpr mode_t kUsualMode = 0666;

// The shell has opened such a file, and chosen whether to empty it.
bool NamesDescriptor(const std::string& path) {
  static const std::regex kNames(R"(/dev/std(in|out|err)|(/dev|/proc/[^/]+(/task/\d+)?)/fd/\d+)");
  return std::regex_match(std::filesystem::path(path).lexically_normal().string(), kNames);
}

std::string ProcPath(const Fd& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

// The name of `file` without symbolic links. It has none here if it was opened through
// /proc/PID/root, in another mount namespace.
std::optional<std::string> ResolvedName(const Fd& file) {
  const StatusOr<std::string> name = ReadLinkAt(AT_FDCWD, ProcPath(file));
  std::error_code error;
  if (!name.ok() || !std::filesystem::equivalent(*name, ProcPath(file), error)) return std::nullopt;
  return *name;
}

Status BelongsToAnother(const std::string& path) {
  return Denied("{} belongs to another user, who could read the result; name a new file", path);
}

std::string FolderOf(const std::string& path) {
  const std::string folder = std::filesystem::path(path).parent_path();
  return folder.empty() ? "." : folder;
}

}  // namespace

StatusOr<std::unique_ptr<OutputFile>> OutputFile::Open(const std::string& path) {
  std::unique_ptr<OutputFile> output(new OutputFile(path));
  // The kernel judges whether the user may write to it, and may follow its links.
  StatusOr<Fd> existing = tracerd::Open(path, O_WRONLY | O_APPEND);
  if (existing.ok()) {
    struct stat info{};
    if (fstat(existing->get(), &info) != 0) return ErrnoError(errno, "cannot open {}", path);
    if (!S_ISREG(info.st_mode) || NamesDescriptor(path)) {
      output->file_ = *std::move(existing);
      output->is_foreign_fifo_ = S_ISFIFO(info.st_mode) && !NamesDescriptor(path) &&
                                 info.st_uid != geteuid() && info.st_uid != 0;
      output->is_stream_ = output->named_ = output->kept_ = true;
      return output;
    }
    output->older_ = info;
    output->target_ = ResolvedName(*existing).value_or(path);
  } else if (ErrnoOf(existing.status()) != ENOENT || path.empty()) {
    return existing.status();
  }
  RETURN_IF_ERROR(output->OpenUnnamed());
  return output;
}

Status OutputFile::OpenUnnamed() {
  StatusOr<Fd> beside = tracerd::Open(FolderOf(target_), O_TMPFILE | O_RDWR, kUsualMode);
  can_link_ = beside.ok();
  if (can_link_) {
    file_ = *std::move(beside);
    return OkStatus();
  }
  // NFS has no such files, and a file may be writable in a folder that is not.
  const int error = ErrnoOf(beside.status());
  if (!older_ && error != EOPNOTSUPP) return ErrnoError(error, "cannot open {}", path_);
  const std::unique_ptr<FILE, decltype(&fclose)> elsewhere(tmpfile(), fclose);
  if (!elsewhere) return ErrnoError(errno, "cannot make a temporary file for {}", path_);
  ASSIGN_OR_RETURN(file_, Duplicate(fileno(elsewhere.get())));
  return OkStatus();
}

OutputFile::~OutputFile() {
  if (named_ && !kept_ && !older_) unlink(target_.c_str());
}

Status OutputFile::Begin(Readers readers) {
  if (is_foreign_fifo_ && readers == Readers::kOwner) return BelongsToAnother(path_);
  if (is_stream_) return OkStatus();
  readers_ = readers;
  if (readers == Readers::kOwner) {
    // Root can put a file of its own in the other's place.
    if (older_ && older_->st_uid != geteuid() && (geteuid() != 0 || !can_link_))
      return BelongsToAnother(path_);
    // Only a file system without modes, such as FAT, refuses these.
    fchmod(fd(), kOwnerMode);
  } else if (older_ && can_link_) {
    can_link_ = fchown(fd(), older_->st_uid, older_->st_gid) == 0 &&
                fchmod(fd(), older_->st_mode & kUsualMode) == 0;
  }
  return older_ ? OkStatus() : TakeName();
}

Status OutputFile::Keep() {
  RETURN_IF_ERROR(TakeName());
  kept_ = true;
  return OkStatus();
}

Status OutputFile::TakeName() {
  if (named_) return OkStatus();
  if (!can_link_ || !Link()) RETURN_IF_ERROR(CopyInPlace());
  named_ = true;
  return OkStatus();
}

bool OutputFile::Link() {
  const auto link = [&](const std::string& name) {
    return linkat(AT_FDCWD, ProcPath(file_).c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) ==
           0;
  };
  if (!older_) return link(target_);
  // Only a rename replaces a file in one step.
  const std::string passing =
      fmt::format("{}/.tracerctl-{}-{}", FolderOf(target_), getpid(), NowNs());
  if (!link(passing)) return false;
  if (rename(passing.c_str(), target_.c_str()) == 0) return true;
  unlink(passing.c_str());
  return false;
}

// For a name that cannot be given to another file: a mount point, a link that leads nowhere yet, or
// a file whose owner would change.
Status OutputFile::CopyInPlace() {
  const bool is_private = readers_ == Readers::kOwner;
  const mode_t mode = is_private ? kOwnerMode : kUsualMode;
  StatusOr<Fd> opened = tracerd::Open(path_, O_WRONLY | O_CREAT | O_EXCL, mode);
  const bool is_new = opened.ok();
  if (!is_new) opened = tracerd::Open(path_, O_WRONLY | O_CREAT | O_NONBLOCK, mode);
  ASSIGN_OR_RETURN(const Fd named, std::move(opened));
  // Somebody else may have taken the name since it was first looked at.
  if (struct stat info{};
      is_private && !is_new && (fstat(named.get(), &info) != 0 || info.st_uid != geteuid())) {
    return BelongsToAnother(path_);
  }
  target_ = ResolvedName(named).value_or(path_);
  if (is_private) fchmod(named.get(), kOwnerMode);
  const off_t size = lseek(fd(), 0, SEEK_CUR);
  // The room is claimed while the older contents are still whole.
  if (size > 0 && fallocate(named.get(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 && errno != EOPNOTSUPP)
    return ErrnoError(errno, "cannot write {}", path_);
  for (off_t done = 0; done < size;) {
    if (sendfile(named.get(), fd(), &done, size - done) <= 0)
      return ErrnoError(errno, "cannot write {}", path_);
  }
  // Writers keep the descriptor's number, so the named file takes it over.
  if (ftruncate(named.get(), size) != 0 || dup3(named.get(), fd(), O_CLOEXEC) < 0)
    return ErrnoError(errno, "cannot write {}", path_);
  return OkStatus();
}

Status OutputFile::Close() {
  if (close(file_.Release()) != 0) return ErrnoError(errno, "cannot write {}", path_);
  return OkStatus();
}

bool OutputFile::IsEmpty() const { return !is_stream_ && lseek(fd(), 0, SEEK_CUR) == 0; }

}  // namespace tracerd::inline reports
