// Follows the current thread's chain of CPython frames. lib/runtimes/python/capture_format.h
// explains the layout and the record.
#pragma once

#include "bpf/capture/python_threads.h"

#define MAX_PYTHON_STEPS 512
#define MAX_NAME_BYTES 127
#define MAX_FILE_BYTES 255

static __always_inline __u64 word_in(const __u8* object, __u8 offset) {
  return *(const __u64*)(object + offset);
}

// Adds one of the code object's texts to the fingerprint.
__noinline int python_add_text(__u32 which) {
  struct capture* capture = this_capture();
  if (!capture) return 0;
  const struct python_layout* layout = python_layout_of(capture);
  struct python_walk* walk = python_walk_of(capture);

  const __u8 field = which == PYTHON_NAME   ? layout->code_name
                     : which == PYTHON_FILE ? layout->code_file
                                            : layout->code_lines;
  const __u64 object = word_in(walk->object, field);
  __u64 header[3];
  const int has_header = read_user(header, sizeof(header), object + layout->object_size,
                                   which == PYTHON_LINES ? 8 : sizeof(header));
  struct python_characters text = {object + layout->bytes_data, header[0]};
  if (which != PYTHON_LINES) python_find_characters(layout, object, header, &text);

  __u64 tail[PYTHON_TAIL_WORDS] = {};
  const __u64 skipped = text.bytes > sizeof(tail) ? text.bytes - sizeof(tail) : 0;
  if (has_header && read_user(tail, sizeof(tail), text.address + skipped, text.bytes)) {
    walk->hash = python_mix_text(walk->hash, text.bytes, tail);
  } else {
    walk->hash = python_mix(walk->hash, object);
    walk->unread_texts |= 1 << which;
    text.is_ascii = 0;
  }
  if (which == PYTHON_NAME) walk->name = text;
  if (which == PYTHON_FILE) walk->file = text;
  return 0;
}

// Puts the names after the entry at the record's end. Returns their size.
__noinline int python_add_names(void) {
  struct capture* capture = this_capture();
  if (!capture) return 0;
  const struct python_walk* walk = python_walk_of(capture);
  struct python_entry* entry = record_end(capture);
  if (!entry || !walk->name.is_ascii || !walk->file.is_ascii) return 0;
  if (walk->name.bytes > MAX_NAME_BYTES || walk->file.bytes > MAX_FILE_BYTES) return 0;
  // Frames come first: names leave half of the record to them.
  if (capture->used_bytes > MAX_RECORD_BYTES / 2) return 0;

  __u8* name = (__u8*)(entry + 1);
  __u64 name_bytes = walk->name.bytes;
  barrier_var(name_bytes);
  name_bytes &= MAX_NAME_BYTES;
  if (!read_user(name, MAX_NAME_BYTES, walk->name.address, name_bytes) ||
      !read_user(name + name_bytes, MAX_FILE_BYTES, walk->file.address, walk->file.bytes)) {
    return 0;
  }
  entry->name_bytes = name_bytes;
  entry->file_bytes = walk->file.bytes;
  return (name_bytes + walk->file.bytes + 7) & ~7;
}

// Returns whether there was room.
__noinline int python_add_mark(__u32 kind, __u64 address) {
  struct capture* capture = this_capture();
  struct python_entry* entry = capture ? record_end(capture) : 0;
  if (!entry) return 0;
  *entry = (struct python_entry){.address = address, .kind = kind};
  capture->used_bytes += sizeof(*entry);
  return 1;
}

// Returns whether the walk can go on.
__noinline int python_add_frame(__u64 code, __u64 instruction, __u32 copy_index) {
  struct capture* capture = this_capture();
  if (!capture) return 0;
  const struct python_layout* layout = python_layout_of(capture);
  struct python_walk* walk = python_walk_of(capture);
  struct python_entry* entry = record_end(capture);
  if (!entry) return 0;
  if (!read_user(walk->object, PYTHON_OBJECT_BYTES, code, layout->code_bytes)) {
    python_add_mark(PYTHON_BROKEN, 0);
    return 0;
  }
  // A recursion's later frames need neither a new fingerprint nor names.
  const int repeats = code == walk->code;
  if (!repeats) {
    walk->code = code;
    walk->hash = (__u32)word_in(walk->object, layout->code_first_line);
    walk->unread_texts = 0;
    python_add_text(PYTHON_NAME);
    python_add_text(PYTHON_FILE);
    python_add_text(PYTHON_LINES);
  }

  if (layout->code_copies && copy_index != 0) {
    // The list of copies starts with its length.
    instruction -= user_word(word_in(walk->object, layout->code_copies) + 8 + 8ULL * copy_index);
  } else if (layout->code_bytecode) {
    instruction -= code + layout->code_bytecode;
  }
  *entry =
      (struct python_entry){.address = code,
                            .fingerprint = (walk->hash & ~PYTHON_UNREAD_TEXTS) | walk->unread_texts,
                            .instruction = instruction,
                            .kind = PYTHON_FRAME};
  const __u32 name_bytes = repeats ? 0 : python_add_names();
  capture->used_bytes += sizeof(*entry) + name_bytes;
  return 1;
}

// Records one frame, and moves to its caller. Returns whether the walk can go on.
__noinline int python_step(void) {
  struct capture* capture = this_capture();
  if (!capture) return 0;
  const struct python_layout* layout = python_layout_of(capture);
  struct python_walk* walk = python_walk_of(capture);
  const __u64 frame = walk->frame;
  if (frame == 0 || !read_user(walk->object, PYTHON_OBJECT_BYTES, frame, layout->frame_bytes)) {
    python_add_mark(frame == 0 ? PYTHON_WHOLE : PYTHON_BROKEN, 0);
    return 0;
  }
  walk->frame = word_in(walk->object, layout->frame_previous);
  const __u8 mark = walk->object[layout->frame_mark];
  if (layout->run_end == PYTHON_SHIM_FRAME && mark >= PYTHON_FIRST_SHIM_OWNER) {
    return python_add_mark(PYTHON_END_OF_RUN, frame);
  }
  if (!python_add_frame(word_in(walk->object, layout->frame_code) & ~PYTHON_POINTER_TAG,
                        word_in(walk->object, layout->frame_instruction),
                        word_in(walk->object, layout->frame_copy_index))) {
    return 0;
  }
  if (layout->run_end == PYTHON_SHIM_FRAME || (layout->run_end == PYTHON_ENTRY_FLAG && !mark)) {
    return 1;
  }
  const __u64 cframe = walk->cframe;
  if (cframe != 0) walk->cframe = user_word(cframe + layout->cframe_previous);
  return python_add_mark(PYTHON_END_OF_RUN, cframe);
}

static __always_inline void capture_python(void) {
  if (!python_find_thread()) return;
  for (int i = 0; i < MAX_PYTHON_STEPS && python_step(); ++i) {
  }
}
