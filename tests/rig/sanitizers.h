// How tests run under sanitizers. See tests/sanitizer_reports.py for what becomes of the reports.
#pragma once

#include <string>
#include <vector>

namespace tracerd::rig {

// If not null, the build folder whose daemon is tested in place of this build's.
const char* SanitizedDaemonBuild();

// If so, shadow memory and freed blocks in quarantine make its resident size meaningless.
bool DaemonIsSanitized();

// The variables that tell a child where its reports go, under the name of the running test.
std::vector<std::string> SanitizerEnvironment();

}  // namespace tracerd::rig
