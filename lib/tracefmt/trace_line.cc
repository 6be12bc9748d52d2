#include "lib/tracefmt/trace_line.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

namespace tracerd::inline tracefmt {
namespace {

// The reverse of trace_print_lat_fmt.
void ParseFlags(std::string_view text, TraceLine& line) {
  static constexpr struct {
    size_t column;
    char letter;
    uint8_t bits;
  } kLetters[] = {{0, 'd', 0x01}, {0, 'X', 0x02}, {0, 'b', 0x80}, {0, 'D', 0x81},
                  {1, 'n', 0x04}, {1, 'p', 0x20}, {1, 'N', 0x24}, {2, 'h', 0x08},
                  {2, 's', 0x10}, {2, 'H', 0x18}, {2, 'z', 0x40}, {2, 'Z', 0x48}};
  if (text.size() < 4) return;
  for (const auto& entry : kLetters) {
    if (text[entry.column] == entry.letter) line.flags |= entry.bits;
  }
  line.preempt_count = ParseInteger<uint8_t>(text.substr(3, 1), 16).value_or(0) |
                       ParseInteger<uint8_t>(text.substr(4, 1), 16).value_or(0) << 4;
}

// "12.345678", or a bare count for a clock that is not in nanoseconds.
std::optional<uint64_t> ParseTime(std::string_view text) {
  const size_t point = text.find('.');
  const std::optional<uint64_t> whole = ParseInteger<uint64_t>(text.substr(0, point));
  if (point == std::string_view::npos || !whole) return whole;
  const std::optional<uint64_t> micros = ParseInteger<uint64_t>(text.substr(point + 1));
  if (!micros) return std::nullopt;
  return *whole * kSecond + *micros * kMicrosecond;
}

}  // namespace

std::optional<TraceLine> ParseTraceLine(std::string_view text) {
  // The name is padded to 16 columns, and may hold anything.
  constexpr size_t kDash = 16;
  const size_t open = text.find('[', kDash);
  const size_t close = text.find(']', open);
  const size_t colon = text.find(':', close);
  if (colon == std::string_view::npos || text[kDash] != '-') return std::nullopt;
  const std::string_view ids = text.substr(kDash + 1, open - kDash - 1);
  const std::vector<std::string_view> context = Words(text.substr(close + 1, colon - close - 1));
  const auto tid = ParseInteger<uint32_t>(ids.substr(0, ids.find(' ')));
  const auto cpu = ParseInteger<uint32_t>(text.substr(open + 1, close - open - 1));
  const auto time_ns = context.empty() ? std::nullopt : ParseTime(context.back());
  if (!tid || !cpu || !time_ns) return std::nullopt;

  TraceLine line{.comm = Trim(text.substr(0, kDash)),
                 .tid = *tid,
                 .cpu = *cpu,
                 .time_ns = *time_ns,
                 .body = text.substr(std::min(colon + 2, text.size()))};
  if (const size_t group = ids.find('('); group != std::string_view::npos) {
    line.pid =
        ParseInteger<uint32_t>(Trim(ids.substr(group + 1, ids.find(')') - group - 1))).value_or(0);
  }
  if (context.size() == 2) ParseFlags(context.front(), line);
  return line;
}

}  // namespace tracerd::inline tracefmt
