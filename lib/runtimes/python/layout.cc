#include "lib/runtimes/python/layout.h"

#include <absl/container/flat_hash_map.h>
#include <elf.h>

#include "lib/binary/bytes.h"
#include "lib/binary/elf_symbols.h"

namespace tracerd::inline runtimes::python {
namespace {

constexpr int kOldestMinor = 9;
constexpr int kFirstPublishingMinor = 13;
constexpr int kNewestMinor = 15;
constexpr size_t kPublishedBytes = 1024;

// From the headers of each version that publishes no offsets. `interpreters` is an offset here.
python_layout FixedLayout(int minor) {
  python_layout layout{.interpreter_next = 0,
                       .thread_next = 8,
                       .object_size = 16,
                       .bytes_data = 32,
                       .ascii_data = 48,
                       .unicode_data = 72,
                       .string_kind_bit = 2};
  if (minor <= 10) {
    layout.interpreters = 32;
    layout.interpreter_threads = 8;
    layout.thread_id = 176;
    layout.thread_frame = 24;
    layout.thread_cframe = minor == 10 ? 48 : 0;
    layout.cframe_previous = 8;
    layout.run_end = PYTHON_EVERY_FRAME;
    layout.frame_previous = 24;
    layout.frame_code = 32;
    layout.frame_instruction = minor == 10 ? 96 : 104;
    layout.code_first_line = 40;
    layout.code_file = 104;
    layout.code_name = 112;
    layout.code_lines = 120;
    return layout;
  }
  layout.interpreters = 40;
  layout.thread_cframe = 56;
  layout.frame_instruction = 56;
  layout.code_file = 112;
  layout.code_name = 128;
  layout.code_lines = 136;
  if (minor == 11) {
    layout.interpreter_threads = 16;
    layout.thread_id = 152;
    layout.cframe_frame = 8;
    layout.cframe_previous = 16;
    layout.run_end = PYTHON_ENTRY_FLAG;
    layout.frame_code = 32;
    layout.frame_previous = 48;
    layout.frame_mark = 68;
    layout.code_first_line = 72;
    layout.code_bytecode = 184;
    return layout;
  }
  layout.interpreter_threads = 72;
  layout.thread_id = 136;
  layout.run_end = PYTHON_SHIM_FRAME;
  layout.frame_previous = 8;
  layout.frame_mark = 70;
  layout.code_first_line = 68;
  layout.code_bytecode = 192;
  layout.ascii_data = 40;
  layout.unicode_data = 56;
  return layout;
}

// _Py_DebugOffsets is a list of words, in groups that each start with their struct's size. These
// are the indexes of the groups, and of the fields that have moved within theirs.
struct PublishedIndexes {
  size_t thread, thread_id, frame, code, bytes, string;
};
constexpr PublishedIndexes kPublishedIndexes[] = {
    {.thread = 19, .thread_id = 24, .frame = 28, .code = 34, .bytes = 64, .string = 67},
    {.thread = 22, .thread_id = 27, .frame = 31, .code = 39, .bytes = 74, .string = 77},
    {.thread = 22, .thread_id = 30, .frame = 39, .code = 47, .bytes = 86, .string = 89},
};

// Nothing if the list makes no sense, as when a preview release orders it differently.
std::optional<python_layout> PublishedLayout(int minor, std::string_view list) {
  if (list.size() < kPublishedBytes || !list.starts_with("xdebugpy")) return std::nullopt;
  const auto word = [list](size_t index) { return LoadAt<uint64_t>(list, 8 * index); };
  bool fits = true;
  const auto take = [&]<typename Field>(Field& field, uint64_t offset) {
    fits = fits && offset < std::numeric_limits<Field>::max() - 8U;
    field = static_cast<Field>(offset);
  };
  const PublishedIndexes& at = kPublishedIndexes[minor - kFirstPublishingMinor];
  const bool has_copies = word(2) != 0 && minor >= 14;
  python_layout layout{.interpreters = word(5), .run_end = PYTHON_SHIM_FRAME};
  take(layout.interpreter_next, word(8));
  take(layout.interpreter_threads, word(9));
  take(layout.thread_next, word(at.thread + 2));
  take(layout.thread_frame, word(at.thread + 4));
  take(layout.thread_id, word(at.thread_id));
  take(layout.frame_previous, word(at.frame + 1));
  take(layout.frame_code, word(at.frame + 2));
  take(layout.frame_instruction, word(at.frame + 3));
  take(layout.frame_mark, word(at.frame + 5));
  take(layout.code_file, word(at.code + 1));
  take(layout.code_name, word(at.code + 3));
  take(layout.code_lines, word(at.code + 4));
  take(layout.code_first_line, word(at.code + 5));
  take(layout.code_bytecode, word(at.code + 9));
  if (has_copies) {
    take(layout.frame_copy_index, word(at.frame + 7));
    take(layout.code_copies, word(at.code + 10));
  }
  take(layout.object_size, word(at.bytes + 1));
  take(layout.bytes_data, word(at.bytes + 2));
  take(layout.ascii_data, word(at.string + 3));
  take(layout.unicode_data, word(at.string + 3) + 16);
  layout.string_kind_bit = has_copies ? 8 : 2;
  const bool is_consistent = word(at.string + 2) == layout.object_size &&
                             word(at.string + 1) == layout.object_size + 16U &&
                             layout.thread_frame != 0 && layout.frame_mark < word(at.frame) &&
                             layout.code_bytecode < word(at.code);
  return fits && is_consistent ? std::optional(layout) : std::nullopt;
}

using Addresses = absl::flat_hash_map<std::string_view, uint64_t>;

Addresses FindSymbols(const ElfFile& elf) {
  Addresses addresses;
  for (const uint32_t type : {SHT_DYNSYM, SHT_SYMTAB}) {
    const ElfSymbols table(elf, type);
    for (size_t i = 1; i < table.size(); ++i) {
      const ElfSymbol symbol = table[i];
      const bool is_wanted = symbol.name == "_PyRuntime" || symbol.name == "Py_Version" ||
                             symbol.name == "Py_NewRef" || symbol.name == "PyCMethod_New" ||
                             symbol.name == "_Py_ForgetReference";
      if (is_wanted && symbol.section != nullptr) addresses[symbol.name] = symbol.address;
    }
    if (addresses.contains("_PyRuntime")) break;
  }
  return addresses;
}

// Before 3.11 a version is known by a function that it was the first to have.
uint32_t VersionOf(const ElfFile& elf, const Addresses& addresses) {
  if (const auto found = addresses.find("Py_Version"); found != addresses.end()) {
    const std::string_view bytes = elf.BytesAt(found->second, sizeof(uint32_t));
    return bytes.size() == sizeof(uint32_t) ? LoadAt<uint32_t>(bytes, 0) : 0;
  }
  if (addresses.contains("Py_NewRef")) return 0x030a0000;
  return addresses.contains("PyCMethod_New") ? 0x03090000 : 0;
}

}  // namespace

StatusOr<Build> DescribeBuild(uint32_t version, uint64_t runtime_address,
                              std::string_view runtime) {
  const int major = static_cast<int>(version >> 24);
  const int minor = static_cast<int>(version >> 16 & 0xff);
  Build build{minor, version == 0 ? fmt::format("a CPython before 3.{}", kOldestMinor)
                                  : fmt::format("CPython {}.{}", major, minor)};
  if (minor >= 11) build.name += fmt::format(".{}", version >> 8 & 0xff);
  if (major != 3 || minor < kOldestMinor || minor > kNewestMinor) {
    return Unsupported("it is {}; tracerd knows 3.{} to 3.{}", build.name, kOldestMinor,
                       kNewestMinor);
  }
  const std::optional<python_layout> found =
      minor < kFirstPublishingMinor ? FixedLayout(minor) : PublishedLayout(minor, runtime);
  if (!found) {
    return Unsupported("it is {}, but does not list its offsets as that version's releases do",
                       build.name);
  }
  python_layout& layout = build.layout = *found;
  layout.interpreters += runtime_address;
  layout.frame_bytes =
      std::max({layout.frame_previous + 8, layout.frame_code + 8, layout.frame_instruction + 8,
                layout.frame_copy_index + 4, layout.frame_mark + 1});
  layout.code_bytes = 8 + std::max({layout.code_name, layout.code_file, layout.code_lines,
                                    layout.code_first_line, layout.code_copies});
  return build;
}

StatusOr<Build> FindBuild(const ElfFile& elf, uint64_t load_bias) {
  if (!elf.is_64_bit()) return Unsupported("it is a 32-bit CPython; tracerd knows 64-bit builds");
  const Addresses addresses = FindSymbols(elf);
  const auto runtime = addresses.find("_PyRuntime");
  if (runtime == addresses.end()) return Unsupported("it does not define _PyRuntime");
  const uint32_t version = VersionOf(elf, addresses);
  // Until 3.13 this option put two more pointers at the start of every object.
  if (addresses.contains("_Py_ForgetReference") && version < 0x030d0000) {
    return Unsupported("it was built with --with-trace-refs, which tracerd knows only from 3.13");
  }
  return DescribeBuild(version, runtime->second + load_bias,
                       elf.BytesAt(runtime->second, kPublishedBytes));
}

}  // namespace tracerd::inline runtimes::python
