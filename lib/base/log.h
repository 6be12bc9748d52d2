// The daemon's log. A thin front for spdlog, whose own header is slow to compile.
#pragma once

#include <fmt/format.h>

namespace tracerd::inline base {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

void LogFormatted(LogLevel level, fmt::string_view format, fmt::format_args args);

template <typename... Args>
void Log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  LogFormatted(level, format, fmt::make_format_args(args...));
}

}  // namespace tracerd::inline base
