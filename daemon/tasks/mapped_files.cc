#include "daemon/tasks/mapped_files.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "daemon/host/proc.h"
#include "daemon/host/spare_fds.h"
#include "lib/base/text.h"

namespace tracerd::inline tasks {
namespace {

std::string_view TakeUntil(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

std::optional<MappingReport> ParseMapsLine(std::string_view line) {
  const auto start = ParseInteger<uint64_t>(TakeUntil(line, '-'), 16);
  const auto end = ParseInteger<uint64_t>(TakeUntil(line, ' '), 16);
  const std::string_view rights = TakeUntil(line, ' ');
  const auto offset = ParseInteger<uint64_t>(TakeUntil(line, ' '), 16);
  const auto major = ParseInteger<uint32_t>(TakeUntil(line, ':'), 16);
  const auto minor = ParseInteger<uint32_t>(TakeUntil(line, ' '), 16);
  const auto inode = ParseInteger<uint64_t>(TakeUntil(line, ' '));
  if (!start || !end || rights.size() < 3 || !offset || !major || !minor || !inode) return {};
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(' ')));
  const int protection = (rights[0] == 'r' ? PROT_READ : 0) | (rights[1] == 'w' ? PROT_WRITE : 0) |
                         (rights[2] == 'x' ? PROT_EXEC : 0);
  return MappingReport{.start = *start,
                       .end = *end,
                       .file_offset = *offset,
                       .protection = static_cast<uint32_t>(protection),
                       .inode = {makedev(*major, *minor), *inode},
                       .path = line};
}

std::string_view PlainPath(std::string_view path) {
  constexpr std::string_view kDeleted = " (deleted)";
  if (path.ends_with(kDeleted)) path.remove_suffix(kDeleted.size());
  return path == "//anon" ? "" : path;
}

MappedFile::Kind KindOf(std::string_view path) {
  if (path == "[vdso]") return MappedFile::kVdso;
  // Shared and huge anonymous memory has an inode and a made-up path, and so has .NET's code.
  const bool made_up = path == "/dev/zero" || path == "/anon_hugepage" ||
                       path.starts_with("/SYSV") || path == "/memfd:doublemapper";
  return path.starts_with('/') && !made_up ? MappedFile::kFile : MappedFile::kAnonymous;
}

}  // namespace

MappedFile::Kind MappingReport::kind() const { return KindOf(PlainPath(path)); }

std::vector<MappingReport> ParseProcMaps(std::string_view text) {
  std::vector<MappingReport> reports;
  for (const std::string_view line : Split(text, '\n')) {
    if (const auto report = ParseMapsLine(line)) reports.push_back(*report);
  }
  return reports;
}

Mapping MappedFiles::Resolve(const MappingReport& report, MappedFile::Sighting sighting,
                             bool open_now) {
  if (files_.size() >= prune_at_) {
    absl::erase_if(files_, [](const auto& entry) { return entry.second.expired(); });
    prune_at_ = std::max(prune_at_, 2 * files_.size());
  }
  const std::string path(PlainPath(report.path));
  std::weak_ptr<MappedFile>& known = files_[{report.inode.device, report.inode.number, path}];
  std::shared_ptr<MappedFile> file = known.lock();
  if (file == nullptr || WasRewritten(*file)) {
    known = file = std::make_shared<MappedFile>(KindOf(path), path, report.inode);
  }
  const uint64_t time_ns = sighting.time_ns;
  bool held = false;
  {
    const absl::MutexLock lock(&file->mutex_);
    if (sighting.root == nullptr) sighting.root = file->sighting_.root;
    file->sighting_ = std::move(sighting);
    held = file->held_.valid();
  }
  if (open_now && !held && file->kind() == MappedFile::kFile) Hold(file);
  return {report.start,      report.end,      report.file_offset,
          report.protection, std::move(file), time_ns};
}

bool MappedFiles::WasRewritten(const MappedFile& file) {
  const absl::MutexLock lock(&file.mutex_);
  return file.held_.valid() && MappedFile::Version::Of(file.held_.get()) != file.version_;
}

MappedFiles::FileKey MappedFiles::KeyOf(const MappedFile& file) {
  return {file.inode().device, file.inode().number, file.path()};
}

void MappedFiles::Hold(const std::shared_ptr<MappedFile>& file) {
  StatusOr<Fd> fd = file->Find(caller_);
  if (!fd.ok() || !MayKeepOpen(fd->get())) return Forget(*file);
  {
    const absl::MutexLock lock(&file->mutex_);
    file->version_ = MappedFile::Version::Of(fd->get());
    file->held_ = *std::move(fd);
  }
  held_.push_back(file);
  if (held_.size() <= kMaxHeld) return;

  const std::shared_ptr<MappedFile> oldest = std::move(held_.front());
  held_.pop_front();
  Forget(*oldest);
  const absl::MutexLock lock(&oldest->mutex_);
  oldest->held_.Reset();
}

// Only an open fd stops an inode number from being reused. Once the file is closed, the next
// mapping with that number must get a new MappedFile.
void MappedFiles::Forget(const MappedFile& file) {
  const auto entry = files_.find(KeyOf(file));
  if (entry != files_.end() && entry->second.lock().get() == &file) files_.erase(entry);
}

std::shared_ptr<const Fd> MappedFiles::RootOf(pid_t pid) {
  std::shared_ptr<const Fd> root = OpenRootOf(pid);
  struct statx info{};
  if (!root || statx(root->get(), "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &info) != 0) {
    return nullptr;
  }
  // The same directory in another mount namespace has other mounts below it.
  const RootKey key{info.stx_mnt_id, makedev(info.stx_dev_major, info.stx_dev_minor), info.stx_ino};
  if (const auto known = roots_.find(key); known != roots_.end()) {
    if (auto shared = known->second.lock()) return shared;
  }
  absl::erase_if(roots_, [](const auto& entry) { return entry.second.expired(); });
  if (roots_.size() >= kMaxRoots || !MayKeepOpen(root->get())) return nullptr;
  roots_[key] = root;
  return root;
}

}  // namespace tracerd::inline tasks
