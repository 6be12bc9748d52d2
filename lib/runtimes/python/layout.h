// Finds which CPython an ELF file holds, and where that version keeps the fields that are read.
#pragma once

#include <string>

#include "lib/base/status.h"
#include "lib/binary/elf_file.h"
#include "lib/runtimes/python/capture_format.h"

namespace tracerd::inline runtimes::python {

struct Build {
  // As in 3.11.
  int minor_version = 0;
  // Such as "CPython 3.11.2".
  std::string name;
  python_layout layout{};
};

// `runtime` is the start of _PyRuntime as the file has it, which from 3.13 lists the offsets.
// `version` is as in PY_VERSION_HEX; before 3.11 only its major and minor parts are known.
StatusOr<Build> DescribeBuild(uint32_t version, uint64_t runtime_address, std::string_view runtime);
StatusOr<Build> FindBuild(const ElfFile& elf, uint64_t load_bias);

}  // namespace tracerd::inline runtimes::python
