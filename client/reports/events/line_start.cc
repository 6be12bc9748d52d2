#include "client/reports/events/line_start.h"

#include "lib/tracefmt/kernel_printf.h"

namespace tracerd::inline reports::inline events {
namespace {

// trace_print_lat_fmt.
void AppendFlags(std::string& out, uint8_t flags, uint8_t preempt_count) {
  const auto bit = [&](TraceFlag flag) { return (flags & flag) != 0; };
  out += ".dbD"[bit(kIrqsOff) + 2 * bit(kBottomHalvesOff)];
  out += ".npNlbLB"[bit(kNeedResched) + 2 * bit(kPreemptResched) + 4 * bit(kNeedReschedLazy)];
  out += bit(kInNmi) ? "zZ"[bit(kInHardIrq)] : ".hsH"[bit(kInHardIrq) + 2 * bit(kInSoftIrq)];
  out += ".123456789abcdef"[preempt_count & 0xf];
  out += ".123456789abcdef"[preempt_count >> 4];
}

}  // namespace

std::string_view TaskName(uint32_t tid, std::string_view comm) {
  return tid == 0 ? "<idle>" : comm.empty() ? "<...>" : comm.substr(0, 16);
}

void WriteColumnTitles(Output& out, const TraceOptions& options) {
  if (!options.context_info) return;
  const bool tgid = options.record_tgid;
  if (options.irq_info) {
    for (const char* line : {"  _-----=> irqs-off/BH-disabled", " / _----=> need-resched",
                             "| / _---=> hardirq/softirq", "|| / _--=> preempt-depth",
                             "||| / _-=> migrate-disable", "|||| /     delay"}) {
      out.Print("#{:{}}{}\n", "", tgid ? 40 : 30, line);
    }
  }
  out.Print("#           TASK-PID     {}CPU#  {}  TIMESTAMP  FUNCTION\n", tgid ? "  TGID    " : "",
            options.irq_info ? "|||||" : " ");
  out.Print("#              | |         {}|   {}     |         |\n", tgid ? "  |       " : "",
            options.irq_info ? "|||||" : " ");
}

void LineStart::PrintTask(Task& task, Key key, const Segment& segment) {
  task.key = key;
  const uint32_t tid = key.first;
  const uint32_t pid = key.first >> 32;
  text_.clear();
  AppendPadded(text_, {.width = 16}, TaskName(tid, segment.text(key.second >> 32)));
  text_ += '-';
  AppendInteger(text_, {.left = true, .width = 7}, tid);
  if (options_.record_tgid) {
    text_ += " (";
    pid == 0 ? void(text_ += "-------") : AppendInteger(text_, {.width = 7}, pid);
    text_ += ')';
  }
  text_ += " [";
  AppendInteger(text_, {.zeros = true, .width = 3}, key.second >> 16 & 0xffff);
  text_ += "] ";
  if (options_.irq_info) AppendFlags(text_, key.second >> 8, key.second);
  task.text.Set(text_.data(), text_.size());
}

void LineStart::PrintSecond(uint64_t second) {
  second_us_ = second * 1'000'000;
  second_.size = fmt::format_to(second_.bytes, " {:5}.", second) - second_.bytes;
}

}  // namespace tracerd::inline reports::inline events
