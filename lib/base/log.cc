#include "lib/base/log.h"

#include <spdlog/spdlog.h>

#include "lib/base/text.h"

namespace tracerd::inline base {

void LogFormatted(LogLevel level, fmt::string_view format, fmt::format_args args) {
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                   spdlog::level::warn, spdlog::level::err};
  const auto spdlog_level = kLevels[static_cast<int>(level)];
  if (!spdlog::should_log(spdlog_level)) return;
  // Messages quote what callers sent, which must not be able to forge a second line.
  const std::string line = Printable(fmt::vformat(format, args));
  spdlog::default_logger_raw()->log(spdlog_level, spdlog::string_view_t(line));
}

}  // namespace tracerd::inline base
