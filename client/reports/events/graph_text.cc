#include "client/reports/events/graph_text.h"

#include "client/reports/events/line_start.h"
#include "lib/base/clock.h"
#include "lib/tracefmt/pointer_formats.h"

namespace tracerd::inline reports::inline events {
namespace {

constexpr std::string_view kSwitchRule = " ------------------------------------------\n";

// print_graph_proc.
void AppendTask(std::string& out, uint32_t tid, std::string_view comm) {
  const std::string_view name = TaskName(tid, comm).substr(0, 7);
  const fmt::format_int digits(tid);
  const size_t spaces = 14 - std::min<size_t>(name.size() + 1 + digits.size(), 14);
  AppendPrintable(out.append(spaces / 2, ' '), name);
  out.append("-").append(digits.c_str()).append(spaces - spaces / 2, ' ');
}

// trace_find_mark.
char MarkOf(uint64_t duration_ns) {
  int mark = 0;
  for (uint64_t limit_ns = 10 * kMicrosecond; limit_ns <= kSecond; limit_ns *= 10) {
    mark += duration_ns > limit_ns;
  }
  return " +!#*@$"[mark];
}

// trace_print_graph_duration: seven digits in all, where there are so many.
void AppendDuration(std::string& out, uint64_t duration_ns) {
  const size_t start = out.size();
  AppendInteger(out, {}, duration_ns / 1000);
  if (out.size() - start < 7) {
    AppendInteger(out.append("."), {.zeros = true, .width = 3}, duration_ns % 1000);
    out.resize(std::min(out.size(), start + 8));
  }
  out += " us ";
  out.resize(std::max(out.size(), start + 12), ' ');
}

}  // namespace

void WriteGraphTitles(Output& out, const TraceOptions& options) {
  if (!options.context_info) return;
  const auto when = [](bool shown, const char* text) { return shown ? text : ""; };
  out.Print("#{}{}{}{}               FUNCTION CALLS\n",
            when(options.funcgraph_abstime, "     TIME       "),
            when(options.funcgraph_cpu, " CPU"), when(options.funcgraph_proc, "  TASK/PID       "),
            when(options.funcgraph_duration, "  DURATION   "));
  out.Print("#{}{}{}{}               |   |   |   |\n",
            when(options.funcgraph_abstime, "      |         "),
            when(options.funcgraph_cpu, " |  "), when(options.funcgraph_proc, "   |    |        "),
            when(options.funcgraph_duration, "   |   |      "));
}

GraphText::GraphText(Output& out, const TraceOptions& options, const v1::Header& header,
                     std::string label)
    : out_(out),
      options_(options),
      label_(std::move(label)),
      cpu_digits_(fmt::format_int(std::max(header.host().cpus(), 1U) - 1).size()) {
  for (const v1::SourceSpec& source : header.spec().sources()) {
    exits_only_ |= source.functions().slower_than_ns() != 0;
  }
}

void GraphText::StartLine(Cpu& cpu, uint32_t number, uint32_t tid, std::string_view comm,
                          uint64_t time_ns) {
  WriteHeldEntry(cpu);
  text_.clear();
  AppendTask(text_, tid, comm);
  // The kernel always marks a change of task, which says nothing new beside a column of tasks.
  if (cpu.tid.value_or(tid) != tid && !(options_.context_info && options_.funcgraph_proc)) {
    out_.Print("{0}{1}{0} {2:{3}}) {4} => {5}\n{0}{1}\n", label_, kSwitchRule, number, cpu_digits_,
               cpu.task, text_);
  }
  cpu.tid = tid;
  cpu.task = text_;

  std::string& columns = cpu.columns = label_;
  if (!options_.context_info) return;
  if (options_.funcgraph_abstime) {
    fmt::format_to(std::back_inserter(columns), "{:5}.{:06} |  ", time_ns / kSecond,
                   time_ns % kSecond / kMicrosecond);
  }
  if (options_.funcgraph_cpu) {
    AppendInteger(columns.append(" "), {.width = static_cast<int>(cpu_digits_)}, number);
    columns += ") ";
  }
  if (options_.funcgraph_proc) columns.append(cpu.task).append(" | ");
}

void GraphText::WriteColumns(const Cpu& cpu, std::optional<uint64_t> duration_ns, uint32_t depth) {
  text_ = cpu.columns;
  if (options_.context_info && options_.funcgraph_duration) {
    if (duration_ns) {
      text_ += options_.funcgraph_overhead ? MarkOf(*duration_ns) : ' ';
      AppendDuration(text_.append(" "), *duration_ns);
    } else {
      text_.append(14, ' ');
    }
    text_ += "|  ";
  }
  out_.Append(text_.append(2 * depth, ' '));
}

void GraphText::WriteHeldEntry(Cpu& cpu) {
  if (!cpu.held_entry) return;
  WriteColumns(cpu, std::nullopt, cpu.held_entry->depth);
  out_.Append(cpu.function);
  out_.Append("() {\n");
  cpu.held_entry.reset();
}

void GraphText::Add(const GraphRecord& record, std::string_view comm, const Segment& segment) {
  if (pauses_.EndBefore(record.time_ns)) OnLoss();
  Cpu& cpu = cpus_[record.cpu];
  cpu.depth = record.depth + !record.is_exit;
  const bool paired = record.is_exit && !exits_only_ && nesting_.Exit(record);
  if (const auto& entry = cpu.held_entry;
      paired && entry && entry->tid == record.tid && entry->depth == record.depth) {
    WriteColumns(cpu, record.duration_ns, record.depth);
    out_.Append(cpu.function);
    out_.Append("();\n");
    cpu.held_entry.reset();
    return;
  }

  // A thread that moved may have left its entry on another CPU.
  if (record.tid != 0 && !(cpu.held_entry && cpu.tid == record.tid)) WriteEntriesOf(record.tid);
  StartLine(cpu, record.cpu, record.tid, comm, record.time_ns);
  const bool shows_name = !paired || options_.funcgraph_tail;
  cpu.function.clear();
  if (shows_name) AppendAddress(cpu.function, {.extension = "s"}, segment, record.function);
  if (!record.is_exit) {
    nesting_.Enter(record);
    cpu.held_entry = record;
    return;
  }
  WriteColumns(cpu, record.duration_ns, record.depth);
  shows_name ? out_.Print("}} /* {} */\n", cpu.function) : out_.Append("}\n");
}

void GraphText::BeginComment(uint32_t cpu, uint32_t tid, std::string_view comm, uint64_t time_ns) {
  Cpu& state = cpus_[cpu];
  if (state.tid != tid) state.depth = 0;
  StartLine(state, cpu, tid, comm, time_ns);
  WriteColumns(state, std::nullopt, state.depth);
  out_.Append("/* ");
}

void GraphText::WriteEntriesBefore(uint64_t time_ns) {
  for (auto& [number, cpu] : cpus_) {
    if (cpu.held_entry && cpu.held_entry->time_ns < time_ns) WriteHeldEntry(cpu);
  }
}

void GraphText::WriteEntriesOf(uint32_t tid) {
  for (auto& [number, cpu] : cpus_) {
    if (cpu.tid == tid) WriteHeldEntry(cpu);
  }
}

void GraphText::OnLoss() {
  WriteEntriesBefore(kNever);
  nesting_.AbandonAll();
}

void GraphText::Finish() {
  OnLoss();
  if (nesting_.entries_without_exit() == 0 && nesting_.exits_without_entry() == 0) return;
  out_.Print("# {}orphans: {} entries without an exit, {} exits without an entry\n", label_,
             nesting_.entries_without_exit(), nesting_.exits_without_entry());
}

}  // namespace tracerd::inline reports::inline events
