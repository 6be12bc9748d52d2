// Runs the uprobes of one source. It keeps their breakpoints to the target's processes as those
// come and go, removes them during a pause, and holds them to their budget. A source forwards its
// own calls to it, as it would to a PerfReader.
#pragma once

#include "daemon/kernel/probes/planting.h"
#include "daemon/kernel/probes/probe_budget.h"
#include "daemon/kernel/probes/trap_cost.h"

namespace tracerd::inline probes {

// It gets the reader's other records as a PerfSink does.
class UprobeSink : public PerfSink {
 public:
  using PerfSink::PerfSink;

  // For the request's events that are not uprobes.
  void OnSample(const PerfSample& /*sample*/) override {}
  // A recorded hit of the layout's site of that index.
  virtual void OnHit(const PerfSample& /*sample*/, size_t /*site*/) {}
  // From now on, hits are the business of this planting's BPF programs.
  virtual void OnPlanted(uint32_t /*planting*/) {}
  // For sites that are not recorded: adds the hits of each since the last call.
  virtual void AddHits(std::span<uint64_t> /*hits_by_site*/) {}
  // The owner's probes have been removed, so its results are partial.
  virtual void OnDetached(size_t owner) = 0;
  // An unknown number of hits were missed, in processes that lacked their breakpoints.
  virtual void OnHitsMissed(uint64_t time_ns) = 0;
};

class UserProbes final : private PerfSink {
 public:
  // The request has a placeholder with `is_uprobe` for each event of the layout that is recorded.
  // `follows_forks` false leaves out the children that the target would take in. Keeps references
  // to `context` and `sink`.
  static StatusOr<std::unique_ptr<UserProbes>> Create(const SourceContext& context,
                                                      UprobeLayout layout, PerfRequest request,
                                                      TrapCost cost, UprobeSink& sink,
                                                      bool follows_forks = true);

  // Only before the first Start.
  const EventFormat& format(size_t event) const { return planting_->format(event); }
  PerfReader& reader() const { return *reader_; }
  uint64_t cost_ns(size_t site) const { return cost_.ns(layout_.sites[site].emulated); }

  void AddWakeups(std::vector<int>& fds) const;
  Status Start();
  Status Pause();
  // Hands out the records up to `now_ns`, and does no other work.
  uint64_t Read(uint64_t now_ns) { return reader_->Drain(now_ns, *this); }
  StatusOr<uint64_t> Drain(uint64_t now_ns);
  // Notes what the probes cost if that was much, or if `always_note_cost`.
  void Stop(v1::Totals& totals, bool always_note_cost = false);

 private:
  UserProbes(const SourceContext& context, UprobeLayout layout, TrapCost cost, UprobeSink& sink,
             bool follows_forks);

  StatusOr<std::unique_ptr<Planting>> Define();
  Status Attach(Planting& planting, bool at_exec);
  StatusOr<std::unique_ptr<Planting>> Plant();
  Status Replant();
  std::vector<pid_t> ListProcessesToProbe() const;
  bool HasOutsiders();
  uint64_t CollectCosts();
  bool EnforceBudget(uint64_t now_ns);
  void CheckForReplacedFiles(uint64_t time_ns);
  void ReportMissedHits(uint64_t time_ns, std::string_view code, std::string_view text);

  void OnSample(const PerfSample& sample) override;
  void OnChange(const TaskChange& change) override;
  void OnLoss(std::optional<uint64_t> count, uint64_t time_ns, uint32_t cpu) override;
  void OnNote(std::string_view code, std::string_view text) override { sink_.OnNote(code, text); }

  const SourceContext& context_;
  UprobeLayout layout_;
  const TrapCost cost_;
  UprobeSink& sink_;
  const bool follows_children_;
  // 100: no limit.
  const uint32_t budget_percent_;
  // Set once the layout is complete.
  std::optional<ProbeBudget> budget_;
  Allowance probes_;
  std::shared_ptr<void> claim_;
  std::unique_ptr<PerfReader> reader_;
  // Null during a pause, and once every probe has been detached.
  std::unique_ptr<Planting> planting_;
  uint32_t plantings_ = 0;
  // By the index of a recorded event in the request: where its kOriginField lies.
  absl::flat_hash_map<size_t, uint32_t> origin_offsets_;
  // By thread: the latest planting that it has been seen to hit.
  absl::flat_hash_map<pid_t, uint32_t> seen_plantings_;

  uint64_t started_ns_ = 0;
  uint64_t check_ns_ = 0;
  // Processes that had the breakpoints at the last check, and were not in the target.
  std::set<pid_t> outsiders_;
  // Threads that were in the target's cgroup at the last check, and lacked the breakpoints.
  std::set<pid_t> strangers_;
  // A process of the target lacks the breakpoints.
  bool has_newcomer_ = false;
  uint64_t replant_ns_ = 0;
  uint64_t replant_pause_ns_ = 0;
  std::set<std::string, std::less<>> noted_;
  // The probed files that were at their paths when the session began.
  std::vector<UserBinary> linked_files_;

  // Since the last CollectCosts.
  std::vector<uint64_t> hits_;
  uint64_t lost_hits_ = 0;
  // Since the budget was last charged.
  std::vector<uint64_t> site_ns_;
  uint64_t charged_ns_ = 0;
  uint64_t total_hits_ = 0;
  uint64_t total_cost_ns_ = 0;
};

}  // namespace tracerd::inline probes
