#include "daemon/stacks/messages.h"

#include <climits>

#include "lib/binary/elf_notes.h"

namespace tracerd::inline stacks {
namespace {

constexpr size_t kMaxNameBytes = 4096;
constexpr size_t kLongestChain = 64;
constexpr size_t kMaxSegments = 256;
constexpr size_t kMaxAnswerWords = 4096;
constexpr size_t kMaxListed = 1'000'000;

std::string_view Cut(std::string_view name) { return name.substr(0, kMaxNameBytes); }

void Write(WireWriter& out, const RuleValue& value) {
  out.Number(value.base).Number(value.load).Signed(value.offset).Signed(value.addend);
}

void Read(WireReader& in, RuleValue& value) {
  value.base = in.Number(UINT8_MAX);
  value.load = in.Number(1) != 0;
  value.offset = static_cast<int32_t>(in.Signed());
  value.addend = static_cast<int32_t>(in.Signed());
}

template <typename Item, typename ReadItem>
void ReadList(WireReader& in, size_t most, std::vector<Item>& items, ReadItem read_item) {
  items.clear();
  for (size_t left = in.Count(most); left > 0 && in.ok(); --left) read_item(items.emplace_back());
}

}  // namespace

void Write(WireWriter& out, const FileFacts& facts) {
  out.Number(facts.machine).Number(facts.is_go).Number(facts.has_dwarf);
  out.Number(facts.has_slow_names).Text(facts.build_id);
  out.Number(facts.layout.segments.size());
  for (const LoadSegment& segment : facts.layout.segments) {
    out.Number(segment.offset).Number(segment.address).Number(segment.size);
  }
  out.Number(facts.wanted.has_value());
  if (const auto& wanted = facts.wanted) {
    out.Text(wanted->build_id).Text(wanted->link.substr(0, PATH_MAX)).Number(wanted->is_supplement);
  }
}

void Read(WireReader& in, FileFacts& facts) {
  facts.machine = in.Number(UINT16_MAX);
  facts.is_go = in.Number(1) != 0;
  facts.has_dwarf = in.Number(1) != 0;
  facts.has_slow_names = in.Number(1) != 0;
  facts.build_id = in.Text(kMaxBuildIdBytes);
  ReadList(in, kMaxSegments, facts.layout.segments, [&in](LoadSegment& segment) {
    segment = {.offset = in.Number(), .address = in.Number(), .size = in.Number()};
  });
  facts.wanted.reset();
  if (in.Number(1) == 0) return;
  facts.wanted = {.build_id = std::string(in.Text(kMaxBuildIdBytes)),
                  .link = std::string(in.Text(PATH_MAX)),
                  .is_supplement = in.Number(1) != 0};
}

void Write(WireWriter& out, const RuntimeAnswer& answer) {
  const size_t frames = std::min(answer.frames.size(), kLongestChain);
  out.Number(answer.lasts).Number(frames);
  for (const ManagedFrame& frame : std::span(answer.frames).first(frames)) {
    out.Text(Cut(frame.function)).Text(Cut(frame.file)).Number(frame.line);
  }
  const size_t words = std::min(answer.words.size(), kMaxAnswerWords);
  out.Number(words);
  for (const uint64_t word : std::span(answer.words).first(words)) out.Number(word);
}

void Read(WireReader& in, RuntimeAnswer& answer) {
  answer.lasts = in.Number(1) != 0;
  ReadList(in, kLongestChain, answer.frames, [&in](ManagedFrame& frame) {
    frame = {.function = std::string(in.Text(kMaxNameBytes)),
             .file = std::string(in.Text(kMaxNameBytes)),
             .line = static_cast<uint32_t>(in.Number(UINT32_MAX))};
  });
  ReadList(in, kMaxAnswerWords, answer.words, [&in](uint64_t& word) { word = in.Number(); });
}

void Write(WireWriter& out, const UnwindRule& rule) {
  out.Number(rule.kind).Number(rule.outermost_if_zero);
  Write(out, rule.frame_address);
  Write(out, rule.return_address);
  out.Number(rule.saved.size());
  for (const SavedRegister& saved : rule.saved) Write(out.Number(saved.number), saved.value);
}

void Read(WireReader& in, UnwindRule& rule) {
  rule.kind = static_cast<UnwindRule::Kind>(in.Number(UnwindRule::kSignal));
  rule.outermost_if_zero = in.Number(UINT8_MAX);
  Read(in, rule.frame_address);
  Read(in, rule.return_address);
  ReadList(in, kRegisterCount, rule.saved, [&in](SavedRegister& saved) {
    saved.number = in.Number(kRegisterCount - 1);
    Read(in, saved.value);
  });
}

void Write(WireWriter& out, const SiteTraits& traits) {
  out.Signed(traits.callee_distance).Number(traits.frame_record).Number(traits.ends_call);
  out.Number(traits.is_inferred).Number(traits.switches_stack).Number(traits.may_follow_trap);
}

void Read(WireReader& in, SiteTraits& traits) {
  traits = {
      .callee_distance = static_cast<int32_t>(in.Signed()),
      .frame_record = static_cast<SiteTraits::FrameRecord>(in.Number(SiteTraits::kCallersRecord)),
      .ends_call = in.Number(1) != 0,
      .is_inferred = in.Number(1) != 0,
      .switches_stack = in.Number(1) != 0,
      .may_follow_trap = in.Number(1) != 0};
}

void WriteSite(WireWriter& out, const CodeSite& site, const AddressName& name) {
  WireWriter part;
  const auto write_text = [&](const auto& value) {
    Write(part.Clear(), value);
    out.Text(part.bytes());
  };
  write_text(site.rule);
  write_text(name);
  Write(out, site.traits);
  if (site.traits.is_inferred) write_text(site.rule_in_call);
}

void Write(WireWriter& out, const AddressName& name) {
  const size_t count = std::min(name.locations.size(), kLongestChain);
  out.Number(name.function_offset).Number(count);
  for (const SourceLocation& location : std::span(name.locations).last(count)) {
    out.Text(Cut(location.function)).Text(Cut(location.raw_name));
    out.Text(Cut(location.file)).Number(location.line);
  }
}

NameReader::NameReader(std::string_view bytes)
    : in_(bytes),
      function_offset_(in_.Number(UINT32_MAX)),
      locations_left_(in_.Count(kLongestChain)) {}

std::optional<NameReader::Location> NameReader::Next() {
  if (locations_left_ == 0) return std::nullopt;
  --locations_left_;
  return Location{.function = in_.Text(kMaxNameBytes),
                  .raw_name = in_.Text(kMaxNameBytes),
                  .file = in_.Text(kMaxNameBytes),
                  .line = static_cast<uint32_t>(in_.Number(UINT32_MAX))};
}

void Write(WireWriter& out, const FunctionInfo& function) {
  out.Text(Cut(function.name)).Text(Cut(function.raw_name)).Number(function.address);
  out.Number(function.file_offset).Number(function.size).Number(function.is_resolver);
}

void Read(WireReader& in, FunctionInfo& function) {
  function = {.name = std::string(in.Text(kMaxNameBytes)),
              .raw_name = std::string(in.Text(kMaxNameBytes)),
              .address = in.Number(),
              .file_offset = in.Number(),
              .size = in.Number(UINT32_MAX),
              .is_resolver = in.Number(1) != 0};
}

void Write(WireWriter& out, const FunctionMatches& matches) {
  for (const auto* functions : {&matches.functions, &matches.fragments}) {
    out.Number(functions->size());
    for (const FunctionInfo& function : *functions) Write(out, function);
  }
  out.Number(matches.skipped.size());
  for (const auto& [name, reason] : matches.skipped) out.Text(Cut(name)).Text(reason);
  out.Number(matches.nearest.size());
  for (const std::string& name : matches.nearest) out.Text(Cut(name));
}

void Read(WireReader& in, FunctionMatches& matches) {
  for (auto* functions : {&matches.functions, &matches.fragments}) {
    ReadList(in, kMaxListed, *functions, [&in](FunctionInfo& function) { Read(in, function); });
  }
  ReadList(in, kMaxListed, matches.skipped, [&in](SkippedFunction& skipped) {
    skipped.name = in.Text(kMaxNameBytes);
    skipped.reason = in.Text(kMaxNameBytes);
  });
  ReadList(in, 16, matches.nearest, [&in](std::string& name) { name = in.Text(kMaxNameBytes); });
}

void Write(WireWriter& out, const std::vector<UsdtProbe>& probes) {
  out.Number(probes.size());
  for (const UsdtProbe& probe : probes) {
    out.Text(Cut(probe.provider)).Text(Cut(probe.name)).Text(Cut(probe.arguments));
    out.Number(probe.file_offset).Number(probe.semaphore_offset);
    out.Number(probe.shared_page.has_value());
    if (const auto& page = probe.shared_page) {
      out.Number(page->startup_offset).Number(page->distance).Number(page->breakpoints);
    }
  }
}

void Read(WireReader& in, std::vector<UsdtProbe>& probes) {
  ReadList(in, kMaxListed, probes, [&in](UsdtProbe& probe) {
    probe.provider = in.Text(kMaxNameBytes);
    probe.name = in.Text(kMaxNameBytes);
    probe.arguments = in.Text(kMaxNameBytes);
    probe.file_offset = in.Number();
    probe.semaphore_offset = in.Number();
    if (in.Number(1) != 0) probe.shared_page = {in.Number(), in.Number(), in.Number(UINT8_MAX)};
  });
}

}  // namespace tracerd::inline stacks
