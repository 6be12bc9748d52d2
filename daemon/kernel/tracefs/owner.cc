#include "daemon/kernel/tracefs/owner.h"

#include <absl/synchronization/mutex.h>
#include <sys/random.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "daemon/kernel/tracefs/tracefs.h"
#include "lib/base/text.h"

namespace tracerd::inline tracefs {
namespace {

constexpr size_t kTokenDigits = 12;

struct flock LockOn(uint64_t token, int16_t type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(token), .l_len = 1};
}

std::optional<uint64_t> TokenOf(std::string_view name) {
  const std::vector<std::string_view> parts = Split(name, '_');
  if (parts.size() < 3 || parts.size() > 4 || parts[0] != "tracerd" ||
      !ParseInteger<uint32_t>(parts[1]) || parts[2].size() != kTokenDigits ||
      (parts.size() == 4 && !ParseInteger<uint64_t>(parts[3]))) {
    return std::nullopt;
  }
  return ParseInteger<uint64_t>(parts[2], 16);
}

}  // namespace

StatusOr<Fd> OpenLockFile() {
  ASSIGN_OR_RETURN(const int root, TracefsRoot());
  return OpenAt(root, "README", O_RDONLY);
}

StatusOr<std::string> OwnerName() {
  static absl::Mutex mutex(absl::kConstInit);
  static uint64_t token = 0;
  const absl::MutexLock guard(&mutex);
  if (token == 0) {
    ASSIGN_OR_RETURN(Fd file, OpenLockFile());
    uint64_t random = 0;
    if (getrandom(&random, kTokenDigits / 2, 0) < 0) return ErrnoError(errno, "getrandom");
    struct flock lock = LockOn(random | 1, F_RDLCK);
    if (fcntl(file.get(), F_OFD_SETLK, &lock) != 0) return ErrnoError(errno, "cannot lock tracefs");
    token = random | 1;
    file.Release();
  }
  return fmt::format("tracerd_{}_{:0{}x}", getpid(), token, kTokenDigits);
}

StatusOr<std::string> NewOwnedName() {
  static std::atomic<uint64_t> serial = 0;
  ASSIGN_OR_RETURN(const std::string owner, OwnerName());
  return fmt::format("{}_{}", owner, ++serial);
}

bool IsOwnedName(std::string_view name) { return TokenOf(name).has_value(); }

bool IsOrphanName(std::string_view name) {
  const std::optional<uint64_t> token = TokenOf(name);
  if (!token) return false;
  const StatusOr<Fd> file = OpenLockFile();
  struct flock lock = LockOn(*token, F_WRLCK);
  return file.ok() && fcntl(file->get(), F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

}  // namespace tracerd::inline tracefs
