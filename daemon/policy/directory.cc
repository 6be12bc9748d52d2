#include "daemon/policy/directory.h"

#include <grp.h>
#include <pwd.h>

#include "lib/base/text.h"

namespace tracerd::inline policy {
namespace {

// Calls getpwnam_r or one of its kin, with as much room as the entry needs.
template <typename Entry, typename Key, typename Function>
bool LookUp(Function function, Key key, Entry& entry, std::string& buffer) {
  constexpr size_t kLargestEntry = size_t{16} << 20;
  Entry* found = nullptr;
  buffer.resize(4096);
  while (function(key, &entry, buffer.data(), buffer.size(), &found) == ERANGE &&
         buffer.size() < kLargestEntry) {
    buffer.resize(buffer.size() * 4);
  }
  return found != nullptr;
}

}  // namespace

std::optional<gid_t> LookUpGid(const std::string& name) {
  if (const auto gid = ParseInteger<gid_t>(name)) return gid;
  group entry{};
  std::string buffer;
  if (!LookUp(getgrnam_r, name.c_str(), entry, buffer)) return std::nullopt;
  return entry.gr_gid;
}

StatusOr<Caller> LookUpUser(const std::string& user) {
  passwd entry{};
  std::string buffer;
  const auto uid = ParseInteger<uid_t>(user);
  if (!(uid ? LookUp(getpwuid_r, *uid, entry, buffer)
            : LookUp(getpwnam_r, user.c_str(), entry, buffer))) {
    if (uid) return Caller{.uid = *uid, .gid = *uid, .name = user};
    return NotFound("there is no user {}", Printable(user));
  }
  Caller caller{.uid = entry.pw_uid, .gid = entry.pw_gid, .name = entry.pw_name};
  int count = 0;
  while (getgrouplist(entry.pw_name, entry.pw_gid, caller.groups.data(), &count) < 0) {
    caller.groups.resize(count);
  }
  return caller;
}

std::string LookUpUserName(uid_t uid) {
  passwd entry{};
  std::string buffer;
  return LookUp(getpwuid_r, uid, entry, buffer) ? entry.pw_name : std::to_string(uid);
}

std::string LookUpHome(uid_t uid) {
  passwd entry{};
  std::string buffer;
  return LookUp(getpwuid_r, uid, entry, buffer) ? entry.pw_dir : "";
}

}  // namespace tracerd::inline policy
