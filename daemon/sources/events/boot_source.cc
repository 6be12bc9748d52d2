#include "daemon/sources/events/boot_source.h"

#include <absl/container/flat_hash_set.h>

#include <deque>

#include "daemon/kernel/tracefs/tracefs.h"
#include "daemon/kernel/tracefs/tracepoints.h"
#include "daemon/policy/permissions.h"
#include "lib/stream/schema.h"
#include "lib/tracefmt/trace_line.h"

namespace tracerd::sources::events {
namespace {

constexpr size_t kReadBytes = 256 << 10;
// For a line that starts with no event's name, such as a function's or a syscall's.
constexpr std::string_view kOtherLines = "ftrace:line";
enum BootField { kFlagsField = kFirstOwnField, kPreemptField, kTextField };

v1::Schema MakeBootSchema(std::string_view name) {
  v1::Schema schema = MakeTaskSchema("event", name, {});
  AddField(schema, {"flags"}, true);
  AddField(schema, {"preempt_count"}, true);
  AddField(schema, {"text", v1::Field::STRING}).set_c_type("__data_loc char[]");
  schema.set_format(fmt::format(
      "name: {}\nID: 0\nformat:\n\tfield:__data_loc char[] text;\toffset:8;\tsize:4;\tsigned:0;\n\n"
      "print fmt: \"%s\", __get_str(text)\n",
      name.substr(name.find(':') + 1)));
  return schema;
}

// The top level, and each instance from trace_instance=NAME,EVENT...
std::vector<std::string> BootBuffers() {
  constexpr std::string_view kParameter = "trace_instance=";
  std::vector<std::string> folders = {""};
  const std::string command_line = ReadFile("/proc/cmdline").value_or("");
  for (std::string_view word : Words(command_line)) {
    if (!word.starts_with(kParameter)) continue;
    word.remove_prefix(kParameter.size());
    folders.push_back(fmt::format("instances/{}/", word.substr(0, word.find_first_of(",^@"))));
  }
  return folders;
}

class BootSource final : public Source {
 public:
  explicit BootSource(const SourceContext& context) : builder_(context.builder) {}

  Status Open(const v1::EventsSpec& spec) {
    ASSIGN_OR_RETURN(const std::vector<Tracepoint> all, AllTracepoints());
    for (const Tracepoint& tracepoint : all) names_[tracepoint.event] = tracepoint.name();
    for (const v1::EventSelector& selector : spec.select()) {
      if (!selector.filter().empty())
        return Invalid("a boot trace is read as text, and takes no filter");
      ASSIGN_OR_RETURN(const std::vector<Tracepoint> matches, MatchTracepoints(selector.name()));
      for (const Tracepoint& tracepoint : matches) selected_.insert(tracepoint.name());
    }
    ASSIGN_OR_RETURN(const int root, TracefsRoot());
    for (const std::string& folder : BootBuffers()) {
      if (ReadTracefs(folder + "current_tracer").value_or("") == "function_graph\n") {
        return Unsupported("the buffer holds a function graph: read tracefs's {}trace itself",
                           folder);
      }
      StatusOr<Fd> file = OpenAt(root, folder + "trace", O_RDONLY);
      if (!file.ok() && folder.empty()) return file.status();
      if (file.ok()) files_.push_back(*std::move(file));
    }
    return OkStatus();
  }

  Status Start() override { return OkStatus(); }
  Status Pause() override { return OkStatus(); }
  bool finished() const override { return files_.empty(); }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    if (files_.empty()) return kNever;
    const size_t kept = text_.size();
    text_.resize(kept + kReadBytes);
    ASSIGN_OR_RETURN(const size_t size, ReadUpTo(files_.front().get(), &text_[kept], kReadBytes));
    text_.resize(kept + size);
    const size_t whole = text_.rfind('\n') + 1;
    for (const std::string_view line : Lines(std::string_view(text_).substr(0, whole)))
      AddLine(line);
    text_.erase(0, whole);
    if (size < kReadBytes || unread_ == 0) {
      AddPendingRow();
      files_.pop_front();
      text_.clear();
      unread_ = UINT64_MAX;
    }
    if (files_.empty() && !found_any_) {
      builder_.AddNote("no_boot_trace",
                       "the kernel captured nothing at boot: put "
                       "trace_event=SUBSYSTEM:EVENT on its command line");
    }
    builder_.Flush(reached_ns_);
    return now_ns;
  }

  void Stop(v1::Totals& /*totals*/) override {
    if (!files_.empty()) builder_.AddLoss(kKernelStage, std::nullopt, reached_ns_);
    builder_.Flush(reached_ns_);
  }

 private:
  void AddLine(std::string_view text) {
    constexpr std::string_view kCounts = "# entries-in-buffer/entries-written: ";
    const std::optional<TraceLine> line = ParseTraceLine(text);
    // The buffer may still be filling: only what it held when it was opened is read.
    if (line && unread_ != 0) {
      AddPendingRow();
      --unread_;
      pending_ = text;
    } else if (line) {
      AddPendingRow();
    } else if (text.starts_with(kCounts)) {
      const std::vector<std::string_view> counts = Split(text.substr(kCounts.size()), '/');
      if (counts.size() != 2) return;
      unread_ = ParseInteger<uint64_t>(counts[0]).value_or(UINT64_MAX);
      const uint64_t written =
          ParseInteger<uint64_t>(counts[1].substr(0, counts[1].find(' '))).value_or(0);
      if (written > unread_) builder_.AddLoss(kKernelStage, written - unread_, 0);
    } else if (!pending_.empty() && !text.starts_with('#')) {
      pending_.append("\n").append(text);
    }
  }

  void AddPendingRow() {
    const std::string text = std::exchange(pending_, "");
    std::optional<TraceLine> line = ParseTraceLine(text);
    if (!line) return;
    found_any_ = true;
    const size_t colon = line->body.find(": ");
    const auto known = names_.find(line->body.substr(0, colon));
    const bool is_event = colon != std::string_view::npos && known != names_.end();
    const std::string name(is_event ? known->second : kOtherLines);
    if (!selected_.empty() && !selected_.contains(name)) return;
    if (line->time_ns < reached_ns_) builder_.CountLateRow();
    reached_ns_ = std::max(reached_ns_, line->time_ns);

    const auto [table, is_new] = tables_.try_emplace(name);
    if (is_new) table->second = builder_.AddTable(MakeBootSchema(name));
    uint64_t* row = builder_.AddRow(table->second);
    row[kTimeField] = line->time_ns;
    row[kCpuField] = line->cpu;
    row[kPidField] = line->pid;
    row[kTidField] = line->tid;
    row[kCommField] = builder_.String(line->comm == "<...>" ? "" : line->comm);
    row[kFlagsField] = line->flags;
    row[kPreemptField] = line->preempt_count;
    row[kTextField] = builder_.String(is_event ? line->body.substr(colon + 2) : line->body);
    builder_.FlushIfFull();
  }

  BatchBuilder& builder_;
  // From an event's bare name, which is all that a line has.
  StringMap<std::string> names_;
  absl::flat_hash_set<std::string> selected_;
  StringMap<BatchBuilder::TableId> tables_;
  std::deque<Fd> files_;
  std::string text_;
  // The last event's line, which the next may continue.
  std::string pending_;
  uint64_t unread_ = UINT64_MAX;
  uint64_t reached_ns_ = 0;
  bool found_any_ = false;
};

}  // namespace

StatusOr<std::unique_ptr<Source>> CreateBootSource(const SourceContext& context) {
  RETURN_IF_ERROR(RequirePermission(context.caller, &Permissions::use_tracefs, "the boot trace"));
  const v1::EventsSpec& spec = context.spec.events();
  if (spec.stack() || spec.user_stack() || context.target.per_task() ||
      context.target.kind == Target::kCgroup || !context.target.cpus.empty()) {
    return Invalid("a boot trace is already recorded: it takes no target and no stacks");
  }
  auto source = std::make_unique<BootSource>(context);
  RETURN_IF_ERROR(source->Open(spec));
  SetProperty(context.grant.mutable_properties(), "method", "boot");
  *context.grant.add_notes() = MakeNote(
      "boot_clock",
      "times are on the boot buffer's own clock, which is near CLOCK_MONOTONIC but not it");
  return source;
}

}  // namespace tracerd::sources::events
