#include "lib/runtimes/jvm/compiled_method.h"

#include "lib/runtimes/jvm/code_flow.h"
#include "lib/runtimes/jvm/methods.h"
#include "lib/runtimes/jvm/reading.h"

namespace tracerd::inline runtimes::jvm {
namespace {

constexpr size_t kMaxInlinedMethods = 64;
constexpr int8_t kNotInstalled = -1;

class Nmethod {
 public:
  Nmethod(TargetMemory& memory, const Layout& layout, const Blob& blob)
      : memory_(memory), layout_(layout), blob_(blob) {
    const auto& at = layout.nmethod;
    // JDK 23 moved the tables that never change out of the code cache, and 25 the others.
    const uint64_t tables = layout.version < 23 ? blob.address : Field<uint64_t>(at.immutable_data);
    safepoints_ = tables + Field(at.safepoints);
    safepoint_count_ = (Field(at.safepoints_end) - Field(at.safepoints)) / layout.safepoint.bytes;
    scopes_ = layout.version < 23 ? Field<uint64_t>(at.scopes) : tables + Field(at.scopes);
    if (layout.version < 23) {
      metadata_ = blob.address + Field(at.metadata);
    } else if (layout.version < 25) {
      metadata_ = blob.address + Field(at.metadata_base) + Field<uint16_t>(at.metadata);
    } else {
      metadata_ = Field<uint64_t>(at.metadata_base) + Field(at.metadata);
    }
  }

  template <typename Value = uint32_t>
  Value Field(uint64_t offset) const {
    return ValueAt<Value>(memory_, blob_.address + offset);
  }

  bool IsDeoptHandler(uint64_t pc) const {
    const auto handler = [this](uint64_t offset) {
      return layout_.version < 23 ? Field<uint64_t>(offset) : blob_.address + Field(offset);
    };
    return pc == handler(layout_.nmethod.deopt_handler) ||
           pc == handler(layout_.nmethod.handle_deopt_handler);
  }

  // Where the innermost scope of the safepoint at `pc` is described; 0 if there is none.
  uint32_t ScopeAt(uint64_t pc) {
    const auto offset = static_cast<int64_t>(pc - blob_.code);
    if (offset > gap_start_ && offset < gap_end_) return 0;
    uint64_t low = 0;
    for (uint64_t high = safepoint_count_; low < high;) {
      const uint64_t middle = (low + high) / 2;
      if (OffsetOfSafepoint(middle) < offset) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    gap_start_ = offset;
    gap_end_ = low < safepoint_count_ ? OffsetOfSafepoint(low) : INT64_MAX;
    if (gap_end_ != offset) return 0;
    return ValueAt<uint32_t>(memory_, Safepoint(low) + layout_.safepoint.scope);
  }

  // None unless the scopes lead to `outermost`, the Method* that was compiled.
  std::vector<ManagedFrame> FramesOf(uint32_t scope, uint64_t outermost) const {
    std::vector<ManagedFrame> frames;
    while (frames.size() < kMaxInlinedMethods) {
      PackedReader reader(memory_, scopes_ + scope, layout_.version);
      scope = reader.Unsigned();
      const uint64_t address = ValueAt(memory_, metadata_ + 8 * uint64_t{reader.Unsigned()} - 8);
      // The index is stored plus 1, since -1 stands for the method's entry.
      const uint32_t bytecode_index = std::max(reader.Unsigned(), 1u) - 1;
      const std::optional<Method> method = Method::At(memory_, layout_, address);
      if (!reader.ok() || !method || (scope == 0 && address != outermost)) break;
      frames.push_back(method->FrameAt(bytecode_index));
      if (scope == 0) return frames;
    }
    return {};
  }

 private:
  uint64_t Safepoint(uint64_t index) const { return safepoints_ + index * layout_.safepoint.bytes; }
  int64_t OffsetOfSafepoint(uint64_t index) const {
    return ValueAt<int32_t>(memory_, Safepoint(index) + layout_.safepoint.pc);
  }

  TargetMemory& memory_;
  const Layout& layout_;
  const Blob& blob_;
  uint64_t safepoints_ = 0;
  uint64_t safepoint_count_ = 0;
  uint64_t scopes_ = 0;
  uint64_t metadata_ = 0;
  // No safepoint lies between these offsets. It saves a search for each instruction in a row.
  int64_t gap_start_ = 0;
  int64_t gap_end_ = 0;
};

}  // namespace

std::vector<ManagedFrame> DescribeCompiledMethod(TargetMemory& memory, const Layout& layout,
                                                 const Architecture& cpu, const Blob& blob,
                                                 uint64_t pc, bool is_interrupted,
                                                 CodeFacts& facts) {
  Nmethod nmethod(memory, layout, blob);
  if (nmethod.Field<int8_t>(layout.nmethod.state) == kNotInstalled) return {};
  facts.kind = CodeFacts::kCompiled;
  facts.compile_id = nmethod.Field(layout.nmethod.compile_id);
  uint32_t scope = nmethod.ScopeAt(pc);
  facts.is_safepoint = scope != 0;
  if (!is_interrupted && nmethod.IsDeoptHandler(pc)) {
    facts.original_pc_offset = nmethod.Field(layout.nmethod.original_pc);
  } else if (is_interrupted || (scope == 0 && facts.follows_call)) {
    // A native method's wrapper has no stubs after its code.
    const uint64_t code_end =
        blob.name == "nmethod" ? blob.address + nmethod.Field(layout.nmethod.stubs) : blob.end;
    const MethodFlow flow = FollowMethod(memory, cpu, blob, code_end, pc,
                                         [&](uint64_t at) { return nmethod.ScopeAt(at) != 0; });
    facts.way_back = flow.way_back;
    if (flow.safepoint) scope = nmethod.ScopeAt(*flow.safepoint);
  }
  const auto outermost = nmethod.Field<uint64_t>(layout.nmethod.method);
  if (scope != 0) {
    if (auto frames = nmethod.FramesOf(scope, outermost); !frames.empty()) return frames;
  }
  const std::optional<Method> method = Method::At(memory, layout, outermost);
  if (!method) return {};
  return {method->FrameAt(0)};
}

}  // namespace tracerd::inline runtimes::jvm
