#include "lib/analysis/call_nesting.h"

#include "lib/analysis/fold_room.h"

namespace tracerd::inline analysis {
namespace {

// The kernel follows no more than some hundreds of calls.
constexpr uint32_t kMaxDepth = 1024;
// Each keeps room for the deepest that it has been.
constexpr size_t kMaxOpenThreads = 50'000;

}  // namespace

std::optional<GraphShape> GraphShape::Of(const RowSchema& schema) {
  GraphShape shape;
  shape.is_exit_ = schema.name() == "ftrace:funcgraph_exit";
  if (!shape.is_exit_ && schema.name() != "ftrace:funcgraph_entry") return std::nullopt;
  shape.cpu_ = schema.Field("cpu");
  shape.tid_ = schema.Field("tid");
  shape.depth_ = schema.OwnField("depth");
  shape.function_ = schema.OwnField("func");
  shape.call_time_ = schema.OwnField("calltime");
  shape.return_time_ = schema.OwnField("rettime");
  return shape;
}

GraphRecord GraphShape::Read(const Rows& rows, size_t row) const {
  const uint64_t call_ns = rows.value(row, call_time_);
  // Under set_graph_notrace the kernel takes 65,536 (FTRACE_NOTRACE_DEPTH) from the depth.
  const uint16_t depth = rows.value(row, depth_);
  return {.is_exit = is_exit_,
          .cpu = static_cast<uint32_t>(rows.value(row, cpu_)),
          .tid = static_cast<uint32_t>(rows.value(row, tid_)),
          .depth = depth <= kMaxDepth ? depth : 0U,
          .function = rows.value(row, function_),
          .time_ns = rows.time_ns(row),
          .duration_ns = std::max(rows.value(row, return_time_), call_ns) - call_ns};
}

void CallNesting::AbandonFrom(uint32_t depth, Thread thread, std::vector<Call>& calls) {
  for (; !calls.empty() && calls.back().depth >= depth; calls.pop_back()) {
    --open_calls_;
    ++entries_without_exit_;
    if (on_abandoned_) on_abandoned_(thread);
  }
}

void CallNesting::Enter(const GraphRecord& entry) {
  if (open_calls_ >= kMaxOpenCalls || open_.size() > kMaxOpenThreads) {
    FoldLedger::Note("too many calls were open at once, so some end early");
    AbandonAll();
  }
  std::vector<Call>& calls = open_[ThreadOf(entry)];
  AbandonFrom(entry.depth, ThreadOf(entry), calls);
  calls.push_back({entry.function, entry.depth});
  ++open_calls_;
}

bool CallNesting::Exit(const GraphRecord& exit) {
  bool paired = false;
  if (const auto found = open_.find(ThreadOf(exit)); found != open_.end()) {
    auto& [thread, calls] = *found;
    AbandonFrom(exit.depth + 1, thread, calls);
    paired = !calls.empty() && calls.back().depth == exit.depth &&
             calls.back().function == exit.function;
    paired ? calls.pop_back() : AbandonFrom(exit.depth, thread, calls);
    open_calls_ -= paired;
    if (calls.empty()) open_.erase(found);
  }
  exits_without_entry_ += !paired;
  return paired;
}

void CallNesting::AbandonAll() {
  // In order, so that what follows from it is the same on every run.
  std::map<Thread, std::vector<Call>> threads(open_.begin(), open_.end());
  open_.clear();
  for (auto& [thread, calls] : threads) AbandonFrom(0, thread, calls);
}

}  // namespace tracerd::inline analysis
