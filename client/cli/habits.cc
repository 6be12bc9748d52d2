#include "client/cli/habits.h"

#include "lib/base/text.h"

namespace tracerd::inline cli {
namespace {

enum Effect {
  // What it asks for is the default.
  kNothing,
  // `ours` is the name of an option, which gets the value; or "NAME=VALUE".
  kRenamed,
  // `ours` is advice.
  kRefused,
};

// Lists have spaces between their words.
struct Habit {
  std::string_view verbs;
  // As in Option. One whose long name is taken goes by its letter, as "-F".
  std::string_view name;
  char letter;
  bool has_value;
  Effect effect;
  std::string_view ours;
  // For an option that the verb has too: the values that are the other tool's.
  std::string_view values;
};

constexpr std::string_view kReaders = "report script annotate diff";
constexpr std::string_view kSamplers = "profile record top";

constexpr Habit kHabits[] = {
    {"report annotate diff top", "stdio", 0, false, kNothing},
    {kReaders, "force", 'f', false, kNothing},
    {"report annotate", "show-nr-samples", 'n', false, kNothing},
    {"report", "no-children", 0, false, kNothing},
    {"report", "children", 0, false, kRenamed, "sort=total"},
    {"report script", "header", 0, false, kRenamed, "verbose"},
    {kReaders, "comms", 'c', true, kRenamed, "comm"},
    {kReaders, "dsos", 'd', true, kRenamed, "image"},
    {"report annotate", "percent-limit", 0, true, kRenamed, "threshold"},
    {"report", "-s", 's', true, kRenamed, "sort"},
    {"report", "sort", 0, true, kNothing, "", "overhead sym symbol"},
    {"report", "sort", 0, true, kRefused, "use --view images", "dso"},
    {"report", "sort", 0, true, kRefused, "use --view processes or --view threads", "comm pid tid"},
    {"report", "sort", 0, true, kRefused, "use `tracerctl annotate`", "srcline srcfile"},
    {"report", "call-graph", 'g', false, kRefused,
     "use --view tree, --view callers or --format folded"},
    {"report script", "time", 0, true, kRefused, "use --since and --until"},
    {kReaders, "symfs", 0, true, kRefused, "use --debug-dir"},
    {"script", "-F", 'F', true, kRefused, "use --format csv or --format json"},
    {"script", "fields", 0, true, kRefused, "use --format csv or --format json",
     "comm pid tid cpu time event period ip sym dso trace +pid"},
    {"script", "script", 's', true, kRefused, "pipe --format json into the script"},
    {"annotate", "symbol", 's', true, kRefused, "name the function after the file"},
    {kSamplers, "compression-level", 'z', false, kNothing},
    {"profile record stat", "no-inherit", 'i', false, kRenamed, "no-children"},
    {"profile record", "data", 'd', false, kRefused, "use `tracerctl mem`"},
    {"profile record", "stat", 's', false, kRefused, "use --view threads"},
    {kSamplers, "mmap-pages", 'm', true, kRefused, "use --buffer-size, which is in bytes"},
    {"profile record", "rate", 'r', true, kRefused, "use -F for samples per second"},
    {"top", "delay", 'd', true, kRefused, "use -I, such as -I 5s"},
    {"syscalls", "tid", 't', true, kRefused, "every line has its time, and -t takes threads' ids",
     "t tt"},
    {"trace", "call-graph", 'g', false, kRefused, "use --stack and --user-stack"},
};

constexpr std::pair<std::string_view, std::string_view> kMeanings[] = {
    {"strace syscall syscount", "syscalls"},
    {"ftrace function funcgraph", "trace --function or --graph"},
    {"probe kprobe", "trace -e kprobe:FUNC"},
    {"uprobe", "trace -e uprobe:PATH:FUNC"},
    {"sched", "trace --view sched"},
    {"runqlat runqslower", "latency --from sched_wakeup --to sched_switch --key pid=next_pid"},
    {"exec execsnoop exitsnoop", "watch exec"},
    {"open opensnoop", "watch open"},
    {"tcp tcpconnect tcpaccept tcplife tcpretrans", "watch tcp"},
    {"disk biolatency biosnoop biotop", "watch disk"},
    {"signal killsnoop sigsnoop oomkill", "watch signal"},
    {"timechart timeline", "trace -o FILE.pftrace"},
    {"flame flamegraph", "profile -o FILE.svg"},
    {"sample sampling operf perf", "profile"},
    {"offcpu off-cpu offcputime", "profile --off-cpu"},
    {"archive", "profile --archive"},
    {"count counters ocount", "stat"},
    {"funclatency funcslower time", "latency"},
    {"funccount", "calls"},
    {"show view replay read opreport convert export", "report"},
    {"evlist", "report -v"},
    {"buildid-list", "report --view images"},
    {"compare", "diff"},
    {"kallsyms", "list functions"},
    {"memory c2c", "mem"},
    {"ps status sessions", "session list"},
    {"attach", "session attach"},
    {"snapshot dump", "session snapshot"},
    {"stop kill", "session stop"},
    {"pause", "session pause"},
    {"resume", "session resume"},
    {"check test", "doctor"},
    {"version", "--version"},
};

bool Lists(std::string_view list, std::string_view word) {
  return std::ranges::count(Words(list), word) != 0;
}

bool HasOption(const std::vector<Option>& options, std::string_view name) {
  return std::ranges::find(options, name, &Option::name) != options.end();
}

bool Covers(const Habit& habit, const std::vector<Option>& options, const Arguments::Given& given) {
  if (habit.name != given.name) return false;
  if (habit.values.empty()) return !HasOption(options, habit.name);
  const std::vector<std::string_view> items = Split(given.value, ',');
  const auto is_listed = [&](std::string_view item) { return Lists(habit.values, item); };
  return habit.effect == kRefused ? std::ranges::any_of(items, is_listed)
                                  : !items.empty() && std::ranges::all_of(items, is_listed);
}

std::string Spelling(const Habit& habit, std::string_view value) {
  if (!habit.values.empty()) {
    return habit.letter != 0 ? fmt::format("-{}{}", habit.letter, Printable(value))
                             : fmt::format("--{} {}", habit.name, Printable(value));
  }
  if (habit.name.starts_with('-')) return std::string(habit.name);
  return habit.letter != 0 ? fmt::format("-{} (--{})", habit.letter, habit.name)
                           : fmt::format("--{}", habit.name);
}

}  // namespace

std::vector<Option> WithHabits(const Verb& verb, const std::vector<Option>& options) {
  std::vector<Option> all = options;
  for (const Habit& habit : kHabits) {
    if (!Lists(habit.verbs, verb.name) || !habit.values.empty()) continue;
    const bool is_letter_free = std::ranges::count(all, habit.letter, &Option::letter) == 0;
    if (!HasOption(all, habit.name)) {
      all.push_back({std::string(habit.name), is_letter_free ? habit.letter : '\0',
                     habit.has_value ? "VALUE" : ""});
    }
  }
  return all;
}

Status TranslateHabits(const Verb& verb, const std::vector<Option>& options, Arguments& arguments) {
  for (Arguments::Given& given : std::exchange(arguments.options, {})) {
    bool is_kept = true;
    for (const Habit& habit : kHabits) {
      if (!Lists(habit.verbs, verb.name) || !Covers(habit, options, given)) continue;
      if (habit.effect == kRefused) {
        return Invalid("{} is another tool's; here, {}", Spelling(habit, given.value), habit.ours);
      }
      is_kept = habit.effect == kRenamed;
      if (!is_kept) break;
      const std::vector<std::string_view> ours = Split(habit.ours, '=');
      given.name = ours.front();
      if (ours.size() > 1) given.value = ours.back();
    }
    if (is_kept) arguments.options.push_back(std::move(given));
  }
  return OkStatus();
}

std::string_view CommandMeantBy(std::string_view word) {
  for (const auto& [words, command] : kMeanings) {
    if (Lists(words, word)) return command;
  }
  return "";
}

}  // namespace tracerd::inline cli
