// What `top` shows, and what each key does: a stack of pages, from workloads down to callers.
//
// The pages down to threads come from one session of usage, which attaches to nothing. Samples are
// taken only of what is being looked at, and only while its functions are shown.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/top/feed.h"
#include "client/top/sheet.h"
#include "client/top/terminal_screen.h"
#include "lib/analysis/profile_fold.h"
#include "lib/analysis/usage_fold.h"

namespace tracerd::inline top {

// All that is drawn.
struct View {
  std::string title;
  std::string state;
  // The way down to this page.
  std::string path;
  // Filtered and sorted.
  Sheet sheet;
  size_t sort_column = 0;
  bool is_reversed = false;
  size_t selected = 0;
  // In place of the list of keys, if it is not empty.
  std::string message;
  bool shows_help = false;
  bool is_sampling = false;
};

class Browser {
 public:
  // `usage` and `samples` have one source each; the target of `samples` is filled in as needed.
  // `wakeup` is as for a Feed.
  Browser(Connection& connection, const v1::SessionSpec& usage, v1::SessionSpec samples,
          int wakeup);
  ~Browser();

  // Takes in what the sessions have sent.
  void Update();
  // `page_rows` is how many rows the screen shows.
  void Press(Key key, size_t page_rows);

  const View& view() const { return view_; }
  bool has_quit() const { return has_quit_; }
  const Feed& usage_feed() const { return *usage_feed_; }

 private:
  struct Page {
    enum Kind { kWorkloads, kProcesses, kThreads, kFunctions, kCallers };
    Kind kind = kProcesses;
    std::string name;
    std::optional<std::string> workload;
    // Of the process or the function.
    uint32_t id = 0;
    size_t sort_column = 0;
    bool is_reversed = false;
    std::string filter;
    // Until a row is chosen, the first one is selected, whichever that is.
    std::optional<std::string> selected_key;
  };
  class Readings;
  class Samples;

  void Rebuild();
  Sheet MakeSheet() const;
  void PressText(char letter);
  void EditFilter(Key key);
  void MoveBy(ptrdiff_t rows);
  void GoDown();
  void GoUp();
  void ShowFunctions();
  void StartSampling();
  void Save();

  Connection& connection_;
  const int wakeup_;
  v1::SessionSpec samples_spec_;
  // Each comes before its feed, which refers to it.
  std::unique_ptr<Readings> readings_;
  std::unique_ptr<Feed> usage_feed_;
  std::unique_ptr<Samples> samples_;
  std::unique_ptr<Feed> samples_feed_;

  // What is shown, which a pause holds still.
  UsageFold usage_;
  std::optional<Profile> profile_;
  uint64_t profile_ns_ = 0;

  // Empty until the first reading.
  std::vector<Page> pages_;
  View view_;
  std::string message_;
  bool is_paused_ = false;
  bool edits_filter_ = false;
  bool has_quit_ = false;
};

}  // namespace tracerd::inline top
