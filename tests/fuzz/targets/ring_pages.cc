// What a tracefs instance gives: raw pages, and the lines of its text files.
#include <deque>

#include "daemon/kernel/events/event_decoder.h"
#include "lib/base/text.h"
#include "lib/binary/bytes.h"
#include "lib/tracefmt/cpu_stream.h"
#include "lib/tracefmt/page.h"
#include "lib/tracefmt/trace_line.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/parser.h"

namespace tracerd::fuzz {
namespace {

constexpr StackLayout kStacks = {.type = 4, .depth_offset = 8, .callers_offset = 16};

// The first part of an input. Each further part is a page.
struct Settings {
  uint8_t with_stacks;
  uint8_t taken_after_each_page;
  uint16_t lost_by_the_kernels_count;
};

const std::vector<EventFormat>& Formats() {
  static const std::vector<EventFormat> formats = [] {
    std::vector<EventFormat> parsed;
    for (const char* event : {"exec.format", "lseek.format", "rename.format"}) {
      parsed.push_back(ParseEventFormat(CapturedFiles(event).front()).value());
    }
    return parsed;
  }();
  return formats;
}

class Decoding : public RecordSink {
 public:
  explicit Decoding(const Parts& pages) : pages_(pages) {}

  void OnRecords(uint32_t cpu, std::span<const RawRecord> records) override {
    for (const RawRecord& record : records) {
      Require(record.size >= kRecordHeaderSize, "a record has its header");
      RequireInAPage(record.bytes());
      RequireInAPage({record.kernel_stack, size_t{record.kernel_depth} * 8});
      decoder_.Decode(PlanOf(record), {record.time_ns, cpu, RecordTid(record.data), task_},
                      record.bytes());
    }
  }
  void OnLoss(uint32_t /*cpu*/, uint64_t /*time_ns*/, uint64_t events) override { lost += events; }

  uint64_t CountRows() {
    builder_.Flush(0);
    return rows_;
  }

  uint64_t lost = 0;

 private:
  void RequireInAPage(std::string_view bytes) const {
    for (size_t i = 0; i < pages_.size(); ++i) {
      if (bytes.begin() >= pages_[i].begin() && bytes.end() <= pages_[i].end()) return;
    }
    Require(bytes.empty(), "a record and its stack lie in a page");
  }

  EventDecoder::PlanId PlanOf(const RawRecord& record) {
    const size_t format = RecordType(record.data) % Formats().size();
    if (!plans_.contains(format)) plans_[format] = decoder_.AddEvent("a:b", Formats()[format]);
    return plans_[format];
  }

  const Parts& pages_;
  uint64_t rows_ = 0;
  BatchBuilder builder_{0, [this](const v1::Batch&, uint64_t rows) { rows_ += rows; }};
  EventDecoder decoder_{builder_, {}};
  std::map<size_t, EventDecoder::PlanId> plans_;
  const Task task_;
};

// As the merge does, which cannot tell a record at the end of time from none.
void Take(CpuStream& stream, uint64_t most, RecordSink& sink) {
  for (; most > 0 && stream.NextTime() != kNever; --most) stream.Take();
  stream.PassTaken(sink);
}

bool ReadPages(std::string_view input) {
  const Parts parts(input);
  const auto settings = LoadAt<Settings>(parts[0], 0);
  const bool with_stacks = settings.with_stacks % 2 != 0;
  CpuStream stream(0, with_stacks ? std::optional(kStacks) : std::nullopt,
                   [&] { return settings.lost_by_the_kernels_count; });
  Decoding sink(parts);
  std::vector<RawRecord> records;
  bool whole = true;
  for (size_t i = 1; i < parts.size(); ++i) {
    const bool damaged = ReadPage(parts[i], records).damaged;
    Require(stream.AddPage(parts[i]) != damaged, "a damaged page is reported");
    whole &= !damaged;
    stream.AwaitsStackSince();
    Take(stream, settings.taken_after_each_page, sink);
  }
  Take(stream, UINT64_MAX, sink);
  stream.Reconcile(0, sink);

  const auto events = std::ranges::count_if(records, [&](const RawRecord& record) {
    return !with_stacks || RecordType(record.data) != kStacks.type;
  });
  Require(std::cmp_equal(stream.added(), events), "every event of a page is added");
  Require(sink.CountRows() == stream.passed(), "each event that is passed on becomes one row");
  Require(
      stream.passed() == stream.added() || std::ranges::count(records, kNever, &RawRecord::time_ns),
      "every event is passed on");
  Require(with_stacks || sink.lost >= settings.lost_by_the_kernels_count,
          "the losses cover the kernel's count");
  return whole && !records.empty();
}

std::string Page(const std::string& records, uint64_t flags = 0) {
  return Packed<uint64_t>({1000, records.size() | flags}) + records + BytesOf(uint64_t{3});
}

Seeds PageSeeds() {
  const std::string event = Packed<uint32_t>({5 << 5 | 3, 100, 1, 7});
  const std::string stack = Packed<uint32_t>({0, 28, kStacks.type, 1, 1, 0, 0x1000, 0});
  const std::string times = Packed<uint32_t>({7 << 5 | 30, 2, 3 << 5 | 29, 8, 0, 9 << 5 | 31, 5});
  Seeds seeds;
  for (const uint8_t with_stacks : {0, 1}) {
    const std::string settings = BytesOf(Settings{with_stacks, 1, 9});
    seeds.push_back(Parts::Join({settings, Page(event + stack + times + event),
                                 Page(stack + event, 3U << 30), Page(event + stack, 1U << 31)}));
    for (const std::string& page : CapturedFiles("page.bin")) {
      seeds.push_back(Parts::Join({settings, page.substr(0, 24 + LoadAt<uint16_t>(page, 8))}));
    }
  }
  return seeds;
}

// A page whose length is wrong is refused at once, so mostly the length follows the change.
void MutatePages(std::string& input, Mutator& mutator) {
  if (mutator.OneIn(4)) return mutator.MutateBytes(input);
  const Parts parts(input);
  std::vector<std::string> pages;
  for (size_t i = 0; i < std::max<size_t>(parts.size(), 2); ++i) pages.emplace_back(parts[i]);
  std::string& page = pages[1 + mutator.Below(pages.size() - 1)];
  const std::string original = page;
  mutator.MutateBytes(page);
  if (page.size() >= 24) page.replace(8, 2, BytesOf<uint16_t>(page.size() - 24));
  if (pages.size() < 8 && mutator.OneIn(8)) pages.push_back(original);
  input = Parts::Join(pages);
}

bool ReadText(std::string_view input) {
  bool accepted = false;
  for (const std::string_view text : Lines(input)) {
    const std::optional<TraceLine> line = ParseTraceLine(text);
    if (!line) continue;
    RequireInside(line->comm, text);
    RequireInside(line->body, text);
    accepted = true;
  }
  for (const auto& [address, text] : ParsePrintkFormats(input)) {
    Require(text.size() < input.size(), "a string is no longer than its line");
    accepted = true;
  }
  return accepted;
}

Seeds TextSeeds() {
  return {CapturedFiles("trace.txt").front().substr(0, 300),
          "      [a-1] x: y-42      (     40) [003] dNh21    12.000345: e: v",
          "0xff01 : \"Start \\\"x\\\"\\n\"\n"};
}

const Registered<Parser> kPages({.target = "ring_pages",
                                 .name = "pages",
                                 .seeds = PageSeeds,
                                 .run = ReadPages,
                                 .mutate = MutatePages});
const Registered<Parser> kText({.target = "ring_pages",
                                .name = "text",
                                .seeds = TextSeeds,
                                .words = R"([000] (-------) dNh21 1.000000: 0xff \n \t \")",
                                .run = ReadText});

}  // namespace
}  // namespace tracerd::fuzz
