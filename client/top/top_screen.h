// Runs the screen of `tracerctl top`.
#pragma once

#include "client/connection/connection.h"
#include "client/top/terminal_screen.h"
#include "tracerd/v1/stream.pb.h"

namespace tracerd::inline top {

// Returns when the user quits, when `interrupt` is readable, or when the session of `usage` ends;
// in that last case with its summary. The specs are as for a Browser.
StatusOr<v1::Summary> RunTopScreen(TerminalScreen& screen, Connection& connection,
                                   const v1::SessionSpec& usage, const v1::SessionSpec& samples,
                                   int interrupt);

}  // namespace tracerd::inline top
