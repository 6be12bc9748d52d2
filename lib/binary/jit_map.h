// The names that a JIT compiler writes to /tmp/perf-PID.map, in lines of "START SIZE NAME".
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "lib/binary/names.h"

namespace tracerd::inline binary {

class JitMap {
 public:
  // Takes the file's next bytes, which may end inside a line. A line replaces all that it overlaps,
  // since runtimes reuse their code memory.
  void Append(std::string_view bytes);
  AddressName Name(uint64_t address) const;
  size_t memory_bytes() const { return memory_bytes_; }

 private:
  struct Function {
    uint64_t end;
    std::string name;
  };

  void AddLine(std::string_view line);

  std::map<uint64_t, Function> functions_;
  std::string unfinished_line_;
  size_t memory_bytes_ = 0;
};

}  // namespace tracerd::inline binary
