#include "daemon/session/session.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "daemon/history/host_session.h"
#include "daemon/host/cgroups.h"
#include "daemon/host/cpus.h"
#include "daemon/host/identity.h"
#include "daemon/host/kernel_turns.h"
#include "daemon/tasks/target_resolver.h"
#include "lib/base/log.h"
#include "lib/base/units.h"
#include "lib/spec/session_spec.h"
#include "lib/stream/schema.h"

namespace tracerd::inline session {
namespace {

constexpr uint64_t kMinSegmentBytes = 16 * kKiB;
// History is dropped in whole segments, so it is cut into at least this many.
constexpr uint64_t kSegmentsInHistory = 8;
constexpr uint64_t kDefaultTimeToLiveNs = 86400 * kSecond;
// In memory, once it has been written to disk.
constexpr uint64_t kKeepOfHostHistoryNs = 30 * kSecond;
constexpr uint64_t kUnitPollPeriodNs = 50 * kMillisecond;
constexpr uint64_t kReportPeriodNs = kSecond;

Retention RetentionOf(const v1::SessionSpec& spec, HistoryBudget& budget) {
  if (spec.name().empty()) return {.max_bytes = budget.bytes()};
  if (spec.history().enabled() && IsHostSession(spec)) {
    return {.max_bytes = budget.bytes(), .keep_ns = kKeepOfHostHistoryNs};
  }
  std::set<uint32_t> totalled_sources;
  for (int i = 0; i < spec.sources_size(); ++i) {
    if (CountsOneTotal(spec.sources(i))) totalled_sources.insert(i);
  }
  return {.max_bytes = budget.bytes(),
          .keep_ns = spec.keep_ns() != 0 ? spec.keep_ns() : kNever,
          .fit = [&budget](uint64_t bytes) { return budget.Fit(bytes); },
          // Only with a size alone was it asked to let the older rows go.
          .reports_shortfall = spec.keep_ns() != 0 || spec.keep_bytes() == 0,
          .totalled_sources = std::move(totalled_sources)};
}

// systemd makes a unit's cgroup before its first process, and removes it after the last.
enum class UnitState { kDown, kEmpty, kUp };

// Any other error counts as kUp, so that arming reports it.
UnitState StateOfUnit(const v1::Target& spec, const Caller& owner) {
  const StatusOr<Target> target = ResolveTarget(spec, owner);
  if (!target.ok()) return absl::IsNotFound(target.status()) ? UnitState::kDown : UnitState::kUp;
  return ListCgroupThreads(target->cgroup.get()).empty() ? UnitState::kEmpty : UnitState::kUp;
}

Status CheckBufferCpus(const v1::SessionSpec& spec) {
  if (spec.buffers().per_cpu().empty()) return OkStatus();
  const std::vector<uint32_t> possible = PossibleCpus();
  for (const v1::CpuBuffer& buffer : spec.buffers().per_cpu()) {
    if (std::ranges::binary_search(possible, buffer.cpu())) continue;
    return NotFound("a buffer size is given for CPU {}, and this host's go up to {}", buffer.cpu(),
                    possible.back());
  }
  return OkStatus();
}

}  // namespace

StatusOr<std::shared_ptr<Session>> Session::Create(Request request) {
  std::shared_ptr<Session> session(new Session(std::move(request)));
  const v1::SessionSpec& spec = session->spec();
  Quotas& quotas = session->request_.quotas;
  ASSIGN_OR_RETURN(session->session_allowance_,
                   quotas.Acquire(session->owner(), Resource::kSessions, 1));
  RETURN_IF_ERROR(session->history_budget_.Open(spec));
  const Retention retention = RetentionOf(spec, session->history_budget_);
  session->wakeup_.Reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!session->wakeup_.valid()) return ErrnoError(errno, "cannot start a session");
  session->history_ = std::make_shared<History>(spec.sources_size(), retention);
  session->result_.emplace(session->owner(), spec, session->standing(), *session->history_,
                           session->request_.recordings);

  SegmentLimits& limits = session->segment_limits_;
  limits.bytes =
      std::clamp<uint64_t>(retention.max_bytes / kSegmentsInHistory / spec.sources_size(),
                           kMinSegmentBytes, limits.bytes);
  if (spec.keep_ns() != 0) limits.age_ns = spec.keep_ns() / kSegmentsInHistory;
  if (session->detached() && !session->standing()) {
    const uint64_t wanted_ns = spec.time_to_live_ns();
    session->expiry_ns_ =
        session->created_ns_ + (wanted_ns != 0 ? wanted_ns : kDefaultTimeToLiveNs);
  }
  return session;
}

void Session::Run(const std::function<void(const Status&)>& on_started,
                  const std::function<void()>& on_gone) {
  const Status started = ArmFirst();
  on_started(started);
  if (!started.ok()) {
    state_ = State::kEnded;
    on_gone();
    history_->Fail(started);
    Stop("error");
    TakeOrders();
    return;
  }
  state_ = paused_ ? State::kPaused : State::kRunning;
  history_->Begin(MakeHeader());

  Ending ending = Loop();
  if (sources_) sources_->Stop(summary_);
  has_had_target_ = has_had_target_ || (sources_ && sources_->labels().has_selected_any());
  if (!has_had_target_ && ending.reason != "error") {
    ending = {
        "error",
        fmt::format("nothing was measured: {} was never seen running; `{}` shows those that are",
                    DescribeTarget(spec().target()),
                    spec().target().unit().empty() ? "tracerctl top" : "systemctl list-units")};
  }
  summary_.set_end_ns(NowNs());
  summary_.set_reason(ending.reason);
  summary_.set_detail(Printable(ending.detail));
  state_ = State::kEnded;
  if (!detached()) Stop(ending.reason);
  const std::optional<Ending> stop = TakeOrders();
  if (stop) on_gone();
  history_->End(summary_);
  {
    // This thread may still have orders to take, or a snapshot to save.
    std::optional<UrgentKernelWork> urgent;
    if (!stop || trigger_.due_ns() != kNever) urgent.emplace();
    sources_.reset();
  }
  trigger_.AwaitSave();
  if (trigger_.due_ns() != kNever) trigger_.Save([] {});
  const std::string reason = stop ? stop->reason : Linger();
  if (!stop) on_gone();
  trigger_.AwaitSave();
  if (detached() && reason == "shutdown") LogSaving(result_->SaveAtShutdown());
  if (detached() && reason == "expired") {
    Log(LogLevel::kInfo, "session {} of {}: it has reached its time to live", spec().name(),
        Printable(owner().name));
    LogSaving(SaveResult());
  }
  session_allowance_ = {};
}

Status Session::ArmFirst() {
  RETURN_IF_ERROR(CheckBufferCpus(spec()));
  ASSIGN_OR_RETURN(std::optional<Selector> selector, Selector::For(spec().target(), owner()));
  if (!selector) return ArmOrWaitForUnit();
  follower_.emplace(*std::move(selector), spec(), owner());
  return ArmForFollower();
}

Status Session::Arm() {
  ASSIGN_OR_RETURN(Target target, ResolveTarget(spec().target(), owner()));
  return Arm(std::move(target));
}

void Session::Disarm() {
  const UrgentKernelWork urgent;
  sources_->Stop(summary_);
  sources_.reset();
}

Status Session::Arm(Target target) {
  const bool selects = follower_ && std::ranges::all_of(spec().sources(), CanSelectRowsOf);
  const auto publish = [this](const v1::Batch& batch, uint64_t rows) { Publish(batch, rows); };
  ASSIGN_OR_RETURN(sources_,
                   SourceSet::Start({owner(), spec(), request_.quotas, publish, segment_limits_,
                                     paused_, selects ? &follower_->selector() : nullptr},
                                    std::move(target)));
  has_had_target_ = true;
  return OkStatus();
}

Status Session::ArmOrWaitForUnit() {
  if (spec().target().unit().empty()) return Arm();
  const UnitState before = StateOfUnit(spec().target(), owner());
  if (before == UnitState::kDown || (before == UnitState::kEmpty && needs_threads_in_unit_)) {
    return OkStatus();
  }
  Status armed = Arm();
  if (armed.ok()) return armed;
  const UnitState after = StateOfUnit(spec().target(), owner());
  if (absl::IsNotFound(armed) && (before == UnitState::kEmpty || after == UnitState::kEmpty)) {
    needs_threads_in_unit_ = true;
    return OkStatus();
  }
  return after == UnitState::kDown ? OkStatus() : armed;
}

v1::Header Session::MakeHeader() const {
  v1::Header header;
  header.set_session_id(id());
  *header.mutable_spec() = spec();
  *header.mutable_host() = DescribeHost();
  header.set_scope(std::string(ScopeName(owner().scope)));
  header.set_start_ns(NowNs());
  header.set_wall_offset_ns(WallOffsetNs());
  if (sources_) sources_->CopyGrants(header);
  while (header.grants_size() < spec().sources_size()) header.add_grants();
  if (follower_ && follower_->takes_in_children()) {
    *header.mutable_grants(0)->add_notes() =
        MakeNote("children_included",
                 "before Linux 5.13, new children of those processes are measured too, whatever "
                 "their names");
  }
  if (has_had_target_) return header;
  *header.mutable_grants(0)->add_notes() =
      MakeNote(spec().target().unit().empty() ? "target_waiting" : "unit_waiting",
               fmt::format("{} is not running; waiting for it", DescribeTarget(spec().target())));
  return header;
}

Ending Session::Loop() {
  const uint64_t end_ns = spec().duration_ns() == 0 ? kNever : NowNs() + spec().duration_ns();
  while (true) {
    if (auto ending = Step(end_ns)) return *ending;
    if (auto ending = TakeOrders()) return *ending;
    if (told_to_end_) return {"stopped", ""};
    const uint64_t now_ns = NowNs();
    if (now_ns >= end_ns) return {"duration", ""};
    if (now_ns >= trigger_.due_ns()) trigger_.Save([this] { DrainAll(); });
  }
}

std::optional<Ending> Session::Step(uint64_t end_ns) {
  const std::string& unit = spec().target().unit();
  const uint64_t deadline_ns = std::min(
      {end_ns, expiry_ns_, trigger_.due_ns(), follower_ ? follower_->next_look_ns() : kNever});
  if (!sources_ && follower_) {
    WaitForOrder(std::min(deadline_ns, KeepDiskInTime()));
    return Follow();
  }
  if (!sources_) {
    WaitForOrder(std::min({deadline_ns, KeepDiskInTime(), NowNs() + kUnitPollPeriodNs}));
    const Status armed = ArmOrWaitForUnit();
    return armed.ok() ? std::nullopt : std::optional(Ending{"error", MessageOf(armed)});
  }
  sources_->Wait(wakeup_.get(), std::min(deadline_ns, ReportToFollowers()));
  draining_since_ns_ = NowNs();
  std::optional<Ending> ending = sources_->Drain();
  draining_since_ns_ = 0;
  if (sources_->labels().has_missed_changes() && !std::exchange(has_noted_labels_, true)) {
    PublishNote("labels_lost",
                "processes came and went too fast to follow, so some rows may lack their labels");
  }
  if (follower_ && !ending) return Follow();
  if (follower_ && ending->reason != "error" && ending->reason != "complete") {
    // A process has gone, or is no longer the caller's. Others may match, now or later.
    Disarm();
    return std::nullopt;
  }
  if (!ending || unit.empty() || ending->reason != "target_exited") return ending;
  // A restart gives the unit a new cgroup, so the sources start afresh, into the same history.
  Disarm();
  PublishNote("unit_stopped", fmt::format("unit {} stopped; waiting for it to start again", unit));
  return std::nullopt;
}

// A history on disk writes its last rows, and lets files expire, only as batches tell it the time.
// Returns when to call it again.
uint64_t Session::KeepDiskInTime() {
  if (!spec().history().enabled()) return kNever;
  if (const uint64_t now_ns = NowNs(); now_ns >= next_report_ns_) {
    BatchBuilder(0, [this](const v1::Batch& batch, uint64_t rows) {
      Publish(batch, rows);
    }).Flush(now_ns);
    next_report_ns_ = now_ns + kReportPeriodNs;
  }
  return next_report_ns_;
}

// Whoever follows a detached session may leave at any moment, and should have counts by then. And
// totals get the labels that their process has when they are sent.
// Returns when to call it again.
uint64_t Session::ReportToFollowers() {
  if ((!detached() || followers_ == 0) && spec().by().empty()) return kNever;
  if (const uint64_t now_ns = NowNs(); now_ns >= next_report_ns_) {
    sources_->SendRunningCounts();
    next_report_ns_ = now_ns + kReportPeriodNs;
  }
  return next_report_ns_;
}

// A detached session that has ended keeps its history until it is stopped, or expires.
std::string Session::Linger() {
  while (true) {
    if (const std::optional<Ending> stop = TakeOrders()) return stop->reason;
    WaitForOrder(expiry_ns_);
  }
}

void Session::LogSaving(const StatusOr<std::string>& name) const {
  if (!name.ok()) {
    Log(LogLevel::kWarning, "session {} of {}: its history is lost: {}", spec().name(),
        Printable(owner().name), MessageOf(name.status()));
  } else if (!name->empty()) {
    Log(LogLevel::kInfo, "session {} of {}: its history is saved as {}", spec().name(),
        Printable(owner().name), *name);
  }
}

void Session::WaitForOrder(uint64_t deadline_ns) const {
  pollfd wakeup{.fd = wakeup_.get(), .events = POLLIN};
  poll(&wakeup, 1, TimeoutMs(deadline_ns));
}

std::optional<Ending> Session::TakeOrders() {
  if (NowNs() >= expiry_ns_) Stop("expired");
  eventfd_t ignored = 0;
  eventfd_read(wakeup_.get(), &ignored);
  std::vector<Order> orders;
  std::string stop_reason;
  {
    const absl::MutexLock lock(&mutex_);
    orders.swap(orders_);
    stop_reason = stop_reason_;
  }
  for (Order& order : orders) order.result.set_value(Obey(order.action));
  return stop_reason.empty() ? std::nullopt : std::optional(Ending{stop_reason, ""});
}

Status Session::Obey(v1::ControlRequest::Action action) {
  const bool live = state_ != State::kEnded;
  if (action == v1::ControlRequest::SNAPSHOT || action == v1::ControlRequest::CLEAR) {
    DrainAll();
    if (action == v1::ControlRequest::SNAPSHOT) return OkStatus();
    if (live && sources_) sources_->Clear();
    history_->Clear();
    return OkStatus();
  }
  if (action == v1::ControlRequest::STOP) {
    told_to_end_ = true;
    return OkStatus();
  }
  if (!live) return Failed("the session has ended");
  const bool pause = action == v1::ControlRequest::PAUSE;
  if (sources_ && pause != paused_) {
    RETURN_IF_ERROR(sources_->SetPaused(pause));
    sources_->MarkPause(pause);
  }
  paused_ = pause;
  state_ = pause ? State::kPaused : State::kRunning;
  return OkStatus();
}

void Session::Publish(const v1::Batch& batch, uint64_t rows) {
  std::vector<v1::Note> notes;
  {
    const absl::MutexLock lock(&mutex_);
    notes.swap(waiting_notes_);
  }
  if (notes.empty()) {
    history_->Append(batch, rows);
  } else {
    v1::Batch with_notes = batch;
    with_notes.mutable_notes()->Add(notes.begin(), notes.end());
    history_->Append(with_notes, rows);
  }
  const bool fires = rows != 0 && spec().sources(static_cast<int>(batch.source())).trigger();
  if (fires && trigger_.Fire()) Wake();
}

void Session::PublishNote(std::string_view code, std::string_view text) {
  if (sources_) {
    // The builders may belong to other threads, so it goes with the next batch.
    const absl::MutexLock lock(&mutex_);
    waiting_notes_.push_back(MakeNote(code, text));
    return;
  }
  BatchBuilder builder(0, [this](const v1::Batch& batch, uint64_t rows) { Publish(batch, rows); });
  builder.AddNote(code, text);
  builder.Flush(NowNs());
}

void Session::DrainAll() {
  if (!sources_ || state_ == State::kEnded) return;
  sources_->Drain(/*all=*/true);
  sources_->SendGathered();
}

void Session::Wake() const { eventfd_write(wakeup_.get(), 1); }

void Session::Stop(std::string_view reason) {
  const absl::MutexLock lock(&mutex_);
  if (stop_reason_.empty()) stop_reason_ = reason;
  Wake();
}

Status Session::Control(v1::ControlRequest::Action action) {
  std::future<Status> result;
  {
    const absl::MutexLock lock(&mutex_);
    if (!stop_reason_.empty()) return Failed("the session has ended");
    result = orders_.emplace_back(Order{.action = action}).result.get_future();
    Wake();
  }
  return result.get();
}

StatusOr<std::string> Session::Snapshot(const Caller& caller) {
  RETURN_IF_ERROR(Control(v1::ControlRequest::SNAPSHOT));
  return result_->Snapshot(caller);
}

v1::Summary Session::EndMeasuring() {
  // It fails only for a session that is ending already.
  Control(v1::ControlRequest::STOP).IgnoreError();
  return history_->AwaitEnd();
}

Status Session::Watch(const SubscribeOptions& options,
                      const std::function<Status(Subscription&)>& read) {
  const std::unique_ptr<Subscription> subscription = history_->Subscribe(options);
  if (options.until_now) return read(*subscription);
  ++followers_;
  Wake();
  Status status = read(*subscription);
  --followers_;
  return status;
}

v1::SessionInfo Session::Describe() const {
  constexpr const char* kStateNames[] = {"starting", "running", "paused", "ended"};
  const uint64_t now_ns = NowNs();
  const HistoryTotals totals = history_->totals();
  v1::SessionInfo info;
  info.set_id(id());
  *info.mutable_spec() = spec();
  info.set_owner(Printable(owner().name));
  info.set_scope(std::string(ScopeName(owner().scope)));
  info.set_state(kStateNames[static_cast<int>(state_.load())]);
  info.set_age_ns(now_ns - created_ns_);
  info.set_rows(totals.rows);
  for (const auto& [stage, loss] : totals.losses) info.set_lost(info.lost() + loss.count);
  info.set_history_bytes(totals.bytes);
  info.set_subscribers(totals.subscribers);
  if (expiry_ns_ != kNever) info.set_expires_in_ns(std::max(expiry_ns_, now_ns + 1) - now_ns);
  info.set_standing(standing());
  return info;
}

}  // namespace tracerd::inline session
