// Keeps what the helper has said of a file on disk, for later sessions and later daemons.
//
// Each caller has their own indexes, so that none learns what another has measured. An index serves
// only the very file that it was made from, since anyone can copy a build id into a file of theirs.
// Nothing here fails: without an index, the helper is asked again.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "daemon/policy/caller.h"
#include "daemon/stacks/site_cache.h"

namespace tracerd::inline stacks {

// Differs for another file, and after any change to this one.
std::string IdentityOfFile(int fd);

class KeptIndexes {
 public:
  struct Key {
    std::string build_id;
    // All that the index depends on.
    std::string identity;
  };

  explicit KeptIndexes(const Caller& caller);

  static Key KeyOf(int fd, std::string_view build_id, std::string_view debug_identities,
                   bool lines);
  std::optional<SiteCache> Load(const Key& key) const;
  // Then removes the least recently used indexes that are beyond the limits.
  void Save(const Key& key, const SiteCache& sites) const;

 private:
  std::string PathOf(const Key& key) const;
  void RemoveOldest() const;

  // Empty if indexes are not kept.
  const std::string folder_;
  // Starts the names of the caller's files.
  const std::string prefix_;
};

}  // namespace tracerd::inline stacks
