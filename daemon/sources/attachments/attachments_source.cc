// The attachments source: a listing, then its changes and the programs' run times if asked for.
#include <bpf/bpf.h>

#include "daemon/policy/permissions.h"
#include "daemon/source/catalog.h"
#include "daemon/source/source.h"
#include "daemon/source/wording.h"
#include "daemon/sources/attachments/inventory.h"
#include "lib/stream/schema.h"

namespace tracerd::sources::attachments {
namespace {

constexpr uint64_t kDefaultWatchIntervalNs = 250 * kMillisecond;
constexpr uint64_t kDefaultStatsIntervalNs = kSecond;
// Between listings, a watch sleeps at least this many times as long as the last listing took.
constexpr uint64_t kRestPerWork = 4;

uint64_t After(uint64_t time_ns, uint64_t wait_ns) {
  return time_ns + std::min(wait_ns, kNever - time_ns);
}

// What makes an attachment the same one in two listings. Its holders may change.
using Identity = std::tuple<uint32_t, uint32_t, AttachPoint, std::string, size_t>;

std::map<Identity, Attachment> ByIdentity(const std::vector<Attachment>& attachments) {
  std::map<Identity, Attachment> known;
  for (const Attachment& attachment : attachments) {
    if (attachment.point.kind == kUnattached) continue;
    Identity identity{attachment.link_id, attachment.program.id,
                      attachment.link_id ? AttachPoint() : attachment.point, attachment.hook, 0};
    while (known.contains(identity)) ++std::get<size_t>(identity);
    known.emplace(std::move(identity), attachment);
  }
  return known;
}

class AttachmentsSource final : public Source {
 public:
  AttachmentsSource(const SourceContext& context, std::unique_ptr<AttachmentLister> lister)
      : context_(context),
        spec_(context.spec.attachments()),
        builder_(context.builder),
        lister_(std::move(lister)),
        attachment_table_(builder_.AddTable(MakeAttachmentSchema())),
        fd_table_(builder_.AddTable(MakeAttachmentFdSchema())),
        stats_table_(builder_.AddTable(MakeSchema(kProgramStatsRow, kProgramStatsRow,
                                                  {{"prog_id"},
                                                   {"prog_name", v1::Field::STRING},
                                                   {"runs"},
                                                   {"run_time_ns"},
                                                   {"elapsed_ns"}}))) {
    SetProperty(context.grant.mutable_properties(), "method", lister_->method());
  }

  Status Start() override {
    if (!listed_) RETURN_IF_ERROR(ListFirst());
    if (spec_.watch()) next_listing_ns_ = After(NowNs(), IntervalNs(kDefaultWatchIntervalNs));
    if (!spec_.stats()) return OkStatus();

    // The kernel times every program on the host for as long as this fd is open.
    stats_switch_.Reset(bpf_enable_stats(BPF_STATS_RUN_TIME));
    if (!stats_switch_.valid()) return ErrnoError(errno, "cannot turn on BPF run-time statistics");
    ASSIGN_OR_RETURN(last_programs_, ReadProgramsBetweenListings());
    stats_since_ns_ = NowNs();
    const bool lasts_the_session = !spec_.watch() && context_.session.duration_ns() != 0;
    next_stats_ns_ =
        After(stats_since_ns_, IntervalNs(lasts_the_session ? kNever : kDefaultStatsIntervalNs));
    return OkStatus();
  }

  Status Pause() override {
    const Status status = stats_switch_.valid() ? SendStats() : OkStatus();
    stats_switch_.Reset();
    next_listing_ns_ = next_stats_ns_ = kNever;
    return status;
  }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    SendFirst();
    if (now_ns >= next_listing_ns_) RETURN_IF_ERROR(SendChanges());
    if (now_ns >= next_stats_ns_) {
      RETURN_IF_ERROR(SendStats());
      next_stats_ns_ = After(now_ns, IntervalNs(kDefaultStatsIntervalNs));
      if (!spec_.watch() && context_.session.duration_ns() == 0) {
        stats_switch_.Reset();
        next_stats_ns_ = kNever;
        has_all_stats_ = true;
      }
    }
    builder_.Flush(NowNs());
    return std::min(next_listing_ns_, next_stats_ns_);
  }

  bool finished() const override {
    return listed_ && !first_ && !spec_.watch() && (!spec_.stats() || has_all_stats_);
  }

  void Stop(v1::Totals& /*totals*/) override {
    SendFirst();
    Status status = next_listing_ns_ == kNever ? OkStatus() : SendChanges();
    status.Update(Pause());
    if (!status.ok()) builder_.AddNote("last_reading_failed", MessageOf(status));
    builder_.Flush(NowNs());
  }

 private:
  uint64_t IntervalNs(uint64_t otherwise) const {
    return spec_.interval_ns() != 0 ? spec_.interval_ns() : otherwise;
  }

  // The first listing is made before the header is sent, so whatever a client does after the header
  // is reported as a change.
  Status ListFirst() {
    ASSIGN_OR_RETURN(first_, lister_->List());
    known_ = ByIdentity(first_->attachments);
    listed_ = true;
    return OkStatus();
  }

  void SendFirst() {
    if (!first_) return;
    const uint64_t time_ns = NowNs();
    for (const v1::Note& note : first_->notes) builder_.AddNote(note.code(), note.text());
    for (const Attachment& attachment : first_->attachments) Send(attachment, time_ns);
    for (const Attachment& fd : first_->fds) {
      AddAttachmentFdRow(builder_, fd_table_, time_ns, fd);
      builder_.FlushIfFull();
    }
    first_.reset();
  }

  void Send(const Attachment& attachment, uint64_t time_ns) {
    if (attachment.program.id != 0) programs_seen_.insert(attachment.program.id);
    AddAttachmentRow(builder_, attachment_table_, time_ns, attachment);
    builder_.FlushIfFull();
  }

  Status SendChanges() {
    const uint64_t start_cpu_ns = ClockNs(CLOCK_THREAD_CPUTIME_ID);
    ASSIGN_OR_RETURN(const Inventory inventory, lister_->List());
    const uint64_t work_ns = ClockNs(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns;
    const uint64_t time_ns = NowNs();
    std::map<Identity, Attachment> now = ByIdentity(inventory.attachments);
    for (auto& [identity, attachment] : known_) {
      attachment.change = "detach";
      if (!now.contains(identity)) Send(attachment, time_ns);
    }
    for (auto& [identity, attachment] : now) {
      attachment.change = "attach";
      const auto before = known_.find(identity);
      if (before == known_.end()) Send(attachment, time_ns);
      // Keep the earlier details, which become unavailable while an owner closes its fds one by
      // one.
      if (before != known_.end() && !attachment.unavailable.empty()) attachment = before->second;
    }
    known_ = std::move(now);
    if (!spec_.stats()) programs_seen_.clear();
    next_listing_ns_ =
        After(time_ns, std::max(IntervalNs(kDefaultWatchIntervalNs), kRestPerWork * work_ns));
    return OkStatus();
  }

  Status SendStats() {
    ASSIGN_OR_RETURN(LoadedPrograms programs, ReadProgramsBetweenListings());
    const uint64_t time_ns = NowNs();
    const bool is_narrowed = context_.target.per_task() || context_.target.kind == Target::kCgroup;
    for (const auto& [id, now] : programs) {
      if (is_narrowed && !programs_seen_.contains(id)) continue;
      const LoadedProgram& before = last_programs_[id];
      const uint64_t values[] = {time_ns,
                                 id,
                                 builder_.String(now.program.name),
                                 now.runs - before.runs,
                                 now.run_time_ns - before.run_time_ns,
                                 time_ns - stats_since_ns_};
      std::copy(std::begin(values), std::end(values), builder_.AddRow(stats_table_));
      builder_.FlushIfFull();
    }
    std::erase_if(programs_seen_, [&](uint32_t id) { return !programs.contains(id); });
    last_programs_ = std::move(programs);
    stats_since_ns_ = time_ns;
    return OkStatus();
  }

  const SourceContext context_;
  const v1::AttachmentsSpec& spec_;
  BatchBuilder& builder_;
  const std::unique_ptr<AttachmentLister> lister_;
  const BatchBuilder::TableId attachment_table_;
  const BatchBuilder::TableId fd_table_;
  const BatchBuilder::TableId stats_table_;

  bool listed_ = false;
  // The first listing, until it has been sent.
  std::optional<Inventory> first_;
  std::map<Identity, Attachment> known_;
  uint64_t next_listing_ns_ = kNever;

  Fd stats_switch_;
  std::set<uint32_t> programs_seen_;
  LoadedPrograms last_programs_;
  uint64_t stats_since_ns_ = 0;
  uint64_t next_stats_ns_ = kNever;
  bool has_all_stats_ = false;
};

StatusOr<std::unique_ptr<Source>> CreateAttachments(const SourceContext& context) {
  const v1::AttachmentsSpec& spec = context.spec.attachments();
  RETURN_IF_ERROR(CheckInterval(spec.interval_ns()));
  if (spec.stats()) {
    RETURN_IF_ERROR(RequirePermission(context.caller, &Permissions::use_bpf,
                                      "timing BPF programs, which slows them all,"));
  }
  ASSIGN_OR_RETURN(auto lister,
                   AttachmentLister::Create(context.caller,
                                            {.method = spec.method(), .target = &context.target}));
  return std::make_unique<AttachmentsSource>(context, std::move(lister));
}

std::vector<v1::Finding> CheckListing(const Caller& /*caller*/) {
  constexpr std::string_view kName = "BPF listing";
  if (const Status status = ListLinkIds().status(); !status.ok()) {
    return {MakeFinding(kName, v1::Finding::UNAVAILABLE, MessageOf(status),
                        "run tracerd as root, on a kernel with CONFIG_BPF_SYSCALL")};
  }
  if (!FdIterator::Load().ok()) {
    return {MakeFinding(kName, v1::Finding::WARNING, "by walking /proc, which is slower",
                        "use a kernel with CONFIG_DEBUG_INFO_BTF")};
  }
  return {MakeFinding(kName, v1::Finding::WORKS, "with a BPF iterator")};
}

const Registered<SourceKind> kAttachments({
    .kind = v1::SourceSpec::kAttachments,
    .create = CreateAttachments,
    .needs_target = [](const v1::SourceSpec&) { return false; },
});
const Registered<DoctorCheck> kCheck({.order = 70, .run = CheckListing});

}  // namespace
}  // namespace tracerd::sources::attachments
