#include "client/top/terminal_screen.h"

#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <cwchar>

#include "lib/base/text.h"

#define NCURSES_NOMACROS
#define NCURSES_WIDECHAR 1
#include <curses.h>

namespace tracerd::inline top {
namespace {

// How long Escape may be the start of a longer key.
constexpr int kEscapeDelayMs = 50;
enum Pair { kBarPair = 1, kAlarmPair };

// What the terminal's locale cannot show becomes "?".
std::wstring Widen(std::string_view text) {
  std::wstring wide;
  while (!text.empty()) {
    const size_t length = std::max<size_t>(Utf8Length(text), 1);
    wchar_t character = 0;
    std::mbstate_t state{};
    const bool is_known = std::mbrtowc(&character, text.data(), length, &state) == length;
    wide += is_known && wcwidth(character) > 0 ? character : L'?';
    text.remove_prefix(length);
  }
  return wide;
}

}  // namespace

bool TerminalScreen::IsTerminal() { return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO); }

std::unique_ptr<TerminalScreen> TerminalScreen::Open() {
  std::setlocale(LC_CTYPE, "");
  SCREEN* const terminal = newterm(nullptr, stdout, stdin);
  if (terminal == nullptr) return nullptr;
  std::unique_ptr<TerminalScreen> opened(new TerminalScreen(terminal));
  if (tigetstr("cup") == nullptr) return nullptr;
  cbreak();
  noecho();
  nonl();
  keypad(stdscr, true);
  nodelay(stdscr, true);
  set_escdelay(kEscapeDelayMs);
  curs_set(0);
  opened->has_colours_ = std::getenv("NO_COLOR") == nullptr && has_colors() &&
                         start_color() == OK && use_default_colors() == OK;
  if (opened->has_colours_) {
    init_pair(kBarPair, COLOR_BLACK, COLOR_CYAN);
    init_pair(kAlarmPair, COLOR_RED, -1);
  }
  return opened;
}

TerminalScreen::~TerminalScreen() {
  endwin();
  delscreen(terminal_);
}

int TerminalScreen::width() const { return getmaxx(stdscr); }
int TerminalScreen::height() const { return getmaxy(stdscr); }

void TerminalScreen::Clear() { werase(stdscr); }
void TerminalScreen::Show() { wrefresh(stdscr); }

void TerminalScreen::Put(int row, int column, int width, std::string_view text, Look look,
                         bool to_right) {
  width = std::min(width, this->width() - column);
  if (width <= 0 || wmove(stdscr, row, column) != OK) return;
  std::wstring wide = Widen(text);
  int used = wcswidth(wide.data(), wide.size());
  if (used > width) {
    for (; used >= width; wide.pop_back()) used -= wcwidth(wide.back());
    wide += L'~';
    ++used;
  }
  wide.insert(to_right ? 0 : wide.size(), width - used, L' ');

  const attr_t bar = has_colours_ ? COLOR_PAIR(kBarPair) : A_UNDERLINE;
  const attr_t looks[] = {A_NORMAL,  A_BOLD,
                          bar,       bar | A_BOLD,
                          A_REVERSE, A_BOLD | (has_colours_ ? COLOR_PAIR(kAlarmPair) : 0)};
  wattrset(stdscr, static_cast<int>(looks[look]));
  waddnwstr(stdscr, wide.data(), static_cast<int>(wide.size()));
}

std::optional<Key> TerminalScreen::NextKey() {
  constexpr std::pair<int, Key::Kind> kKinds[] = {
      {KEY_UP, Key::kUp},           {KEY_DOWN, Key::kDown},
      {KEY_PPAGE, Key::kPageUp},    {KEY_NPAGE, Key::kPageDown},
      {KEY_HOME, Key::kHome},       {KEY_END, Key::kEnd},
      {KEY_LEFT, Key::kLeft},       {KEY_RIGHT, Key::kRight},
      {KEY_ENTER, Key::kEnter},     {'\r', Key::kEnter},
      {'\n', Key::kEnter},          {'\x1b', Key::kEscape},
      {KEY_BACKSPACE, Key::kErase}, {'\x7f', Key::kErase},
      {'\b', Key::kErase},          {'\t', Key::kTab},
      {KEY_RESIZE, Key::kResize}};
  constexpr int kControlL = '\f';
  const int code = wgetch(stdscr);
  if (code == ERR) return std::nullopt;
  if (code == kControlL) clearok(curscr, true);
  for (const auto& [known, kind] : kKinds) {
    if (code == known) return Key{kind};
  }
  return code >= ' ' && code <= UINT8_MAX ? Key{Key::kText, static_cast<char>(code)} : Key{};
}

}  // namespace tracerd::inline top
