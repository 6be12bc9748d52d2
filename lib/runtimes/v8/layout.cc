#include "lib/runtimes/v8/layout.h"

#include <elf.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/binary/bytes.h"
#include "lib/binary/call_frame_info.h"
#include "lib/binary/elf_symbols.h"

namespace tracerd::inline runtimes {
namespace {

// What a release does not publish.
struct Release {
  std::string_view version;
  int node;
  uint32_t last_closure_type;
  uint32_t bytecode_positions;
  uint32_t code_data, code_positions, code_flags, code_size;
  uint32_t scope_flags, scope_start_position;
  // Only Node 24 uses Maglev.
  std::optional<uint32_t> maglev_kind;
};

constexpr Release kReleases[] = {
    {"10.2", 18, 2079, 32, 16, 24, 48, 40, 12, 0},
    {"11.3", 20, 2080, 32, 16, 24, 48, 56, 12, 0},
    {"12.4", 22, 2082, 24, 8, 16, 48, 52, 12, 0},
    {"13.6", 24, 2081, 24, 8, 16, 52, 56, 8, 32, 11},
};
constexpr uint32_t kScriptId = 64;

constexpr std::string_view kPublishedPrefix = "v8dbg_";
constexpr std::string_view kMajorVersion = "_ZN2v88internal7Version6major_E";
constexpr std::string_view kMinorVersion = "_ZN2v88internal7Version6minor_E";
constexpr std::string_view kBytecodeSizes =
    "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";
constexpr uint64_t kMaxConstantBytes = 1024;
constexpr uint64_t kMinBuiltinsBytes = 512 * kKiB;

class Constants {
 public:
  explicit Constants(const ElfFile& elf) {
    Add(elf, SHT_DYNSYM);
    // Node 24 exports less of V8.
    if (Bytes(kBytecodeSizes).empty()) Add(elf, SHT_SYMTAB);
  }

  std::string_view Bytes(std::string_view name) const {
    const auto found = bytes_.find(name);
    return found != bytes_.end() ? found->second : std::string_view();
  }
  // The first of these that is published. A 0 is in .bss, and so has no bytes in the file.
  std::optional<int32_t> Find(std::initializer_list<std::string_view> names) const {
    for (const std::string_view name : names) {
      if (bytes_.contains(name)) return LoadAt<int32_t>(Bytes(name), 0);
    }
    return std::nullopt;
  }
  int32_t Need(std::initializer_list<std::string_view> names) {
    const std::optional<int32_t> value = Find(names);
    if (!value) missing_ = *names.begin();
    return value.value_or(0);
  }
  // A frame's marker is twice its type.
  uint64_t Markers(std::initializer_list<std::string_view> names) const {
    uint64_t bits = 0;
    for (const std::string_view name : names) {
      const uint32_t type = Find({name}).value_or(-1);
      if (type < 32) bits |= uint64_t{1} << 2 * type;
    }
    return bits;
  }
  std::string_view missing() const { return missing_; }

 private:
  void Add(const ElfFile& elf, uint32_t table_type) {
    const ElfSymbols table(elf, table_type);
    for (size_t i = 1; i < table.size(); ++i) {
      const ElfSymbol symbol = table[i];
      std::string_view name = symbol.name;
      if (name.starts_with(kPublishedPrefix)) {
        name.remove_prefix(kPublishedPrefix.size());
      } else if (name != kMajorVersion && name != kMinorVersion && name != kBytecodeSizes) {
        continue;
      }
      if (symbol.section == nullptr) continue;
      bytes_[name] = elf.BytesAt(symbol.address, std::min(symbol.size, kMaxConstantBytes));
    }
  }

  absl::flat_hash_map<std::string_view, std::string_view, StringHash, std::equal_to<>> bytes_;
  std::string_view missing_;
};

// "13.6"; empty if it is not found.
std::string VersionOf(const ElfFile& elf, const Constants& constants) {
  if (const std::optional<int32_t> major = constants.Find({kMajorVersion})) {
    return fmt::format("{}.{}", *major, constants.Find({kMinorVersion}).value_or(0));
  }
  // A stripped file still has a text such as "13.6.233.17-node.49".
  const std::string_view data = elf.SectionBytes(".rodata");
  for (size_t end = 0; (end = data.find("-node.", end + 1)) != std::string_view::npos;) {
    const size_t start = data.find_last_not_of("0123456789.", end - 1) + 1;
    const std::vector<std::string_view> parts = Split(data.substr(start, end - start), '.');
    if (parts.size() >= 3) return fmt::format("{:.3}.{:.3}", parts[0], parts[1]);
  }
  return "";
}

// The first address in [low, high) at which `holds` is false.
uint64_t FirstWithout(uint64_t low, uint64_t high, absl::FunctionRef<bool(uint64_t)> holds) {
  while (low < high) {
    const uint64_t middle = low + (high - low) / 2;
    holds(middle) ? low = middle + 1 : high = middle;
  }
  return low;
}

// A stripped file has no symbol for the builtins, but they are by far the longest stretch of its
// code that has no call frame information.
Status FindBuiltins(const ElfFile& elf, V8Facts& facts) {
  const ElfSection* text = elf.FindSection(".text");
  const uint64_t text_start = text != nullptr ? text->address : 0;
  const uint64_t text_end = text_start + elf.SectionBytes(".text").size();
  CallFrameInfo frames(elf);
  uint64_t start = 0;
  uint64_t size = 0;
  for (uint64_t probe = text_start; probe < text_end; probe += kMinBuiltinsBytes) {
    const std::optional<uint64_t> before = IndexedFunctionBefore(elf, probe);
    if (!before || *before < text_start) continue;
    const uint64_t end = FirstWithout(
        probe, text_end, [&](uint64_t at) { return IndexedFunctionBefore(elf, at) == before; });
    if (end - *before < std::max(size, kMinBuiltinsBytes)) continue;
    start = FirstWithout(*before, end, [&frames](uint64_t at) { return frames.Covers(at); });
    size = end - start;
  }
  const std::optional<uint64_t> offset = elf.layout().OffsetOf(start);
  if (size < kMinBuiltinsBytes || !offset) return Unsupported("V8's builtins were not found");
  facts.builtins_start = *offset;
  facts.builtins_end = *offset + size;
  return OkStatus();
}

void ReadFrames(Constants& constants, V8Facts& facts) {
  facts.frames.marker_slot = constants.Need({"off_fp_context_or_frame_type"});
  facts.frames.closure_slot = constants.Need({"off_fp_function"});
  facts.frames.bytecode_slot = constants.Need({"off_fp_bytecode_array"});
  facts.frames.bytecode_offset_slot = constants.Need({"off_fp_bytecode_offset"});
  facts.entry_markers =
      constants.Markers({"frametype_EntryFrame", "frametype_ConstructEntryFrame"});
  facts.frames.exit_markers =
      constants.Markers({"frametype_ExitFrame", "frametype_BuiltinExitFrame",
                         "frametype_ApiCallbackExitFrame", "frametype_ApiAccessorExitFrame"});
  facts.regexp_markers = constants.Markers({"frametype_IrregexpFrame"});
}

void ReadTypes(Constants& constants, const Release& release, V8Layout::Types& types) {
  types.first_closure = constants.Need({"type_JSFunction__JS_FUNCTION_TYPE"});
  types.last_closure = constants.Find({"LastJSFunctionType"}).value_or(release.last_closure_type);
  types.shared = constants.Need({"type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"});
  types.scope_info = constants.Need({"type_ScopeInfo__SCOPE_INFO_TYPE"});
  types.script = constants.Need({"type_Script__SCRIPT_TYPE"});
  types.debug_info = constants.Need({"type_DebugInfo__DEBUG_INFO_TYPE"});
  types.bytecode = constants.Need({"type_BytecodeArray__BYTECODE_ARRAY_TYPE"});
  types.interpreter_data = constants.Need({"type_InterpreterData__INTERPRETER_DATA_TYPE"});
  types.code = constants.Need({"type_Code__CODE_TYPE"});
  types.instructions =
      constants.Find({"type_InstructionStream__INSTRUCTION_STREAM_TYPE"}).value_or(types.code);
  types.oddball = constants.Need({"type_Oddball__ODDBALL_TYPE"});
  types.byte_array = constants.Need({"type_ByteArray__BYTE_ARRAY_TYPE"});
  types.trusted_byte_array =
      constants.Find({"type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE"}).value_or(types.byte_array);
}

void ReadFunctions(Constants& constants, const Release& release, V8Layout& layout) {
  V8Facts& facts = layout.facts;
  facts.frames.closure_shared = constants.Need({"class_JSFunction__shared__SharedFunctionInfo"});
  facts.frames.shared_script =
      constants.Need({"class_SharedFunctionInfo__script__Tagged_HeapObject_",
                      "class_SharedFunctionInfo__script_or_debug_info__HeapObject"});
  facts.frames.shared_literal_id =
      constants.Need({"class_SharedFunctionInfo__flags__int"}) + uint64_t{4};
  facts.frames.script_id = kScriptId;
  layout.shared_name_or_scope =
      constants.Need({"class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_",
                      "class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_",
                      "class_SharedFunctionInfo__name_or_scope_info__Object"});
  layout.script_source = constants.Need({"class_Script__source__Object"});
  layout.script_name = constants.Need({"class_Script__name__Object"});
  layout.scope_local_count = 8 + 8U * constants.Need({"scopeinfo_idx_ncontextlocals"});
  layout.scope_locals = 8 + 8U * constants.Need({"scopeinfo_idx_first_vars"});
  layout.scope_flags = release.scope_flags;
  layout.scope_start_position = release.scope_start_position;
}

void ReadCode(Constants& constants, const Release& release, V8Layout& layout) {
  layout.bytecode_positions = release.bytecode_positions;
  layout.bytecode_data = constants.Need({"class_BytecodeArray__data__uintptr_t"});
  layout.bytecode_sizes = constants.Bytes(kBytecodeSizes);
  layout.instructions_start =
      constants.Need({"class_InstructionStream__instruction_start__uintptr_t",
                      "class_Code__instruction_start__uintptr_t"});
  layout.code_data = release.code_data;
  layout.code_positions = release.code_positions;
  layout.code_flags = constants.Find({"class_Code__flags__uint32_t"}).value_or(release.code_flags);
  layout.code_size =
      constants.Find({"class_Code__instruction_size__int"}).value_or(release.code_size);
  layout.baseline_kind = constants.Need({"CodeKindBaseline"});
  layout.maglev_kind = release.maglev_kind;
  const std::optional<int32_t> wrapped =
      constants.Find({"DeoptimizationDataWrappedSharedFunctionInfoIndex"});
  layout.shared_is_wrapped = wrapped.has_value();
  // Node 18 publishes no indexes, but has those of Node 20.
  layout.shared_index =
      wrapped.value_or(constants.Find({"DeoptimizationDataSharedFunctionInfoIndex"}).value_or(6));
  layout.literals_index = constants.Find({"DeoptimizationDataLiteralArrayIndex"}).value_or(2);
  layout.inlinings_index = constants.Find({"DeoptimizationDataInliningPositionsIndex"}).value_or(7);
}

}  // namespace

StatusOr<V8Layout> ReadV8Layout(const ElfFile& elf) {
  Constants constants(elf);
  const std::string version = VersionOf(elf, constants);
  const Release* release = std::ranges::find(kReleases, version, &Release::version);
  if (release == std::end(kReleases)) {
    return Unsupported("it has V8 {}, and only Node 18, 20, 22 and 24 are supported",
                       version.empty() ? "of an unknown version" : version);
  }
  if (constants.Find({"TaggedSize"}) != 8) {
    return Unsupported("its V8 has 32-bit or compressed pointers, which are not supported");
  }
  V8Layout layout{.version = fmt::format("Node {} (V8 {})", release->node, version),
                  .is_arm64 = elf.machine() == EM_AARCH64};
  ReadFrames(constants, layout.facts);
  ReadTypes(constants, *release, layout.types);
  ReadFunctions(constants, *release, layout);
  ReadCode(constants, *release, layout);
  if (!constants.missing().empty()) {
    return Unsupported("its V8 does not export {}{}", kPublishedPrefix, constants.missing());
  }
  RETURN_IF_ERROR(FindBuiltins(elf, layout.facts));
  return layout;
}

}  // namespace tracerd::inline runtimes
