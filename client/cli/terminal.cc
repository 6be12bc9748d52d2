#include "client/cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <mutex>

#include "lib/base/fd.h"
#include "lib/base/text.h"

namespace tracerd::inline cli {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

std::mutex mutex;
bool status_shown = false;

void Replace(const std::string& text, bool is_status) {
  const std::lock_guard lock(mutex);
  const bool erase = std::exchange(status_shown, is_status);
  WriteAll(STDERR_FILENO, std::string(erase ? kEraseLine : "") + text).IgnoreError();
}

}  // namespace

void ShowStatusLine(std::string_view text) {
  const char* term = getenv("TERM");
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || (term && std::string_view(term) == "dumb"))
    return;
  if (const pid_t foreground = tcgetpgrp(STDERR_FILENO); foreground > 0 && foreground != getpgrp())
    return;
  // It ends at the left edge, where a command's own output then overwrites it.
  Replace(std::string(text.substr(0, size.ws_col > 1 ? size.ws_col - 1 : 79)) + "\r", true);
}

void HideStatusLine() { Replace("", false); }

void PrintNote(std::string_view text) {
  // An error may point at a column on a line of its own, so its line breaks are kept.
  std::string lines;
  for (const std::string_view line : Lines(text)) lines += Printable(line) + "\n";
  Replace("tracerctl: " + lines, false);
}

}  // namespace tracerd::inline cli
