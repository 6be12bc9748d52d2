#include "daemon/kernel/bpf/libbpf_log.h"

#include <bpf/libbpf.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "lib/base/log.h"
#include "lib/base/text.h"

namespace tracerd::inline bpf {
namespace {

int Print(libbpf_print_level level, const char* format, va_list arguments) {
  char* text = nullptr;
  if (level != LIBBPF_WARN || vasprintf(&text, format, arguments) < 0) return 0;
  for (const std::string_view line : Lines(text)) Log(LogLevel::kDebug, "{}", Printable(line));
  std::free(text);
  return 0;
}

}  // namespace

void RouteLibbpfLog() {
  static std::once_flag once;
  std::call_once(once, libbpf_set_print, Print);
}

}  // namespace tracerd::inline bpf
