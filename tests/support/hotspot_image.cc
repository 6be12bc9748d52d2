#include "tests/support/hotspot_image.h"

#include <fmt/format.h>

#include <cstring>

namespace tracerd::rig {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t kSegmentBytes = 64;
constexpr uint64_t kCodeBytes = 64;
constexpr uint64_t kBytecodeBytes = 16;

// Each of these fields takes a word, in this order.
constexpr std::pair<std::string_view, std::string_view> kFields[] = {
    {"GrowableArrayBase", "_len"},
    {"GrowableArray<int>", "_unused _data"},
    {"VirtualSpace", "_low _high"},
    {"CodeHeap", "_memory _unused _segmap _log2_segment_size"},
    {"HeapBlock", "_header"},
    {"HeapBlock::Header", "_used"},
    {"CodeBlob",
     "_name _size _frame_size _frame_complete_offset _code_begin _data_offset "
     "_relocation_size _mutable_data"},
    {"nmethod",
     "_a _b _c _d _e _method _compile_id _state _stub_offset _orig_pc_offset "
     "_scopes_pcs_offset _dependencies_offset _metadata_offset _scopes_data_offset "
     "_immutable_data _deopt_handler_offset _deopt_mh_handler_offset"},
    {"CompiledMethod",
     "_a _b _c _d _e _f _g _h _i _j _k _l _m _scopes_data_begin "
     "_deopt_handler_begin _deopt_mh_handler_begin"},
    {"PcDesc", "_pc_offset _scope_decode_offset"},
    {"Method", "_constMethod"},
    {"ConstMethod", "_constants _flags _code_size _name_index"},
    {"ConstantPool", "_pool_holder _length _source_file_name_index"},
    {"Klass", "_name"},
    {"InstanceKlass", "_unused _constants"},
    {"Symbol", "_length _body"},
    {"StubQueue", "_stub_buffer _queue_end"},
    {"InterpreterCodelet", "_size _description"},
    {"PerfDataPrologue", "entry_offset num_entries"},
    {"PerfDataEntry", "entry_length name_offset data_offset"}};

std::string Text(std::string_view text) { return std::string(text) + '\0'; }

}  // namespace

HotSpotImage::HotSpotImage(std::string_view machine_code) {
  // Line 10 from the start, and 12 from index 3.
  const uint64_t outer = AddMethod("a/Outer", "run", "Outer.java", "\xff\x00\x14\x1a\x00"sv);
  // Line 500 from the start, and 499 from index 8, each in the long form.
  inner_method = AddMethod("b/Inner", "step", "Inner.java", "\xff\x00\xe8\x0c\xff\x10\x01\x00"sv);
  inner_bytecode = Word(inner_method).value_or(0) + 32;
  Publish(AddHeap(machine_code, outer));
}

bool HotSpotImage::Read(uint64_t address, std::span<char> into) {
  const uint64_t offset = address - kStart;
  if (offset > bytes.size() || into.size() > bytes.size() - offset) return false;
  bytes.copy(into.data(), into.size(), offset);
  return true;
}

uint64_t HotSpotImage::Add(std::string_view content) {
  const uint64_t address = kStart + bytes.size();
  bytes += content;
  bytes.resize((bytes.size() + 7) / 8 * 8);
  return address;
}

uint64_t HotSpotImage::AddWords(std::initializer_list<uint64_t> words) {
  return Add({reinterpret_cast<const char*>(words.begin()), 8 * words.size()});
}

void HotSpotImage::Set(uint64_t address, uint64_t word) {
  std::memcpy(&bytes[address - kStart], &word, sizeof word);
}

uint64_t HotSpotImage::AddSymbol(std::string_view text) {
  const uint64_t symbol = AddWords({text.size()});
  Add(text);
  return symbol;
}

uint64_t HotSpotImage::AddMethod(std::string_view klass, std::string_view name,
                                 std::string_view file, std::string_view lines) {
  const uint64_t holder = AddWords({AddSymbol(klass), 0});
  const uint64_t pool = AddWords({holder, 3, 2, 0, AddSymbol(name), AddSymbol(file)});
  Set(holder + 8, pool);
  const uint64_t constant_part = AddWords({pool, 1, kBytecodeBytes, 1});
  Add(std::string(kBytecodeBytes, '\0').append(lines));
  return AddWords({constant_part});
}

uint64_t HotSpotImage::AddHeap(std::string_view machine_code, uint64_t outer_method) {
  const uint64_t name = Add(Text("nmethod"));
  const uint64_t low = AddWords({1});
  in_use_index = low - kStart;
  blob = Add(std::string(17 * 8, '\0'));
  code = Add(std::string(machine_code).append(kCodeBytes - machine_code.size(), '\0'));
  const uint64_t metadata = AddWords({outer_method, inner_method});
  // Each scope is its caller's place, an index into the metadata, and a bytecode index plus 1.
  const uint64_t scopes = Add("\x00\x00\x01\x05\x01\x02\x03"sv);
  const uint64_t safepoints = AddWords({UINT32_MAX, 0, kSafepointOffset, 4, kCodeBytes + 1, 0});
  const uint64_t high = kStart + bytes.size();
  uint64_t field = blob;
  for (const uint64_t value : std::initializer_list<uint64_t>{
           name, high - blob, kFrameBytes / 8, 8, code, outer_method, kCompileId, 0,
           metadata - blob, 0, safepoints - blob, high - blob, metadata - blob, scopes}) {
    Set(std::exchange(field, field + 8), value);
  }
  std::string map;
  while (map.size() * kSegmentBytes < high - low) map += static_cast<char>(map.size());
  return AddWords({low, high, Add(map), 6});
}

void HotSpotImage::Publish(uint64_t heap) {
  const std::pair<std::string_view, uint64_t> statics[] = {
      {"CodeCache::_heaps", AddWords({AddWords({1, AddWords({heap})})})},
      {"CodeCache::_low_bound", heap},
      {"CodeCache::_high_bound", heap + 8},
      {"AbstractInterpreter::_code", AddWords({0})},
      {"StubRoutines::_call_stub_return_address", AddWords({1})},
      {"PerfMemory::_prologue", AddWords({0})}};
  const uint64_t counters = AddWords({16, 1, 64, 32, 24, 3});
  Add(Text("java.cls.unloadedClasses"));
  Set(statics[5].second, counters);
  data_size = bytes.size();

  using Rows = std::vector<std::array<uint64_t, 4>>;
  Rows fields;
  for (const auto& [type, names] : kFields) {
    const uint64_t type_name = Add(Text(type));
    for (uint64_t offset = 0; const std::string_view name : Words(names)) {
      fields.push_back({type_name, Add(Text(name)), std::exchange(offset, offset + 8), 0});
    }
  }
  for (const auto& [name, address] : statics) {
    const size_t colons = name.find("::");
    fields.push_back(
        {Add(Text(name.substr(0, colons))), Add(Text(name.substr(colons + 2))), address, 1});
  }
  const auto add_table = [this](std::string_view table, const Rows& rows) {
    const uint64_t start = Add({reinterpret_cast<const char*>(rows.data()), 32 * rows.size()});
    AddWords({0});
    const std::string prefix = fmt::format("gHotSpotVM{}", table);
    symbols[prefix + "s"] = AddWords({start});
    symbols[prefix + "EntryArrayStride"] = AddWords({32});
    for (const auto& [columns, offset] : {std::pair("TypeName Name", 0),
                                          {"FieldName Size Value", 8},
                                          {"Offset Address", 16},
                                          {"IsStatic", 24}}) {
      const uint64_t address = AddWords({static_cast<uint64_t>(offset)});
      for (const std::string_view column : Words(columns)) {
        symbols[fmt::format("{}Entry{}Offset", prefix, column)] = address;
      }
    }
  };
  add_table("Struct", fields);
  add_table("Type", {{Add(Text("HeapBlock")), 8},
                     {Add(Text("PcDesc")), 16},
                     {Add(Text("ConstMethod")), 32},
                     {Add(Text("ConstantPool")), 24}});
  add_table("IntConstant", {{Add(Text("ConstMethod::_has_linenumber_table")), 1}});
}

}  // namespace tracerd::rig
