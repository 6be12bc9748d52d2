// Caches the helper's answers for one file: an unwind rule and a name for each address. Each
// distinct rule and text is held once.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "daemon/stacks/messages.h"
#include "lib/base/text.h"

namespace tracerd::inline stacks {

struct Site {
  // Source lines and inlined calls come later than the rest.
  enum Lines : uint8_t { kLacking, kWanted, kKnown };

  uint32_t rule = 0;
  uint32_t rule_in_call = 0;
  uint32_t function_offset = 0;
  uint32_t first_location = 0;
  uint8_t locations = 0;
  Lines lines = kLacking;
  // In a file with slow names, even the function comes later. Until then `locations` and
  // `near_root` say nothing, and `function_offset` may be kUnknownFunctionOffset.
  bool awaits_name = false;
  // In main, or in the C library's start of a program or thread.
  bool near_root = false;
  SiteTraits traits;
};

class SiteCache {
 public:
  // All but `line` are for TextOf. 0 is the empty text.
  struct Location {
    uint32_t function = 0;
    uint32_t raw_name = 0;
    uint32_t file = 0;
    uint32_t line = 0;
  };

  // What these return is valid until the next change to the cache.
  Site* Find(uint64_t offset) {
    const auto site = sites_.find(offset);
    return site != sites_.end() ? &site->second : nullptr;
  }
  const UnwindRule& RuleOf(const Site& site, bool in_call = false) const {
    return rules_[in_call ? site.rule_in_call : site.rule];
  }
  // Innermost first; none if no symbol covers the site.
  std::span<const Location> LocationsOf(const Site& site) const {
    return std::span(locations_).subspan(site.first_location, site.locations);
  }
  std::string_view TextOf(uint32_t id) const {
    return id == 0 ? std::string_view() : texts_[id - 1];
  }
  // The function that holds the code, into which any others were inlined; empty if it has no name.
  std::string_view FunctionOf(const Site& site) const {
    return site.locations == 0 ? "" : TextOf(LocationsOf(site).back().function);
  }

  // Check and keep the helper's replies about `offsets`. The second says how many it answered.
  Status Add(std::span<const uint64_t> offsets, std::string_view reply, bool has_names = true);
  StatusOr<size_t> AddLines(std::span<const uint64_t> offsets, std::string_view reply);
  void Clear() { *this = SiteCache(); }

  std::string Serialize() const;
  static StatusOr<SiteCache> Parse(std::string_view bytes);
  // Whether the helper has added to it since it was made or parsed.
  bool has_grown() const { return has_grown_; }
  size_t size() const { return sites_.size(); }
  size_t memory_bytes() const;

 private:
  StatusOr<uint32_t> AddRule(std::string_view bytes);
  uint32_t AddText(std::string_view text);
  Status SetName(Site& site, std::string_view name);

  absl::flat_hash_map<uint64_t, Site> sites_;
  // A program's many addresses share a few hundred rules.
  std::vector<UnwindRule> rules_;
  StringMap<uint32_t> rule_ids_;
  std::vector<Location> locations_;
  // A deque, since the keys of `text_ids_` point into it.
  std::deque<std::string> texts_;
  absl::flat_hash_map<std::string_view, uint32_t> text_ids_;
  size_t text_bytes_ = 0;
  bool has_grown_ = false;
};

}  // namespace tracerd::inline stacks
