// What bpf/capture/v8.h records of a sample. questions.h describes the frames.
#pragma once

#include <linux/types.h>

#define V8_MAX_EXIT_FRAME_BYTES 1024

struct v8_settings {
  // From the frame pointer; all are negative.
  __u64 marker_slot, closure_slot, bytecode_slot, bytecode_offset_slot;
  // A bit for each marker of the frames by which JavaScript calls C++.
  __u64 exit_markers;
  // The way from a closure to its function's identity, as offsets in each object.
  __u64 closure_shared, shared_script, shared_literal_id, script_id;
};

// A record has one for each frame that looks like a function's, innermost first. Before those comes
// one with only `address` and `code_bytes`, for the place to which code without a frame returns.
struct v8_entry {
  __u64 frame_pointer;
  // The instruction pointer, or a return address less one.
  __u64 address;
  __u64 shared;
  // What these two slots hold, which means something only in the interpreter.
  __u64 bytecode, bytecode_offset;
  __u32 script_id, literal_id;
  // The four aligned bytes at `address`.
  __u32 code_bytes;
  __u32 padding;
};
