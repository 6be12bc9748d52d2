#include "client/top/browser.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "client/top/sheets.h"
#include "lib/base/clock.h"
#include "lib/base/kernel_release.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/spec/session_spec.h"

namespace tracerd::inline top {
namespace {

constexpr uint64_t kProfileRefreshNs = 500 * kMillisecond;
constexpr int kMaxSampledProcesses = 4096;
constexpr size_t kMaxFilterBytes = 200;

std::string NewRecordingName() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  char stamp[32] = "";
  std::strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
  std::string name = fmt::format("top-{}.tracer", stamp);
  for (int count = 2; access(name.c_str(), F_OK) == 0; ++count) {
    name = fmt::format("top-{}-{}.tracer", stamp, count);
  }
  return name;
}

}  // namespace

// Gathers the rows of each reading, until a watermark says that it is whole.
class Browser::Readings final : public Consumer {
 public:
  void OnRows(const Rows& rows) override {
    if (rows.time_ns(rows.begin) > open_.time_ns && open_.time_ns != 0) Close();
    open_.Add(rows);
  }
  void OnWatermark(uint64_t time_ns) override {
    if (time_ns > open_.time_ns) Close();
  }
  void OnNote(const StreamInfo& /*stream*/, const v1::Note& heard) override { note = heard.text(); }

  std::optional<UsageFold> whole;
  std::string note;

 private:
  void Close() { whole = std::exchange(open_, {}); }

  UsageFold open_;
};

class Browser::Samples final : public ProfileFold {
 public:
  void OnNote(const StreamInfo& /*stream*/, const v1::Note& heard) override { note = heard.text(); }

  std::string note;
};

Browser::Browser(Connection& connection, const v1::SessionSpec& usage, v1::SessionSpec samples,
                 int wakeup)
    : connection_(connection),
      wakeup_(wakeup),
      samples_spec_(std::move(samples)),
      readings_(std::make_unique<Readings>()),
      usage_feed_(std::make_unique<Feed>(connection, usage, *readings_, wakeup)) {
  Rebuild();
}

Browser::~Browser() = default;

void Browser::Update() {
  const bool had_header = usage_feed_->header() != nullptr;
  usage_feed_->Deliver();
  bool has_news = had_header != (usage_feed_->header() != nullptr);
  const auto take_note = [&](std::string& note) {
    has_news |= !note.empty();
    if (!note.empty()) message_ = Printable(std::exchange(note, ""));
  };
  take_note(readings_->note);
  if (readings_->whole && !is_paused_) {
    usage_ = *std::exchange(readings_->whole, std::nullopt);
    has_news = true;
    if (pages_.empty()) {
      const bool has_workloads = WorkloadsSheet(usage_).rows.size() > 1;
      pages_.push_back({.kind = has_workloads ? Page::kWorkloads : Page::kProcesses});
    }
  }
  if (samples_feed_) {
    const bool had_ended = samples_feed_->outcome().has_value();
    samples_feed_->Deliver();
    take_note(samples_->note);
    const bool ends = !had_ended && samples_feed_->outcome();
    if (!is_paused_ && (ends || NowNs() >= profile_ns_ + kProfileRefreshNs)) {
      profile_ = samples_->Profiles().front();
      profile_ns_ = NowNs();
      has_news = true;
    }
  }
  if (has_news) Rebuild();
}

Sheet Browser::MakeSheet() const {
  if (pages_.empty()) return {.if_empty = "Reading..."};
  const Page& page = pages_.back();
  if (page.kind == Page::kWorkloads) return WorkloadsSheet(usage_);
  if (page.kind == Page::kProcesses) return ProcessesSheet(usage_, page.workload);
  if (page.kind == Page::kThreads) return ThreadsSheet(usage_, page.id);
  std::vector<FunctionId> chain;
  for (const Page& above : pages_) {
    if (above.kind == Page::kCallers) chain.push_back(above.id);
  }
  Sheet sheet = chain.empty() ? FunctionsSheet(*profile_) : CallersSheet(*profile_, chain);
  if (const std::optional<Status>& outcome = samples_feed_->outcome()) {
    const std::string& detail = samples_feed_->summary().detail();
    sheet.summary += "; ended";
    if (chain.empty())
      sheet.if_empty = Printable(!outcome->ok()   ? MessageOf(*outcome)
                                 : detail.empty() ? "It has exited."
                                                  : detail);
  }
  return sheet;
}

void Browser::Rebuild() {
  view_.title = "tracerctl top";
  view_.state.clear();
  if (const v1::Header* header = usage_feed_->header()) {
    const v1::Target& target = header->spec().target();
    const std::string& host =
        connection_.host().empty() ? header->host().name() : connection_.host();
    view_.title = fmt::format("{}, {} CPU{}: {}", Printable(host), header->host().cpus(),
                              header->host().cpus() == 1 ? "" : "s",
                              target.ByteSizeLong() != 0  ? DescribeTarget(target)
                              : header->scope() == "host" ? "all tasks"
                                                          : "your processes");
    view_.state = is_paused_
                      ? "PAUSED"
                      : "every " + ExactDuration(header->spec().sources(0).usage().interval_ns());
  }
  view_.sheet = MakeSheet();
  view_.is_sampling = samples_feed_ != nullptr;
  view_.message = message_;
  if (pages_.empty()) return;

  const Page& page = pages_.back();
  view_.path = pages_.front().kind == Page::kWorkloads ? "Units" : "Processes";
  for (size_t i = 1; i < pages_.size(); ++i) {
    view_.path +=
        (pages_[i].kind == Page::kCallers && pages_[i - 1].kind == Page::kCallers ? " < " : " > ") +
        pages_[i].name;
  }
  if (!page.filter.empty()) {
    view_.path += fmt::format("  [filter: {}]", Printable(page.filter));
    if (!view_.sheet.rows.empty())
      view_.sheet.if_empty = "Nothing matches the filter; Esc clears it.";
  }
  if (edits_filter_) view_.message = fmt::format("Filter: {}_", Printable(page.filter));
  view_.sheet.Filter(page.filter);
  view_.sheet.Sort(page.sort_column, page.is_reversed);
  view_.sort_column = page.sort_column;
  view_.is_reversed = page.is_reversed;
  const std::vector<SheetRow>& rows = view_.sheet.rows;
  const auto chosen =
      std::ranges::find_if(rows, [&](const SheetRow& row) { return row.key == page.selected_key; });
  view_.selected = chosen != rows.end() ? chosen - rows.begin() : 0;
}

void Browser::Press(Key key, size_t page_rows) {
  if (key.kind == Key::kResize) return;
  message_.clear();
  if (edits_filter_) {
    EditFilter(key);
  } else if (key.kind == Key::kText && key.byte == 'q' && !view_.shows_help) {
    has_quit_ = true;
  } else if (!std::exchange(view_.shows_help, false) && !pages_.empty()) {
    const auto all = std::ssize(view_.sheet.rows);
    switch (key.kind) {
      case Key::kText:
        PressText(key.byte);
        break;
      case Key::kUp:
        MoveBy(-1);
        break;
      case Key::kDown:
        MoveBy(1);
        break;
      case Key::kPageUp:
        MoveBy(-static_cast<ptrdiff_t>(page_rows));
        break;
      case Key::kPageDown:
        MoveBy(static_cast<ptrdiff_t>(page_rows));
        break;
      case Key::kHome:
        pages_.back().selected_key.reset();
        break;
      case Key::kEnd:
        MoveBy(all);
        break;
      case Key::kEnter:
      case Key::kRight:
        GoDown();
        break;
      case Key::kEscape:
      case Key::kErase:
      case Key::kLeft:
        GoUp();
        break;
      case Key::kTab:
        pages_ = {{.kind = pages_.front().kind == Page::kWorkloads ? Page::kProcesses
                                                                   : Page::kWorkloads}};
        break;
      default:
        break;
    }
  }
  if (pages_.empty() || pages_.back().kind < Page::kFunctions) {
    samples_feed_.reset();
    profile_.reset();
    samples_.reset();
  }
  Rebuild();
}

void Browser::PressText(char letter) {
  Page& page = pages_.back();
  const size_t columns = view_.sheet.columns.size();
  switch (letter) {
    case 'k':
      return MoveBy(-1);
    case 'j':
      return MoveBy(1);
    case 'f':
      return ShowFunctions();
    case 'w':
      return Save();
    case 's':
    case '>':
      page.sort_column = (page.sort_column + 1) % columns;
      break;
    case '<':
      page.sort_column = (page.sort_column + columns - 1) % columns;
      break;
    case 'r':
      page.is_reversed = !page.is_reversed;
      break;
    case '/':
      edits_filter_ = true;
      break;
    case ' ':
    case 'p':
      is_paused_ = !is_paused_;
      break;
    case 'z':
      if (!samples_feed_) break;
      // The functions' ids go with the samples.
      while (pages_.back().kind == Page::kCallers) pages_.pop_back();
      pages_.back().selected_key.reset();
      return StartSampling();
    case '?':
    case 'h':
      view_.shows_help = true;
      break;
    default:
      break;
  }
  if (letter == 's' || letter == '<' || letter == '>') {
    message_ = "Sorted by " + view_.sheet.columns[page.sort_column].title;
  }
}

void Browser::EditFilter(Key key) {
  std::string& filter = pages_.back().filter;
  if (key.kind == Key::kText && filter.size() < kMaxFilterBytes) filter += key.byte;
  if (key.kind == Key::kErase) {
    while (!filter.empty() && (filter.back() & 0xc0) == 0x80) filter.pop_back();
    if (!filter.empty()) filter.pop_back();
  }
  if (key.kind == Key::kEscape) filter.clear();
  edits_filter_ = key.kind == Key::kText || key.kind == Key::kErase;
}

void Browser::MoveBy(ptrdiff_t rows) {
  const std::vector<SheetRow>& all = view_.sheet.rows;
  if (all.empty()) return;
  const auto place =
      std::clamp<ptrdiff_t>(static_cast<ptrdiff_t>(view_.selected) + rows, 0, std::ssize(all) - 1);
  pages_.back().selected_key = all[place].key;
}

void Browser::GoDown() {
  if (view_.sheet.rows.empty()) return;
  const SheetRow& row = view_.sheet.rows[view_.selected];
  Page& page = pages_.back();
  page.selected_key = row.key;
  if (page.kind == Page::kWorkloads) {
    pages_.push_back({Page::kProcesses, row.cells.back().text, row.key});
  } else if (page.kind == Page::kProcesses) {
    const std::string name = fmt::format("{} {}", Printable(usage_.processes[row.id].comm), row.id);
    pages_.push_back({.kind = Page::kThreads, .name = name, .id = row.id});
  } else if (page.kind == Page::kThreads) {
    ShowFunctions();
  } else {
    const std::string name = (page.kind == Page::kFunctions ? "callers of " : "") +
                             Printable(profile_->table->function(row.id).name);
    pages_.push_back({.kind = Page::kCallers, .name = name, .id = row.id});
  }
}

void Browser::GoUp() {
  if (!pages_.back().filter.empty()) return pages_.back().filter.clear();
  if (pages_.size() > 1) pages_.pop_back();
}

void Browser::ShowFunctions() {
  Page& page = pages_.back();
  if (page.kind >= Page::kFunctions || view_.sheet.rows.empty()) return;
  const SheetRow& row = view_.sheet.rows[view_.selected];
  page.selected_key = row.key;
  v1::Target target;
  std::string name = "functions";
  if (page.kind == Page::kWorkloads) {
    name += " of " + row.cells.back().text;
    // Naming a process that has gone would fail the session, and the busy ones matter most.
    for (const auto& [pid, process] : usage_.processes) {
      if (WorkloadName(process.labels) == row.key && process.cpu_ns != 0 &&
          target.pids_size() < kMaxSampledProcesses) {
        target.add_pids(pid);
      }
    }
    const auto member = std::ranges::find_if(usage_.processes, [&](const auto& entry) {
      return WorkloadName(entry.second.labels) == row.key;
    });
    const v1::TaskLabels& labels = member->second.labels;
    // With such a target, the row counts only some of its unit's processes.
    const v1::Target& shown = usage_feed_->header()->spec().target();
    const bool is_part = !shown.name().empty() || !shown.pids().empty();
    const bool is_nameable = !is_part && (usage_feed_->header()->scope() == "host" ||
                                          labels.unit().starts_with("user@"));
    if (is_nameable && !labels.unit().empty() &&
        (labels.container().empty() || labels.unit().ends_with(".scope"))) {
      target.Clear();
      target.set_unit(Printable(labels.unit()));
    } else if (target.pids().empty()) {
      target.add_pids(member->first);
    }
  } else if (page.kind == Page::kProcesses) {
    name += fmt::format(" of {} {}", Printable(usage_.processes[row.id].comm), row.id);
    target.add_pids(row.id);
  } else if (row.id == 0) {
    target.add_pids(page.id);
  } else {
    name += fmt::format(" of thread {}", row.id);
    target.add_tids(row.id);
  }
  if (!target.pids().empty()) {
    if (KernelIsAtLeast(usage_feed_->header()->host().kernel(), 5, 13)) {
      target.set_children("none");
    } else {
      name += ", with child processes";
    }
  }
  *samples_spec_.mutable_target() = target;
  pages_.push_back({.kind = Page::kFunctions, .name = name});
  StartSampling();
}

void Browser::StartSampling() {
  is_paused_ = false;
  samples_feed_.reset();
  samples_ = std::make_unique<Samples>();
  samples_feed_ = std::make_unique<Feed>(connection_, samples_spec_, *samples_, wakeup_);
  profile_ = samples_->Profiles().front();
}

void Browser::Save() {
  const std::string name = NewRecordingName();
  const Status saved = (samples_feed_ ? samples_feed_ : usage_feed_)->Save(name);
  message_ = saved.ok() ? fmt::format("Saved {}; `tracerctl report` reads it", name)
                        : Printable(MessageOf(saved));
}

}  // namespace tracerd::inline top
