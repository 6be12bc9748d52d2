#include "client/reports/top_view.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/analysis/counter_fold.h"
#include "lib/analysis/profile_fold.h"
#include "lib/analysis/profile_views.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/formats/text_table.h"
#include "lib/spec/session_spec.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline reports {
namespace {

constexpr size_t kFunctionsWithoutTerminal = 20;

std::string_view FirstColumns(std::string_view line, size_t columns) {
  size_t end = 0;
  while (end < line.size() && columns-- > 0)
    end += std::max<size_t>(Utf8Length(line.substr(end)), 1);
  return line.substr(0, end);
}

class TopView : public Consumer {
 public:
  TopView(Output& out, TopSettings settings) : out_(out), settings_(std::move(settings)) {}

  void OnHeader(const StreamInfo& stream) override {
    profile_.OnHeader(stream);
    if (++hosts_ == 1) shown_ns_ = stream.header.start_ns();
    title_ = fmt::format(
        "{}, {}", hosts_ == 1 ? stream.header.host().name() : fmt::format("{} hosts", hosts_),
        DescribeTarget(stream.header.spec().target()));
  }
  void OnRows(const Rows& rows) override {
    profile_.OnRows(rows);
    counters_.Add(rows);
  }
  void OnLoss(const StreamInfo& /*stream*/, const v1::Loss& loss) override {
    lost_ += loss.count();
  }
  void OnWatermark(uint64_t time_ns) override {
    if (time_ns < shown_ns_ + settings_.interval_ns) return;
    shown_ns_ += (time_ns - shown_ns_) / settings_.interval_ns * settings_.interval_ns;
    Show();
  }
  Status Finish() override {
    if (!shown_any_) Show();
    return OkStatus();
  }

 private:
  void Show() {
    winsize size{};
    if (out_.is_terminal() && (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0))
      size = {24, 80};
    Output screen;
    screen.Print("{}: every {}, {} rows lost\n\n", Printable(title_),
                 FormatDuration(settings_.interval_ns), FormatCount(lost_));
    WriteCounters(screen);
    Output sessions;
    settings_.write_sessions(sessions);
    const size_t used = Lines(screen.contents()).size() + Lines(sessions.contents()).size() + 4;
    WriteFunctions(screen, out_.is_terminal() ? std::max<size_t>(size.ws_row, used + 5) - used
                                              : kFunctionsWithoutTerminal);
    screen.Append(sessions.contents());
    if (out_.is_terminal()) {
      std::vector<std::string_view> lines = Lines(screen.contents());
      lines.resize(std::min<size_t>(lines.size(), size.ws_row - 1));
      out_.Append("\x1b[H");
      for (const std::string_view line : lines)
        out_.Print("{}\x1b[K\n", FirstColumns(line, size.ws_col - 1));
      out_.Append("\x1b[J");
    } else {
      out_.Print("{}\n", screen.contents());
    }
    shown_any_ = true;
    profile_.Clear();
    counters_.Clear();
  }

  void WriteCounters(Output& screen) {
    // Readings and screens need not keep step, so the last rates stand until there are new ones.
    if (!counters_.totals().empty()) rates_.clear();
    for (const auto& [key, total] : counters_.totals()) {
      if (!total.has_value() || total.elapsed_ns == 0) continue;
      const bool is_time = total.unit == "ns";
      rates_[is_time ? "CPUs used" : total.event + "/s"] +=
          static_cast<double>(total.reading.value) / static_cast<double>(total.elapsed_ns) *
          (is_time ? 1 : kSecond);
    }
    TextTable table({{"", TextTable::kRight}, {}});
    for (const auto& [name, rate] : rates_) {
      table.AddRow(
          {rate < 1000 ? fmt::format("{:.2f}", rate) : FormatCount(static_cast<uint64_t>(rate)),
           name});
    }
    table.Write(screen);
    screen.Append('\n');
  }

  void WriteFunctions(Output& screen, size_t most) const {
    const Profile profile = profile_.Profiles().front();
    std::vector<FunctionCost> costs = FunctionCosts(profile, Inlining::kMerge);
    costs.resize(std::min(costs.size(), most));
    TextTable table(
        {{"SELF", TextTable::kRight}, {"TOTAL", TextTable::kRight}, {"IMAGE"}, {"FUNCTION"}});
    for (const FunctionCost& cost : costs) {
      if (cost.self.samples == 0) break;
      table.AddRow({fmt::format("{:.1f}%", 100 * profile.Share(cost.self)),
                    fmt::format("{:.1f}%", 100 * profile.Share(cost.total)),
                    std::string(ModuleName(profile.table->module_of(cost.function))),
                    profile.table->function(cost.function).name});
    }
    table.Write(screen);
    screen.Append('\n');
  }

  Output& out_;
  const TopSettings settings_;
  size_t hosts_ = 0;
  std::string title_;
  uint64_t shown_ns_ = 0;
  bool shown_any_ = false;
  uint64_t lost_ = 0;
  ProfileFold profile_;
  CounterFold counters_;
  std::map<std::string, double> rates_;
};

}  // namespace

std::unique_ptr<Consumer> MakeTopView(Output& out, TopSettings settings) {
  return std::make_unique<TopView>(out, std::move(settings));
}

}  // namespace tracerd::inline reports
