#include "daemon/kernel/probes/probed_files.h"

#include <sys/stat.h>
#include <sys/xattr.h>

#include <filesystem>

#include "daemon/host/proc.h"
#include "daemon/kernel/probes/probed_processes.h"
#include "daemon/policy/access.h"
#include "daemon/policy/permissions.h"
#include "daemon/stacks/binary_search_path.h"
#include "daemon/tasks/copied_text.h"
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
    return RequirePermission(caller, &Permissions::probe_privileged_files,
                             fmt::format("a probe in {}, which gains privileges,", path));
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
    std::vector<std::pair<pid_t, std::shared_ptr<const Fd>>> threads;
    for (const pid_t pid : ListProbedProcesses(context_.caller, target)) {
      const pid_t tid = ThreadWithFiles(pid);
      if (target.from_exec || !MayTrace(context_.caller, tid).ok()) continue;
      // Each container of the target has its own file at that path.
      const std::shared_ptr<const Fd> root = mapped_files_.RootOf(tid);
      const bool is_new_root = root != nullptr && roots_.insert(root).second;
      if (is_new_root && target.kind != Target::kHost && !IsRelative()) LookUp(tid);
      threads.emplace_back(tid, root);
    }
    for (const auto& [tid, root] : threads) AddMappings(tid, root);
    // An upgrade may have renamed the old file, as from `server` to `server.old`.
    takes_renamed_ = !is_mapped_ && target.kind != Target::kHost;
    for (const auto& [tid, root] : threads) {
      if (takes_renamed_) AddMappings(tid, root);
    }
    RETURN_IF_ERROR(moved_code_);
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
      const fs::path as_named = (fs::path(directory) / name_).lexically_normal();
      paths_.insert(as_named);
      has_link_ |= binary.ok() && binary->real_path() != as_named;
    }
    Add(std::move(binary));
  }

  bool IsInNamedFolder(const fs::path& path) const {
    return std::ranges::any_of(
        paths_, [&](const fs::path& known) { return known.parent_path() == path.parent_path(); });
  }

  bool IsNamed(const fs::path& path, bool deleted) const {
    if (paths_.contains(path)) return true;
    if (IsShortName() && context_.target.kind != Target::kHost) {
      return NamesBinary(name_, path.native());
    }
    // A deployment moves a link such as /srv/current on to the next release.
    const std::string file = path.filename(), named_file = fs::path(name_).filename();
    if (has_link_ && context_.target.kind != Target::kHost && file == named_file) return true;
    if (takes_renamed_ && IsInNamedFolder(path) && file.size() > named_file.size() &&
        file.starts_with(named_file) && std::ispunct(file[named_file.size()]) != 0 &&
        file[named_file.size()] != '_') {
      return true;
    }
    // An upgrade also moves a link such as libz.so.1 on from libz.so.1.2 to libz.so.1.3.
    return deleted && NamesBinary(named_file, path.native()) && IsInNamedFolder(path);
  }

  void CheckForMovedCode(pid_t tid, const std::shared_ptr<const Fd>& root,
                         const std::vector<MappingReport>& reports) {
    CopiedText copies(context_.caller, mapped_files_, tid, root, reports, NowNs());
    for (size_t i = 0; i < reports.size(); ++i) {
      const std::optional<Mapping> original = copies.OriginalOf(i, /*open_now=*/false);
      if (!original || !IsNamed(original->file->path(), /*deleted=*/false)) continue;
      moved_code_ = Unsupported(
          "process {} has moved the code of {} to anonymous memory, such as huge pages, where the "
          "kernel has no probes; `tracerctl profile` still works",
          tid, Printable(original->file->path()));
    }
  }

  void AddMappings(pid_t tid, const std::shared_ptr<const Fd>& root) {
    const std::string maps = ReadFile(fmt::format("/proc/{}/maps", tid)).value_or("");
    const std::vector<MappingReport> reports = ParseProcMaps(maps);
    if (context_.target.kind != Target::kHost) CheckForMovedCode(tid, root, reports);
    for (const MappingReport& report : reports) {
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
      if (binary.ok() && !IsShortName() && !paths_.contains(path)) {
        *context_.grant.add_notes() =
            MakeNote("other_file",
                     fmt::format("process {} runs {}, which is probed as an earlier version of {}",
                                 tid, Printable(path), Printable(name_)));
      }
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
  // The name goes through a symbolic link.
  bool has_link_ = false;
  bool takes_renamed_ = false;
  Status moved_code_;
};

}  // namespace

StatusOr<std::vector<UserBinary>> FindProbedFiles(const SourceContext& context,
                                                  Symbolizer& symbolizer, const std::string& name) {
  return FileSearch(context, symbolizer, name).Run();
}

}  // namespace tracerd::inline probes
