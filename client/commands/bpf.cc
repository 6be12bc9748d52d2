// tracerctl bpf: lists what BPF programs are attached to.
#include "client/commands/measure.h"
#include "client/reports/output_names.h"
#include "lib/base/clock.h"

namespace tracerd::inline commands {
namespace {

std::vector<Option> BpfOptions() {
  return JoinOptions({
      {{"watch", 0, "", "go on to print attaches and detaches"},
       {"stats", 0, "", "each program's runs per second and time per run, over 1s or --duration"},
       {"interval", 'I', "TIME", "how often to look (250ms) and to give --stats (1s)"},
       {"method", 0, "METHOD", "how to find fds: auto, iterator or proc"}},
      MeasureOptions({v1::SourceSpec::kAttachments}),
  });
}

StatusOr<int> RunBpf(const Arguments& arguments) {
  Measurement measurement{.needs_target = false};
  v1::AttachmentsSpec& spec = *measurement.spec.add_sources()->mutable_attachments();
  spec.set_watch(arguments.Has("watch"));
  spec.set_stats(arguments.Has("stats"));
  ASSIGN_OR_RETURN(*spec.mutable_method(),
                   arguments.Choice("method", {"auto", "iterator", "proc"}));
  ASSIGN_OR_RETURN(const uint64_t interval_ns, arguments.DurationNs("interval", 0, kMillisecond));
  if (arguments.Has("interval") && interval_ns == 0) {
    return Invalid("-I needs a time above 0, such as 1s");
  }
  spec.set_interval_ns(interval_ns);

  const bool goes_on = spec.watch() || spec.stats();
  if (arguments.Has("interval") && !goes_on) return Invalid("-I needs --watch or --stats");
  if (goes_on && IsBpftool(ChosenFormat(arguments))) {
    return Invalid("bpftool's formats hold one listing; for --watch and --stats use text or json");
  }
  return Measure(arguments, std::move(measurement));
}

const Registered<Verb> kBpf({
    .name = "bpf",
    .summary = "list BPF programs and what they are attached to",
    .options = BpfOptions,
    .run = RunBpf,
});

}  // namespace
}  // namespace tracerd::inline commands
