#include "lib/runtimes/python/code_object.h"

#include <cstring>

namespace tracerd::inline runtimes::python {
namespace {

constexpr uint64_t kMaxStringBytes = 16 << 10;
constexpr uint64_t kMaxLineTableBytes = 4 << 20;

// A text as the process stores it.
struct Text {
  std::string bytes;
  uint32_t width = 1;
};

// An object's type comes just before the place of its size, and a type's name just after.
bool IsCodeObject(TargetMemory& memory, const python_layout& layout, uint64_t address) {
  constexpr std::string_view kName("code", sizeof("code"));
  const uint64_t type = memory.Word(address + layout.object_size - 8).value_or(0);
  const uint64_t name = memory.Word(type + layout.object_size + 8).value_or(0);
  return memory.Bytes(name, kName.size(), kName.size()) == kName;
}

std::optional<Text> ReadString(TargetMemory& memory, const python_layout& layout, uint64_t string) {
  const auto header = memory.Load<std::array<__u64, 3>>(string + layout.object_size);
  if (!header) return std::nullopt;
  python_characters found{};
  python_find_characters(&layout, string, header->data(), &found);
  const bool is_compact = ((*header)[2] >> (layout.string_kind_bit + 3) & 1) != 0;
  if (!is_compact || !std::has_single_bit(found.width)) return std::nullopt;
  std::optional<std::string> bytes = memory.Bytes(found.address, found.bytes, kMaxStringBytes);
  return bytes ? std::optional(Text{*std::move(bytes), found.width}) : std::nullopt;
}

std::optional<Text> ReadBytes(TargetMemory& memory, const python_layout& layout, uint64_t object) {
  const uint64_t size = memory.Word(object + layout.object_size).value_or(UINT64_MAX);
  std::optional<std::string> bytes =
      memory.Bytes(object + layout.bytes_data, size, kMaxLineTableBytes);
  return bytes ? std::optional(Text{*std::move(bytes)}) : std::nullopt;
}

uint64_t MixText(uint64_t hash, std::string_view text) {
  __u64 tail[PYTHON_TAIL_WORDS] = {};
  text.substr(text.size() - std::min(text.size(), sizeof(tail)))
      .copy(reinterpret_cast<char*>(tail), sizeof(tail));
  return python_mix_text(hash, text.size(), tail);
}

void AppendUtf8(uint32_t point, std::string& out) {
  // Python stands in for each byte of a path that is not UTF-8 with one of these.
  const bool is_raw_byte = point >= 0xdc80 && point <= 0xdcff;
  if (point < 0x80 || is_raw_byte) return out.push_back(static_cast<char>(point));
  if ((point >= 0xd800 && point < 0xe000) || point > 0x10ffff) point = 0xfffd;
  const int more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  out.push_back(static_cast<char>(0xff80 >> more | point >> 6 * more));
  for (int i = more - 1; i >= 0; --i)
    out.push_back(static_cast<char>(0x80 | (point >> 6 * i & 63)));
}

std::string ToUtf8(const Text& text) {
  std::string out;
  for (size_t at = 0; at + text.width <= text.bytes.size(); at += text.width) {
    uint32_t point = 0;
    std::memcpy(&point, text.bytes.data() + at, text.width);
    AppendUtf8(point, out);
  }
  return out;
}

}  // namespace

std::optional<CodeObject> ReadCodeObject(TargetMemory& memory, const python_layout& layout,
                                         uint64_t address, uint64_t unread_texts) {
  const auto first_line = memory.Load<uint32_t>(address + layout.code_first_line);
  if (!first_line || !IsCodeObject(memory, layout, address)) return std::nullopt;
  const uint8_t fields[PYTHON_TEXTS] = {layout.code_name, layout.code_file, layout.code_lines};
  Text texts[PYTHON_TEXTS];
  uint64_t hash = *first_line;
  for (int which = 0; which < PYTHON_TEXTS; ++which) {
    const uint64_t object = memory.Word(address + fields[which]).value_or(0);
    std::optional<Text> text =
        (which == PYTHON_LINES ? ReadBytes : ReadString)(memory, layout, object);
    if (!text) return std::nullopt;
    hash = unread_texts >> which & 1 ? python_mix(hash, object) : MixText(hash, text->bytes);
    texts[which] = *std::move(text);
  }
  return CodeObject{.name = ToUtf8(texts[PYTHON_NAME]),
                    .file = ToUtf8(texts[PYTHON_FILE]),
                    .line_table = std::move(texts[PYTHON_LINES].bytes),
                    .first_line = *first_line,
                    .fingerprint = (hash & ~PYTHON_UNREAD_TEXTS) | unread_texts};
}

}  // namespace tracerd::inline runtimes::python
