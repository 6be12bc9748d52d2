// Sends the log to the journal, with fields, under systemd; otherwise to stderr.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "lib/base/log.h"

namespace tracerd::inline host {

void StartLogging();
void SetLogLevel(LogLevel level);

// Logs "audit: key=value ...", whatever the log level. In the journal each pair is also a field,
// TRACERD_KEY.
void LogAudit(const std::vector<std::pair<std::string, std::string>>& fields);
// Turns audit lines off. For a private daemon, which logs to its only user's terminal.
void SilenceAudit();

}  // namespace tracerd::inline host
