#include "daemon/history/folder.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "daemon/history/file_reader.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/stream/batch_outline.h"

namespace tracerd::inline history {
namespace {

constexpr uint64_t kBlockBytes = 4096;
// A disk is nearly full when it has less free than both of these.
constexpr uint64_t kSpareBytes = kGiB;
constexpr uint64_t kSparePercent = 5;
constexpr char kUnfinished[] = "rollup.new";

uint64_t InBlocks(uint64_t bytes) { return (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes; }
uint64_t Less(uint64_t amount, uint64_t part) { return amount - std::min(amount, part); }

std::string NameOf(const HistoryFile& file) {
  return fmt::format(
      "{:010}-{}-{}-{}-{}.tracer", file.sequence, file.boot, file.since_ns / kMillisecond,
      file.is_open ? "open" : std::to_string(file.until_ns / kMillisecond), file.cause);
}

std::string NameOf(const RollUpFile& roll_up) {
  return fmt::format("rollup-{:010}-{:010}.tracer", roll_up.first, roll_up.last);
}

std::string NameOfNames(uint64_t sequence) { return fmt::format("names-{:010}.tracer", sequence); }

uint64_t NumberIn(std::string_view word) { return ParseInteger<uint64_t>(word).value_or(0); }

// As far as the file can be read.
uint64_t LastWatermarkNs(const std::string& path) {
  uint64_t last_ns = 0;
  const std::unique_ptr<FileReader> file = FileReader::Open(RecordingReader::Open(path));
  const auto reader = RecordingReader::Open(path);
  while (const auto record =
             reader.ok() ? (*reader)->Next().value_or(std::nullopt) : std::nullopt) {
    const BatchOutline batch = GlanceAtBatch(record->message).value_or(BatchOutline());
    // A later release's file cannot be opened, and must not be taken for empty.
    if (!file || file->MarksHeldTime(batch.source)) last_ns = std::max(last_ns, batch.watermark_ns);
  }
  return last_ns / kMillisecond * kMillisecond;
}

}  // namespace

uint64_t FolderContents::bytes() const {
  uint64_t total = 0;
  for (const HistoryFile& file : files) total += InBlocks(file.bytes) + InBlocks(file.names_bytes);
  for (const RollUpFile& roll_up : roll_ups) total += InBlocks(roll_up.bytes);
  return total;
}

StatusOr<std::unique_ptr<HistoryFolder>> HistoryFolder::Open(const std::string& path,
                                                             DiskLimits limits, std::string boot) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
    return ErrnoError(errno, "cannot make {}", path);
  }
  ASSIGN_OR_RETURN(Fd fd, tracerd::Open(path, O_RDONLY | O_DIRECTORY));
  if (flock(fd.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return Failed("another daemon keeps its history in {}; give each a state_directory", path);
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListDirectory(path));
  std::unique_ptr<HistoryFolder> folder(new HistoryFolder(path, std::move(fd), std::move(boot)));
  folder->Delete(kUnfinished);
  for (const std::string& name : names) folder->Load(name);
  const std::vector<HistoryFile>& files = folder->contents_.files;
  folder->DeleteRollUpsBefore(files.empty() ? UINT64_MAX : files.front().sequence);
  folder->SetLimits(limits);
  return folder;
}

// A name that would not be written the same way again is not ours, and its file is left alone.
void HistoryFolder::Load(const std::string& name) {
  const std::vector<std::string_view> words =
      Split(std::string_view(name).substr(0, name.find('.')), '-');
  struct stat info{};
  if (fstatat(folder_.get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) return;
  if (!S_ISREG(info.st_mode)) return;
  const auto bytes = static_cast<uint64_t>(info.st_size);
  // Names are loaded in order, so its file has been.
  if (words.size() == 2 && NameOfNames(NumberIn(words[1])) == name) {
    const auto file =
        std::ranges::find(contents_.files, NumberIn(words[1]), &HistoryFile::sequence);
    if (file == contents_.files.end()) return Delete(name);
    file->names_bytes = bytes;
  }
  if (words.size() == 3) {
    const RollUpFile roll_up{NumberIn(words[1]), NumberIn(words[2]), bytes};
    if (NameOf(roll_up) != name) return;
    contents_.roll_ups.push_back(roll_up);
    last_sequence_ = std::max(last_sequence_, roll_up.last);
  }
  if (words.size() != 5) return;
  HistoryFile file{.sequence = NumberIn(words[0]),
                   .boot = std::string(words[1]),
                   .since_ns = NumberIn(words[2]) * kMillisecond,
                   .until_ns = NumberIn(words[3]) * kMillisecond,
                   .cause = std::string(words[4]),
                   .bytes = bytes,
                   .is_open = words[3] == "open"};
  if (NameOf(file) != name) return;
  last_sequence_ = std::max(last_sequence_, file.sequence);
  if (file.is_open) {
    file.until_ns = LastWatermarkNs(path_ + "/" + name);
    Close(file);
  }
  if (file.until_ns > file.since_ns) contents_.files.push_back(std::move(file));
}

FolderContents HistoryFolder::contents() const {
  const std::lock_guard lock(mutex_);
  return contents_;
}

DiskLimits HistoryFolder::limits() const {
  const std::lock_guard lock(mutex_);
  return contents_.limits;
}

void HistoryFolder::SetLimits(DiskLimits limits) {
  const std::lock_guard lock(mutex_);
  contents_.limits = limits;
  while (contents_.bytes() > limits.disk_bytes && DeleteOldest()) {
  }
}

void HistoryFolder::SetTrouble(const std::string& trouble) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(contents_.trouble, trouble) == trouble) return;
  if (trouble.empty()) return Log(LogLevel::kInfo, "writing to {} again", path_);
  Log(LogLevel::kWarning, "not writing to {}: {}", path_, trouble);
}

StatusOr<std::unique_ptr<RecordingReader>> HistoryFolder::Read(const HistoryFile& file) const {
  // The file may have been closed, and so renamed, since the caller listed it.
  const std::lock_guard lock(mutex_);
  const auto now = std::ranges::find(contents_.files, file.sequence, &HistoryFile::sequence);
  return RecordingReader::Open(path_ + "/" + NameOf(now != contents_.files.end() ? *now : file));
}

StatusOr<std::unique_ptr<RecordingReader>> HistoryFolder::Read(const RollUpFile& roll_up) const {
  return RecordingReader::Open(path_ + "/" + NameOf(roll_up));
}

StatusOr<std::unique_ptr<RecordingReader>> HistoryFolder::ReadNames(const HistoryFile& file) const {
  return RecordingReader::Open(path_ + "/" + NameOfNames(file.sequence));
}

void HistoryFolder::DeleteWithNames(const HistoryFile& file) const {
  Delete(NameOfNames(file.sequence));
  Delete(NameOf(file));
}

void HistoryFolder::Delete(const std::string& name) const {
  if (unlinkat(folder_.get(), name.c_str(), 0) != 0 && errno != ENOENT) {
    Log(LogLevel::kWarning, "{}", MessageOf(ErrnoError(errno, "cannot delete {}/{}", path_, name)));
  }
}

void HistoryFolder::DeleteRollUpsBefore(uint64_t sequence) {
  std::erase_if(contents_.roll_ups, [&](const RollUpFile& roll_up) {
    if (roll_up.first < sequence) Delete(NameOf(roll_up));
    return roll_up.first < sequence;
  });
}

bool HistoryFolder::DeleteOldest() {
  std::vector<HistoryFile>& files = contents_.files;
  if (files.empty() || files.front().is_open) return false;
  DeleteRollUpsBefore(files.front().sequence + 1);
  DeleteWithNames(files.front());
  files.erase(files.begin());
  return true;
}

Status HistoryFolder::MakeRoom(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  for (struct statvfs disk{}; fstatvfs(folder_.get(), &disk) == 0 && disk.f_blocks != 0;) {
    const uint64_t spare =
        std::min(kSpareBytes, disk.f_blocks * disk.f_frsize / 100 * kSparePercent);
    if (disk.f_bavail * disk.f_frsize >= spare + bytes) break;
    // A history that has filled a small disk by itself makes its own room. One that is crowded out
    // by other files keeps what it has.
    const bool is_to_blame = contents_.bytes() > (disk.f_blocks - disk.f_bfree) * disk.f_frsize / 2;
    if (!is_to_blame || !DeleteOldest()) {
      return Exhausted("the disk is nearly full, with under {} free", FormatSize(spare));
    }
  }
  const uint64_t limit = contents_.limits.disk_bytes;
  const auto too_much = [&] { return Exhausted("the limit `disk` is too small for these rows"); };
  if (InBlocks(bytes) > limit / 2) return too_much();
  while (contents_.bytes() + InBlocks(bytes) > limit) {
    if (!DeleteOldest()) return too_much();
  }
  return OkStatus();
}

// A wrong clock must neither erase the history nor keep it for ever. So a file is at least as old
// as what has been recorded since, and a step of the clock adds nothing to its age.
void HistoryFolder::Expire(uint64_t now_ns, bool trusts_clock) {
  const std::lock_guard lock(mutex_);
  const std::vector<HistoryFile>& files = contents_.files;
  uint64_t recorded_ns = 0;
  uint64_t unrecorded_ns = files.empty() ? 0 : Less(now_ns, files.back().until_ns);
  size_t expired = files.size();
  for (; expired > 0; --expired) {
    const HistoryFile& file = files[expired - 1];
    recorded_ns += Less(file.until_ns, file.since_ns);
    if (expired < files.size() && files[expired].cause != kClockStep) {
      unrecorded_ns += Less(files[expired].since_ns, file.until_ns);
    }
    const uint64_t by_clock_ns = std::min(recorded_ns + unrecorded_ns, Less(now_ns, file.since_ns));
    if (std::max(recorded_ns, trusts_clock ? by_clock_ns : 0) > contents_.limits.keep_ns) break;
  }
  while (expired > 0 && DeleteOldest()) --expired;
}

StatusOr<Fd> HistoryFolder::Create(uint64_t since_ns, const std::string& cause) {
  RETURN_IF_ERROR(MakeRoom(kBlockBytes));
  const HistoryFile file{.sequence = ++last_sequence_,
                         .boot = boot_,
                         .since_ns = since_ns,
                         .until_ns = since_ns,
                         .cause = cause,
                         .is_open = true};
  Fd fd(openat(folder_.get(), NameOf(file).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!fd.valid()) return ErrnoError(errno, "cannot make a file");
  fsync(folder_.get());
  const std::lock_guard lock(mutex_);
  contents_.files.push_back(file);
  return fd;
}

void HistoryFolder::SetOpenBytes(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  contents_.files.back().bytes = bytes;
}

void HistoryFolder::SetOpenUntil(uint64_t until_ns) {
  const std::lock_guard lock(mutex_);
  contents_.files.back().until_ns = until_ns;
}

StatusOr<Fd> HistoryFolder::CreateNames() {
  ASSIGN_OR_RETURN(Fd fd, OpenAt(folder_.get(), NameOfNames(last_sequence_).c_str(),
                                 O_WRONLY | O_CREAT | O_EXCL, 0600));
  fsync(folder_.get());
  return fd;
}

void HistoryFolder::SetOpenNamesBytes(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  contents_.files.back().names_bytes = bytes;
}

void HistoryFolder::Close(HistoryFile& file) const {
  if (file.until_ns <= file.since_ns) return DeleteWithNames(file);
  const std::string open_name = NameOf(file);
  file.is_open = false;
  if (renameat(folder_.get(), open_name.c_str(), folder_.get(), NameOf(file).c_str()) != 0) {
    Log(LogLevel::kWarning, "{}", MessageOf(ErrnoError(errno, "cannot rename {}", open_name)));
  }
}

void HistoryFolder::Close() {
  const std::lock_guard lock(mutex_);
  HistoryFile& file = contents_.files.back();
  Close(file);
  if (file.until_ns <= file.since_ns) contents_.files.pop_back();
}

Status HistoryFolder::WriteWhole(const std::string& name, std::string_view bytes) const {
  ASSIGN_OR_RETURN(const Fd file,
                   OpenAt(folder_.get(), kUnfinished, O_WRONLY | O_CREAT | O_TRUNC, 0600));
  Status status = WriteAll(file.get(), bytes);
  if (status.ok() && (fdatasync(file.get()) != 0 ||
                      renameat(folder_.get(), kUnfinished, folder_.get(), name.c_str()) != 0)) {
    status = ErrnoError(errno, "cannot write {}", name);
  }
  Delete(kUnfinished);
  return status;
}

Status HistoryFolder::Replace(const HistoryFile& file, std::string_view bytes) {
  RETURN_IF_ERROR(MakeRoom(bytes.size()));
  std::unique_lock lock(mutex_);
  const auto kept = std::ranges::find(contents_.files, file.sequence, &HistoryFile::sequence);
  // Making room may have taken it.
  if (kept == contents_.files.end()) return OkStatus();
  // Readers need not wait for the disk. Only this thread changes the list.
  lock.unlock();
  RETURN_IF_ERROR(WriteWhole(NameOf(file), bytes));
  lock.lock();
  kept->bytes = bytes.size();
  return OkStatus();
}

Status HistoryFolder::AddRollUp(uint64_t first, uint64_t last, std::string_view bytes) {
  RETURN_IF_ERROR(MakeRoom(bytes.size()));
  const RollUpFile roll_up{first, last, bytes.size()};
  RETURN_IF_ERROR(WriteWhole(NameOf(roll_up), bytes));
  const std::lock_guard lock(mutex_);
  contents_.roll_ups.push_back(roll_up);
  // Making room may have taken its first file.
  DeleteRollUpsBefore(contents_.files.empty() ? UINT64_MAX : contents_.files.front().sequence);
  return OkStatus();
}

}  // namespace tracerd::inline history
