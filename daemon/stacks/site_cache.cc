#include "daemon/stacks/site_cache.h"

#include "lib/base/units.h"
#include "lib/binary/stack_ends.h"

namespace tracerd::inline stacks {
namespace {

constexpr size_t kRuleBytes = 256;
// A text's string, its allocation and its place in the map.
constexpr size_t kTextBytes = 80;
// Eviction keeps a cache far below this, but runs only between batches.
constexpr size_t kMaxSiteBytes = 256 * kMiB;

}  // namespace

Status SiteCache::Add(std::span<const uint64_t> offsets, std::string_view reply, bool has_names) {
  has_grown_ = true;
  WireReader in(reply);
  for (const uint64_t offset : offsets) {
    Site site;
    ASSIGN_OR_RETURN(site.rule, AddRule(in.Text()));
    RETURN_IF_ERROR(SetName(site, in.Text()));
    site.awaits_name = !has_names;
    Read(in, site.traits);
    ASSIGN_OR_RETURN(site.rule_in_call,
                     site.traits.is_inferred ? AddRule(in.Text()) : StatusOr<uint32_t>(site.rule));
    sites_[offset] = site;
  }
  return in.Finish();
}

StatusOr<size_t> SiteCache::AddLines(std::span<const uint64_t> offsets, std::string_view reply) {
  has_grown_ = true;
  WireReader in(reply);
  size_t answered = 0;
  // At least one, so that the caller always gets on.
  do {
    const std::string_view name = in.Text();
    // It may have been evicted since it was asked for.
    if (Site* site = Find(offsets[answered])) {
      RETURN_IF_ERROR(SetName(*site, name));
      site->lines = Site::kKnown;
      site->awaits_name = false;
    }
  } while (++answered < offsets.size() && !in.at_end());
  RETURN_IF_ERROR(in.Finish());
  return answered;
}

Status SiteCache::SetName(Site& site, std::string_view name) {
  if (memory_bytes() > kMaxSiteBytes) return Exhausted("its names are too long");
  NameReader reader(name);
  const size_t first = locations_.size();
  while (const auto next = reader.Next()) {
    locations_.push_back(
        {AddText(next->function), AddText(next->raw_name), AddText(next->file), next->line});
  }
  RETURN_IF_ERROR(reader.Finish());
  site.function_offset = reader.function_offset();
  site.first_location = first;
  site.locations = locations_.size() - first;
  site.near_root = IsNearRoot(FunctionOf(site));
  return OkStatus();
}

uint32_t SiteCache::AddText(std::string_view text) {
  if (text.empty()) return 0;
  if (const auto known = text_ids_.find(text); known != text_ids_.end()) return known->second;
  text_bytes_ += kTextBytes + text.size();
  texts_.emplace_back(text);
  return text_ids_[texts_.back()] = texts_.size();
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

std::string SiteCache::Serialize() const {
  std::vector<std::string_view> rules(rules_.size());
  for (const auto& [bytes, id] : rule_ids_) rules[id] = bytes;
  WireWriter out;
  out.Number(rules.size());
  for (const std::string_view rule : rules) out.Text(rule);
  out.Number(texts_.size());
  for (const std::string& text : texts_) out.Text(text);
  out.Number(sites_.size());
  for (const auto& [offset, site] : sites_) {
    out.Number(offset).Number(site.rule).Number(site.rule_in_call).Number(site.function_offset);
    out.Number(site.lines == Site::kKnown).Number(site.awaits_name).Number(site.near_root);
    Write(out, site.traits);
    out.Number(site.locations);
    for (const Location& location : LocationsOf(site)) {
      out.Number(location.function).Number(location.raw_name);
      out.Number(location.file).Number(location.line);
    }
  }
  return out.bytes();
}

StatusOr<SiteCache> SiteCache::Parse(std::string_view bytes) {
  SiteCache cache;
  WireReader in(bytes);
  for (size_t left = in.Count(); left > 0; --left) {
    RETURN_IF_ERROR(cache.AddRule(in.Text()).status());
  }
  if (cache.rules_.empty()) return Corrupt("it has no unwind rules");
  for (size_t left = in.Count(); left > 0; --left) cache.AddText(in.Text());
  const auto number = [&in](size_t most = UINT32_MAX) {
    return static_cast<uint32_t>(in.Number(most));
  };
  const size_t last_rule = cache.rules_.size() - 1;
  const size_t last_text = cache.texts_.size();
  size_t left = in.Count();
  cache.sites_.reserve(left);
  for (; left > 0 && in.ok(); --left) {
    Site& site = cache.sites_[in.Number()];
    site.rule = number(last_rule);
    site.rule_in_call = number(last_rule);
    site.function_offset = number();
    site.lines = number(1) != 0 ? Site::kKnown : Site::kLacking;
    site.awaits_name = number(1) != 0;
    site.near_root = number(1) != 0;
    Read(in, site.traits);
    site.first_location = cache.locations_.size();
    site.locations = number(UINT8_MAX);
    for (size_t i = 0; i < site.locations; ++i) {
      cache.locations_.push_back(
          {number(last_text), number(last_text), number(last_text), number()});
    }
  }
  RETURN_IF_ERROR(in.Finish());
  return cache;
}

size_t SiteCache::memory_bytes() const {
  return sites_.capacity() * (sizeof(uint64_t) + sizeof(Site) + 1) + rules_.size() * kRuleBytes +
         locations_.capacity() * sizeof(Location) + text_bytes_;
}

}  // namespace tracerd::inline stacks
