// Caches the helper's answers for one file: an unwind rule and a name for each address.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <string>
#include <vector>

#include "daemon/stacks/messages.h"
#include "lib/base/text.h"

namespace tracerd::inline stacks {

struct Site {
  uint32_t rule = 0;
  uint32_t rule_in_call = 0;
  uint32_t name_start = 0;
  uint32_t name_size = 0;
  SiteTraits traits;
  // In main, or in the C library's start of a program or thread.
  bool near_root = false;
};

class SiteCache {
 public:
  // The results of Find, RuleOf and NameOf are valid until the next Add or Clear.
  const Site* Find(uint64_t offset) const {
    const auto site = sites_.find(offset);
    return site != sites_.end() ? &site->second : nullptr;
  }
  const UnwindRule& RuleOf(const Site& site, bool in_call = false) const {
    return rules_[in_call ? site.rule_in_call : site.rule];
  }
  NameReader NameOf(const Site& site) const {
    return NameReader(std::string_view(names_).substr(site.name_start, site.name_size));
  }

  // Checks and keeps the helper's reply about `offsets`.
  Status Add(std::span<const uint64_t> offsets, std::string_view reply);
  void Clear() { *this = SiteCache(); }
  size_t memory_bytes() const;

 private:
  StatusOr<uint32_t> AddRule(std::string_view bytes);

  absl::flat_hash_map<uint64_t, Site> sites_;
  // A program's many addresses share a few hundred rules.
  std::vector<UnwindRule> rules_;
  StringMap<uint32_t> rule_ids_;
  std::string names_;
};

}  // namespace tracerd::inline stacks
