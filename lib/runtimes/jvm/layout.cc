#include "lib/runtimes/jvm/layout.h"

#include <absl/functional/function_ref.h>
#include <fmt/format.h>

#include "lib/runtimes/jvm/reading.h"

namespace tracerd::inline runtimes::jvm {
namespace {

constexpr size_t kMaxEntries = 4096;

// One of the tables. Further symbols say how its entries are laid out.
class Table {
 public:
  Table(TargetMemory& memory, const Symbols& symbols, std::string_view name)
      : memory_(memory), symbols_(symbols), prefix_(fmt::format("gHotSpotVM{}", name)) {}

  uint64_t OffsetOf(std::string_view column) const {
    return ValueOf(fmt::format("{}Entry{}Offset", prefix_, column));
  }

  // Gives each entry's address, and the text in its column `key`.
  void ForEach(std::string_view key, absl::FunctionRef<void(uint64_t, std::string)> visit) const {
    const uint64_t stride = ValueOf(prefix_ + "EntryArrayStride");
    const uint64_t key_offset = OffsetOf(key);
    uint64_t entry = ValueOf(prefix_ + "s");
    for (size_t i = 0; i < kMaxEntries && stride != 0; ++i, entry += stride) {
      std::string text = CStringAt(memory_, ValueAt(memory_, entry + key_offset));
      if (text.empty()) return;
      visit(entry, std::move(text));
    }
  }

 private:
  uint64_t ValueOf(std::string_view symbol) const {
    const auto found = symbols_.find(symbol);
    return found != symbols_.end() ? ValueAt(memory_, found->second) : 0;
  }

  TargetMemory& memory_;
  const Symbols& symbols_;
  const std::string prefix_;
};

class Lookup {
 public:
  explicit Lookup(const Published& published) : published_(published) {}

  // Some fields have been renamed, or have moved to another class.
  uint64_t operator()(std::string_view name, std::string_view other_name = "") {
    auto found = published_.find(name);
    if (found == published_.end()) found = published_.find(other_name);
    found_all_ = found_all_ && found != published_.end();
    return found != published_.end() ? found->second : 0;
  }
  bool found_all() const { return found_all_; }

 private:
  const Published& published_;
  bool found_all_ = true;
};

void FindCodeCache(Lookup& at, Layout& layout) {
  layout.array = {at("GrowableArrayBase::_len", "GenericGrowableArray::_len"),
                  at("GrowableArray<int>::_data")};
  layout.heap = {.low = at("CodeHeap::_memory") + at("VirtualSpace::_low"),
                 .high = at("CodeHeap::_memory") + at("VirtualSpace::_high"),
                 .segment_map = at("CodeHeap::_segmap") + at("VirtualSpace::_low"),
                 .log2_segment_bytes = at("CodeHeap::_log2_segment_size"),
                 .block_is_used = at("HeapBlock::_header") + at("HeapBlock::Header::_used"),
                 .block_header_bytes = at("HeapBlock")};
  layout.blob = {.name = at("CodeBlob::_name"),
                 .size = at("CodeBlob::_size"),
                 .frame_words = at("CodeBlob::_frame_size"),
                 .frame_complete = at("CodeBlob::_frame_complete_offset"),
                 .code = at("CodeBlob::_code_begin", "CodeBlob::_code_offset")};
  layout.interpreter = {at("StubQueue::_stub_buffer"), at("StubQueue::_queue_end"),
                        at("InterpreterCodelet::_size"), at("InterpreterCodelet::_description")};
}

void FindCompiledMethods(Lookup& at, Layout& layout) {
  auto& nmethod = layout.nmethod;
  nmethod.method = at("nmethod::_method", "CompiledMethod::_method");
  nmethod.compile_id = at("nmethod::_compile_id");
  nmethod.state = at("nmethod::_state");
  nmethod.stubs = at("nmethod::_stub_offset");
  nmethod.original_pc = at("nmethod::_orig_pc_offset");
  nmethod.safepoints = at("nmethod::_scopes_pcs_offset");
  if (layout.version < 23) {
    nmethod.deopt_handler = at("CompiledMethod::_deopt_handler_begin");
    nmethod.handle_deopt_handler = at("CompiledMethod::_deopt_mh_handler_begin");
    nmethod.safepoints_end = at("nmethod::_dependencies_offset");
    nmethod.scopes = at("CompiledMethod::_scopes_data_begin");
  } else {
    nmethod.deopt_handler = at("nmethod::_deopt_handler_offset");
    nmethod.handle_deopt_handler = at("nmethod::_deopt_mh_handler_offset");
    nmethod.safepoints_end = nmethod.scopes = at("nmethod::_scopes_data_offset");
    nmethod.immutable_data = at("nmethod::_immutable_data");
  }
  const bool has_mutable_data = layout.version >= 25;
  nmethod.metadata =
      at(has_mutable_data ? "CodeBlob::_relocation_size" : "nmethod::_metadata_offset");
  nmethod.metadata_base =
      at(has_mutable_data ? "CodeBlob::_mutable_data" : "CodeBlob::_data_offset");
  layout.safepoint = {at("PcDesc::_pc_offset"), at("PcDesc::_scope_decode_offset"), at("PcDesc")};
}

void FindMethods(Lookup& at, Layout& layout) {
  layout.method = {.constant_part = at("Method::_constMethod"),
                   .pool = at("ConstMethod::_constants"),
                   .flags = at("ConstMethod::_flags._flags", "ConstMethod::_flags"),
                   .has_lines_flag = at("ConstMethodFlags::_misc_has_linenumber_table",
                                        "ConstMethod::_has_linenumber_table"),
                   .code_size = at("ConstMethod::_code_size"),
                   .name_index = at("ConstMethod::_name_index"),
                   .header_bytes = at("ConstMethod")};
  layout.pool = {at("ConstantPool::_pool_holder"), at("ConstantPool::_length"), at("ConstantPool")};
  layout.klass = {.name = at("Klass::_name"),
                  .pool = at("InstanceKlass::_constants"),
                  .source_index = at("ConstantPool::_source_file_name_index",
                                     "InstanceKlass::_source_file_name_index")};
  layout.symbol = {at("Symbol::_length"), at("Symbol::_body")};
}

}  // namespace

Published ReadPublished(TargetMemory& memory, const Symbols& symbols) {
  Published published;
  const Table fields(memory, symbols, "Struct");
  const uint64_t name = fields.OffsetOf("FieldName");
  const uint64_t is_static = fields.OffsetOf("IsStatic");
  const uint64_t address = fields.OffsetOf("Address");
  const uint64_t offset = fields.OffsetOf("Offset");
  fields.ForEach("TypeName", [&](uint64_t entry, const std::string& type) {
    const uint64_t column = ValueAt<int32_t>(memory, entry + is_static) != 0 ? address : offset;
    published[type + "::" + CStringAt(memory, ValueAt(memory, entry + name))] =
        ValueAt(memory, entry + column);
  });
  const Table types(memory, symbols, "Type");
  const uint64_t size = types.OffsetOf("Size");
  types.ForEach("TypeName", [&](uint64_t entry, std::string type) {
    published[std::move(type)] = ValueAt(memory, entry + size);
  });
  const Table constants(memory, symbols, "IntConstant");
  const uint64_t value = constants.OffsetOf("Value");
  constants.ForEach("Name", [&](uint64_t entry, std::string constant) {
    published[std::move(constant)] = ValueAt<uint32_t>(memory, entry + value);
  });
  return published;
}

std::optional<Layout> Layout::From(const Published& published, int version) {
  Lookup at(published);
  Layout layout{.version = version};
  layout.statics = {.heaps = at("CodeCache::_heaps"),
                    .low_bound = at("CodeCache::_low_bound"),
                    .high_bound = at("CodeCache::_high_bound"),
                    .interpreter = at("AbstractInterpreter::_code"),
                    .call_stub_return = at("StubRoutines::_call_stub_return_address"),
                    .perf_data = at("PerfMemory::_prologue")};
  layout.counter = {at("PerfDataPrologue::entry_offset"), at("PerfDataPrologue::num_entries"),
                    at("PerfDataEntry::entry_length"), at("PerfDataEntry::name_offset"),
                    at("PerfDataEntry::data_offset")};
  FindCodeCache(at, layout);
  FindCompiledMethods(at, layout);
  FindMethods(at, layout);
  layout.klass.source_index_is_in_pool =
      published.contains("ConstantPool::_source_file_name_index");
  return at.found_all() && layout.safepoint.bytes != 0 ? std::optional(layout) : std::nullopt;
}

}  // namespace tracerd::inline runtimes::jvm
