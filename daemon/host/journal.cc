#include "daemon/host/journal.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/sinks/systemd_sink.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "lib/base/text.h"

namespace tracerd::inline host {
namespace {

bool audit_is_silent = false;

bool StderrIsTheJournal() {
  static const bool is_journal = [] {
    const char* stream = getenv("JOURNAL_STREAM");
    struct stat info{};
    return stream != nullptr && fstat(STDERR_FILENO, &info) == 0 &&
           fmt::format("{}:{}", info.st_dev, info.st_ino) == stream;
  }();
  return is_journal;
}

}  // namespace

void StartLogging() {
  spdlog::sink_ptr sink = std::make_shared<spdlog::sinks::stderr_sink_mt>();
  if (StderrIsTheJournal()) sink = std::make_shared<spdlog::sinks::systemd_sink_mt>("tracerd");
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("tracerd", sink));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e tracerd %l: %v");
}

void SetLogLevel(LogLevel level) {
  spdlog::set_level(
      static_cast<spdlog::level::level_enum>(spdlog::level::debug + static_cast<int>(level)));
}

void SilenceAudit() { audit_is_silent = true; }

void LogAudit(const std::vector<std::pair<std::string, std::string>>& fields) {
  constexpr size_t kMaxValueBytes = 1000;
  if (audit_is_silent) return;
  std::string line = "audit:";
  std::vector<std::string> entries = {"PRIORITY=6", "SYSLOG_IDENTIFIER=tracerd"};
  for (auto [key, value] : fields) {
    value = Printable(value.substr(0, kMaxValueBytes));
    const bool plain = value.find_first_of(" \"") == std::string::npos;
    line += plain ? fmt::format(" {}={}", key, value) : fmt::format(" {}={:?}", key, value);
    for (char& c : key) c = static_cast<char>(std::toupper(c));
    entries.push_back(fmt::format("TRACERD_{}={}", key, value));
  }
  if (!StderrIsTheJournal()) {
    const spdlog::details::log_msg message("tracerd", spdlog::level::info, line);
    return spdlog::default_logger_raw()->sinks().front()->log(message);
  }
  entries.push_back("MESSAGE=" + line);
  std::vector<iovec> parts;
  for (std::string& entry : entries) parts.push_back({entry.data(), entry.size()});
  sd_journal_sendv(parts.data(), static_cast<int>(parts.size()));
}

}  // namespace tracerd::inline host
