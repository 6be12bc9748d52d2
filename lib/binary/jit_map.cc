#include "lib/binary/jit_map.h"

#include "lib/base/text.h"

namespace tracerd::inline binary {
namespace {

constexpr size_t kMaxLineBytes = 4096;
constexpr size_t kNodeBytes = 96;

std::optional<uint64_t> TakeHex(std::string_view& line) {
  const size_t end = std::min(line.find_first_of(" \t"), line.size());
  const std::optional<uint64_t> value = ParseInteger<uint64_t>(line.substr(0, end), 16);
  line = Trim(line.substr(end));
  return value;
}

}  // namespace

void JitMap::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t end = bytes.find('\n');
    unfinished_line_.append(
        bytes.substr(0, std::min(end, kMaxLineBytes - unfinished_line_.size())));
    if (end == std::string_view::npos) return;
    AddLine(Trim(unfinished_line_));
    unfinished_line_.clear();
    bytes.remove_prefix(end + 1);
  }
}

void JitMap::AddLine(std::string_view line) {
  const std::optional<uint64_t> start = TakeHex(line);
  const std::optional<uint64_t> size = TakeHex(line);
  if (!start || !size || *start + *size <= *start || line.empty()) return;
  const uint64_t end = *start + *size;
  auto at = functions_.lower_bound(*start);
  if (at != functions_.begin() && std::prev(at)->second.end > *start) --at;
  while (at != functions_.end() && at->first < end) {
    memory_bytes_ -= kNodeBytes + at->second.name.size();
    at = functions_.erase(at);
  }
  functions_.emplace_hint(at, *start, Function{end, std::string(line)});
  memory_bytes_ += kNodeBytes + line.size();
}

AddressName JitMap::Name(uint64_t address) const {
  const auto after = functions_.upper_bound(address);
  if (after == functions_.begin()) return {};
  const auto& [start, function] = *std::prev(after);
  if (address >= function.end) return {};
  return {.locations = {{.function = function.name}},
          .function_offset = static_cast<uint32_t>(address - start)};
}

}  // namespace tracerd::inline binary
