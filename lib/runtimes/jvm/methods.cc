#include "lib/runtimes/jvm/methods.h"

#include <algorithm>

#include "lib/runtimes/jvm/reading.h"

namespace tracerd::inline runtimes::jvm {
namespace {

constexpr size_t kMaxSymbolBytes = 2000;
constexpr int kMaxLineEntries = 65536;

// Java writes a character beyond U+FFFF as two surrogates of three bytes each.
void JoinSurrogates(std::string& text) {
  for (size_t at = text.find('\xed'); at < text.size() && text.size() - at >= 6;
       at = text.find('\xed', at + 1)) {
    const auto byte = [&](size_t i) -> uint32_t { return static_cast<uint8_t>(text[at + i]); };
    if (byte(1) >> 4 != 0xa || byte(3) != 0xed || byte(4) >> 4 != 0xb) continue;
    const uint32_t code = 0x10000 + ((byte(1) & 15) << 16 | (byte(2) & 63) << 10 |
                                     (byte(4) & 15) << 6 | (byte(5) & 63));
    const auto tail = [code](int shift) { return static_cast<char>(0x80 | (code >> shift & 63)); };
    text.replace(at, 6, {static_cast<char>(0xf0 | code >> 18), tail(12), tail(6), tail(0)});
  }
}

// Empty if no name is there.
std::string SymbolAt(TargetMemory& memory, const Layout& layout, uint64_t symbol) {
  const auto length = ValueAt<uint16_t>(memory, symbol + layout.symbol.length);
  std::string text =
      memory.Bytes(symbol + layout.symbol.body, length, kMaxSymbolBytes).value_or("");
  if (std::ranges::any_of(text, [](unsigned char c) { return c < ' ' || c >= 0xf0; })) return "";
  JoinSurrogates(text);
  return text;
}

std::string SymbolInPool(TargetMemory& memory, const Layout& layout, uint64_t pool,
                         uint64_t index) {
  if (index == 0 || index >= ValueAt<uint32_t>(memory, pool + layout.pool.length)) return "";
  return SymbolAt(memory, layout, ValueAt(memory, pool + layout.pool.header_bytes + 8 * index));
}

}  // namespace

std::string ClassNameOf(std::string_view internal_name) {
  std::string name(internal_name.substr(0, internal_name.rfind("+0x")));
  constexpr std::string_view kLambda = "$$Lambda$";
  const size_t lambda = name.rfind(kLambda);
  if (lambda != std::string::npos &&
      name.find_first_not_of("0123456789", lambda + kLambda.size()) == std::string::npos) {
    name.resize(lambda + kLambda.size() - 1);
  }
  std::ranges::replace(name, '/', '.');
  return name;
}

std::optional<Method> Method::At(TargetMemory& memory, const Layout& layout, uint64_t address) {
  const uint64_t constant_part = ValueAt(memory, address + layout.method.constant_part);
  const uint64_t pool = ValueAt(memory, constant_part + layout.method.pool);
  const uint64_t klass = ValueAt(memory, pool + layout.pool.holder);
  // A class that has been redefined has a newer pool than its old methods do.
  const uint64_t newest_pool = ValueAt(memory, klass + layout.klass.pool);
  if (klass == 0 || ValueAt(memory, newest_pool + layout.pool.holder) != klass) return std::nullopt;

  const std::string class_name =
      SymbolAt(memory, layout, ValueAt(memory, klass + layout.klass.name));
  const std::string own_name = SymbolInPool(
      memory, layout, pool, ValueAt<uint16_t>(memory, constant_part + layout.method.name_index));
  if (class_name.empty() || own_name.empty()) return std::nullopt;

  Method method(memory, layout);
  method.name_ = ClassNameOf(class_name) + '.' + own_name;
  const uint64_t source_holder = layout.klass.source_index_is_in_pool ? pool : klass;
  method.file_ = SymbolInPool(memory, layout, pool,
                              ValueAt<uint16_t>(memory, source_holder + layout.klass.source_index));
  if (!method.file_.empty()) method.file_.insert(0, class_name, 0, class_name.rfind('/') + 1);
  method.code_ = constant_part + layout.method.header_bytes;
  method.code_size_ = ValueAt<uint16_t>(memory, constant_part + layout.method.code_size);
  method.has_lines_ = (ValueAt<uint16_t>(memory, constant_part + layout.method.flags) &
                       layout.method.has_lines_flag) != 0;
  return method;
}

uint64_t Method::Identity() const {
  return std::hash<std::string>()(fmt::format("{} {} {}", name_, code_, code_size_)) | 1;
}

std::optional<uint32_t> Method::IndexOf(uint64_t pointer) const {
  return pointer - code_ < code_size_ ? std::optional<uint32_t>(pointer - code_) : std::nullopt;
}

ManagedFrame Method::FrameAt(uint32_t bytecode_index) const {
  return {.function = name_, .file = file_, .line = LineAt(bytecode_index)};
}

// The table follows the bytecode. It holds the steps between entries, which may go backwards.
uint32_t Method::LineAt(uint32_t bytecode_index) const {
  if (!has_lines_) return 0;
  PackedReader table(*memory_, code_ + code_size_, layout_->version);
  uint32_t index = 0, line = 0, best_index = 0, best_line = 0;
  for (int i = 0; i < kMaxLineEntries; ++i) {
    const uint8_t steps = table.Byte();
    if (steps == 0) return table.ok() ? best_line : 0;
    index += steps == 0xff ? table.Signed() : steps >> 3;
    line += steps == 0xff ? table.Signed() : steps & 7;
    if (index == bytecode_index) return table.ok() ? line : 0;
    if (index < bytecode_index && index >= best_index) {
      best_index = index;
      best_line = line;
    }
  }
  return 0;
}

}  // namespace tracerd::inline runtimes::jvm
