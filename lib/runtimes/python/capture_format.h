// What bpf/capture/python.h shares with the decoder and the daemon. It is also compiled as C.
//
// CPython keeps a list of interpreters, each with a list of thread states. A thread state leads to
// the thread's innermost frame, and each frame to its caller, its code object and its instruction.
// The code object holds the names and a table of lines.
//
// One call of the C function that interprets bytecode runs one frame, or from 3.11 a run of frames.
// From 3.10 each such call leaves something on the C stack, whose address says between which native
// frames the run belongs: a "C frame" until 3.11, and from 3.12 a frame that has no code.
#pragma once

#include <linux/types.h>

// How the end of a run of frames is recognised.
enum python_run_end {
  PYTHON_EVERY_FRAME,
  // The frame's byte at frame_mark is not 0.
  PYTHON_ENTRY_FLAG,
  // The next frame's owner, at frame_mark, is PYTHON_FIRST_SHIM_OWNER or more.
  PYTHON_SHIM_FRAME,
};
#define PYTHON_FIRST_SHIM_OWNER 3
// From 3.14, the lowest bits of a frame's pointer to its code.
#define PYTHON_POINTER_TAG 7ULL

// The most of a frame or a code object that is read, and so a bound on the offsets in them.
#define PYTHON_OBJECT_BYTES 256

// The offsets of fields, named for their struct. Those that a version lacks are 0.
struct python_layout {
  // The address of the pointer to the first interpreter.
  __u64 interpreters;
  __u32 interpreter_next, interpreter_threads;
  __u16 thread_next, thread_id;
  // Without thread_frame, the innermost frame is in the innermost C frame.
  __u16 thread_frame, thread_cframe;
  __u8 cframe_frame, cframe_previous;
  __u8 run_end;
  __u8 frame_bytes, frame_previous, frame_code, frame_instruction, frame_mark;
  // In free-threaded builds, each thread may run a copy of the bytecode.
  __u8 frame_copy_index, code_copies;
  __u8 code_bytes, code_name, code_file, code_lines, code_first_line;
  // Without it, a frame holds its instruction's index, and not its address.
  __u8 code_bytecode;
  // The size of a str or a bytes object. A str's hash and its flags follow it.
  __u8 object_size;
  __u8 bytes_data, ascii_data, unicode_data;
  // The first of a str's bits for its kind, "compact" and "ASCII".
  __u8 string_kind_bit;
  __u8 padding[3];
};

enum python_entry_kind {
  PYTHON_FRAME,
  // The frames since the last such entry are a run. `address` is on the C stack, or 0 if unknown.
  PYTHON_END_OF_RUN,
  // The last entry of a chain that was followed to its end, and of one that could not be.
  PYTHON_WHOLE,
  PYTHON_BROKEN,
};

// A record is a list of these, innermost first. One that was too long has no last entry.
struct python_entry {
  // Of a frame's code object.
  __u64 address;
  __u64 fingerprint;
  // In the units of the version's table of lines. Negative before the first instruction.
  __s32 instruction;
  __u8 kind;
  // Unless these are 0, the name and the file follow the entry, padded together to whole words. The
  // code may be freed before the daemon can read it.
  __u8 name_bytes, file_bytes;
  __u8 padding;
};

// A code object's address is used again once it is freed, and so are those of its strings. So a
// fingerprint covers its first line, and the sizes and the ends of these texts.
enum python_text { PYTHON_NAME, PYTHON_FILE, PYTHON_LINES, PYTHON_TEXTS };
#define PYTHON_TAIL_WORDS 8
// A fingerprint's lowest bits say which texts were not in memory. Those have not changed lately,
// and their addresses stand in for them.
#define PYTHON_UNREAD_TEXTS ((1ULL << PYTHON_TEXTS) - 1)

static inline __u64 python_mix(__u64 hash, __u64 word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
  return hash ^ hash >> 29;
}

// `tail` holds the text's last bytes, and zeros after them.
static inline __u64 python_mix_text(__u64 hash, __u64 size, const __u64* tail) {
  hash = python_mix(hash, size);
  for (int i = 0; i < PYTHON_TAIL_WORDS; ++i) hash = python_mix(hash, tail[i]);
  return hash;
}

// Where the characters of a str are.
struct python_characters {
  __u64 address;
  __u64 bytes;
  // 1, 2 or 4 bytes for each.
  __u32 width;
  __u32 is_ascii;
};

// `header` is the three words at the str's object_size.
static inline void python_find_characters(const struct python_layout* layout, __u64 string,
                                          const __u64* header, struct python_characters* found) {
  const __u32 flags = header[2] >> (layout->string_kind_bit & 31);
  found->width = flags & 7;
  found->is_ascii = flags >> 4 & 1;
  found->address = string + (found->is_ascii ? layout->ascii_data : layout->unicode_data);
  found->bytes = header[0] * found->width;
}
