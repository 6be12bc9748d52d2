// Where HotSpot keeps things. It publishes that for debuggers, in gHotSpotVMStructs and two more
// tables, which are filled in while libjvm.so is loaded.
#pragma once

#include <optional>

#include "lib/base/text.h"
#include "lib/runtimes/target_memory.h"

namespace tracerd::inline runtimes::jvm {

// The addresses in the process of libjvm.so's symbols, by name.
using Symbols = StringMap<uint64_t>;

// What the tables say, under names such as "Method::_constMethod" (an offset, or the address of a
// static field), "Method" (a size) and "InvocationEntryBci" (a constant).
using Published = StringMap<uint64_t>;

Published ReadPublished(TargetMemory& memory, const Symbols& symbols);

// Offsets of fields, unless the name or a comment says otherwise.
struct Layout {
  // Such as 17.
  int version = 0;

  // Addresses of static fields.
  struct {
    uint64_t heaps, low_bound, high_bound, interpreter, call_stub_return, perf_data;
  } statics{};
  struct {
    uint64_t length, data;
  } array{};
  struct {
    uint64_t low, high, segment_map, log2_segment_bytes, block_is_used, block_header_bytes;
  } heap{};
  struct {
    uint64_t name, size, frame_words, frame_complete, code;
  } blob{};
  struct {
    uint64_t method, compile_id, state, stubs, original_pc, deopt_handler, handle_deopt_handler;
    uint64_t safepoints, safepoints_end, scopes, metadata, metadata_base, immutable_data;
  } nmethod{};
  struct {
    uint64_t pc, scope, bytes;
  } safepoint{};
  struct {
    uint64_t buffer, end, codelet_size, codelet_description;
  } interpreter{};
  struct {
    uint64_t constant_part, pool, flags, has_lines_flag, code_size, name_index, header_bytes;
  } method{};
  struct {
    uint64_t holder, length, header_bytes;
  } pool{};
  struct {
    // The index of the source file's name is in the class up to JDK 14, and then in its pool.
    uint64_t name, pool, source_index;
    bool source_index_is_in_pool;
  } klass{};
  struct {
    uint64_t length, body;
  } symbol{};
  struct {
    uint64_t first, count, length, name, data;
  } counter{};

  // Nothing if a field is missing.
  static std::optional<Layout> From(const Published& published, int version);
};

}  // namespace tracerd::inline runtimes::jvm
