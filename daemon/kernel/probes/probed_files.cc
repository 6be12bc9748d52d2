#include "daemon/kernel/probes/probed_files.h"

#include <sys/stat.h>
#include <sys/xattr.h>

#include <filesystem>

#include "daemon/host/proc.h"
#include "daemon/kernel/probes/probed_processes.h"
#include "daemon/policy/access.h"
#include "daemon/stacks/binary_search_path.h"
#include "daemon/tasks/mapped_files.h"
#include "lib/stream/schema.h"

namespace tracerd::inline probes {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxFiles = 32;
constexpr std::string_view kDeleted = " (deleted)";

Status CheckProbedFile(const Caller& caller, const UserBinary& binary) {
  const std::string path = Printable(binary.path());
  if (binary.machine() != HostArchitecture().machine) {
    return Unsupported("{} is not a 64-bit program for this CPU", path);
  }
  struct stat about{};
  if (fstat(binary.fd(), &about) != 0) return ErrnoError(errno, "cannot examine {}", path);
  // The kernel would plant the breakpoints in the privileged process too.
  if ((about.st_mode & (S_ISUID | S_ISGID)) != 0 ||
      fgetxattr(binary.fd(), "security.capability", nullptr, 0) >= 0) {
    return RequireHostScope(caller, fmt::format("a probe in {}, which gains privileges,", path));
  }
  return OkStatus();
}

class FileSearch {
 public:
  FileSearch(const SourceContext& context, Symbolizer& symbolizer, const std::string& name)
      : context_(context), symbolizer_(symbolizer), name_(name), mapped_files_(context.caller) {}

  StatusOr<std::vector<UserBinary>> Run() {
    const Target& target = context_.target;
    LookUp(target.path_owner());
    for (const pid_t pid : ListProbedProcesses(context_.caller, target)) {
      const pid_t tid = ThreadWithFiles(pid);
      if (target.from_exec || !MayTrace(context_.caller, tid).ok()) continue;
      // Each container of the target has its own file at that path.
      const std::shared_ptr<const Fd> root = mapped_files_.RootOf(tid);
      const bool is_new_root = root != nullptr && roots_.insert(root).second;
      if (is_new_root && target.kind != Target::kHost && !IsRelative()) LookUp(tid);
      AddMappings(tid, root);
    }
    if (files_.empty()) return problem_;
    if (files_.size() > kMaxFiles) {
      return Exhausted("{} is more than {} different files in the target; narrow the target",
                       Printable(name_), kMaxFiles);
    }
    for (const UserBinary& file : files_) RETURN_IF_ERROR(CheckProbedFile(context_.caller, file));
    if (!is_mapped_ && !target.from_exec && target.kind != Target::kHost) {
      *context_.grant.add_notes() =
          MakeNote("not_mapped", fmt::format("no process of the target has {} loaded yet, so its "
                                             "probes fire only if one loads or runs it later",
                                             Printable(files_.front().path())));
    }
    return std::move(files_);
  }

 private:
  bool IsShortName() const { return name_.find('/') == std::string::npos; }
  bool IsRelative() const { return !IsShortName() && !name_.starts_with('/'); }

  void Add(StatusOr<UserBinary> binary) {
    if (!binary.ok()) return problem_.Update(binary.status());
    if (std::ranges::count(files_, binary->id(), &UserBinary::id) != 0) return;
    files_.push_back(*std::move(binary));
  }

  // What the process would find if it looked now.
  void LookUp(pid_t pid) {
    StatusOr<UserBinary> binary = UserBinary::Open(symbolizer_, context_.caller, pid, name_);
    if (binary.ok()) paths_.insert(binary->real_path());
    if (!IsShortName()) {
      const std::string directory =
          ReadLinkAt(AT_FDCWD, fmt::format("/proc/{}/cwd", pid)).value_or("");
      paths_.insert((fs::path(directory) / name_).lexically_normal());
    }
    Add(std::move(binary));
  }

  bool IsNamed(const fs::path& path, bool deleted) const {
    if (paths_.contains(path)) return true;
    if (IsShortName() && context_.target.kind != Target::kHost) {
      return NamesBinary(name_, path.native());
    }
    // An upgrade also moves a link such as libz.so.1 on from libz.so.1.2 to libz.so.1.3.
    return deleted && NamesBinary(fs::path(name_).filename().native(), path.native()) &&
           std::ranges::any_of(paths_, [&](const fs::path& known) {
             return known.parent_path() == path.parent_path();
           });
  }

  void AddMappings(pid_t tid, const std::shared_ptr<const Fd>& root) {
    const std::string maps = ReadFile(fmt::format("/proc/{}/maps", tid)).value_or("");
    for (const MappingReport& report : ParseProcMaps(maps)) {
      const bool deleted = report.path.ends_with(kDeleted);
      const std::string path(
          report.path.substr(0, report.path.size() - (deleted ? kDeleted.size() : 0)));
      if (!report.is_code() || !path.starts_with('/') || !IsNamed(path, deleted)) continue;
      // For the whole host a path means the host's file, and not that of every container.
      if (context_.target.kind == Target::kHost && !deleted) continue;
      is_mapped_ = true;
      if (files_.size() > kMaxFiles) return;
      if (!seen_.insert({report.inode.device, report.inode.number}).second) continue;
      const Mapping mapping =
          mapped_files_.Resolve(report, {tid, report.start, report.end, NowNs(), root}, false);
      StatusOr<Fd> fd = mapping.file->Open(context_.caller);
      if (!fd.ok()) continue;
      StatusOr<UserBinary> binary = UserBinary::FromFd(symbolizer_, tid, *std::move(fd), path);
      // A 32-bit process beside 64-bit ones has a libc too.
      if (binary.ok() && binary->machine() != HostArchitecture().machine) continue;
      Add(std::move(binary));
    }
  }

  const SourceContext& context_;
  Symbolizer& symbolizer_;
  const std::string& name_;
  MappedFiles mapped_files_;
  std::vector<UserBinary> files_;
  // The first reason why a file could not be opened.
  Status problem_;
  // The absolute paths that the name leads to.
  std::set<fs::path> paths_;
  std::set<std::shared_ptr<const Fd>> roots_;
  // The devices and inodes of the mappings that have been looked at.
  std::set<std::pair<uint64_t, uint64_t>> seen_;
  bool is_mapped_ = false;
};

}  // namespace

StatusOr<std::vector<UserBinary>> FindProbedFiles(const SourceContext& context,
                                                  Symbolizer& symbolizer, const std::string& name) {
  return FileSearch(context, symbolizer, name).Run();
}

}  // namespace tracerd::inline probes
