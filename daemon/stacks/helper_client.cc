#include "daemon/stacks/helper_client.h"

#include <elf.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/host/settings.h"
#include "daemon/policy/access.h"

namespace tracerd::inline stacks {
namespace {

constexpr size_t kOffsetsPerRequest = 1024;
constexpr size_t kLinesPerRequest = 512;
constexpr uint64_t kFirstRetryNs = 2 * kSecond;
// A debug file, then its supplement.
constexpr int kMaxDebugFiles = 2;

bool IsMissing(const Status& status) {
  return ErrnoOf(status) == ENOENT || ErrnoOf(status) == ENOTDIR;
}

bool HasSlowNames(const FileRecord& record) { return record.facts && record.facts->has_slow_names; }

// A managed runtime places its frames by the names of its own functions.
bool DefersNames(const FileRecord& record) {
  return HasSlowNames(record) && !record.needs_names_at_once && !record.lines_failed &&
         record.runtime.value_or(nullptr) == nullptr;
}

std::string ListOf(std::span<const uint64_t> offsets) {
  WireWriter list;
  list.Number(offsets.size());
  for (const uint64_t offset : offsets) list.Number(offset);
  return list.bytes();
}

StatusOr<FileFacts> ParseFacts(std::string_view reply) {
  WireReader in(reply);
  FileFacts facts;
  Read(in, facts);
  RETURN_IF_ERROR(in.Finish());
  return facts;
}

}  // namespace

bool StartsLikeElf(int fd) {
  struct stat facts;
  char magic[SELFMAG];
  return fstat(fd, &facts) == 0 && facts.st_size > SELFMAG &&
         pread(fd, magic, SELFMAG, 0) == SELFMAG && std::memcmp(magic, ELFMAG, SELFMAG) == 0;
}

StatusOr<std::string> HelperClient::Ask(HelperProcess& helper, CodeFile& file,
                                        std::string_view name, std::string_view body,
                                        const Meanwhile& meanwhile) {
  if (file.fd() < 0) return Failed("it could not be opened");
  helper.Lock(meanwhile);
  StatusOr<std::string> reply = AskOnce(helper, file, name, body, meanwhile);
  // The helper may have been killed since the last request, so retry before blaming this file.
  if (absl::IsUnavailable(reply.status())) reply = AskOnce(helper, file, name, body, meanwhile);
  helper.mutex().Unlock();
  return reply;
}

StatusOr<std::string> HelperClient::AskOnce(HelperProcess& helper, CodeFile& file,
                                            std::string_view name, std::string_view body,
                                            const Meanwhile& meanwhile) {
  const FileRecord& record = file.record();
  if (record.kind == v1::Module::JIT) return helper.Call(name, record.key, body, file.fd());
  if (record.facts) {
    StatusOr<std::string> reply = helper.Call(name, record.key, body, -1, meanwhile);
    if (reply.status().code() != kFileNotOpen) return reply;
  }
  RETURN_IF_ERROR(Open(helper, file, meanwhile));
  return helper.Call(name, record.key, body, -1, meanwhile);
}

// The record changes only at the end, since `meanwhile` may use it.
Status HelperClient::Open(HelperProcess& helper, CodeFile& file, const Meanwhile& meanwhile) {
  FileRecord& record = file.record();
  ASSIGN_OR_RETURN(const std::string reply,
                   helper.Call(kOpenRequest, record.key, "", file.fd(), meanwhile));
  Opening opening{.referrer = record.path};
  ASSIGN_OR_RETURN(opening.facts, ParseFacts(reply));
  // Should a debug file end the helper, frames still get their build id and address.
  if (!record.facts) record.facts = opening.facts;
  for (int i = 0; i < kMaxDebugFiles && opening.facts.wanted; ++i) {
    ASSIGN_OR_RETURN(const bool is_attached, AttachDebugFile(helper, file, opening, meanwhile));
    if (!is_attached) break;
  }
  if (record.index_key && record.debug_identities != opening.debug_identities)
    record.is_mixed = true;
  record.debug_identities = std::move(opening.debug_identities);
  record.gets_lines = options_.lines && opening.facts.has_dwarf && !record.lines_failed;
  record.facts = std::move(opening.facts);
  return OkStatus();
}

StatusOr<bool> HelperClient::AttachDebugFile(HelperProcess& helper, const CodeFile& file,
                                             Opening& opening, const Meanwhile& meanwhile) {
  const FileRecord& record = file.record();
  const std::vector<std::string> paths =
      DebugFileCandidates(*opening.facts.wanted, opening.referrer, GetSettings().debug_directories);
  // A container's debug files may be inside it, or on the host.
  std::vector<RootDirectory> roots = {file.root()};
  if (file.root()) roots.emplace_back();
  for (const RootDirectory& root : roots) {
    for (const std::string& path : paths) {
      const StatusOr<Fd> fd = OpenIn(root, path);
      // The helper chooses these paths, and must not get just any file that its caller can read.
      if (!fd.ok() || !StartsLikeElf(fd->get())) continue;
      const auto reply = helper.Call(kAttachDebugRequest, record.key, "", fd->get(), meanwhile);
      if (IsHelperFailure(reply.status())) return reply.status();
      if (reply.ok()) {
        ASSIGN_OR_RETURN(opening.facts, ParseFacts(*reply));
        opening.debug_identities += IdentityOfFile(fd->get());
        opening.referrer = path;
        return true;
      }
      notes_.Add("debug_file_ignored",
                 fmt::format("ignored {} as a debug file for {}: {}", Printable(path),
                             Printable(record.path), MessageOf(reply.status())));
    }
  }
  return false;
}

void HelperClient::FetchSites(CodeFile& file) {
  FileRecord& record = file.record();
  std::vector<uint64_t> offsets = std::exchange(record.wanted_offsets, {});
  if (record.kind == v1::Module::FILE && !record.index_key) {
    if (const Status status = LoadKeptIndex(file); !status.ok()) return Fail(record, status);
    std::erase_if(offsets, [&](uint64_t offset) { return record.sites.Find(offset) != nullptr; });
  }
  std::ranges::sort(offsets);
  offsets.erase(std::ranges::unique(offsets).begin(), offsets.end());
  for (std::span<const uint64_t> rest = offsets; !rest.empty();) {
    const std::span<const uint64_t> some = rest.first(std::min(rest.size(), kOffsetsPerRequest));
    if (const Status status = FetchSome(file, some); !status.ok()) return Fail(record, status);
    rest = rest.subspan(some.size());
  }
}

// The helper opens the file first, since its names depend on the debug files that are found.
Status HelperClient::LoadKeptIndex(CodeFile& file) {
  FileRecord& record = file.record();
  if (!record.facts) RETURN_IF_ERROR(Ask(file, kPingRequest, "").status());
  record.index_key = KeptIndexes::KeyOf(file.fd(), record.facts->build_id, record.debug_identities,
                                        options_.lines);
  if (std::optional<SiteCache> kept = indexes_.Load(*record.index_key)) {
    record.sites = *std::move(kept);
  }
  return OkStatus();
}

void HelperClient::Forget(const FileRecord& record) {
  helper_->Forget(record.key);
  if (HasSlowNames(record)) slow_helper_->Forget(record.key);
  if (record.index_key && !record.is_mixed && record.failure == v1::Frame::NAMED) {
    indexes_.Save(*record.index_key, record.sites);
  }
}

Status HelperClient::FetchSome(CodeFile& file, std::span<const uint64_t> offsets) {
  FileRecord& record = file.record();
  const bool has_names = !DefersNames(record);
  const std::string_view name = record.kind == v1::Module::JIT ? kJitSitesRequest
                                : has_names                    ? kSitesRequest
                                                               : kRulesRequest;
  ASSIGN_OR_RETURN(const std::string reply, Ask(file, name, ListOf(offsets)));
  return record.sites.Add(offsets, reply, has_names);
}

size_t HelperClient::FetchLines(CodeFile& file, std::span<const uint64_t> offsets,
                                const Meanwhile& meanwhile) {
  FileRecord& record = file.record();
  if (record.lines_failed) return offsets.size();
  const std::span<const uint64_t> some = offsets.first(std::min(offsets.size(), kLinesPerRequest));
  const std::string body = WireWriter().Number(record.gets_lines).bytes() + ListOf(some);
  // `meanwhile` asks the first helper for rules, so it cannot run during a call to that one.
  const StatusOr<std::string> reply = HasSlowNames(record)
                                          ? Ask(*slow_helper_, file, kLinesRequest, body, meanwhile)
                                          : Ask(file, kLinesRequest, body);
  const StatusOr<size_t> answered =
      reply.ok() ? record.sites.AddLines(some, *reply) : StatusOr<size_t>(reply.status());
  if (answered.ok()) return *answered;
  record.gets_lines = false;
  record.lines_failed = true;
  notes_.Add("no_source_lines", fmt::format("no source lines for {}: {}", Printable(record.path),
                                            MessageOf(answered.status())));
  return offsets.size();
}

void HelperClient::Fail(FileRecord& record, const Status& status) {
  const bool of_helper = IsHelperFailure(status);
  record.failure = of_helper ? v1::Frame::HELPER_FAILED : v1::Frame::UNREADABLE_FILE;
  // A file that stalled the helper would stall the session again.
  if (absl::IsUnavailable(status)) {
    record.retry_ns = NowNs() + (kFirstRetryNs << std::min(record.helper_failures++, 16));
  }
  notes_.Add(of_helper ? "helper_failed" : "unreadable_file",
             fmt::format("no names for {}: {}", Printable(record.path), MessageOf(status)));
}

void HelperClient::Refresh(CodeFile& file) {
  FileRecord& record = file.record();
  if (record.retry_ns != kNever && NowNs() >= record.retry_ns) {
    record.failure = v1::Frame::NAMED;
    record.retry_ns = kNever;
    record.frame_key = NewFileKey();
  }
  if (record.kind == v1::Module::JIT) RefreshJitMap(file);
}

void HelperClient::OpenJitMap(CodeFile& file) {
  FileRecord& record = file.record();
  struct stat facts{};
  StatusOr<Fd> fd = OpenIn(file.root(), record.path);
  if (fd.ok() && fstat(fd->get(), &facts) == 0 && facts.st_uid != record.jit_owner &&
      facts.st_uid != 0) {
    fd = Denied("it belongs to uid {}, and the process to uid {}", facts.st_uid, record.jit_owner);
  }
  if (fd.ok()) {
    file.set_fd(*std::move(fd));
    record.failure = v1::Frame::NAMED;
    return;
  }
  if (file.fd() < 0) record.failure = v1::Frame::NO_SYMBOL;
  if (!IsMissing(fd.status())) {
    notes_.Add("jit_map_ignored",
               fmt::format("ignored {}: {}", record.path, Printable(MessageOf(fd.status()))));
  }
}

void HelperClient::RefreshJitMap(CodeFile& file) {
  FileRecord& record = file.record();
  struct stat facts{};
  // A map that has been deleted serves until another takes its place.
  if (fstat(file.fd(), &facts) != 0 || facts.st_nlink == 0) {
    OpenJitMap(file);
    if (fstat(file.fd(), &facts) != 0) return;
  }
  const JitMapVersion version = JitMapVersion::Of(facts);
  if (std::exchange(record.jit_version, version) == version) return;
  record.sites.Clear();
  record.frame_key = NewFileKey();
}

StatusOr<Fd> HelperClient::OpenIn(const RootDirectory& root, const std::string& path) const {
  return root ? OpenInRootAsCaller(caller_, root->get(), path) : OpenAsCaller(caller_, 0, path);
}

}  // namespace tracerd::inline stacks
