// Where the log goes: the journal, with fields, under systemd; else stderr.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "lib/base/log.h"

namespace tracerd::inline host {

void StartLogging();
void SetLogLevel(LogLevel level);

// One line, "audit: key=value ...", at every log level. In the journal each is also a field,
// TRACERD_KEY.
void LogAudit(const std::vector<std::pair<std::string, std::string>>& fields);
// For a private daemon, whose log is its one user's terminal.
void SilenceAudit();

}  // namespace tracerd::inline host
