#include "lib/base/units.h"

#include <optional>
#include <span>

#include "lib/base/clock.h"
#include "lib/base/text.h"

namespace tracerd::inline base {
namespace {

struct Unit {
  std::string_view name;
  uint64_t scale;
};

constexpr Unit kSizeUnits[] = {{"T", 1024 * kGiB}, {"G", kGiB}, {"M", kMiB}, {"K", kKiB}, {"", 1}};
constexpr Unit kTimeUnits[] = {
    {"d", 86400 * kSecond}, {"h", kHour},         {"m", kMinute}, {"s", kSecond},
    {"ms", kMillisecond},   {"us", kMicrosecond}, {"ns", 1}};
constexpr Unit kTimeAliases[] = {{"min", kMinute}, {"sec", kSecond}, {"µs", kMicrosecond}};
constexpr std::string_view kNumeral = "0123456789.";

std::string_view TakeUntil(std::string_view& text, size_t end) {
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(taken.size());
  return taken;
}

// `number` times `scale` in integers, since a double cannot hold every nanosecond count.
std::optional<uint64_t> Scale(std::string_view number, uint64_t scale) {
  const std::string_view whole = TakeUntil(number, number.find('.'));
  const std::string_view fraction = number.empty() ? number : number.substr(1);
  const auto digits = ParseInteger<uint64_t>(std::string(whole) + std::string(fraction));
  if (!digits) return std::nullopt;
  unsigned __int128 value = static_cast<unsigned __int128>(*digits) * scale;
  for (size_t i = 0; i < fraction.size(); ++i) value /= 10;
  if (value > INT64_MAX) return std::nullopt;
  return static_cast<uint64_t>(value);
}

uint64_t ScaleOf(std::span<const Unit> units, std::string_view name) {
  for (const Unit& unit : units) {
    if (Lowercase(unit.name) == name) return unit.scale;
  }
  return 0;
}

std::string Exact(std::span<const Unit> units, uint64_t value) {
  size_t i = 0;
  while (i + 1 < units.size() && (value == 0 || value % units[i].scale != 0)) ++i;
  return fmt::format("{}{}", value / units[i].scale, units[i].name);
}

std::string ThreeDigits(double value, std::string_view unit) {
  return fmt::format("{:.{}f} {}", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0, unit);
}

}  // namespace

StatusOr<uint64_t> ParseSize(std::string_view text) {
  std::string_view rest = Trim(text);
  const std::string_view number = TakeUntil(rest, rest.find_first_not_of(kNumeral));
  std::string unit = Lowercase(Trim(rest));
  if (unit.ends_with('b')) unit.pop_back();
  if (unit.size() == 2 && unit.ends_with('i')) unit.pop_back();
  const uint64_t scale = ScaleOf(kSizeUnits, unit);
  const bool splits_a_byte = scale == 1 && number.find('.') != std::string_view::npos;
  const auto bytes = Scale(number, scale);
  if (scale == 0 || !bytes || splits_a_byte) {
    return Invalid("'{}' is not a size; write one such as 512K, 16M or 1G", Printable(text));
  }
  return *bytes;
}

StatusOr<uint64_t> ParseDurationNs(std::string_view text, uint64_t bare_unit_ns) {
  std::string_view rest = Trim(text);
  if (rest == "0") return 0;
  uint64_t total_ns = 0;
  bool first = true;
  do {
    const std::string_view number = TakeUntil(rest, rest.find_first_not_of(kNumeral));
    const std::string unit = Lowercase(Trim(TakeUntil(rest, rest.find_first_of(kNumeral))));
    uint64_t scale = std::max(ScaleOf(kTimeUnits, unit), ScaleOf(kTimeAliases, unit));
    if (unit.empty() && first && rest.empty()) scale = bare_unit_ns;
    const auto part_ns = Scale(number, scale);
    if (scale == 0 || !part_ns || *part_ns > INT64_MAX - total_ns) {
      return Invalid("'{}' is not a time; write one with its unit, such as 500ms, 10s or 2m",
                     Printable(text));
    }
    total_ns += *part_ns;
    first = false;
  } while (!rest.empty());
  return total_ns;
}

StatusOr<std::vector<uint32_t>> ParseCpuList(std::string_view text) {
  constexpr uint32_t kMaxCpus = 8192;
  // Not a set, since a short text can repeat a range of thousands many times.
  std::vector<char> named;
  for (const std::string_view range : Split(Trim(text), ',')) {
    const size_t dash = range.find('-');
    const auto first = ParseInteger<uint32_t>(Trim(range.substr(0, dash)));
    const auto last = dash == std::string_view::npos
                          ? first
                          : ParseInteger<uint32_t>(Trim(range.substr(dash + 1)));
    if (!first || !last || *first > *last || *last >= kMaxCpus) {
      return Invalid("'{}' is not a list of CPUs; write one such as 0,2-5", Printable(text));
    }
    named.resize(std::max<size_t>(named.size(), *last + 1));
    std::fill_n(named.begin() + *first, *last - *first + 1, 1);
  }
  std::vector<uint32_t> cpus;
  for (uint32_t cpu = 0; cpu < named.size(); ++cpu) {
    if (named[cpu]) cpus.push_back(cpu);
  }
  return cpus;
}

std::string FormatSize(uint64_t bytes) {
  for (const Unit& unit : kSizeUnits) {
    if (unit.scale == 1 || bytes < unit.scale) continue;
    if (bytes % unit.scale == 0) return fmt::format("{} {}iB", bytes / unit.scale, unit.name);
    return fmt::format("{:.1f} {}iB", static_cast<double>(bytes) / unit.scale, unit.name);
  }
  return fmt::format("{} B", bytes);
}

std::string FormatDuration(uint64_t ns) {
  if (ns < kMicrosecond) return fmt::format("{} ns", ns);
  if (ns < kMillisecond) return ThreeDigits(static_cast<double>(ns) / kMicrosecond, "us");
  if (ns < kSecond) return ThreeDigits(static_cast<double>(ns) / kMillisecond, "ms");
  return ThreeDigits(static_cast<double>(ns) / kSecond, "s");
}

std::string FormatCount(uint64_t count) {
  std::string text = std::to_string(count);
  for (size_t at = text.size(); at > 3;) text.insert(at -= 3, 1, ',');
  return text;
}

std::string ExactSize(uint64_t bytes) { return Exact(kSizeUnits, bytes); }
std::string ExactDuration(uint64_t ns) { return Exact(kTimeUnits, ns); }

}  // namespace tracerd::inline base
