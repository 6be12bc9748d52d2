// Samples and events as `perf script` prints them, for the viewers and scripts that read that:
//
//   server 4211/4212 [001] 5120.000251: 1001001 cpu-clock:
//               11f7 parse+0x25 (/srv/server)
#include "client/reports/profile/settings.h"
#include "client/reports/report.h"
#include "client/reports/symbols/later_names.h"
#include "lib/base/clock.h"
#include "lib/tracefmt/print_sources.h"

namespace tracerd::inline reports::inline perf_files {
namespace {

// Readers take a line that starts with a space for a frame, with # for a comment, and with { for
// JSON. They also expect two characters before the space that ends the name.
std::string TaskName(std::string_view host, std::string_view comm) {
  std::string name = Printable(host) + (host.empty() ? "" : "/") + Printable(comm);
  if (name.empty()) return "[unknown]";
  if (name.find_first_of(" #{") == 0) name.front() = '_';
  return name.size() < 2 ? name + ' ' : name;
}

// Readers know the kernel by this name, and drop a frame whose file has a space.
std::string ImageName(const v1::Module& module) {
  if (module.kind() == v1::Module::KERNEL) return "[kernel.kallsyms]";
  std::string path = module.path().empty() ? "[unknown]" : Printable(module.path());
  std::ranges::replace(path, ' ', '_');
  return path;
}

// Readers drop a frame that starts with a parenthesis, as "(anonymous namespace)::f" does.
std::string SymbolName(std::string_view function) {
  std::string name = Printable(function);
  if (!name.starts_with('(')) return name;
  if (const size_t close = name.find(')'); close != std::string::npos) name[close] = '}';
  return name.replace(0, 1, "{");
}

std::string FrameLines(const Segment& segment, const v1::Frame& frame) {
  const v1::Module& module = segment.module(frame.module());
  const std::string offset =
      module.kind() == v1::Module::MANAGED ? "" : fmt::format("+{:#x}", frame.function_offset());
  std::string lines;
  for (int i = 0; i < std::max(frame.locations_size(), 1); ++i) {
    std::string name = frame.unnamed() == v1::Frame::HIDDEN ? "[kernel]" : "[unknown]";
    if (i < frame.locations_size() && !segment.text(frame.locations(i).function()).empty()) {
      name = SymbolName(segment.text(frame.locations(i).function())) + offset;
    }
    lines += fmt::format("\t{:16x} {} ({})\n", frame.address(), name,
                         i + 1 < frame.locations_size() ? "inlined" : ImageName(module));
  }
  return lines;
}

// By frame id; empty until it is needed.
using FrameTexts = std::vector<std::string>;

struct SchemaLines {
  explicit SchemaLines(const Rows& rows)
      : event(Printable(rows.schema.name())), shape(rows.schema), stack(shape.stack) {
    if (rows.schema.type() == kEventType) {
      label = EventLabel(rows.schema);
      plan.emplace(rows.schema, PrintSettings{rows.segment.stream().header.host().kernel()});
    } else {
      period = rows.schema.Field("period");
      stack = rows.schema.Field("stack");
    }
  }

  std::string event;
  EventShape shape;
  int stack;
  int period = kNoField;
  // For an event. The plan's text starts with the label, which repeats the event's name.
  std::optional<PrintPlan> plan;
  std::string label;
};

class PerfScript : public Consumer {
 public:
  PerfScript(SampleFilter filter, Output& out) : filter_(std::move(filter)), out_(out) {}

  bool wants_order() const override { return true; }

  void OnRows(const Rows& rows) override {
    if (rows.schema.type() != "sample" && rows.schema.type() != kEventType) return;
    auto& lines = rows.schema.State<SchemaLines>(this, rows);
    for (size_t row = rows.begin; row < rows.end; ++row) {
      if (Accepts(lines, {rows, row})) Write(lines, {rows, row});
    }
  }

 private:
  bool Accepts(const SchemaLines& lines, RowRef at) const {
    const Segment& segment = at.rows.segment;
    uint64_t stack = at.rows.value(at.row, lines.stack);
    if (stack == 0) stack = at.rows.value(at.row, lines.shape.user_stack);
    const auto& frames = segment.stack(stack).frames();
    const uint32_t module = frames.empty() ? 0 : segment.frame(frames[0]).module();
    return filter_.AcceptsComm(at.rows.text(at.row, lines.shape.comm)) &&
           filter_.AcceptsImage(segment.module(module));
  }

  void Write(SchemaLines& lines, RowRef at) {
    const auto& [rows, row] = at;
    const EventShape& shape = lines.shape;
    out_.Print("{} {}/{} ", TaskName(rows.segment.stream().host, rows.text(row, shape.comm)),
               rows.value(row, shape.pid), rows.value(row, shape.tid));
    if (shape.cpu != kNoField) out_.Print("[{:03}] ", rows.value(row, shape.cpu));
    out_.Print("{}.{:06}: ", rows.time_ns(row) / kSecond,
               rows.time_ns(row) % kSecond / kMicrosecond);
    if (lines.plan) {
      Output fields;
      lines.plan->Write(fields, at);
      const std::string_view text = fields.contents();
      out_.Print("{}: {}\n", lines.event,
                 text.substr(text.starts_with(lines.label) ? lines.label.size() : 0));
    } else {
      out_.Print("{} {}: \n", rows.value(row, lines.period), lines.event);
    }
    if (lines.stack == kNoField && shape.user_stack == kNoField) return;
    for (const int column : {lines.stack, shape.user_stack}) {
      WriteStack(rows.segment, rows.segment.stack(rows.value(row, column)));
    }
    out_.Append('\n');
  }

  void WriteStack(const Segment& segment, const v1::Stack& stack) {
    auto& texts = segment.State<FrameTexts>(this);
    texts.resize(segment.frames() + 1);
    for (const uint32_t id : stack.frames()) {
      if (texts[id].empty()) texts[id] = FrameLines(segment, segment.frame(id));
      out_.Append(texts[id]);
    }
    if (IsCut(stack.end())) out_.Print("\t{:16x} [truncated] ([unknown])\n", 0);
  }

  SampleFilter filter_;
  Output& out_;
};

StatusOr<std::unique_ptr<Consumer>> MakePerfScript(const ReportRequest& request) {
  ASSIGN_OR_RETURN(const ProfileSettings settings, ParseProfileSettings(request.arguments));
  ASSIGN_OR_RETURN(BinarySearch search,
                   BinarySearch::Parse(request.arguments, request.is_recording));
  auto writer = std::make_unique<PerfScript>(settings.fold.filter, request.out);
  if (search.empty()) return writer;
  return WithLaterNames(std::make_shared<BinaryFinder>(std::move(search)), std::move(writer));
}

const Registered<ReportKind> kPerfScriptReport({.name = "perf-script",
                                                .sources = {v1::SourceSpec::kSamples,
                                                            v1::SourceSpec::kEvents},
                                                .formats = {Format::kPerfScript},
                                                .make = MakePerfScript});

}  // namespace
}  // namespace tracerd::inline reports::inline perf_files
