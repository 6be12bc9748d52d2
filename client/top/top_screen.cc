#include "client/top/top_screen.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "client/top/browser.h"
#include "lib/base/fd.h"
#include "lib/base/text.h"

namespace tracerd::inline top {
namespace {

// The title, the summary, the path and the columns' names.
constexpr int kRowsAbove = 4;
// SIGWINCH may go to another thread, and then does not end the wait.
constexpr int kResizeCheckMs = 250;

constexpr std::string_view kHelp =
    R"(Enter, Right   go down: unit, process, thread, functions, callers
Esc, Left      go back, or clear the filter
Up, Down       choose a row; also j, k, PgUp, PgDn, Home and End
Tab            list units and containers, or processes
f              the functions of the chosen row;  z  take their samples afresh
s  <  >        sort by another column;  r  reverse the order
/              filter by name or id
p, Space       pause the screen
w              save a recording: of the samples if they are shown, else of usage
q              quit

CPU%           time on a CPU; 100 is one whole CPU
WAIT%          time ready to run, and waiting for a CPU, summed over threads
THROT%         time that the unit or container was held back by its CPU limit
P.CPU P.MEM P.IO  pressure: time that some of its tasks were stalled on that
SELF% TOTAL%   samples in the function, and in it or what it called
SHARE%         how much of the function's samples came through this caller)";

int PageRows(const TerminalScreen& screen) { return std::max(screen.height() - kRowsAbove - 1, 1); }

const char* SortMark(bool descends) {
  const bool has_arrows = MB_CUR_MAX > 1;
  return descends ? (has_arrows ? "↓" : "v") : (has_arrows ? "↑" : "^");
}

// A path is told by its end.
std::string_view LastBytes(std::string_view text, int width) {
  while (std::ssize(text) > width && !text.empty())
    text.remove_prefix(std::max<size_t>(Utf8Length(text), 1));
  return text;
}

void DrawTable(const View& view, size_t& first_row, TerminalScreen& screen) {
  const Sheet& sheet = view.sheet;
  const auto page_rows = static_cast<size_t>(PageRows(screen));
  first_row = std::min(first_row, std::max(sheet.rows.size(), page_rows) - page_rows);
  first_row =
      std::clamp(first_row, std::max(view.selected + 1, page_rows) - page_rows, view.selected);
  const size_t shown = std::min(page_rows, sheet.rows.size() - first_row);

  screen.Put(kRowsAbove - 1, 0, screen.width(), "", TerminalScreen::kBar);
  if (sheet.rows.empty()) {
    screen.Put(kRowsAbove + 1, 1, screen.width(), sheet.if_empty);
  } else {
    screen.Put(kRowsAbove + static_cast<int>(view.selected - first_row), 0, screen.width(), "",
               TerminalScreen::kSelected);
  }
  const std::vector<int> widths = sheet.Widths(screen.width());
  int left = 0;
  for (size_t i = 0; i < widths.size(); ++i) {
    if (widths[i] == 0) continue;
    const SheetColumn& column = sheet.columns[i];
    const bool is_sorted = i == view.sort_column;
    const std::string mark = !is_sorted ? "" : SortMark(view.is_reversed == column.is_text);
    screen.Put(kRowsAbove - 1, left, widths[i],
               column.is_text ? column.title + mark : mark + column.title,
               is_sorted ? TerminalScreen::kSortedBar : TerminalScreen::kBar, !column.is_text);
    for (size_t row = 0; row < shown; ++row) {
      const SheetCell& cell = sheet.rows[first_row + row].cells[i];
      screen.Put(kRowsAbove + static_cast<int>(row), left, widths[i], cell.text,
                 first_row + row == view.selected ? TerminalScreen::kSelected
                 : cell.is_alarming               ? TerminalScreen::kAlarming
                                                  : TerminalScreen::kPlain,
                 !column.is_text);
    }
    left += widths[i] + 1;
  }
}

void Draw(const View& view, size_t& first_row, TerminalScreen& screen) {
  const int width = screen.width();
  const int state_width = static_cast<int>(view.state.size()) + 1;
  screen.Clear();
  screen.Put(0, 0, width - state_width, view.title, TerminalScreen::kBold);
  screen.Put(0, width - state_width, state_width, view.state, TerminalScreen::kBold, true);
  std::string_view footer = view.message;
  if (view.shows_help) {
    for (int row = 2; const std::string_view line : Lines(kHelp)) screen.Put(row++, 0, width, line);
    footer = "Any key goes back";
  } else {
    screen.Put(1, 0, width, view.sheet.summary);
    screen.Put(2, 0, width, LastBytes(view.path, width), TerminalScreen::kBold);
    DrawTable(view, first_row, screen);
  }
  if (footer.empty()) {
    footer =
        view.is_sampling
            ? "Enter callers  Esc back  s sort  / filter  p pause  w save  ? help  q quit"
            : "Enter open  Esc back  Tab list  s sort  / filter  p pause  w save  ? help  q quit";
    if (!view.is_sampling && width <= std::ssize(footer))
      footer = "Enter open  Esc back  s sort  / filter  p pause  w save  ? help  q quit";
  }
  screen.Put(screen.height() - 1, 0, width, footer, TerminalScreen::kBar);
  screen.Show();
}

}  // namespace

StatusOr<v1::Summary> RunTopScreen(TerminalScreen& screen, Connection& connection,
                                   const v1::SessionSpec& usage, const v1::SessionSpec& samples,
                                   int interrupt) {
  const Fd wakeup(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wakeup.valid()) return ErrnoError(errno, "cannot start the screen");
  Browser browser(connection, usage, samples, wakeup.get());
  size_t first_row = 0;
  for (bool has_changed = true; !browser.has_quit();) {
    if (has_changed) Draw(browser.view(), first_row, screen);
    pollfd fds[] = {{STDIN_FILENO, POLLIN}, {wakeup.get(), POLLIN}, {interrupt, POLLIN}};
    poll(fds, std::size(fds), kResizeCheckMs);
    if (fds[2].revents != 0 || (fds[0].revents & ~POLLIN) != 0) break;
    eventfd_t news = 0;
    has_changed = eventfd_read(wakeup.get(), &news) == 0;
    while (const std::optional<Key> key = screen.NextKey()) {
      browser.Press(*key, PageRows(screen));
      has_changed = true;
    }
    if (has_changed) browser.Update();
    if (const std::optional<Status>& outcome = browser.usage_feed().outcome()) {
      RETURN_IF_ERROR(*outcome);
      return browser.usage_feed().summary();
    }
  }
  return v1::Summary();
}

}  // namespace tracerd::inline top
