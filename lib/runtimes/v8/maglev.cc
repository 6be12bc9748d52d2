#include "lib/runtimes/v8/maglev.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <vector>

#include "lib/binary/bytes.h"

namespace tracerd::inline runtimes {
namespace {

constexpr size_t kMaxInliningDepth = 64;

using Exits = absl::flat_hash_map<uint32_t, V8Position>;

// The records are written backwards. One is a byte with a distance in the code; or a byte with a
// mode, a byte with a distance, and for some modes a number.
Exits ReadExits(std::string_view records) {
  enum Mode : uint8_t { kFirstWithNumber = 15, kOffset = 17, kInlining, kReason, kLongJump = 22 };
  constexpr uint32_t kHasMode = 3;
  const auto take = [&records](int size) {
    uint32_t value = 0;
    for (int i = 0; i < size && !records.empty(); ++i, records.remove_suffix(1)) {
      value |= uint32_t{static_cast<uint8_t>(records.back())} << 8 * i;
    }
    return value;
  };
  Exits exits;
  for (uint32_t offset = 0; !records.empty();) {
    const uint32_t first = take(1);
    const uint32_t mode = first >> 2;
    if ((first & kHasMode) != kHasMode) {
      offset += first >> 2;
    } else if (mode == kLongJump) {
      for (uint32_t shift = 6, byte = 0x80; byte >= 0x80 && shift < 32; shift += 7) {
        byte = take(1);
        offset += (byte & 0x7f) << shift;
      }
    } else {
      offset += take(1);
      const auto number = static_cast<int32_t>(take(mode == kReason            ? 1
                                                    : mode >= kFirstWithNumber ? 4
                                                                               : 0));
      if (mode == kOffset && number >= 0) exits[offset].offset = number;
      if (mode == kInlining && number >= 0) exits[offset].inlining = number;
    }
  }
  return exits;
}

// Keeps the nearest known positions on both sides of a place.
struct Neighbours {
  const Exits& exits;
  const uint32_t place;
  std::pair<uint32_t, const V8Position*> before = {0, nullptr};
  std::pair<uint32_t, const V8Position*> after = {UINT32_MAX, nullptr};

  // The instruction that ends at `end` leads to `exit`.
  void Add(uint32_t end, uint32_t exit) {
    if (end > place ? end >= after.first : end <= before.first) return;
    const auto found = exits.find(exit);
    if (found != exits.end()) (end > place ? after : before) = {end, &found->second};
  }
};

// After a header, each entry has a return address, the exit's number and its address, each plus 1,
// a count, and a set of registers.
void AddCalls(std::string_view table, Neighbours& neighbours) {
  constexpr size_t kHeaderBytes = 16;
  const auto count = LoadAt<uint32_t>(table, 4);
  const auto sizes = LoadAt<uint32_t>(table, 8);
  if (sizes % 2 == 0) return;
  const uint32_t address_bytes = sizes >> 4 & 7;
  const uint32_t number_bytes = sizes >> 7 & 7;
  const size_t entry_bytes = 2 * address_bytes + number_bytes + 1 + (sizes >> 1 & 7);
  const auto address = [&](size_t at) {
    std::string bytes(table.substr(at, address_bytes));
    bytes.resize(sizeof(uint32_t));
    return LoadAt<uint32_t>(bytes, 0);
  };
  for (size_t i = 0, at = kHeaderBytes; i < count && at + entry_bytes <= table.size();
       ++i, at += entry_bytes) {
    neighbours.Add(address(at), address(at + address_bytes + number_bytes) - 1);
  }
}

void AddChecksX86(std::string_view code, Neighbours& neighbours) {
  constexpr uint32_t kJumpBytes = 6;
  for (uint32_t at = 0; at + kJumpBytes <= code.size(); ++at) {
    if ((LoadAt<uint16_t>(code, at) & 0xf0ff) != 0x800f) continue;
    neighbours.Add(at + kJumpBytes, at + kJumpBytes + LoadAt<uint32_t>(code, at + 2));
  }
}

void AddChecksArm64(std::string_view code, Neighbours& neighbours) {
  for (uint32_t at = 0; at + 4 <= code.size(); at += 4) {
    const auto word = LoadAt<uint32_t>(code, at);
    const auto add = [&](int first_bit, int bits) {
      const int32_t distance = static_cast<int32_t>(word << (32 - first_bit - bits)) >> (32 - bits);
      neighbours.Add(at + 4, at + 4 * distance);
    };
    // b.cond, cbz and cbnz; tbz and tbnz; b.
    if ((word & 0xff00'0010) == 0x5400'0000 || (word & 0x7e00'0000) == 0x3400'0000) add(5, 19);
    if ((word & 0x7e00'0000) == 0x3600'0000) add(5, 14);
    if ((word & 0xfc00'0000) == 0x1400'0000) add(0, 26);
  }
}

// The position, and then those of the inlined calls that lead to it.
std::vector<V8Position> WithCallers(V8Position position, std::string_view inlinings) {
  std::vector<V8Position> chain = {position};
  while (chain.back().inlining && chain.size() < kMaxInliningDepth) {
    chain.push_back(V8Position::FromBits(
        LoadAt<uint64_t>(inlinings, *chain.back().inlining * kV8InliningBytes)));
  }
  return chain;
}

}  // namespace

V8Position V8MaglevPositionAt(const V8MaglevCode& code, uint32_t code_offset) {
  const Exits exits = ReadExits(code.relocations);
  // Code that is thrown away in a call is made to return to that call's exit.
  if (const auto exit = exits.find(code_offset + 1); exit != exits.end()) return exit->second;
  Neighbours neighbours{exits, code_offset};
  AddCalls(code.safepoints, neighbours);
  if (neighbours.after.first == code_offset + 1) return *neighbours.after.second;
  (code.is_arm64 ? AddChecksArm64 : AddChecksX86)(code.instructions, neighbours);
  if (neighbours.before.second == nullptr || neighbours.after.second == nullptr) return {};
  const std::vector<V8Position> before = WithCallers(*neighbours.before.second, code.inlinings);
  for (const V8Position& after : WithCallers(*neighbours.after.second, code.inlinings)) {
    if (std::ranges::count(before, after.inlining, &V8Position::inlining) > 0) return after;
  }
  return {};
}

}  // namespace tracerd::inline runtimes
