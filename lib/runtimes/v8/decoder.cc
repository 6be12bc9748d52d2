#include "lib/runtimes/v8/decoder.h"

#include "lib/runtimes/v8/bodies.h"
#include "lib/runtimes/v8/functions.h"

namespace tracerd::inline runtimes {
namespace {

using Question = V8FrameQuestion;

constexpr size_t kMaxOwners = 131072;

struct Function {
  uint64_t shared = 0;
  uint64_t identity = 0;
};

RuntimeAnswer Answered(std::vector<ManagedFrame> frames, V8Evidence evidence, bool lasts) {
  return {.frames = std::move(frames), .words = {static_cast<uint64_t>(evidence)}, .lasts = lasts};
}

RuntimeAnswer RegExpAnswer(bool lasts) {
  return Answered({{.function = kV8RegExpName}}, V8Evidence::kConfirmed, lasts);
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

  std::string Version() const override { return layout_.version; }

 private:
  // Any object may have died since the sample, and another may have its place. So a name needs two
  // witnesses that agree: the function and its code, or the function and its captured identity.
  RuntimeAnswer NameFrame(V8Heap& heap, const Question& question) {
    if (question.Has(Question::kIsRegExp)) return RegExpAnswer(/*lasts=*/true);
    const bool is_captured = question.Has(Question::kIsCaptured);
    const bool may_lack_frame = question.Has(Question::kMayLackFrame);
    const V8Body body = BodyOf(heap, question);
    const std::optional<Function> function = FunctionOf(heap, question);
    if (function && V8Owns(heap, function->shared, body)) {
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
    if (IsV8RegExp(heap, body)) {
      return RegExpAnswer(/*lasts=*/false);
    }
    const auto owner = owners_.find(body.object());
    if (owner == owners_.end()) return {};
    const auto [shared, identity] = owner->second;
    if (V8IdentityOf(heap, shared) != identity || !V8Owns(heap, shared, body)) return {};
    return Describe(heap, shared, body, question, V8Evidence::kSeenBefore);
  }

  V8Body BodyOf(V8Heap& heap, const Question& question) {
    if (!question.Has(Question::kIsCompiled)) {
      // A frame's offset counts from the tagged pointer.
      return {.bytecode = heap.As(layout_.types.bytecode, question.place),
              .offset = int64_t{question.detail} + 1 - layout_.bytecode_data};
    }
    if (question.Has(Question::kHasCodeBytes) &&
        heap.memory().Load<uint32_t>(question.place & ~uint64_t{3}) != question.detail) {
      return {};
    }
    const std::optional<V8Code> code = finder_.Find(heap, question.place);
    if (!code) return {};
    return {.code = *code, .offset = static_cast<int64_t>(question.place - code->start)};
  }

  // A closure's type is not checked: the old copy of one that has moved has lost its map, but still
  // points to its function.
  std::optional<Function> FunctionOf(V8Heap& heap, const Question& question) const {
    const bool is_captured = question.Has(Question::kIsCaptured);
    const uint64_t shared =
        is_captured ? question.function
                    : heap.Field(question.function, layout_.facts.frames.closure_shared);
    const std::optional<uint64_t> identity = V8IdentityOf(heap, shared);
    if (!identity || (is_captured && identity != question.identity)) return std::nullopt;
    return Function{shared, *identity};
  }

  bool IsBuiltin(V8Heap& heap, const Function& function, const Question& question) const {
    if (!IsV8Builtin(heap, function.shared)) return false;
    const uint32_t type = heap.TypeOf(question.function).value_or(0);
    return question.Has(Question::kIsCaptured) ||
           (type >= layout_.types.first_closure && type <= layout_.types.last_closure);
  }

  RuntimeAnswer Describe(V8Heap& heap, uint64_t shared, const V8Body& body,
                         const Question& question, V8Evidence evidence) {
    std::vector<ManagedFrame> frames;
    for (const V8Place& place : V8PlacesIn(heap, shared, body)) {
      std::optional<ManagedFrame> frame = functions_.Describe(heap, place.shared, place.position);
      if (!frame) return {};
      // The builtins without a name only pass calls on, as when a promise resumes a function.
      if (!frame->function.empty()) frames.push_back(*std::move(frame));
    }
    const bool lasts = question.Has(Question::kIsCaptured) && evidence != V8Evidence::kSeenBefore &&
                       question.Has(Question::kIsCompiled) == question.Has(Question::kHasCodeBytes);
    return Answered(std::move(frames), evidence, lasts);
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
