// The memory of a tiny, made-up CPython from 3.9 to 3.12, with one thread.
#pragma once

#include <cstring>
#include <string>

#include "lib/runtimes/python/code_object.h"
#include "lib/runtimes/python/layout.h"

namespace tracerd::rig {

class PythonImage : public TargetMemory {
 public:
  static constexpr uint64_t kStart = 0x10000;

  explicit PythonImage(int minor)
      : build(runtimes::python::DescribeBuild(0x03000000 | minor << 16, kStart, "").value()) {
    Allocate(64);
    const uint64_t interpreter = Allocate(96);
    thread_ = Allocate(192);
    Set(layout().interpreters, interpreter);
    Set(interpreter + layout().interpreter_threads, thread_);
    code_type_ = Allocate(32);
    Set(code_type_ + 24, AddText(0, std::string("code") + '\0'));
  }

  const python_layout& layout() const { return build.layout; }

  bool Read(uint64_t address, std::span<char> into) override {
    const uint64_t offset = address - kStart;
    if (offset > bytes.size() || bytes.size() - offset < into.size()) return false;
    bytes.copy(into.data(), into.size(), offset);
    return true;
  }

  uint64_t AddString(std::u32string_view text) {
    const char32_t most = text.empty() ? 0 : std::ranges::max(text);
    const uint64_t width = most < 0x100 ? 1 : most < 0x10000 ? 2 : 4;
    const uint64_t is_ascii = most < 0x80;
    std::string stored;
    for (const char32_t point : text) stored.append(reinterpret_cast<const char*>(&point), width);
    const uint64_t string = AddText(is_ascii ? layout().ascii_data : layout().unicode_data, stored);
    Set(string + 16, text.size());
    Set(string + 32, (width | 8 | is_ascii << 4) << 2);
    return string;
  }

  uint64_t AddCode(std::u32string_view name, std::u32string_view file, uint32_t first_line,
                   std::string_view line_table = "") {
    const uint64_t table = AddText(layout().bytes_data, line_table);
    Set(table + 16, line_table.size());
    const uint64_t code = Allocate(200);
    Set(code + 8, code_type_);
    Set(code + layout().code_first_line, first_line);
    Set(code + layout().code_name, AddString(name));
    Set(code + layout().code_file, AddString(file));
    Set(code + layout().code_lines, table);
    return code;
  }

  // Makes the thread wait in one frame of this code, and returns its stack pointer.
  uint64_t BlockIn(uint64_t code, uint64_t instruction) {
    const uint64_t frame = Allocate(112);
    Set(frame + layout().frame_code, code);
    const uint64_t bytecode = layout().code_bytecode != 0 ? code + layout().code_bytecode : 0;
    Set(frame + layout().frame_instruction, bytecode + instruction);
    const uint64_t stack = Allocate(16);
    Set(stack, thread_);
    Set(stack + 8, frame);
    const uint64_t cframe = Allocate(24);
    if (layout().thread_cframe != 0) Set(thread_ + layout().thread_cframe, cframe);
    Set(layout().thread_frame != 0 ? thread_ + layout().thread_frame
                                   : cframe + layout().cframe_frame,
        frame);
    return stack;
  }

  void Set(uint64_t address, uint64_t word) {
    std::memcpy(&bytes[address - kStart], &word, sizeof(word));
  }

  runtimes::python::Build build;
  std::string bytes;

 private:
  uint64_t Allocate(size_t size) {
    const uint64_t address = kStart + bytes.size();
    bytes.append((size + 7) / 8 * 8, '\0');
    return address;
  }

  uint64_t AddText(size_t header_size, std::string_view text) {
    const uint64_t object = Allocate(header_size + text.size());
    bytes.replace(object - kStart + header_size, text.size(), text);
    return object;
  }

  uint64_t thread_ = 0;
  uint64_t code_type_ = 0;
};

}  // namespace tracerd::rig
