#include "lib/runtimes/v8/decoder.h"

#include "lib/binary/bytes.h"
#include "lib/runtimes/v8/code_finder.h"
#include "lib/runtimes/v8/functions.h"
#include "lib/runtimes/v8/positions.h"

namespace tracerd::inline runtimes {
namespace {

using Question = V8FrameQuestion;

constexpr size_t kMaxOwners = 131072;
constexpr size_t kMaxInlinedFrames = 64;

constexpr uint32_t kSharedData = 8;
constexpr uint32_t kWrappedShared = 8;
constexpr uint32_t kInterpreterDataBytecode = 8;
constexpr uint32_t kInterpreterDataCode = 16;
constexpr uint32_t kCodeKindBits = 0xf;
constexpr uint32_t kRegExpKind = 3;
// The position of the inlined call, then the callee's index among the literals.
constexpr uint64_t kInliningBytes = 16;

struct Function {
  uint64_t shared = 0;
  uint64_t identity = 0;
};

// What a frame runs: bytecode in the interpreter, or generated code. Both are 0 if neither is
// there.
struct Body {
  uint64_t bytecode = 0;
  V8Code code;

  uint64_t object() const { return bytecode != 0 ? bytecode : code.object; }
};

uint32_t KindOf(V8Heap& heap, const V8Code& code) {
  return heap.Field<uint32_t>(code.object, heap.layout().code_flags) & kCodeKindBits;
}

// A function's data is its bytecode, or its baseline code, which points to that. With
// --interpreted-frames-native-stack, an InterpreterData stands in for the bytecode.
uint64_t DataBehindBaseline(V8Heap& heap, uint64_t shared) {
  const V8Layout& layout = heap.layout();
  const uint64_t data = heap.Field(shared, kSharedData);
  return heap.As(layout.types.code, data) ? heap.Field(data, layout.code_data) : data;
}

uint64_t BytecodeOf(V8Heap& heap, uint64_t shared) {
  const V8Layout::Types& types = heap.layout().types;
  uint64_t data = DataBehindBaseline(heap, shared);
  if (heap.As(types.interpreter_data, data)) data = heap.Field(data, kInterpreterDataBytecode);
  return heap.As(types.bytecode, data);
}

bool Owns(V8Heap& heap, uint64_t shared, const Body& body) {
  const V8Layout& layout = heap.layout();
  if (body.object() == 0) return false;
  if (body.bytecode != 0) return BytecodeOf(heap, shared) == body.bytecode;
  const uint32_t kind = KindOf(heap, body.code);
  if (kind == layout.baseline_kind) return heap.Field(shared, kSharedData) == body.code.object;
  if (kind < layout.baseline_kind) {
    const uint64_t data = heap.As(layout.types.interpreter_data, DataBehindBaseline(heap, shared));
    return heap.Field(data, kInterpreterDataCode) == body.code.object;
  }
  const uint64_t owner =
      heap.Element(heap.Field(body.code.object, layout.code_data), layout.shared_index);
  return (layout.shared_is_wrapped ? heap.Field(owner, kWrappedShared) : owner) == shared;
}

// V8 makes a function's table only once it is optimised or appears in a stack trace.
std::optional<uint32_t> PositionInBytecode(V8Heap& heap, uint64_t bytecode, int64_t offset) {
  const uint64_t table = heap.Field(bytecode, heap.layout().bytecode_positions);
  return V8PositionAt(heap.ByteArray(table), offset).offset;
}

std::optional<uint32_t> PositionInBaseline(V8Heap& heap, uint64_t shared, const V8Code& code,
                                           uint64_t address) {
  const V8Layout& layout = heap.layout();
  const uint64_t bytecode = BytecodeOf(heap, shared);
  const std::optional<uint32_t> offset = V8BytecodeOffsetAt(
      heap.ByteArray(heap.Field(code.object, layout.code_positions)),
      heap.Contents(bytecode, layout.bytecode_data), layout.bytecode_sizes, address - code.start);
  return offset ? PositionInBytecode(heap, bytecode, *offset) : std::nullopt;
}

RuntimeAnswer Answered(std::vector<ManagedFrame> frames, V8Evidence evidence, bool lasts) {
  return {.frames = std::move(frames), .words = {static_cast<uint64_t>(evidence)}, .lasts = lasts};
}

RuntimeAnswer RegExpAnswer(bool lasts) {
  return Answered({{.function = "(regular expression)"}}, V8Evidence::kConfirmed, lasts);
}

class V8Decoder final : public RuntimeDecoder {
 public:
  explicit V8Decoder(V8Layout layout) : layout_(std::move(layout)) {}

  RuntimeAnswer Answer(TargetMemory& memory, const RuntimeQuestion& question) override {
    if (question == kV8FactsQuestion) {
      const auto words = std::bit_cast<V8FactWords>(layout_.facts);
      return {.words = {words.begin(), words.end()}, .lasts = true};
    }
    V8Heap heap(memory, layout_);
    return NameFrame(heap, std::bit_cast<Question>(question));
  }

 private:
  // Any object may have died since the sample, and another may have its place. So a name needs two
  // witnesses that agree: the function and its code, or the function and its captured identity.
  RuntimeAnswer NameFrame(V8Heap& heap, const Question& question) {
    if (question.Has(Question::kIsRegExp)) return RegExpAnswer(/*lasts=*/true);
    const bool is_captured = question.Has(Question::kIsCaptured);
    const bool may_lack_frame = question.Has(Question::kMayLackFrame);
    const Body body = BodyOf(heap, question);
    const std::optional<Function> function = FunctionOf(heap, question);
    if (function && Owns(heap, function->shared, body)) {
      if (owners_.size() == kMaxOwners) owners_.clear();
      owners_[body.object()] = *function;
      return Describe(heap, function->shared, body, question, V8Evidence::kConfirmed);
    }
    const bool is_compiled = question.Has(Question::kIsCompiled);
    if (function && !is_compiled && body.bytecode == 0 && IsBuiltin(heap, *function, question)) {
      return Describe(heap, function->shared, {}, question, V8Evidence::kConfirmed);
    }
    if (function && is_captured && !may_lack_frame) {
      return Describe(heap, function->shared, {}, question, V8Evidence::kFunctionOnly);
    }
    // Before V8 11 no marker tells these frames from a function's.
    if (body.code.object != 0 && KindOf(heap, body.code) == kRegExpKind) {
      return RegExpAnswer(/*lasts=*/false);
    }
    const auto owner = owners_.find(body.object());
    if (owner == owners_.end()) return {};
    const auto [shared, identity] = owner->second;
    if (V8IdentityOf(heap, shared) != identity || !Owns(heap, shared, body)) return {};
    return Describe(heap, shared, body, question, V8Evidence::kSeenBefore);
  }

  Body BodyOf(V8Heap& heap, const Question& question) {
    if (!question.Has(Question::kIsCompiled)) {
      return {.bytecode = heap.As(layout_.types.bytecode, question.place)};
    }
    const bool is_replaced =
        question.Has(Question::kHasCodeBytes) &&
        heap.memory().Load<uint32_t>(question.place & ~uint64_t{3}) != question.detail;
    return {.code = is_replaced ? V8Code() : finder_.Find(heap, question.place).value_or(V8Code())};
  }

  // A closure's type is not checked: the old copy of one that has moved has lost its map, but still
  // points to its function.
  std::optional<Function> FunctionOf(V8Heap& heap, const Question& question) const {
    const bool is_captured = question.Has(Question::kIsCaptured);
    const uint64_t shared = is_captured
                                ? question.function
                                : heap.Field(question.function, layout_.facts.closure_shared);
    const std::optional<uint64_t> identity = V8IdentityOf(heap, shared);
    if (!identity || (is_captured && identity != question.identity)) return std::nullopt;
    return Function{shared, *identity};
  }

  bool IsBuiltin(V8Heap& heap, const Function& function, const Question& question) const {
    if (!V8Smi(heap.Field(function.shared, kSharedData))) return false;
    if (V8ScriptOf(heap, function.shared) != 0) return false;
    const uint32_t type = heap.TypeOf(question.function).value_or(0);
    return question.Has(Question::kIsCaptured) ||
           (type >= layout_.types.first_closure && type <= layout_.types.last_closure);
  }

  RuntimeAnswer Describe(V8Heap& heap, uint64_t shared, const Body& body, const Question& question,
                         V8Evidence evidence) {
    std::vector<ManagedFrame> frames;
    std::optional<uint32_t> position;
    const uint32_t kind = KindOf(heap, body.code);
    if (body.bytecode != 0) {
      // A frame's offset counts from the tagged pointer.
      const int64_t offset = int64_t{question.detail} + 1 - layout_.bytecode_data;
      position = PositionInBytecode(heap, body.bytecode, offset);
    } else if (kind == layout_.baseline_kind) {
      position = PositionInBaseline(heap, shared, body.code, question.place);
    } else if (kind > layout_.baseline_kind) {
      position = AddInlined(heap, shared, body.code, question.place, frames);
    }
    std::optional<ManagedFrame> frame = functions_.Describe(heap, shared, position);
    if (!frame) return {};
    // The builtins without a name only pass calls on, as when a promise resumes a function.
    if (!frame->function.empty()) frames.push_back(*std::move(frame));
    const bool lasts = question.Has(Question::kIsCaptured) && evidence != V8Evidence::kSeenBefore &&
                       question.Has(Question::kIsCompiled) == question.Has(Question::kHasCodeBytes);
    return Answered(std::move(frames), evidence, lasts);
  }

  // Adds the functions that optimised code has inlined at `address`, and returns the position in
  // `shared` itself.
  std::optional<uint32_t> AddInlined(V8Heap& heap, uint64_t shared, const V8Code& code,
                                     uint64_t address, std::vector<ManagedFrame>& frames) {
    const uint64_t data = heap.Field(code.object, layout_.code_data);
    // Code that is thrown away in a call is made to return to an exit, which has no position.
    const uint64_t first_exit = heap.Element(data, layout_.inlinings_index + 1) >> 32;
    if (first_exit != 0 && address + 1 - code.start >= first_exit) return std::nullopt;
    V8Position position =
        V8PositionAt(heap.ByteArray(heap.Field(code.object, layout_.code_positions)),
                     static_cast<int64_t>(address - code.start));
    if (!position.inlining) return position.offset;
    const uint64_t literals = heap.Element(data, layout_.literals_index);
    const std::string inlinings = heap.ByteArray(heap.Element(data, layout_.inlinings_index));
    while (position.inlining) {
      const uint64_t entry = *position.inlining * kInliningBytes;
      // -1 stands for a function that is inlined into itself.
      const auto index = LoadAt<int32_t>(inlinings, entry + 8);
      std::optional<ManagedFrame> frame = functions_.Describe(
          heap, index == -1 ? shared : heap.Element(literals, index), position.offset);
      if (!frame || entry >= inlinings.size() || frames.size() == kMaxInlinedFrames) {
        frames.clear();
        return std::nullopt;
      }
      frames.push_back(*std::move(frame));
      position = V8Position::FromBits(LoadAt<uint64_t>(inlinings, entry));
    }
    return position.offset;
  }

  const V8Layout layout_;
  V8Functions functions_;
  V8CodeFinder finder_;
  // The functions that samples have confirmed for bytecode and code, by the address of that.
  absl::flat_hash_map<uint64_t, Function> owners_;
};

}  // namespace

StatusOr<std::unique_ptr<RuntimeDecoder>> CreateV8Decoder(const ElfFile& elf) {
  ASSIGN_OR_RETURN(V8Layout layout, ReadV8Layout(elf));
  return CreateV8Decoder(std::move(layout));
}

std::unique_ptr<RuntimeDecoder> CreateV8Decoder(V8Layout layout) {
  return std::make_unique<V8Decoder>(std::move(layout));
}

}  // namespace tracerd::inline runtimes
