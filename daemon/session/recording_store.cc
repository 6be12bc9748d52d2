#include "daemon/session/recording_store.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "daemon/session/subscription.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/formats/utc_time.h"
#include "lib/stream/recording.h"

namespace tracerd {
namespace {

constexpr uint64_t kDefaultSessionBytes = 256 * kMiB;
constexpr uint64_t kPlainUsersShare = 8;
// Many small files take more disk than their sizes add up to.
constexpr uint64_t kBlockBytes = 4096;

// A session's name holds no dot, so "NAME." starts only its own recordings.
std::string NewName(const v1::SessionSpec& spec) {
  const uint64_t now_ns = ClockNs(CLOCK_REALTIME);
  std::string stamp = UtcTime(now_ns);
  std::erase_if(stamp, [](char c) { return c == '-' || c == ':' || c == 'Z'; });
  return fmt::format("{}.{}.{:06}Z.tracer", spec.name().empty() ? "session" : spec.name(), stamp,
                     now_ns % kSecond / kMicrosecond);
}

// Returns the file's size. It gives up as soon as that is over `most_bytes`.
StatusOr<uint64_t> WriteHistory(Subscription& history, int fd, uint64_t most_bytes) {
  const auto size = [fd] { return static_cast<uint64_t>(lseek(fd, 0, SEEK_CUR)); };
  ASSIGN_OR_RETURN(const auto writer, RecordingWriter::Create(fd));
  while (size() <= most_bytes) {
    ASSIGN_OR_RETURN(const SharedMessage message, history.Next());
    if (!message) break;
    RETURN_IF_ERROR(writer->Add(0, *message));
  }
  RETURN_IF_ERROR(writer->Finish());
  if (size() <= most_bytes && fdatasync(fd) != 0) return ErrnoError(errno, "cannot write");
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

StatusOr<std::string> RecordingStore::Save(const Caller& owner, const v1::SessionSpec& spec,
                                           History& history) {
  const uint64_t owner_bytes = most_bytes_ / (owner.has_host_scope() ? 1 : kPlainUsersShare);
  const uint64_t wanted_bytes = spec.snapshots().disk_bytes();
  const uint64_t session_bytes =
      std::min(owner_bytes, wanted_bytes != 0 ? wanted_bytes : kDefaultSessionBytes);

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
  const StatusOr<uint64_t> written = WriteHistory(*until_now, file.get(), session_bytes);
  RETURN_IF_ERROR(WithContext(written.status(), folder));
  const uint64_t size = *written;
  if (size > session_bytes) {
    return Exhausted("the snapshot is over the cap of {}; keep less, or raise {}",
                     FormatSize(session_bytes),
                     session_bytes < owner_bytes ? "snapshots.disk" : "the config's recordings");
  }
  const absl::MutexLock lock(&publishing_);
  std::string name = NewName(spec);
  MakeRoom(owner, name.substr(0, name.find('.') + 1), session_bytes - size);
  MakeRoom(owner, "", owner_bytes - size);
  if (linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", file.get()).c_str(), AT_FDCWD,
             (folder + "/" + name).c_str(), AT_SYMLINK_FOLLOW) != 0) {
    return ErrnoError(errno, "cannot save {} in {}", name, folder);
  }
  return name;
}

void RecordingStore::MakeRoom(const Caller& owner, std::string_view prefix, uint64_t most_bytes) {
  const std::vector<v1::RecordingInfo> recordings = List(owner);
  uint64_t kept_bytes = 0;
  for (auto recording = recordings.rbegin(); recording != recordings.rend(); ++recording) {
    if (!recording->name().starts_with(prefix)) continue;
    kept_bytes += std::max(recording->size_bytes(), kBlockBytes);
    if (kept_bytes > most_bytes) Delete(owner, recording->name()).IgnoreError();
  }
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

}  // namespace tracerd
