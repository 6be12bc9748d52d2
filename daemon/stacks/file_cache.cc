#include "daemon/stacks/file_cache.h"

#include <absl/container/flat_hash_set.h>
#include <sys/stat.h>

#include <atomic>

#include "daemon/host/settings.h"

namespace tracerd::inline stacks {
namespace {

// Files that nobody maps any more, which are remembered since a build runs its compiler again.
constexpr size_t kMaxUnused = 128;
constexpr size_t kRecordBytes = 1024;
// A cache may always keep this fraction of the limit, however full the other caches are.
constexpr size_t kLeastShare = 16;

std::atomic<size_t> all_charged_bytes = 0;

size_t BytesOf(const FileRecord& record) {
  return kRecordBytes + record.sites.memory_bytes() + record.jit_mappings.memory_bytes() +
         record.nameless.capacity() * sizeof(decltype(record.nameless)::value_type);
}

}  // namespace

uint64_t NewFileKey() {
  static std::atomic<uint64_t> last = kKernelFrameKey;
  return ++last;
}

FileCache::~FileCache() {
  for (const auto& [identity, record] : records_) on_evict_(*record);
  Charge(0);
}

CodeFileRef FileCache::AddFile(Fd fd, std::string_view path, RootDirectory root,
                               v1::Module::Kind kind) {
  struct stat facts{};
  if (fstat(fd.get(), &facts) != 0 || !S_ISREG(facts.st_mode)) fd.Reset();
  const int64_t modified_ns = facts.st_mtim.tv_sec * kSecond + facts.st_mtim.tv_nsec;
  CodeFileRef file =
      Add({facts.st_dev, facts.st_ino, facts.st_size, modified_ns, std::string(path)}, kind,
          std::move(fd), std::move(root));
  if (file->fd() < 0) file->record().failure = v1::Frame::UNREADABLE_FILE;
  return file;
}

CodeFileRef FileCache::AddJitMap(pid_t pid, uid_t owner, RootDirectory root) {
  // Pids are reused, so every JIT map gets a new record.
  CodeFileRef file = Add({0, NewFileKey(), -1, 0, fmt::format("/tmp/perf-{}.map", pid)},
                         v1::Module::JIT, Fd(), std::move(root));
  file->record().jit_owner = owner;
  file->record().jit_number = ++jit_maps_;
  return file;
}

CodeFileRef FileCache::Add(Identity identity, v1::Module::Kind kind, Fd fd, RootDirectory root) {
  if (records_.size() >= sweep_at_) Evict(SIZE_MAX);
  std::shared_ptr<FileRecord>& record = records_[identity];
  if (!record) {
    record = std::make_shared<FileRecord>();
    record->kind = kind;
    record->path = std::move(std::get<std::string>(identity));
  }
  CodeFileRef file = record->handle.lock();
  if (!file) {
    file = std::make_shared<CodeFile>(std::move(fd), std::move(root), record);
    record->handle = file;
  }
  return file;
}

void FileCache::Trim() {
  size_t bytes = 0;
  for (const auto& [identity, record] : records_) bytes += BytesOf(*record);
  Charge(bytes);
  const size_t limit = GetSettings().symbol_cache_bytes;
  const size_t others = all_charged_bytes - bytes;
  const size_t room = std::max(limit - std::min(limit, others), limit / kLeastShare);
  if (bytes > room) Evict(room - room / 4);
}

void FileCache::Evict(size_t max_bytes) {
  std::vector<FileRecord*> newest_first;
  for (const auto& [identity, record] : records_) newest_first.push_back(record.get());
  std::ranges::sort(newest_first, std::greater<>(), &FileRecord::last_batch);
  absl::flat_hash_set<const FileRecord*> evicted;
  size_t bytes = 0;
  size_t unused = 0;
  for (FileRecord* record : newest_first) {
    const bool fits = bytes + BytesOf(*record) <= max_bytes;
    if (record->handle.expired() && (!fits || ++unused > kMaxUnused)) {
      on_evict_(*record);
      evicted.insert(record);
      continue;
    }
    if (!fits) record->sites.Clear();
    if (bytes + BytesOf(*record) > max_bytes) record->nameless = decltype(record->nameless)();
    bytes += BytesOf(*record);
  }
  absl::erase_if(records_, [&](const auto& entry) { return evicted.contains(entry.second.get()); });
  sweep_at_ = records_.size() + kMaxUnused;
  Charge(bytes);
}

void FileCache::Charge(size_t bytes) {
  all_charged_bytes += bytes - std::exchange(charged_bytes_, bytes);
}

}  // namespace tracerd::inline stacks
