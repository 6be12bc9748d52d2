#include "client/web/range_profile.h"

#include <algorithm>
#include <vector>

#include "client/reports/fanout.h"
#include "client/reports/symbols/later_names.h"
#include "client/web/task_sorter.h"
#include "lib/analysis/cpu_time.h"
#include "lib/stream/late_names.h"

namespace tracerd::inline web {
namespace {

class SampleSelector : public Fanout {
 public:
  SampleSelector(const Query& query, const Survey& survey, WallRange range, Consumer& next,
                 FoldLedger& ledger)
      : sorter_(query.only, "", survey),
        event_(survey.EventNamed(query.event).name),
        host_(query.host()),
        range_(range) {
    Add(next, &ledger);
  }

  void OnLoss(const StreamInfo& stream, const v1::Loss& loss) override {
    if (!host_.empty() && Printable(stream.host) != host_) return;
    if (range_.Holds(WallNs(stream.header, loss.time_ns()))) Fanout::OnLoss(stream, loss);
  }

  void OnRows(const Rows& rows) override {
    if (rows.schema.type() == kLateNameType) return Fanout::OnRows(rows);
    if (rows.schema.type() != "sample" || Printable(rows.schema.name()) != event_) return;
    const v1::Header& header = rows.segment.stream().header;
    const int period = rows.schema.Field("period");
    const bool is_wait = HoldsWaits(rows.schema);
    const IdleSamples idle(rows);
    chosen_.clear();
    periods_.clear();
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const uint64_t weight = rows.value(row, period);
      const WallRange time =
          TimeOfSample(header, rows.time_ns(row), weight, is_wait).Within(range_);
      if (time.empty() || !sorter_.GroupOf(rows, row, idle.NameOf(row, idle.KindOf(row)))) continue;
      chosen_.push_back(row);
      periods_.push_back(is_wait ? time.length_ns() : weight);
    }
    if (!chosen_.empty()) PassChosen(rows, period);
  }

 private:
  void PassChosen(const Rows& rows, int period) {
    // The first column is the zeros that stand for a missing field.
    cells_.assign(chosen_.size(), 0);
    for (int field = 0; field < rows.schema.proto().fields_size(); ++field) {
      for (size_t i = 0; i < chosen_.size(); ++i) {
        cells_.push_back(field == period ? periods_[i] : rows.value(chosen_[i], field));
      }
    }
    Fanout::OnRows({rows.segment, rows.schema, cells_.data(), chosen_.size(), 0, chosen_.size()});
  }

  const TaskSorter sorter_;
  const std::string event_;
  const std::string host_;
  const WallRange range_;
  std::vector<size_t> chosen_;
  std::vector<uint64_t> periods_;
  std::vector<uint64_t> cells_;
};

}  // namespace

StatusOr<RangeProfile> FoldRange(const HeldRecording& recording, const Survey& survey,
                                 const Query& query, WallRange range,
                                 const std::shared_ptr<BinaryFinder>& finder,
                                 const IsAbandoned& is_abandoned) {
  const auto fold =
      std::make_shared<ProfileFold>(FoldOptions{.by_labels = query.format == "pprof"});
  std::shared_ptr<Consumer> consumer = fold;
  if (finder) consumer = WithLaterNames(finder, fold);
  FoldLedger ledger;
  SampleSelector selector(query, survey, range, *consumer, ledger);
  RETURN_IF_ERROR(recording.Replay(selector, is_abandoned).status());

  RangeProfile result{.fold = fold,
                      .profile = std::move(fold->Profiles().front()),
                      .covered_ns = survey.CoveredNs(range, query.host()),
                      .notes = survey.notes};
  for (const std::string& text : ledger.approximations())
    result.notes.push_back("Not exact: " + text + ".");
  Profile& profile = result.profile;
  // A part may have too few samples of cycles to tell their speed, and must match the timeline.
  if (profile.sampled_ns > 0) {
    profile.sampled_ns = profile.total.weight * survey.EventNamed(query.event).scale;
  }
  const WallRange held = range.Within(survey.held);
  profile.wall_start_ns = held.since_ns;
  profile.duration_ns = held.length_ns();
  return result;
}

}  // namespace tracerd::inline web
