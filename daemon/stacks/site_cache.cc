#include "daemon/stacks/site_cache.h"

#include "lib/base/units.h"
#include "lib/binary/stack_ends.h"

namespace tracerd::inline stacks {
namespace {

constexpr size_t kRuleBytes = 256;
// Eviction keeps a cache far below this, but runs only between batches.
constexpr size_t kMaxNameBytes = 256 * kMiB;

}  // namespace

Status SiteCache::Add(std::span<const uint64_t> offsets, std::string_view reply) {
  if (names_.size() + reply.size() > kMaxNameBytes) return Exhausted("its names are too long");
  WireReader in(reply);
  for (const uint64_t offset : offsets) {
    ASSIGN_OR_RETURN(const uint32_t rule, AddRule(in.Text()));
    const std::string_view name = in.Text();
    NameReader reader(name);
    std::string_view outermost;
    while (const auto location = reader.Next()) outermost = location->function;
    RETURN_IF_ERROR(reader.Finish());
    SiteTraits traits;
    Read(in, traits);
    ASSIGN_OR_RETURN(const uint32_t rule_in_call,
                     traits.is_inferred ? AddRule(in.Text()) : StatusOr<uint32_t>(rule));
    sites_[offset] = {.rule = rule,
                      .rule_in_call = rule_in_call,
                      .name_start = static_cast<uint32_t>(names_.size()),
                      .name_size = static_cast<uint32_t>(name.size()),
                      .traits = traits,
                      .near_root = IsNearRoot(outermost)};
    names_.append(name);
  }
  return in.Finish();
}

StatusOr<uint32_t> SiteCache::AddRule(std::string_view bytes) {
  if (const auto known = rule_ids_.find(bytes); known != rule_ids_.end()) return known->second;
  WireReader in(bytes);
  UnwindRule rule;
  Read(in, rule);
  RETURN_IF_ERROR(in.Finish());
  const auto id = static_cast<uint32_t>(rules_.size());
  rules_.push_back(std::move(rule));
  rule_ids_.emplace(bytes, id);
  return id;
}

size_t SiteCache::memory_bytes() const {
  return sites_.capacity() * (sizeof(uint64_t) + sizeof(Site) + 1) + rules_.size() * kRuleBytes +
         names_.capacity();
}

}  // namespace tracerd::inline stacks
