#include <absl/container/flat_hash_set.h>

#include <map>

#include "daemon/kernel/probes/found_points.h"
#include "daemon/kernel/probes/plan.h"
#include "daemon/kernel/probes/probed_files.h"

namespace tracerd::inline probes {
namespace {

class UserPlanner {
 public:
  UserPlanner(const SourceContext& context, Symbolizer& symbolizer, Returns returns,
              size_t max_functions)
      : context_(context),
        symbolizer_(symbolizer),
        returns_(returns),
        max_functions_(max_functions) {}

  StatusOr<CallPlan> Run(std::span<const FunctionName> names) {
    for (const FunctionName& name : names) RETURN_IF_ERROR(AddMatches(name));
    points_.resize(plan_.functions.size());
    for (size_t file = 0; file < plan_.files.size(); ++file) RETURN_IF_ERROR(AskForPoints(file));
    std::erase_if(points_, [](const FoundPoints& points) { return !points.refusal.empty(); });
    RETURN_IF_ERROR(plan_.Prune());
    QualifySharedNames();
    for (uint32_t function = 0; function < points_.size(); ++function) AddSites(function);
    return std::move(plan_);
  }

 private:
  StatusOr<size_t> AddFile(const UserBinary& binary) {
    const auto known = std::ranges::find(plan_.files, binary.id(), &UserBinary::id);
    if (known != plan_.files.end()) return known - plan_.files.begin();
    if (returns_ == Returns::kByUretprobe && binary.is_go()) {
      return Failed("{} is a Go program, which a uretprobe would crash", Printable(binary.path()));
    }
    plan_.files.push_back(binary);
    return plan_.files.size() - 1;
  }

  static Status NoMatch(const FunctionName& name, const UserBinary& binary,
                        const FunctionMatches& matches) {
    const std::string nearest =
        matches.nearest.empty()
            ? ""
            : Printable(fmt::format("; did you mean {}?", fmt::join(matches.nearest, " or ")));
    if (!matches.skipped.empty()) {
      return NotFound("{} in {} cannot be probed: {}{}", Printable(matches.skipped[0].name),
                      Printable(binary.path()), Printable(matches.skipped[0].reason), nearest);
    }
    return NotFound("{} has no function {}: it may be inlined, or its symbol stripped{}",
                    Printable(binary.path()), Printable(name.function), nearest);
  }

  // A name can stand for several files, such as a program before and after an upgrade. It is enough
  // that one of them has the function.
  Status AddMatches(const FunctionName& name) {
    auto [files, is_new] = files_by_path_.try_emplace(name.path);
    if (is_new) {
      ASSIGN_OR_RETURN(files->second, FindProbedFiles(context_, symbolizer_, name.path));
    }
    Status no_match;
    bool matched = false;
    for (const UserBinary& binary : files->second) {
      ASSIGN_OR_RETURN(const FunctionMatches matches, binary.FindFunctions(name.function));
      if (matches.functions.empty()) {
        no_match.Update(NoMatch(name, binary, matches));
        continue;
      }
      matched = true;
      ASSIGN_OR_RETURN(const size_t file, AddFile(binary));
      AddFunctions(file, matches, IsGlob(name.function));
    }
    return matched ? CheckFunctionCount(plan_.functions.size(), max_functions_, name) : no_match;
  }

  void AddFunctions(size_t file, const FunctionMatches& matches, bool from_glob) {
    plan_.skipped.insert(plan_.skipped.end(), matches.skipped.begin(), matches.skipped.end());
    for (const FunctionInfo& function : matches.functions) {
      if (!chosen_.insert({file, function.file_offset}).second) continue;
      plan_.functions.push_back({.name = function.name,
                                 .from_glob = from_glob || matches.functions.size() > 1,
                                 .address = function.file_offset,
                                 .file = file});
      infos_.push_back(function);
    }
  }

  Status AskForPoints(size_t file) {
    std::vector<size_t> asked;
    for (size_t i = 0; i < infos_.size(); ++i) {
      if (plan_.functions[i].file == file) asked.push_back(i);
    }
    WireWriter question;
    question.Number(returns_ == Returns::kByInstructions).Number(asked.size());
    for (const size_t i : asked) {
      const FunctionInfo& info = infos_[i];
      question.Text(info.raw_name).Number(info.address).Number(info.size).Number(info.is_resolver);
    }
    ASSIGN_OR_RETURN(const std::string answer,
                     symbolizer_.Ask(*plan_.files[file].file(), "probe_points", question.bytes()));
    WireReader reply(answer);
    for (const size_t i : asked) {
      FoundPoints& points = points_[i] = ReadPoints(reply, plan_.files[file].bytes());
      if (returns_ == Returns::kByUretprobe && points.found.points.size() > 1) {
        points.refusal =
            "it loops back to its first instruction, which a uretprobe takes for a call";
      }
      // It is jumped to, and has argc where a return address would be.
      if (returns_ == Returns::kByUretprobe && infos_[i].raw_name == "_start") {
        points.refusal = "it is not called";
      }
      if (!points.refusal.empty()) plan_.Refuse(i, points.refusal);
    }
    return reply.Finish();
  }

  // Results are known by name, which must therefore tell different paths apart.
  void QualifySharedNames() {
    std::map<std::string, std::set<std::string>> paths_with;
    for (const PlannedFunction& function : plan_.functions) {
      paths_with[function.name].insert(plan_.files[function.file].path());
    }
    for (PlannedFunction& function : plan_.functions) {
      if (paths_with[function.name].size() == 1) continue;
      function.name = plan_.files[function.file].path() + ":" + function.name;
    }
  }

  static PlannedSite::Exit ExitOf(ProbePoint::Role role) {
    if (role == ProbePoint::kJumpAway) return PlannedSite::kJumpAway;
    return role == ProbePoint::kReturn ? PlannedSite::kReturn : PlannedSite::kCalleeReturn;
  }

  void AddSites(uint32_t index) {
    PlannedFunction& function = plan_.functions[index];
    const FoundPoints& points = points_[index];
    // A return probe follows any tail call by itself.
    function.hands_over = points.found.hands_over || returns_ == Returns::kByUretprobe;
    if (points.on_goroutine) function.convention = PlannedFunction::kGo;
    if (points.is_go_assembly) function.convention = PlannedFunction::kGoAssembly;
    if (points.found.ends_at_jump) plan_.ending_at_jumps.push_back(function.name);
    for (const ProbePoint& point : points.found.points) {
      const auto [entry, is_new] =
          site_at_.try_emplace({function.file, point.address}, plan_.sites.size());
      if (is_new) {
        plan_.sites.push_back(
            {.file = function.file, .address = point.address, .emulated = point.emulated});
      }
      if (std::ranges::count(function.sites, entry->second) == 0) {
        function.sites.push_back(entry->second);
      }
      PlannedSite& site = plan_.sites[entry->second];
      site.on_goroutine |= points.on_goroutine;
      if (point.role == ProbePoint::kEntry) {
        site.enters = index;
        continue;
      }
      site.taken_when = point.taken_when;
      if (point.role == ProbePoint::kRestart) {
        site.restarts = true;
      } else {
        site.exit = std::max(site.exit, ExitOf(point.role));
      }
    }
  }

  const SourceContext& context_;
  Symbolizer& symbolizer_;
  const Returns returns_;
  const size_t max_functions_;
  CallPlan plan_;
  std::map<std::string, std::vector<UserBinary>> files_by_path_;
  // One for each of the plan's functions; `infos_` only until it is pruned.
  std::vector<FunctionInfo> infos_;
  std::vector<FoundPoints> points_;
  absl::flat_hash_set<std::pair<size_t, uint64_t>> chosen_;
  absl::flat_hash_map<std::pair<size_t, uint64_t>, size_t> site_at_;
};

}  // namespace

StatusOr<CallPlan> PlanUserFunctions(const SourceContext& context, Symbolizer& symbolizer,
                                     std::span<const FunctionName> names, Returns returns,
                                     size_t max_functions) {
  return UserPlanner(context, symbolizer, returns, max_functions).Run(names);
}

}  // namespace tracerd::inline probes
