#include "client/reports/events/event_text.h"

#include "client/reports/events/graph_text.h"
#include "client/reports/events/line_start.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/stream/batch_builder.h"
#include "lib/stream/frame_names.h"
#include "lib/stream/schema.h"
#include "lib/tracefmt/print_plan.h"

namespace tracerd::inline reports::inline events {
namespace {

// How long the entry of a call that has not returned may be held back.
constexpr uint64_t kMaxHoldNs = 100 * kMillisecond;

std::string_view TracerName(const v1::SessionSpec& spec) {
  for (const v1::SourceSpec& source : spec.sources()) {
    if (source.has_functions()) return source.functions().graph() ? "function_graph" : "function";
  }
  return "nop";
}

// What belongs to one stream.
struct Host {
  // Starts each line, if there are several hosts.
  std::string label;
  bool traces_graph = false;
  int64_t wall_offset_ns = 0;
  std::unique_ptr<GraphText> graph;
};

struct SegmentText {
  explicit SegmentText(const TraceOptions& options) : line_start(options) {}

  LineStart line_start;
  absl::flat_hash_map<uint64_t, std::string> stacks;
};

struct SchemaText {
  SchemaText(const Rows& rows, const TraceOptions& options, const void* owner)
      : segment(rows.segment.State<SegmentText>(owner, options)),
        shape(rows.schema),
        graph(GraphShape::Of(rows.schema)),
        plan(rows.schema, {.kernel = rows.segment.stream().header.host().kernel(),
                           .symbols = {options.sym_offset, options.sym_addr},
                           .print_parent = options.print_parent}) {}

  SegmentText& segment;
  EventShape shape;
  std::optional<GraphShape> graph;
  PrintPlan plan;
};

class EventText : public Consumer {
 public:
  EventText(Output& out, const TraceOptions& options) : out_(out), options_(options) {}

  bool wants_order() const override { return true; }

  void OnHeader(const StreamInfo& stream) override {
    const v1::Header& header = stream.header;
    const bool is_first = hosts_.empty();
    if (is_first) first_wall_offset_ns_ = header.wall_offset_ns();
    hosts_.resize(std::max(hosts_.size(), stream.index + 1));
    Host& host = hosts_[stream.index];
    host.label = stream.host.empty() ? "" : Printable(stream.host) + ' ';
    host.traces_graph = TracerName(header.spec()) == "function_graph";
    host.wall_offset_ns = stream.host.empty() ? first_wall_offset_ns_ : header.wall_offset_ns();
    host.graph = std::make_unique<GraphText>(out_, options_, header, host.label);

    if (is_first) out_.Print("# tracer: {}\n#\n", TracerName(header.spec()));
    WriteGrants(header);
    if (!is_first) return;
    out_.Append("#\n");
    host.traces_graph ? WriteGraphTitles(out_, options_) : WriteColumnTitles(out_, options_);
  }

  void OnRows(const Rows& rows) override {
    if (rows.schema.type() != kEventType) return;
    auto& text = rows.schema.State<SchemaText>(this, rows, options_, this);
    const Host& host = hosts_[rows.segment.stream().index];
    const EventShape& shape = text.shape;
    if (text.graph) {
      for (size_t row = rows.begin; row < rows.end; ++row) {
        host.graph->Add(text.graph->Read(rows, row), rows.text(row, shape.comm), rows.segment);
      }
    } else if (host.label.empty() && !host.traces_graph && options_.context_info &&
               shape.stack == kNoField && shape.user_stack == kNoField) {
      WritePlainLines(text, rows);
    } else {
      for (size_t row = rows.begin; row < rows.end; ++row) WriteLines(host, text, {rows, row});
    }
  }

  void OnLoss(const StreamInfo& stream, const v1::Loss& loss) override {
    const Host& host = hosts_[stream.index];
    host.graph->OnLoss();
    out_.Append(host.label);
    if (loss.has_cpu()) out_.Print("CPU:{} ", loss.cpu());
    loss.has_count() ? out_.Print("[LOST {} EVENTS]", loss.count()) : out_.Append("[LOST EVENTS]");
    if (loss.stage() != kKernelStage) out_.Print(" ({})", Printable(loss.stage()));
    out_.Append('\n');
  }

  void OnNote(const StreamInfo& stream, const v1::Note& note) override {
    hosts_[stream.index].graph->OnNote(note);
  }

  void OnWatermark(uint64_t time_ns) override {
    for (const Host& host : hosts_) {
      const uint64_t local_ns = time_ns + first_wall_offset_ns_ - host.wall_offset_ns;
      if (host.graph && local_ns > kMaxHoldNs) {
        host.graph->WriteEntriesBefore(local_ns - kMaxHoldNs);
      }
    }
  }

  Status Finish() override {
    for (const Host& host : hosts_) {
      if (host.graph) host.graph->Finish();
    }
    return OkStatus();
  }

 private:
  void WriteGrants(const v1::Header& header) {
    uint64_t buffer_bytes = 0;
    for (const v1::Grant& grant : header.grants()) {
      buffer_bytes += FindNumber(grant.properties(), "buffer_bytes").value_or(0);
    }
    out_.Print("# host: {}   kernel: {}   buffers: {}   #P:{}\n", Printable(header.host().name()),
               Printable(header.host().kernel()), FormatSize(buffer_bytes), header.host().cpus());
    for (const v1::Grant& grant : header.grants()) {
      for (const v1::Note& note : grant.notes()) out_.Print("# note: {}\n", Printable(note.text()));
    }
  }

  // The usual case, and the one whose speed matters.
  void WritePlainLines(SchemaText& text, const Rows& rows) {
    const LineStart::TaskColumns columns(text.shape, rows);
    LineStart& start = text.segment.line_start;
    const PrintPlan::Steps steps = text.plan.StepsFor(rows);
    const size_t room_bytes = LineStart::kRoomBytes + steps.room_bytes;
    const uint64_t* const times_ns = rows.column(0);
    for (size_t row = rows.begin, end = rows.end; row < end; ++row) {
      char* cursor = out_.Reserve(room_bytes);
      cursor =
          start.WriteTime(start.TaskOf(columns, rows.segment, row).Write(cursor), times_ns[row]);
      cursor = text.plan.Write(steps, out_, cursor, {rows, row});
      *cursor = '\n';
      out_.Commit(cursor + 1);
    }
  }

  void WriteLines(const Host& host, SchemaText& text, RowRef at) {
    BeginLine(host, text, at);
    text.plan.Write(out_, at);
    EndLine(host);
    for (const auto& [column, title] : {std::pair(text.shape.stack, "<stack trace>"),
                                        std::pair(text.shape.user_stack, "<user stack trace>")}) {
      const uint64_t id = at.rows.value(at.row, column);
      if (id == 0) continue;
      BeginLine(host, text, at);
      out_.Append(title);
      EndLine(host);
      std::string& lines = text.segment.stacks[id];
      if (lines.empty()) lines = StackLines(host, at.rows.segment, at.rows.segment.stack(id));
      out_.Append(lines);
    }
  }

  void BeginLine(const Host& host, SchemaText& text, RowRef at) {
    const auto& [rows, row] = at;
    const EventShape& shape = text.shape;
    if (host.traces_graph) {
      return host.graph->BeginComment(rows.value(row, shape.cpu), rows.value(row, shape.tid),
                                      rows.text(row, shape.comm), rows.time_ns(row));
    }
    out_.Append(host.label);
    if (!options_.context_info) return;
    LineStart& start = text.segment.line_start;
    char* cursor = out_.Reserve(LineStart::kRoomBytes);
    cursor = start.TaskOf({shape, rows}, rows.segment, row).Write(cursor);
    out_.Commit(start.WriteTime(cursor, rows.time_ns(row)));
  }

  void EndLine(const Host& host) { out_.Append(host.traces_graph ? " */\n" : "\n"); }

  std::string StackLines(const Host& host, const Segment& segment, const v1::Stack& stack) const {
    std::string lines;
    for (int i = 0; i < stack.frames_size(); ++i) {
      const v1::Frame& frame = segment.frame(stack.frames(i));
      for (int inner = 0; inner + 1 < frame.locations_size(); ++inner) {
        lines += fmt::format("{} => {} (inlined)\n", host.label,
                             Printable(segment.text(frame.locations(inner).function())));
      }
      lines += fmt::format("{} => {}\n", host.label, FrameText(segment, frame, i > 0));
    }
    if (stack.end() != v1::Stack::COMPLETE) lines += host.label + " => [truncated]\n";
    return lines;
  }

  static std::string SourcePlace(const v1::Module& module, const v1::Frame& frame) {
    const std::string file = Printable(module.path().empty() ? module.runtime() : module.path());
    const uint32_t line = frame.locations(0).line();
    return line == 0 ? fmt::format(" ({})", file) : fmt::format(" ({}:{})", file, line);
  }

  std::string FrameText(const Segment& segment, const v1::Frame& frame, bool is_caller) const {
    std::string text = Printable(FrameName(segment, frame));
    if (frame.locations().empty()) return text;
    const v1::Module& module = segment.module(frame.module());
    if (module.kind() == v1::Module::MANAGED) return text + SourcePlace(module, frame);
    // A caller's frame is kept as the byte before the return address, which the kernel prints.
    if (options_.sym_offset) text += fmt::format("+{:#x}", frame.function_offset() + is_caller);
    const bool in_kernel = module.kind() == v1::Module::KERNEL ||
                           module.kind() == v1::Module::KERNEL_MODULE ||
                           module.kind() == v1::Module::BPF;
    if (!in_kernel) text += fmt::format(" ({})", Printable(ModuleName(module)));
    if (options_.sym_addr) text += fmt::format(" <{:016x}>", frame.address() + is_caller);
    return text;
  }

  Output& out_;
  TraceOptions options_;
  std::vector<Host> hosts_;
  int64_t first_wall_offset_ns_ = 0;
};

}  // namespace

std::unique_ptr<Consumer> MakeEventText(Output& out, const TraceOptions& options) {
  return std::make_unique<EventText>(out, options);
}

}  // namespace tracerd::inline reports::inline events
