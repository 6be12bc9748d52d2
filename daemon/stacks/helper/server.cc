#include "daemon/stacks/helper/server.h"

#include "daemon/stacks/channel.h"
#include "daemon/stacks/helper/handler.h"
#include "daemon/stacks/helper/runtime_requests.h"
#include "daemon/stacks/messages.h"
#include "lib/base/units.h"

namespace tracerd::inline stacks {
namespace {

void WriteFacts(const Binary& binary, WireWriter& reply) {
  Write(reply, FileFacts{.machine = binary.elf().machine(),
                         .is_go = binary.is_go(),
                         .build_id = std::string(binary.elf().build_id()),
                         .layout = binary.elf().layout(),
                         .wanted = binary.WantedDebugFile(),
                         .has_dwarf = binary.has_dwarf(),
                         .has_slow_names = binary.has_slow_names()});
}

// `describe(offset)` gives a site and a name.
template <typename Describe>
Status AnswerSites(WireReader& request, WireWriter& reply, Describe describe) {
  for (size_t left = request.Count(); left > 0; --left) {
    const std::pair<CodeSite, AddressName> site = describe(request.Number());
    WriteSite(reply, site.first, site.second);
  }
  return request.Finish();
}

template <bool kWithNames>
Status DescribeSites(Binary& binary, WireReader& request, WireWriter& reply) {
  return AnswerSites(request, reply, [&binary](uint64_t offset) {
    const std::optional<uint64_t> address = binary.elf().layout().AddressOf(offset);
    if (!address) return std::pair<CodeSite, AddressName>();
    const uint64_t frame = binary.FrameAddressFor(*address);
    AddressName name;
    if (kWithNames) {
      name = binary.Name(frame, /*with_lines=*/false);
    } else {
      const std::optional<uint64_t> start = binary.IndexedFunctionStart(frame);
      name.function_offset = start ? frame - *start : kUnknownFunctionOffset;
    }
    return std::pair(binary.SiteAt(frame), std::move(name));
  });
}

const Registered<HelperHandler> kSites({.name = kSitesRequest, .handle = DescribeSites<true>});
const Registered<HelperHandler> kRules({.name = kRulesRequest, .handle = DescribeSites<false>});

Status DescribeJitSites(OpenFile& file, int fd, WireReader& request, WireWriter& reply) {
  RETURN_IF_ERROR(file.jit_map.Update(fd));
  return AnswerSites(request, reply, [&file](uint64_t address) {
    return std::pair(CodeSite(), file.jit_map.names().Name(address));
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
  if (reply.bytes().size() > kMaxHelperMessageBytes - kKiB) {
    status = Exhausted("the answer is over {}; ask for less", FormatSize(kMaxHelperMessageBytes));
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
  if (name == kOpenRuntimeRequest) return OpenRuntime(file, fd, body);
  if (name == kRuntimeRequest) return AnswerRuntimeQuestions(file, fd, body, reply);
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

}  // namespace tracerd::inline stacks
