#include "daemon/stacks/helper/runtime_requests.h"

#include <elf.h>

#include "daemon/stacks/helper/handler.h"
#include "daemon/stacks/messages.h"
#include "lib/binary/elf_symbols.h"

namespace tracerd::inline stacks {
namespace {

constexpr uint64_t kMinPageBytes = 4096;

Status SayWhichAreDefined(Binary& binary, WireReader& request, WireWriter& reply) {
  std::vector<uint32_t> tables = {SHT_DYNSYM};
  if (request.Number(1) != 0) tables.push_back(SHT_SYMTAB);
  std::vector<std::string_view> names(request.Count());
  for (std::string_view& name : names) name = request.Text();
  std::vector<bool> defined(names.size());
  for (const uint32_t type : tables) {
    const ElfSymbols table(binary.elf(), type);
    for (size_t i = 1; i < table.size(); ++i) {
      const ElfSymbol symbol = table[i];
      const auto name = std::ranges::find(names, symbol.name);
      if (name != names.end() && symbol.section != nullptr) defined[name - names.begin()] = true;
    }
  }
  for (const bool is_defined : defined) reply.Number(is_defined);
  return request.Finish();
}

const Registered<HelperHandler> kDefines({.name = kDefinesRequest, .handle = SayWhichAreDefined});

// A mapping starts at a page boundary, which may lie before its segment does. So the daemon names a
// place in the mapping's middle.
StatusOr<uint64_t> LoadBias(const ElfFile& elf, uint64_t address, uint64_t file_offset) {
  // The middle of a mapping of one page may lie after its segment.
  for (const uint64_t back : {uint64_t{0}, file_offset % kMinPageBytes}) {
    const std::optional<uint64_t> elf_address = elf.layout().AddressOf(file_offset - back);
    if (elf_address) return address - back - *elf_address;
  }
  return Corrupt("its code is mapped from outside the file's segments");
}

}  // namespace

Status OpenRuntime(OpenFile& file, int elf_fd, WireReader& request) {
  const std::string_view runtime = request.Text();
  const uint64_t address = request.Number();
  const uint64_t file_offset = request.Number();
  RETURN_IF_ERROR(request.Finish());
  ASSIGN_OR_RETURN(const auto elf, ElfFile::Open(elf_fd));
  ASSIGN_OR_RETURN(const uint64_t load_bias, LoadBias(*elf, address, file_offset));
  ASSIGN_OR_RETURN(file.runtime, CreateDecoder(runtime, *elf, load_bias));
  return OkStatus();
}

Status AnswerRuntimeQuestions(OpenFile& file, int memory_fd, WireReader& request,
                              WireWriter& reply) {
  if (!file.runtime) return Status(kFileNotOpen, "the runtime is not open");
  ProcessMemory memory(memory_fd);
  for (size_t left = request.Count(); left > 0; --left) {
    RuntimeQuestion question;
    for (uint64_t& word : question) word = request.Number();
    Write(reply, file.runtime->Answer(memory, question));
  }
  reply.Text(file.runtime->Version());
  return request.Finish();
}

}  // namespace tracerd::inline stacks
