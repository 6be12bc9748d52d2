#include "daemon/store/recording_store.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "daemon/store/subscription.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/formats/utc_time.h"
#include "lib/stream/recording.h"

namespace tracerd::inline store {
namespace {

constexpr uint64_t kDefaultSessionBytes = 256 * kMiB;
constexpr uint64_t kPlainUsersShare = 8;
// Many small files take more disk than their sizes add up to.
constexpr uint64_t kBlockBytes = 4096;

// A session's name holds no dot, so "NAME." starts only its own recordings.
std::string PrefixOf(const v1::SessionSpec& spec) {
  return (spec.name().empty() ? "session" : spec.name()) + ".";
}

std::string NewName(const v1::SessionSpec& spec) {
  const uint64_t now_ns = ClockNs(CLOCK_REALTIME);
  std::string stamp = UtcTime(now_ns);
  std::erase_if(stamp, [](char c) { return c == '-' || c == ':' || c == 'Z'; });
  return fmt::format("{}{}.{:06}Z.tracer", PrefixOf(spec), stamp, now_ns % kSecond / kMicrosecond);
}

// Returns the file's size. It gives up as soon as that is over `max_bytes`.
StatusOr<uint64_t> WriteHistory(Subscription& history, int fd, uint64_t max_bytes) {
  const auto size = [fd] { return static_cast<uint64_t>(lseek(fd, 0, SEEK_CUR)); };
  ASSIGN_OR_RETURN(const auto writer, RecordingWriter::Create(fd));
  while (size() <= max_bytes) {
    ASSIGN_OR_RETURN(const SharedMessage message, history.Next());
    if (!message) break;
    RETURN_IF_ERROR(writer->Add(0, *message));
  }
  RETURN_IF_ERROR(writer->Finish());
  if (size() <= max_bytes && fdatasync(fd) != 0) return ErrnoError(errno, "cannot write");
  return size();
}

}  // namespace

std::string RecordingStore::FolderOf(const Caller& caller) const {
  return directory_ + "/" + (caller.has_host_scope() ? "host" : std::to_string(caller.uid));
}

absl::Mutex& RecordingStore::WritingOf(uid_t user) {
  const absl::MutexLock lock(&publishing_);
  return writing_[user];
}

uint64_t RecordingStore::ShareOf(const Caller& owner) const {
  return max_bytes_ / (owner.has_host_scope() ? 1 : kPlainUsersShare);
}

StatusOr<std::string> RecordingStore::Save(const Caller& owner, const v1::SessionSpec& spec,
                                           History& history, Series* series) {
  const uint64_t wanted_bytes = series != nullptr ? spec.snapshots().disk_bytes() : 0;
  const uint64_t largest_bytes =
      std::min(ShareOf(owner), wanted_bytes != 0 ? wanted_bytes : UINT64_MAX);

  // Before any wait, so that the history keeps this moment.
  const auto until_now = history.Subscribe({.until_now = true});
  // A file counts against no cap until it is whole, so a plain user writes one at a time.
  const absl::MutexLockMaybe turn(owner.has_host_scope() ? nullptr : &WritingOf(owner.uid));
  const std::string folder = FolderOf(owner);
  std::error_code ignored;
  std::filesystem::create_directories(directory_, ignored);
  mkdir(folder.c_str(), 0700);
  // A file without a name vanishes by itself if the daemon dies while writing it.
  ASSIGN_OR_RETURN(const Fd file, tracerd::Open(folder, O_TMPFILE | O_WRONLY, 0600));
  const StatusOr<uint64_t> written = WriteHistory(*until_now, file.get(), largest_bytes);
  RETURN_IF_ERROR(WithContext(written.status(), folder));
  const uint64_t size = *written;
  if (size > largest_bytes) {
    return Exhausted("the snapshot is over the cap of {}; keep less, or raise {}",
                     FormatSize(largest_bytes),
                     largest_bytes < ShareOf(owner) ? "snapshots.disk" : "the config's recordings");
  }
  const absl::MutexLock lock(&publishing_);
  RETURN_IF_ERROR(MakeRoom(owner, spec, size, series));
  std::string name = NewName(spec);
  if (linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", file.get()).c_str(), AT_FDCWD,
             (folder + "/" + name).c_str(), AT_SYMLINK_FOLLOW) != 0) {
    return ErrnoError(errno, "cannot save {} in {}", name, folder);
  }
  if (series != nullptr) series->names_by_folder_[folder].insert(name);
  return name;
}

Status RecordingStore::MakeRoom(const Caller& owner, const v1::SessionSpec& spec, uint64_t size,
                                Series* series) {
  const std::string folder = FolderOf(owner);
  const auto is_of_series = [&](const std::string& name) {
    if (series == nullptr) return false;
    return series->standing_ ? name.starts_with(PrefixOf(spec))
                             : series->names_by_folder_[folder].contains(name);
  };
  std::vector<v1::RecordingInfo> own;
  uint64_t room = ShareOf(owner);
  for (v1::RecordingInfo& recording : List(owner)) {
    if (is_of_series(recording.name())) {
      own.push_back(std::move(recording));
    } else {
      room -= std::min(room, std::max(recording.size_bytes(), kBlockBytes));
    }
  }
  if (size > room) {
    return Exhausted(
        "the snapshot needs {}, and other recordings leave {} of {}; remove some with `tracerctl "
        "recording delete`, or raise the config's recordings",
        FormatSize(size), FormatSize(room), FormatSize(ShareOf(owner)));
  }
  if (series == nullptr) return OkStatus();

  const uint64_t wanted_bytes = spec.snapshots().disk_bytes();
  room = std::min(room, wanted_bytes != 0 ? wanted_bytes : kDefaultSessionBytes);
  std::set<std::string>& kept = series->names_by_folder_[folder];
  kept.clear();
  uint64_t bytes = size;
  for (auto recording = own.rbegin(); recording != own.rend(); ++recording) {
    bytes += std::max(recording->size_bytes(), kBlockBytes);
    if (bytes <= room) {
      kept.insert(recording->name());
    } else if (unlink((folder + "/" + recording->name()).c_str()) == 0) {
      Log(LogLevel::kInfo, "deleted {}, for a newer snapshot of its session", recording->name());
    }
  }
  return OkStatus();
}

std::vector<v1::RecordingInfo> RecordingStore::List(const Caller& caller) const {
  const std::string folder = FolderOf(caller);
  std::vector<v1::RecordingInfo> recordings;
  for (const std::string& name : ListDirectory(folder).value_or(std::vector<std::string>())) {
    struct stat info{};
    if (!name.ends_with(".tracer") || stat((folder + "/" + name).c_str(), &info) != 0) continue;
    v1::RecordingInfo& recording = recordings.emplace_back();
    recording.set_name(Printable(name));
    recording.set_size_bytes(info.st_size);
    recording.set_saved_ns(info.st_mtim.tv_sec * kSecond + info.st_mtim.tv_nsec);
  }
  std::stable_sort(recordings.begin(), recordings.end(),
                   [](const auto& a, const auto& b) { return a.saved_ns() < b.saved_ns(); });
  return recordings;
}

// Only a name from the listing becomes a path, so a caller cannot reach any other file.
StatusOr<std::string> RecordingStore::PathOf(const Caller& caller, const std::string& name) const {
  for (const v1::RecordingInfo& recording : List(caller)) {
    if (recording.name() == name) return FolderOf(caller) + "/" + name;
  }
  return NotFound("you have no recording {}; `tracerctl recording list` shows yours",
                  Printable(name));
}

StatusOr<Fd> RecordingStore::Open(const Caller& caller, const std::string& name) const {
  ASSIGN_OR_RETURN(const std::string path, PathOf(caller, name));
  return tracerd::Open(path);
}

Status RecordingStore::Delete(const Caller& caller, const std::string& name) {
  ASSIGN_OR_RETURN(const std::string path, PathOf(caller, name));
  return unlink(path.c_str()) == 0 ? OkStatus() : ErrnoError(errno, "cannot delete {}", name);
}

}  // namespace tracerd::inline store
