// Runs a script in a local page, in headless Chromium with no network.
#pragma once

#include <string>

#include "tests/rig/files.h"
#include "tests/rig/json_lines.h"
#include "tests/rig/process.h"

namespace tracerd::rig {

// It can reach nothing but 127.0.0.1, and keeps its files in `home`.
Args ChromiumCommand(const TempDir& home);

// Opens the HTML file at `path` with `script` added after its own, and gives the value of
// `expression`, which is evaluated last. Fails the test, and gives null, if that does not finish.
// Use SKIP_WITHOUT_PROGRAM("chromium").
Json EvaluateInPage(const std::string& path, const std::string& script,
                    const std::string& expression);

}  // namespace tracerd::rig
