#include "daemon/stacks/kept_indexes.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <vector>

#include "daemon/host/settings.h"
#include "daemon/stacks/helper_process.h"
#include "lib/base/checksum.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"

namespace tracerd::inline stacks {
namespace {

// The helper answers fewer than this about as fast as a file is read.
constexpr size_t kMinSites = 256;
constexpr size_t kMaxIndexBytes = 8 * kMiB;
// Each index is charged at least this much, which bounds their number.
constexpr uint64_t kLeastCharge = 256 * kKiB;
// All callers together may keep this many times what one may.
constexpr uint64_t kCallersInTotal = 4;

// Another build may give other answers, or write them differently.
const std::string& IdentityOfHelper() {
  static const auto& identity = *new std::string(
      IdentityOfFile(Open(HelperProcess::FindProgram().value_or("")).value_or(Fd()).get()));
  return identity;
}

}  // namespace

std::string IdentityOfFile(int fd) {
  struct stat facts{};
  fstat(fd, &facts);
  // Unlike the time of the last write, the time of the last change cannot be set by a user.
  return fmt::format("{}:{}:{}:{}.{};", facts.st_dev, facts.st_ino, facts.st_size,
                     facts.st_ctim.tv_sec, facts.st_ctim.tv_nsec);
}

KeptIndexes::KeptIndexes(const Caller& caller)
    : folder_(GetSettings().index_directory), prefix_(fmt::format("{}-", caller.uid)) {}

KeptIndexes::Key KeptIndexes::KeyOf(int fd, std::string_view build_id,
                                    std::string_view debug_identities, bool lines) {
  return {std::string(build_id),
          fmt::format("{}{}{}{}", IdentityOfHelper(), IdentityOfFile(fd), debug_identities, lines)};
}

std::string KeptIndexes::PathOf(const Key& key) const {
  return fmt::format("{}/{}{}-{:08x}", folder_, prefix_, HexBytes(key.build_id.substr(0, 20)),
                     Checksum(key.identity));
}

std::optional<SiteCache> KeptIndexes::Load(const Key& key) const {
  if (folder_.empty()) return std::nullopt;
  const std::string path = PathOf(key);
  const std::string bytes = ReadFile(path, 2 * kMaxIndexBytes).value_or("");
  WireReader in(bytes);
  const bool is_of_file = in.Text() == key.identity;
  const uint64_t checksum = in.Number();
  const std::string_view body = in.Text();
  if (!is_of_file || Checksum(body) != checksum) return std::nullopt;
  StatusOr<SiteCache> sites = SiteCache::Parse(body);
  if (!sites.ok()) return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return *std::move(sites);
}

void KeptIndexes::Save(const Key& key, const SiteCache& sites) const {
  if (folder_.empty() || !sites.has_grown() || sites.size() < kMinSites) return;
  const std::string body = sites.Serialize();
  if (body.size() > kMaxIndexBytes) return;
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(folder_).parent_path(), ignored);
  mkdir(folder_.c_str(), 0700);
  const std::filesystem::space_info disk = std::filesystem::space(folder_, ignored);
  if (disk.available < std::min<uint64_t>(disk.capacity / 10, kGiB) + body.size()) return;

  WireWriter out;
  out.Text(key.identity).Number(Checksum(body)).Text(body);
  const std::string draft = fmt::format("{}/{}draft-{}", folder_, prefix_, gettid());
  const StatusOr<Fd> file = Open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600);
  if (!file.ok() || !WriteAll(file->get(), out.bytes()).ok() ||
      rename(draft.c_str(), PathOf(key).c_str()) != 0) {
    unlink(draft.c_str());
  }
  RemoveOldest();
}

void KeptIndexes::RemoveOldest() const {
  struct Index {
    uint64_t used_ns;
    uint64_t bytes;
    std::string name;
  };
  std::vector<Index> indexes;
  for (const std::string& name : ListDirectory(folder_).value_or(std::vector<std::string>())) {
    struct stat facts{};
    if (lstat((folder_ + "/" + name).c_str(), &facts) != 0) continue;
    indexes.push_back({facts.st_mtim.tv_sec * kSecond + facts.st_mtim.tv_nsec,
                       std::max<uint64_t>(facts.st_size, kLeastCharge), name});
  }
  std::ranges::sort(indexes, std::greater(), &Index::used_ns);
  const uint64_t limit = GetSettings().symbol_cache_bytes;
  uint64_t own_bytes = 0;
  uint64_t all_bytes = 0;
  for (const Index& index : indexes) {
    const uint64_t charge = index.name.starts_with(prefix_) ? index.bytes : 0;
    if (own_bytes + charge > limit || all_bytes + index.bytes > kCallersInTotal * limit) {
      unlink((folder_ + "/" + index.name).c_str());
      continue;
    }
    own_bytes += charge;
    all_bytes += index.bytes;
  }
}

}  // namespace tracerd::inline stacks
