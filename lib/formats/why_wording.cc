#include "lib/formats/why_wording.h"

#include <algorithm>

#include "lib/base/units.h"

namespace tracerd::inline formats {
namespace {

using enum ThreadActivity;

constexpr size_t kMaxNameBytes = 60;
constexpr size_t kCallersShown = 2;
constexpr size_t kPartsShown = 3;
constexpr size_t kMaxCommandBytes = 50;

// A C++ function's parameters would fill the screen.
std::string ShortName(std::string_view name) {
  if (const size_t open = name.find('(', 1); open != name.npos && name[open - 1] != ':') {
    name = name.substr(0, open);
  }
  if (name.size() <= kMaxNameBytes) return std::string(name);
  size_t end = kMaxNameBytes;
  while (end > 0 && (name[end] & 0xc0) == 0x80) --end;
  return fmt::format("{}...", name.substr(0, end));
}

std::string ShellWord(std::string_view word) {
  const bool is_plain = !word.empty() && std::ranges::all_of(word, [](char c) {
    return IsWordCharacter(c) || std::string_view("/.-=:,+@%").find(c) != std::string_view::npos;
  });
  if (is_plain) return std::string(word);
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

std::string LockPhrase(const Step& step) {
  if (step.lock == KnownLock::kGil) return "waits for the GIL";
  if (step.lock == KnownLock::kJavaMonitor) return "waits for a Java monitor";
  if (step.lock == KnownLock::kSafepoint) return "is paused for the collector or another safepoint";
  if (step.reason == WaitReason::kMutex) return "waits for a mutex";
  return step.need == Step::kHeldUp ? "waits for a lock" : "waits to be signalled";
}

std::string NetworkPhrase(const Step& step) {
  const auto peer = [&](std::string_view word) {
    return step.object.empty() ? "" : fmt::format(" {} {}", word, step.object);
  };
  if (step.reason == WaitReason::kRequest) return "waits for a request";
  if (step.reason == WaitReason::kReply) return "waits for a reply" + peer("from");
  if (step.reason == WaitReason::kOutput) return "waits to send" + peer("to");
  return step.object.empty() ? "waits on a socket" : "waits for " + step.object;
}

std::string Phrase(const Step& step) {
  const std::string limit =
      step.object.empty() ? "" : fmt::format("cgroup {} ({})", step.object, step.detail);
  switch (step.state) {
    case kRunning:
      return "is busy";
    case kRunqueue:
      return "waits for a CPU";
    case kThrottled:
      return "is throttled by " + (limit.empty() ? "its cgroup's limit on CPU time" : limit);
    case kDisk:
      return fmt::format("waits for {}{}", step.detail.empty() ? "the disk" : "disk " + step.detail,
                         step.object.empty() ? "" : ", on " + step.object + ",");
    case kMemory:
      return (step.reason == WaitReason::kFault ? "waits on page faults" : "waits for memory") +
             (limit.empty() ? "" : " under " + limit);
    case kNetwork:
      return NetworkPhrase(step);
    case kPipe:
      return step.reason == WaitReason::kOutput ? "waits to write to a full pipe"
                                                : "waits to read from a pipe";
    case kLock:
      return LockPhrase(step);
    case kChild:
      return "waits for a child to end";
    case kSleep:
      return step.reason == WaitReason::kSignal ? "waits for a signal"
             : step.reason == WaitReason::kPoll ? "waits for a timeout"
                                                : "sleeps";
    case kStopped:
      return "is stopped";
    default:
      return step.reason == WaitReason::kPoll ? "waits for events" : "waits";
  }
}

std::string NameOf(const Step& step) {
  const std::string& comm = step.comm.empty() ? "a thread" : step.comm;
  return step.host.empty() ? comm : fmt::format("{} on {}", comm, step.host);
}

std::string Percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

}  // namespace

std::string WhyWording::FunctionName(const Step& step) const {
  const FrameTable& table = fold_.table();
  // The frame may have been given its name after the step was made.
  const std::optional<size_t> own = step.stack ? OwnFrameOf(table, *step.stack) : std::nullopt;
  if (!own) return "";
  return ShortName(
      table.function(table.frame(table.stack(*step.stack).frames[*own]).function()).name);
}

std::string WhyWording::Clause(const Step& step, bool with_place) const {
  std::string text = Phrase(step);
  const std::string function = with_place ? FunctionName(step) : "";
  if (!function.empty()) text += " in " + function;
  if (text.ends_with(',')) text.pop_back();
  if (step.by_comm.empty()) return text;
  return fmt::format("{}, {} {}", text, step.state == kRunqueue ? "behind" : "until woken by",
                     step.by_comm);
}

std::string WhyWording::Sentence(ChainId chain) const {
  std::vector<std::string> clauses;
  for (; chain != Chains::kEnd; chain = chains_.link(chain).next) {
    const Step& step = chains_.first(chain);
    clauses.push_back(fmt::format("{} {}", NameOf(step), Clause(step)));
  }
  return fmt::format("{}", fmt::join(clauses, ", while "));
}

std::string WhyWording::Sentence(const Finding& finding) const {
  const Step& root = chains_.root(finding.chain);
  std::string text = Sentence(finding.chain);
  if (root.is_deadlocked) return fmt::format("deadlock: {}; each holds the next's mutex", text);
  if (finding.is_spread) {
    text.resize(text.size() - Clause(root).size());
    text += Clause(root, /*with_place=*/false) + " in several functions";
  }
  const bool is_serial = finding.ran_alone && diagnosis_.is_critical_path;
  return is_serial ? text + ", and nothing else runs meanwhile" : text;
}

std::string WhyWording::Share(const Finding& finding) const {
  return (finding.is_estimated ? "about " : "") + Percent(finding.share);
}

// The call that the program made, its own function, and that function's nearest callers.
std::string WhyWording::ShortStack(StackId stack) const {
  const FrameTable& table = fold_.table();
  const std::optional<size_t> own = OwnFrameOf(table, stack);
  if (!own) return "";
  const std::vector<FrameId>& frames = table.stack(stack).frames;
  std::vector<std::string> names;
  for (size_t i = *own == 0 ? 0 : *own - 1; i < std::min(frames.size(), *own + 1 + kCallersShown);
       ++i) {
    const FrameTable::Frame& frame = table.frame(frames[i]);
    const FrameTable::Function& function = table.function(frame.function());
    if (i != *own && !function.named) continue;
    names.push_back(ShortName(function.name));
    const FrameTable::Location& place = frame.locations.back();
    if (i != *own || place.line == 0) continue;
    const std::string& file = table.file(place.file);
    names.back() += fmt::format(" ({}:{})", file.substr(file.rfind('/') + 1), place.line);
  }
  return fmt::format("{}", fmt::join(names, " < "));
}

std::string WhyWording::Parts(const Finding& finding) const {
  const ThreadActivity state = chains_.root(finding.chain).state;
  if (state != kRunqueue && !finding.is_spread) return "";
  std::vector<std::pair<std::string, uint64_t>> parts;
  for (const Finding::Part& part : finding.parts) {
    const Step& step = chains_.step(part.step);
    const std::string name = state == kRunqueue ? step.by_comm : FunctionName(step);
    if (name.empty()) continue;
    const auto known = std::ranges::find(parts, name, &decltype(parts)::value_type::first);
    (known != parts.end() ? *known : parts.emplace_back(name, 0)).second += part.ns;
  }
  std::ranges::stable_sort(parts, std::greater(), &decltype(parts)::value_type::second);
  parts.resize(std::min(parts.size(), kPartsShown));
  std::vector<std::string> shown;
  for (const auto& [name, ns] : parts) {
    shown.push_back(fmt::format("{} ({})", name, FormatDuration(ns)));
  }
  if (shown.empty()) return "";
  return fmt::format("{}: {}", state == kRunqueue ? "last on the CPU" : "most in",
                     fmt::join(shown, ", "));
}

std::vector<std::string> WhyWording::Evidence(const Finding& finding) const {
  std::vector<std::string> lines;
  std::optional<StackId> woke_from;
  for (ChainId at = finding.chain; at != Chains::kEnd; at = chains_.link(at).next) {
    const Step& step = chains_.first(at);
    const bool is_spread = finding.is_spread && chains_.link(at).next == Chains::kEnd;
    std::string stack = step.stack && !is_spread ? ShortStack(*step.stack) : "";
    if (stack.empty() && woke_from && !ShortStack(*woke_from).empty()) {
      stack = "ends the wait from " + ShortStack(*woke_from);
    }
    if (!stack.empty()) lines.push_back(fmt::format("{} {}: {}", step.comm, step.tid, stack));
    woke_from = chains_.link(at).woken_from;
  }
  if (std::string parts = Parts(finding); !parts.empty()) lines.push_back(std::move(parts));
  return lines;
}

std::string WhyWording::Next(const Finding& finding) const {
  const Step& root = chains_.root(finding.chain);
  std::string target = fmt::format("-p {}", root.pid);
  if (diagnosis_.is_critical_path) {
    std::string command;
    for (const std::string& word : fold_.about().command) command += " " + ShellWord(word);
    target = "--" + (command.empty() || command.size() > kMaxCommandBytes ? " COMMAND" : command);
  }
  const std::string program =
      root.host.empty() ? "tracerctl" : "tracerctl --host " + ShellWord(root.host);
  const auto verb = [&](std::string_view words) {
    return fmt::format("{} {} {}", program, words, target);
  };
  switch (root.state) {
    case kRunning:
      return verb("profile");
    case kRunqueue:
      return root.by_comm == kOtherTask ? "top" : program + " top";
    case kThrottled:
      if (root.object.empty()) return verb("profile");
      return "cat " + ShellWord("/sys/fs/cgroup" + root.object + "/cpu.stat");
    case kDisk:
      return verb("syscalls --slower-than 1ms --stack");
    case kMemory:
      return verb("mem --method faults");
    case kNetwork:
      return verb("syscalls -e %net --stack");
    default:
      return verb("profile --wall --view tree");
  }
}

std::string WhyWording::Idle(const IdleGroup& group) const {
  Step step = chains_.step(group.step);
  step.by_comm.clear();
  return fmt::format("{} x {}: {}", group.threads, NameOf(step), Clause(step));
}

std::string WhyWording::Verdict() const {
  const size_t threads = diagnosis_.threads;
  const std::string all = fmt::format("{} thread{}", FormatCount(threads), threads == 1 ? "" : "s");
  const std::string total = FormatDuration(diagnosis_.total_ns);
  if (threads == 0) return "No thread of the target was seen.";
  if (diagnosis_.is_critical_path) {
    return fmt::format("The command took {}, with {}. Shares are of the path to its exit.", total,
                       all);
  }
  return fmt::format("{}n {}, {} had work to do for {}{}. Shares are of that time.",
                     diagnosis_.is_mostly_idle ? "Mostly idle: i" : "I",
                     FormatDuration(diagnosis_.elapsed_ns), all, total,
                     threads == 1 ? "" : " in all");
}

}  // namespace tracerd::inline formats
