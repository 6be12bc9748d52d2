// The terminal, through ncurses, whose macros stay in the one source file.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct screen;

namespace tracerd::inline top {

struct Key {
  enum Kind {
    kText,
    kUp,
    kDown,
    kPageUp,
    kPageDown,
    kHome,
    kEnd,
    kLeft,
    kRight,
    kEnter,
    kEscape,
    kErase,
    kTab,
    kResize,
    kOther
  };
  Kind kind = kOther;
  // For kText: one byte of it.
  char byte = 0;
};

class TerminalScreen {
 public:
  enum Look { kPlain, kBold, kBar, kSortedBar, kSelected, kAlarming };

  // Whether stdin and stdout are.
  static bool IsTerminal();
  // Takes over the terminal until it is destroyed. Null if that cannot move its cursor.
  static std::unique_ptr<TerminalScreen> Open();
  ~TerminalScreen();

  int width() const;
  int height() const;

  void Clear();
  // Fills `width` cells, with as much of the text as fits. `text` is printable UTF-8.
  void Put(int row, int column, int width, std::string_view text, Look look = kPlain,
           bool to_right = false);
  void Show();

  // It does not wait.
  std::optional<Key> NextKey();

 private:
  explicit TerminalScreen(screen* terminal) : terminal_(terminal) {}

  screen* const terminal_;
  bool has_colours_ = false;
};

}  // namespace tracerd::inline top
