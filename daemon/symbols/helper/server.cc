#include "daemon/symbols/helper/server.h"

#include <sys/stat.h>
#include <unistd.h>

#include "daemon/symbols/channel.h"
#include "daemon/symbols/helper/handler.h"
#include "daemon/symbols/messages.h"
#include "lib/base/units.h"

namespace tracerd {
namespace {

constexpr uint64_t kLargestJitMap = 1 * kGiB;

void WriteFacts(const Binary& binary, WireWriter& reply) {
  Write(reply, FileFacts{.machine = binary.elf().machine(),
                         .is_go = binary.is_go(),
                         .build_id = std::string(binary.elf().build_id()),
                         .layout = binary.elf().layout(),
                         .wanted = binary.WantedDebugFile()});
}

// `describe(offset, with_lines)` gives a rule and a name.
template <typename Describe>
Status AnswerSites(WireReader& request, WireWriter& reply, Describe describe) {
  const bool with_lines = request.Number(1) != 0;
  WireWriter part;
  for (size_t left = request.Count(); left > 0; --left) {
    const std::pair<UnwindRule, AddressName> site = describe(request.Number(), with_lines);
    Write(part.Clear(), site.first);
    reply.Text(part.bytes());
    Write(part.Clear(), site.second);
    reply.Text(part.bytes());
  }
  return request.Finish();
}

Status DescribeSites(Binary& binary, WireReader& request, WireWriter& reply) {
  return AnswerSites(request, reply, [&binary](uint64_t offset, bool with_lines) {
    const std::optional<uint64_t> address = binary.elf().layout().AddressOf(offset);
    if (!address) return std::pair<UnwindRule, AddressName>();
    return std::pair(binary.RuleAt(*address), binary.Name(*address, with_lines));
  });
}

const Registered<HelperHandler> kSites({.name = kSitesRequest, .handle = DescribeSites});

Status ReadJitMap(int fd, OpenFile& file) {
  struct stat facts;
  if (fstat(fd, &facts) != 0) return ErrnoError(errno, "cannot read the map");
  const auto size = static_cast<uint64_t>(facts.st_size);
  if (size > kLargestJitMap) return Exhausted("it is larger than {}", FormatSize(kLargestJitMap));
  if (size < file.jit_bytes_read) {
    file.jit_map = JitMap();
    file.jit_bytes_read = 0;
  }
  char buffer[64 * kKiB];
  while (file.jit_bytes_read < size) {
    const ssize_t got = pread(fd, buffer, sizeof(buffer), static_cast<off_t>(file.jit_bytes_read));
    if (got <= 0) break;
    file.jit_map.Append({buffer, static_cast<size_t>(got)});
    file.jit_bytes_read += got;
  }
  return OkStatus();
}

Status DescribeJitSites(OpenFile& file, int fd, WireReader& request, WireWriter& reply) {
  RETURN_IF_ERROR(ReadJitMap(fd, file));
  return AnswerSites(request, reply, [&file](uint64_t address, bool /*with_lines*/) {
    return std::pair(UnwindRule(), file.jit_map.Name(address));
  });
}

}  // namespace

std::string EncodeReply(const Status& status, std::string_view body) {
  WireWriter out;
  out.Number(static_cast<uint64_t>(status.code()));
  return status.ok() ? out.Text(body).bytes() : out.Text(MessageOf(status)).bytes();
}

std::string HelperServer::Answer(std::string_view request, int fd) {
  WireWriter reply;
  Status status = Dispatch(request, fd, reply);
  if (reply.bytes().size() > kLongestHelperMessage - kKiB) {
    status = Exhausted("the answer is over {}; ask for less", FormatSize(kLongestHelperMessage));
  }
  files_.Trim();
  return EncodeReply(status, reply.bytes());
}

Status HelperServer::Dispatch(std::string_view request, int fd, WireWriter& reply) {
  WireReader envelope(request);
  const std::string_view name = envelope.Text();
  const uint64_t key = envelope.Number();
  for (size_t left = envelope.Count(); left > 0; --left) files_.Close(envelope.Number());
  WireReader body(envelope.Text());
  RETURN_IF_ERROR(envelope.Finish());

  OpenFile& file = files_.Use(key);
  if (name == kJitSitesRequest) return DescribeJitSites(file, fd, body, reply);
  if (name == kOpenRequest) {
    ASSIGN_OR_RETURN(auto elf, ElfFile::Open(fd));
    file.binary = std::make_unique<Binary>(std::move(elf));
    WriteFacts(*file.binary, reply);
    return OkStatus();
  }
  if (!file.binary) return Status(kFileNotOpen, "the file is not open");
  if (name == kAttachDebugRequest) {
    ASSIGN_OR_RETURN(auto elf, ElfFile::Open(fd));
    RETURN_IF_ERROR(file.binary->AttachDebugFile(std::move(elf)));
    WriteFacts(*file.binary, reply);
    return OkStatus();
  }
  for (const HelperHandler& handler : Registered<HelperHandler>::All()) {
    if (handler.name == name) return handler.handle(*file.binary, body, reply);
  }
  return Unsupported("tracerd-symbols has no request \"{}\": it is from another build", name);
}

}  // namespace tracerd
