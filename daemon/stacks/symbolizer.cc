#include "daemon/stacks/symbolizer.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include "daemon/policy/permissions.h"
#include "daemon/stacks/file_cache.h"
#include "daemon/stacks/kernel_namer.h"
#include "daemon/stacks/runtimes/managed_frames.h"
#include "daemon/stacks/stack_root.h"
#include "daemon/stacks/stack_walker.h"

namespace tracerd::inline stacks {
namespace {

// A source that only adds single frames also needs its cache trimmed and its JIT maps read again.
constexpr uint64_t kMaxBatchNs = 250 * kMillisecond;
constexpr size_t kMaxNamelessFrames = 131072;

// Every 64-bit process has the same vdso as the daemon.
Fd CopyOfVdso() {
  const uint64_t start = getauxval(AT_SYSINFO_EHDR);
  const std::string maps = ReadFile("/proc/self/maps").value_or("");
  const std::string prefix = fmt::format("{:x}-", start);
  for (std::string_view line : Lines(maps)) {
    if (!line.starts_with(prefix)) continue;
    line.remove_prefix(prefix.size());
    const uint64_t end = ParseInteger<uint64_t>(line.substr(0, line.find(' ')), 16).value_or(start);
    Fd copy(memfd_create("vdso", MFD_CLOEXEC));
    if (WriteAll(copy.get(), {reinterpret_cast<const char*>(start), end - start}).ok()) return copy;
  }
  return Fd();
}

v1::Module ModuleOf(const FileRecord& record, bool is_open) {
  v1::Module module;
  module.set_kind(record.kind);
  module.set_path(record.kind == v1::Module::JIT && !is_open ? "[anon]" : record.path);
  // Keeps processes' modules distinct: two may have different code at one address, yet both lack a
  // map or share a pid.
  module.set_text_start(record.jit_number);
  if (record.facts) module.set_build_id(record.facts->build_id);
  return module;
}

uint32_t AddModule(BatchBuilder& builder, const CodeFile& file) {
  FileRecord& record = file.record();
  const std::pair now(record.frame_key, builder.segment());
  if (std::exchange(record.module_id_holds_for, now) == now) return record.module_id;
  return record.module_id = builder.Module(ModuleOf(record, file.fd() >= 0));
}

void AddLocations(BatchBuilder& builder, const SiteCache& cache, const Site& site,
                  v1::Frame& frame) {
  frame.set_function_offset(site.function_offset);
  const auto id = [&](uint32_t text) { return text == 0 ? 0 : builder.String(cache.TextOf(text)); };
  for (const SiteCache::Location& known : cache.LocationsOf(site)) {
    v1::Location& location = *frame.add_locations();
    location.set_function(id(known.function));
    location.set_raw_name(id(known.raw_name));
    location.set_file(id(known.file));
    location.set_line(known.line);
  }
  if (frame.locations().empty()) frame.set_unnamed(v1::Frame::NO_SYMBOL);
}

}  // namespace

class Symbolizer::Implementation {
 public:
  Implementation(const Caller& caller, SymbolizerOptions options)
      : options(options),
        sees_kernel(PermissionsOf(caller).see_kernel_addresses),
        client(caller, options),
        files([this](const FileRecord& record) { client.Forget(record); }),
        sites(client) {}

  void StartBatch() {
    files.Trim();
    sites.StartBatch();
    batch_start_ns = NowNs();
  }

  uint32_t AddFrame(BatchBuilder& builder, CodeAddress address) {
    if (address.file == nullptr) {
      return builder.Frame(kUnmappedFrameKey, address.offset, [address](v1::Frame& frame) {
        frame.set_address(address.offset);
        frame.set_unnamed(v1::Frame::NO_MAPPING);
      });
    }
    if (managed_frames.Holds(address)) return managed_frames.AddToStream(builder, address);
    if (address.file->is_probe_page()) {
      return builder.Frame(address.file->record().frame_key, 0, [&](v1::Frame& frame) {
        frame.set_module(AddModule(builder, *address.file));
        frame.add_locations()->set_function(builder.String(address.file->record().path));
      });
    }
    return builder.Frame(address.file->record().frame_key, address.offset,
                         [&](v1::Frame& frame) { Describe(builder, address, frame); });
  }

  void AddKernelFrames(BatchBuilder& builder, const StackSample& sample) {
    if (sees_kernel && !sample.kernel_chain.empty()) {
      for (const uint64_t address : sample.kernel_chain) {
        frame_ids.push_back(kernel.AddFrame(builder, frame_ids.empty() ? address : address - 1));
      }
    } else if (sample.hidden_kernel || !sample.kernel_chain.empty()) {
      frame_ids.push_back(AddHiddenKernelFrame(builder));
    }
  }

  const SymbolizerOptions options;
  const bool sees_kernel;
  HelperClient client;
  FileCache files;
  SiteSource sites;
  KernelNamer kernel;
  ManagedFrames managed_frames;
  CodeFileRef vdso;
  uint64_t batch_start_ns = 0;
  std::vector<uint32_t> frame_ids;

 private:
  void Describe(BatchBuilder& builder, CodeAddress address, v1::Frame& frame) {
    const Site* site = sites.Get(address);
    FileRecord& record = address.file->record();
    if (site != nullptr && site->lines == Site::kWanted) sites.FetchAllLines();
    // Where the second helper has failed, the first still gives the function.
    if (site != nullptr && site->awaits_name) site = sites.GetNamed(address);
    const std::optional<uint64_t> elf_address =
        record.facts ? record.facts->layout.AddressOf(address.offset) : std::nullopt;
    frame.set_module(AddModule(builder, *address.file));
    frame.set_address(elf_address.value_or(address.offset));
    frame.set_address_is_file_offset(!elf_address && record.kind != v1::Module::JIT);
    if (site != nullptr && !site->awaits_name) {
      AddLocations(builder, record.sites, *site, frame);
    } else {
      frame.set_unnamed(record.failure);
    }
    if (record.kind != v1::Module::JIT || !frame.locations().empty()) return;
    frame.set_function_offset(record.jit_mappings.OffsetOf(address.offset));
    if (record.nameless.size() < kMaxNamelessFrames) {
      record.nameless.emplace(address.offset, address.file->fd() >= 0);
    }
  }
};

Symbolizer::Symbolizer(const Caller& caller, SymbolizerOptions options)
    : implementation_(std::make_unique<Implementation>(caller, options)) {}

Symbolizer::~Symbolizer() = default;

CodeFileRef Symbolizer::AddFile(Fd fd, std::string_view path, RootDirectory root) {
  return implementation_->files.AddFile(std::move(fd), path, std::move(root), v1::Module::FILE);
}

CodeFileRef Symbolizer::Vdso() {
  CodeFileRef& vdso = implementation_->vdso;
  if (!vdso)
    vdso = implementation_->files.AddFile(CopyOfVdso(), "[vdso]", nullptr, v1::Module::VDSO);
  return vdso;
}

CodeFileRef Symbolizer::ProbePage(std::string_view name) {
  return implementation_->files.AddFile(Fd(), name, nullptr, v1::Module::UNKNOWN);
}

CodeFileRef Symbolizer::AddJitMap(pid_t pid, uid_t owner, RootDirectory root) {
  return implementation_->files.AddJitMap(pid, owner, std::move(root));
}

ManagedFrames& Symbolizer::managed_frames() { return implementation_->managed_frames; }

uint64_t Symbolizer::Resolve(std::span<StackSample> samples, bool continues_batch) {
  if (!continues_batch) implementation_->StartBatch();
  WalkStacks(samples, implementation_->options, implementation_->sites);
  return implementation_->sites.MarkLines();
}

bool Symbolizer::FetchSomeLines(uint64_t mark, const std::function<void()>& meanwhile) {
  return implementation_->sites.FetchSomeLines(mark, meanwhile);
}

uint32_t Symbolizer::AddStack(BatchBuilder& builder, StackSample& sample) {
  Implementation& state = *implementation_;
  state.frame_ids.clear();
  state.AddKernelFrames(builder, sample);
  for (const CodeAddress& code : sample.frames) {
    state.frame_ids.push_back(state.AddFrame(builder, code));
  }
  SettleEnd(sample, state.sites);
  state.client.FlushNotes(builder);
  return builder.Stack(state.frame_ids, sample.end, sample.method);
}

void Symbolizer::Prefetch(std::span<const CodeAddress> addresses) {
  implementation_->StartBatch();
  for (const CodeAddress& address : addresses) implementation_->sites.Want(address);
  implementation_->sites.FetchQueued();
  // Now that the sites are known, this asks for their lines.
  for (const CodeAddress& address : addresses) implementation_->sites.Want(address);
}

uint32_t Symbolizer::AddFrame(BatchBuilder& builder, CodeAddress address) {
  if (NowNs() - implementation_->batch_start_ns > kMaxBatchNs) implementation_->StartBatch();
  return AddFrameInBatch(builder, address);
}

uint32_t Symbolizer::AddFrameInBatch(BatchBuilder& builder, CodeAddress address) {
  const uint32_t id = implementation_->AddFrame(builder, address);
  implementation_->client.FlushNotes(builder);
  return id;
}

std::vector<std::pair<uint32_t, uint32_t>> Symbolizer::AddLateNames(BatchBuilder& builder,
                                                                    CodeFile& map) {
  Implementation& state = *implementation_;
  FileRecord& record = map.record();
  if (record.nameless.empty()) return {};
  state.sites.StartBatch();
  state.sites.Want({&map, record.nameless.begin()->first});
  const bool has_news =
      std::exchange(record.nameless_version, record.jit_version) != record.jit_version;
  if (has_news) {
    for (const auto& [address, had_map] : record.nameless) state.sites.Want({&map, address});
  }
  state.sites.FetchQueued();
  if (!has_news) return {};

  std::vector<std::pair<uint32_t, uint32_t>> renamed;
  const uint64_t key_without_map = NewFileKey();
  const uint64_t key_with_map = NewFileKey();
  absl::erase_if(record.nameless, [&](const std::pair<uint64_t, bool>& entry) {
    const auto [address, had_map] = entry;
    const Site* site = record.sites.Find(address);
    if (site == nullptr || site->locations == 0) return false;
    // Define the unnamed frame again, since the segment that defined it may have ended.
    const uint32_t before =
        builder.Frame(had_map ? key_with_map : key_without_map, address, [&](v1::Frame& frame) {
          frame.set_module(builder.Module(ModuleOf(record, entry.second)));
          frame.set_address(entry.first);
          frame.set_function_offset(record.jit_mappings.OffsetOf(entry.first));
          frame.set_unnamed(v1::Frame::NO_SYMBOL);
        });
    renamed.emplace_back(before, state.AddFrame(builder, {&map, address}));
    return true;
  });
  return renamed;
}

StatusOr<std::string> Symbolizer::Ask(CodeFile& file, std::string_view handler,
                                      std::string_view request) {
  return implementation_->client.Ask(file, handler, request);
}

}  // namespace tracerd::inline stacks
