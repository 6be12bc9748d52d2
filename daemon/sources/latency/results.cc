#include "daemon/sources/latency/results.h"

#include <algorithm>
#include <utility>

#include "bpf/call_timing.h"
#include "lib/binary/architecture.h"
#include "lib/stream/schema.h"

namespace tracerd::sources::latency {

CallGroup CallResults::CommGroup(std::string_view comm) {
  CallGroup group{};
  comm.copy(reinterpret_cast<char*>(group.data()), sizeof(group));
  return group;
}

CallGroup CallResults::CallerGroup(const CallerSite& caller) {
  if (caller.space == nullptr) return {0, caller.return_address};
  const uint64_t address = (caller.return_address - 1) & HostArchitecture().address_mask;
  const Mapping* mapping = caller.space->Find(address);
  if (mapping == nullptr) return {};
  const CallGroup group = mapping->file->kind() == MappedFile::kFile
                              ? CallGroup{mapping->file->key(), mapping->FileOffset(address)}
                              : CallGroup{~caller.space->lifetime(), address};
  if (const auto [entry, is_new] = user_callers_.try_emplace(group); is_new) {
    // One mapping is enough to name it, and the process's others can then be freed.
    entry->second = {std::make_shared<AddressSpace>(caller.space->WithOnly(*mapping)),
                     caller.return_address};
  }
  return group;
}

void CallResults::Start(uint64_t now_ns) {
  if (request_.interval_ns >= kNever - now_ns || next_ns_ != kNever) return;
  next_ns_ = now_ns + request_.interval_ns;
}

void CallResults::Flush(uint64_t watermark_ns) {
  reached_ns_ = std::max(reached_ns_, watermark_ns);
  output_.Flush(reached_ns_);
}

void CallResults::Add(uint32_t function, const CallGroup& group, const Tally& durations) {
  if (!request_.totals) return;
  cells_[{function, group, request_.count_only ? 0 : BucketOf(durations.min)}].Merge(durations);
}

void CallResults::AddUnfinished(uint32_t function, const CallGroup& group, uint64_t count) {
  if (request_.totals) cells_[{function, group, UNFINISHED_BUCKET}].count += count;
}

void CallResults::AddCall(FinishedCall call) {
  call.late = call.time_ns < reached_ns_;
  reached_ns_ = std::max(reached_ns_, call.time_ns);
  output_.WriteCall(call);
}

void CallResults::MarkPartial(uint32_t function) { partial_functions_.insert(function); }

void CallResults::AddMissedHits(uint64_t time_ns) {
  lower_bound_ = true;
  output_.WriteLoss(kProbesStage, std::nullopt, time_ns, std::nullopt);
}

void CallResults::AddLoss(std::optional<uint64_t> count, uint64_t time_ns,
                          std::optional<uint32_t> cpu) {
  lower_bound_ = true;
  output_.WriteLoss(kKernelStage, count, time_ns, cpu);
}

void CallResults::EndInterval(uint64_t time_ns) {
  if (time_ns < next_ns_) return WriteTotals(time_ns);
  // A daemon that fell behind does not make up the intervals that it missed.
  const uint64_t end_ns = time_ns - (time_ns - next_ns_) % request_.interval_ns;
  next_ns_ = end_ns + request_.interval_ns;
  WriteTotals(end_ns);
}

void CallResults::WriteTotals(uint64_t time_ns) {
  if (!request_.totals) return;
  time_ns = reached_ns_ = std::max(time_ns, reached_ns_);
  std::vector<CallTotals::Cell> cells(cells_.begin(), cells_.end());
  cells_.clear();
  // A row with no calls says that a function is being timed, or that it is no longer counted.
  std::vector<bool> called(plan_.functions.size());
  for (const auto& [key, tally] : cells) called[std::get<0>(key)] = true;
  for (uint32_t function = 0; function < called.size(); ++function) {
    if (called[function] || (request_.count_only && !partial_functions_.contains(function)))
      continue;
    cells.push_back({{function, {}, UNFINISHED_BUCKET}, {}});
  }
  std::ranges::sort(cells, {}, &CallTotals::Cell::first);
  output_.WriteTotals({time_ns, std::move(cells), std::exchange(user_callers_, {}), lower_bound_,
                       partial_functions_});
}

}  // namespace tracerd::sources::latency
