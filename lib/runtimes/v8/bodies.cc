#include "lib/runtimes/v8/bodies.h"

#include "lib/base/units.h"
#include "lib/binary/bytes.h"
#include "lib/runtimes/v8/maglev.h"

namespace tracerd::inline runtimes {
namespace {

constexpr uint64_t kMaxMaglevBytes = 1 * kMiB;
constexpr size_t kMaxInlinedFrames = 64;

constexpr uint32_t kWrappedShared = 8;
constexpr uint32_t kInterpreterDataBytecode = 8;
constexpr uint32_t kInterpreterDataCode = 16;
constexpr uint32_t kCodeKindBits = 0xf;
constexpr uint32_t kRegExpKind = 3;
constexpr uint32_t kInstructionsRelocations = 16;

uint32_t KindOf(V8Heap& heap, const V8Code& code) {
  return heap.Field<uint32_t>(code.object, heap.layout().code_flags) & kCodeKindBits;
}

// A function's data is its bytecode, or its baseline code, which points to that. With
// --interpreted-frames-native-stack, an InterpreterData stands in for the bytecode.
uint64_t DataBehindBaseline(V8Heap& heap, uint64_t shared) {
  const V8Layout& layout = heap.layout();
  const uint64_t data = heap.Field(shared, V8Layout::kSharedData);
  return heap.As(layout.types.code, data) ? heap.Field(data, layout.code_data) : data;
}

uint64_t BytecodeOf(V8Heap& heap, uint64_t shared) {
  const V8Layout::Types& types = heap.layout().types;
  uint64_t data = DataBehindBaseline(heap, shared);
  if (heap.As(types.interpreter_data, data)) data = heap.Field(data, kInterpreterDataBytecode);
  return heap.As(types.bytecode, data);
}

// V8 makes a function's table only once it is optimised or appears in a stack trace.
std::optional<uint32_t> PositionInBytecode(V8Heap& heap, uint64_t bytecode, int64_t offset) {
  const uint64_t table = heap.Field(bytecode, heap.layout().bytecode_positions);
  return V8PositionAt(heap.ByteArray(table), offset).offset;
}

std::optional<uint32_t> PositionInBaseline(V8Heap& heap, uint64_t shared, const V8Body& body) {
  const V8Layout& layout = heap.layout();
  const uint64_t bytecode = BytecodeOf(heap, shared);
  const std::optional<uint32_t> offset = V8BytecodeOffsetAt(
      heap.ByteArray(heap.Field(body.code.object, layout.code_positions)),
      heap.Contents(bytecode, layout.bytecode_data), layout.bytecode_sizes, body.offset);
  return offset ? PositionInBytecode(heap, bytecode, *offset) : std::nullopt;
}

V8Position PositionInMaglev(V8Heap& heap, const V8Body& body, std::string_view inlinings) {
  const V8Layout& layout = heap.layout();
  // The tables follow the instructions, and their size follows that of the instructions.
  const uint64_t code_bytes = heap.Field<uint32_t>(body.code.object, layout.code_size);
  const uint64_t table_bytes = heap.Field<uint32_t>(body.code.object, layout.code_size + 4);
  const std::optional<std::string> bytes =
      heap.memory().Bytes(body.code.start, code_bytes + table_bytes, kMaxMaglevBytes);
  if (!bytes) return {};
  const uint64_t instructions = body.code.start - layout.instructions_start + kV8ObjectTag;
  const std::string relocations =
      heap.ByteArray(heap.Field(instructions, kInstructionsRelocations));
  return V8MaglevPositionAt({.is_arm64 = layout.is_arm64,
                             .instructions = std::string_view(*bytes).substr(0, code_bytes),
                             .safepoints = std::string_view(*bytes).substr(code_bytes),
                             .relocations = relocations,
                             .inlinings = inlinings},
                            body.offset);
}

V8Position PositionInTurbofan(V8Heap& heap, const V8Body& body, uint64_t data) {
  const V8Layout& layout = heap.layout();
  // Code that is thrown away in a call is made to return to an exit, which has no position.
  const int32_t first_exit = V8Smi(heap.Element(data, layout.inlinings_index + 1)).value_or(0);
  if (first_exit > 0 && body.offset + 1 >= first_exit) return {};
  return V8PositionAt(heap.ByteArray(heap.Field(body.code.object, layout.code_positions)),
                      body.offset);
}

std::vector<V8Place> PlacesInOptimised(V8Heap& heap, uint64_t shared, const V8Body& body) {
  const V8Layout& layout = heap.layout();
  const uint64_t data = heap.Field(body.code.object, layout.code_data);
  const uint64_t literals = heap.Element(data, layout.literals_index);
  const std::string inlinings = heap.ByteArray(heap.Element(data, layout.inlinings_index));
  V8Position position = KindOf(heap, body.code) == layout.maglev_kind
                            ? PositionInMaglev(heap, body, inlinings)
                            : PositionInTurbofan(heap, body, data);
  std::vector<V8Place> places;
  while (position.inlining) {
    const uint64_t entry = *position.inlining * kV8InliningBytes;
    if (entry >= inlinings.size() || places.size() == kMaxInlinedFrames) return {{shared}};
    // -1 stands for a function that is inlined into itself.
    const auto index = LoadAt<int32_t>(inlinings, entry + 8);
    places.push_back({index == -1 ? shared : heap.Element(literals, index), position.offset});
    position = V8Position::FromBits(LoadAt<uint64_t>(inlinings, entry));
  }
  places.push_back({shared, position.offset});
  return places;
}

}  // namespace

bool IsV8RegExp(V8Heap& heap, const V8Body& body) { return KindOf(heap, body.code) == kRegExpKind; }

bool V8Owns(V8Heap& heap, uint64_t shared, const V8Body& body) {
  const V8Layout& layout = heap.layout();
  if (body.object() == 0) return false;
  if (body.bytecode != 0) return BytecodeOf(heap, shared) == body.bytecode;
  const uint32_t kind = KindOf(heap, body.code);
  if (kind == layout.baseline_kind)
    return heap.Field(shared, V8Layout::kSharedData) == body.code.object;
  if (kind < layout.baseline_kind) {
    const uint64_t data = heap.As(layout.types.interpreter_data, DataBehindBaseline(heap, shared));
    return heap.Field(data, kInterpreterDataCode) == body.code.object;
  }
  const uint64_t owner =
      heap.Element(heap.Field(body.code.object, layout.code_data), layout.shared_index);
  return (layout.shared_is_wrapped ? heap.Field(owner, kWrappedShared) : owner) == shared;
}

std::vector<V8Place> V8PlacesIn(V8Heap& heap, uint64_t shared, const V8Body& body) {
  if (body.bytecode != 0) return {{shared, PositionInBytecode(heap, body.bytecode, body.offset)}};
  const uint32_t kind = KindOf(heap, body.code);
  if (kind == heap.layout().baseline_kind)
    return {{shared, PositionInBaseline(heap, shared, body)}};
  if (kind > heap.layout().baseline_kind) return PlacesInOptimised(heap, shared, body);
  return {{shared}};
}

}  // namespace tracerd::inline runtimes
