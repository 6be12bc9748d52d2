// Notes and the live status line, which share stderr. Thread-safe.
#pragma once

#include <string_view>

namespace tracerd::inline cli {

// One line on stderr, as "tracerctl: TEXT", clear of the live status line.
void PrintNote(std::string_view text);

// Does nothing unless stderr is a terminal, and this process is in its foreground.
void ShowStatusLine(std::string_view text);
void HideStatusLine();

}  // namespace tracerd::inline cli
