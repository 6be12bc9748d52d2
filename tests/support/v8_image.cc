#include "tests/support/v8_image.h"

#include "lib/binary/bytes.h"

namespace tracerd::rig {
namespace {

constexpr uint64_t kBase = 0x1000'0000;
constexpr uint64_t kMapOfMaps = kBase + kV8ObjectTag;
constexpr uint32_t kArrayType = 205;

uint64_t Smi(uint64_t number) { return number << 32; }

uint64_t Position(uint64_t offset, uint64_t inlining_plus_one = 0) {
  return inlining_plus_one << 31 | (offset + 1) << 1;
}

std::string_view BytesOf(std::span<const uint64_t> words) {
  return {reinterpret_cast<const char*>(words.data()), words.size_bytes()};
}

// With entries at the offsets 0 and 1.
std::string PositionTable(uint64_t first, uint64_t second) {
  std::string table;
  for (const int64_t number : {int64_t{1}, int64_t(first), int64_t{-2}, int64_t(second - first)}) {
    uint64_t bits = number >= 0 ? 2 * number : -2 * number - 1;
    for (; bits >= 0x80; bits >>= 7) table += static_cast<char>(bits | 0x80);
    table += static_cast<char>(bits);
  }
  return table;
}

}  // namespace

V8Layout V8Image::Layout() {
  V8Layout layout;
  layout.facts.frames = {
      .closure_shared = 32, .shared_script = 40, .shared_literal_id = 60, .script_id = 64};
  layout.types = {2065, 2081, 282, 280, 167, 154, 186, 188, 187, 192, 217, 196, 131};
  layout.shared_name_or_scope = 24;
  layout.script_source = layout.scope_flags = layout.code_data = 8;
  layout.script_name = layout.code_positions = 16;
  layout.scope_local_count = layout.bytecode_positions = 24;
  layout.scope_start_position = layout.instructions_start = 32;
  layout.scope_locals = 48;
  layout.bytecode_data = 64;
  layout.bytecode_sizes = std::string(3 * 208, 1);
  layout.code_flags = 52;
  layout.code_size = 56;
  layout.baseline_kind = 10;
  layout.maglev_kind = 11;
  layout.literals_index = 3;
  layout.shared_index = 7;
  layout.inlinings_index = 8;
  layout.shared_is_wrapped = true;
  return layout;
}

V8Image::V8Image() : bytes_(BytesOf({&kMapOfMaps, 1})) { bytes_.resize(16); }

bool V8Image::Read(uint64_t address, std::span<char> bytes) {
  const uint64_t offset = address - kBase;
  return offset <= bytes_.size() && bytes_.copy(bytes.data(), bytes.size(), offset) == bytes.size();
}

void V8Image::SetField(uint64_t object, uint64_t offset, uint64_t word) {
  bytes_.replace(object - kMapOfMaps + offset, sizeof word, BytesOf({&word, 1}));
}

// Each object has a map of its own, right before it.
uint64_t V8Image::Object(uint32_t type, const std::vector<uint64_t>& fields,
                         std::string_view tail) {
  bytes_.resize(RoundUp(bytes_.size() + 16, 32) - 16);
  const uint64_t map = kMapOfMaps + bytes_.size();
  bytes_.append(BytesOf(std::array{kMapOfMaps, Smi(type), map})).append(BytesOf(fields));
  bytes_.append(tail).resize(RoundUp(bytes_.size(), 8));
  return map + 16;
}

uint64_t V8Image::ByteArray(std::string_view bytes) {
  return Object(Layout().types.trusted_byte_array, {Smi(bytes.size())}, bytes);
}

uint64_t V8Image::String(std::u16string_view text, uint32_t shape) {
  const uint64_t length = Smi(text.size());
  const size_t half = text.size() / 2;
  switch (shape % 5) {
    case 1:
      return Object(1, {length, String(text.substr(0, half), shape / 5),
                        String(text.substr(half), shape / 25)});
    case 2:
      return Object(3, {length, String(u"<<" + std::u16string(text) + u">", shape / 5), Smi(2)});
    case 3:
      return Object(5, {length, String(text, shape / 5)});
    case 4:
      return Object(
          2, {length, 0,
              Object(0, {length}, {reinterpret_cast<const char*>(text.data()), 2 * text.size()}) +
                  15});
    default:
      if (std::ranges::all_of(text, [](char16_t unit) { return unit < 0x100; })) {
        return Object(8, {length}, std::string(text.begin(), text.end()));
      }
      return Object(0, {length}, {reinterpret_cast<const char*>(text.data()), 2 * text.size()});
  }
}

uint64_t V8Image::Script(uint32_t id, uint64_t name, uint64_t source) {
  return Object(Layout().types.script, {source, name, 0, 0, 0, 0, 0, Smi(id)});
}

V8Image::Function V8Image::AddFunction(uint64_t name, uint64_t script, uint32_t start,
                                       uint32_t position, uint32_t locals) {
  const V8Layout::Types types = Layout().types;
  std::vector<uint64_t> scope = {0x1000, 0, Smi(locals), Smi(start), 0};
  scope.resize(scope.size() + locals + (locals < 75 ? locals : 1));
  scope.insert(scope.end(), {name, 0});
  Function function;
  const uint64_t table = ByteArray(PositionTable(Position(start), Position(position)));
  function.bytecode = Object(types.bytecode, {Smi(8), 0, table, 0, 0, 0, 0}, "bytecode");
  function.shared = Object(types.shared, {function.bytecode, 0, Object(types.scope_info, scope), 0,
                                          script, 0, Smi(++function_count_)});
  function.closure = Object(types.first_closure, {0, 0, 0, function.shared});
  function.identity = V8Identity(*Word(script + 63) >> 32, function_count_);
  return function;
}

uint64_t V8Image::OptimisedCode(const Function& outer, uint32_t call, const Function& inner,
                                uint32_t position) {
  const V8Layout::Types types = Layout().types;
  const uint64_t data =
      Object(kArrayType, {Smi(9), 0, 0, 0, Object(kArrayType, {Smi(1), inner.shared | 2}), 0, 0, 0,
                          Object(kArrayType, {outer.shared}),
                          ByteArray(BytesOf(std::array<uint64_t, 2>{Position(call), 0}))});
  const uint64_t table = ByteArray(PositionTable(Position(call), Position(position, 1)));
  const uint64_t code = Object(types.code, {data, table, 0, 0, 0, Smi(12), 100});
  const uint64_t instructions = Object(types.instructions, {code, 0, 0}, std::string(100, '\x90'));
  SetField(code, 32, instructions);
  return instructions + 100;
}

}  // namespace tracerd::rig
