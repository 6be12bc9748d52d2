// The views that bpf/watch.bpf.c serves: exec, tcp and signal.
#include <algorithm>

#include "bpf/watch.h"
#include "bpf/watch.skel.h"
#include "daemon/host/cpus.h"
#include "daemon/kernel/bpf/iterator.h"
#include "daemon/kernel/bpf/libbpf_calls.h"
#include "daemon/kernel/bpf/links.h"
#include "daemon/kernel/bpf/record_channel.h"
#include "daemon/kernel/syscalls/syscall_table.h"
#include "daemon/source/pace.h"
#include "daemon/sources/watch/event_rows.h"
#include "daemon/sources/watch/views.h"
#include "lib/base/units.h"

namespace tracerd::sources::watch {
namespace {

constexpr uint64_t kSmallMapsBytes = 2 * kMiB;
constexpr uint64_t kDraftBytes = 9 * kKiB;
constexpr uint64_t kConnectionBytes = 130;

uint32_t WantedKinds(const v1::WatchSpec& spec, const WatchView& view) {
  uint32_t kinds = 0;
  for (uint32_t kind = 0; kind < std::size(kEventNames); ++kind) {
    const bool is_wanted = spec.events().empty()
                               ? std::ranges::count(view.events, kEventNames[kind]) != 0
                               : std::ranges::count(spec.events(), kEventNames[kind]) != 0;
    kinds |= uint32_t{is_wanted} << kind;
  }
  // An exec that fails never reaches its tracepoint.
  return spec.failed() ? kinds & ~(1U << WATCH_EXEC) : kinds;
}

class EventSource final : public Source {
 public:
  EventSource(const SourceContext& context, const WatchView& view)
      : builder_(context.builder),
        rows_(builder_),
        kinds_(WantedKinds(context.spec.watch(), view)),
        read_period_ns_(PeriodFor(context, RecordChannel::kReadPeriodNs)),
        is_tcp_(view.name == "tcp"),
        // A command that has not begun has no connections of its own.
        has_older_sockets_(!context.target.from_exec) {}
  ~EventSource() override { watch_bpf__destroy(object_); }

  Status Open(const SourceContext& context, const WatchView& view) {
    const uint32_t sockets = is_tcp_ ? WATCH_MAX_SOCKETS : 1;
    const uint64_t map_bytes =
        kSmallMapsBytes + PossibleCpus().size() * kDraftBytes + sockets * kConnectionBytes;
    ASSIGN_OR_RETURN(channel_, RecordChannel::Create(context, map_bytes));
    object_ = watch_bpf__open_opts(channel_->open_options());
    if (object_ == nullptr) return ErrnoError(errno, "cannot open the BPF programs");
    bpf_map__set_max_entries(object_->maps.connections, sockets);
    watch_settings& settings = object_->bss->settings;
    settings.failed = context.spec.watch().failed();
    if (context.target.from_exec && !context.session.paused()) {
      settings.command_pid = context.target.ids.front();
    }

    const auto& all = object_->progs;
    std::vector<bpf_program*> loaded;
    if (is_tcp_) {
      for (const Syscall& call : AllSyscalls()) {
        settings.accepts[call.slot] = call.name == "accept" || call.name == "accept4";
      }
      programs_ = {all.tracerd_states, all.tracerd_resends, all.tracerd_accepts};
      loaded = {all.tracerd_sockets};
    } else if (view.name == "signal") {
      programs_ = {all.tracerd_signals, all.tracerd_victims};
    } else {
      programs_ = {all.tracerd_execs};
      loaded = {all.tracerd_exits};
    }
    loaded.insert(loaded.end(), programs_.begin(), programs_.end());
    RETURN_IF_ERROR(channel_->Load(object_->skeleton, object_->bss->channel, loaded));
    // This one must run before the filter's own, which takes an exiting task out of the target.
    if (bpf_program__autoload(all.tracerd_exits)) {
      ASSIGN_OR_RETURN(exits_, AttachToRawTracepoint(all.tracerd_exits));
    }
    return channel_->filter().Follow();
  }

  Status Start() override {
    if (!links_.empty()) return OkStatus();
    Want(kinds_);
    for (const bpf_program* program : programs_) {
      RETURN_IF_ERROR(links_.Add(AttachToRawTracepoint(program)));
    }
    if (!is_tcp_ || !has_older_sockets_) return OkStatus();
    ASSIGN_OR_RETURN(const Fd sockets,
                     LinkIterator(bpf_program__fd(object_->progs.tracerd_sockets)));
    return RunIterator(sockets).status();
  }

  Status Pause() override {
    Want(0);
    links_.Clear();
    has_older_sockets_ = true;
    // A socket may close unseen, and another task's then get its address.
    const int connections = bpf_map__fd(object_->maps.connections);
    for (uint64_t socket = 0; bpf_map_get_next_key(connections, nullptr, &socket) == 0;) {
      bpf_map_delete_elem(connections, &socket);
    }
    return OkStatus();
  }

  void AddWakeups(std::vector<int>& fds) const override { channel_->AddWakeups(fds); }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    return Write(now_ns) ? NextBeat(now_ns, read_period_ns_) : now_ns;
  }

  void Stop(v1::Totals& /*totals*/) override {
    Want(0);
    while (!Write(kNever)) {
    }
  }

 private:
  void Want(uint32_t kinds) {
    __atomic_store_n(&object_->bss->settings.kinds, kinds, __ATOMIC_SEQ_CST);
  }

  bool Write(uint64_t until_ns) {
    const bool is_done =
        channel_->Read(until_ns, [this](std::string_view record) { WriteEvent(record, rows_); });
    builder_.Flush(channel_->watermark_ns());
    return is_done;
  }

  BatchBuilder& builder_;
  WatchRows rows_;
  const uint32_t kinds_;
  const uint64_t read_period_ns_;
  const bool is_tcp_;
  bool has_older_sockets_;
  // It is attached before the channel's filter, and so is closed after it; see links.h.
  Fd exits_;
  std::unique_ptr<RecordChannel> channel_;
  watch_bpf* object_ = nullptr;
  // Those that are attached only while it records.
  std::vector<bpf_program*> programs_;
  Links links_;
};

}  // namespace

StatusOr<std::unique_ptr<Source>> MakeEventSource(const SourceContext& context,
                                                  const WatchView& view) {
  auto source = std::make_unique<EventSource>(context, view);
  RETURN_IF_ERROR(source->Open(context, view));
  return source;
}

}  // namespace tracerd::sources::watch
