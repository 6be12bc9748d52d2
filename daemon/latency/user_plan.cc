#include <sys/stat.h>

#include <map>

#include "daemon/ftrace/probe_plan.h"
#include "daemon/latency/found_points.h"
#include "daemon/latency/plan.h"

namespace tracerd {
namespace {

class UserPlanner {
 public:
  UserPlanner(const SourceContext& context, const CallRequest& request, Symbolizer& symbolizer)
      : context_(context), request_(request), symbolizer_(symbolizer) {}

  StatusOr<CallPlan> Run() {
    for (const FunctionName& name : request_.functions) RETURN_IF_ERROR(AddMatches(name));
    points_.resize(plan_.functions.size());
    for (size_t file = 0; file < plan_.files.size(); ++file) RETURN_IF_ERROR(AskForPoints(file));
    std::erase_if(points_, [](const FoundPoints& points) { return !points.refusal.empty(); });
    RETURN_IF_ERROR(plan_.Prune());
    QualifySharedNames();
    for (uint32_t function = 0; function < points_.size(); ++function) AddSites(function);
    return std::move(plan_);
  }

 private:
  StatusOr<size_t> OpenFile(const std::string& path) {
    ASSIGN_OR_RETURN(UserBinary binary, UserBinary::Open(symbolizer_, context_.caller,
                                                         context_.target.path_owner(), path));
    struct stat status{};
    if (fstat(binary.fd(), &status) != 0)
      return ErrnoError(errno, "cannot examine {}", Printable(path));
    for (size_t i = 0; i < statuses_.size(); ++i) {
      if (statuses_[i].st_dev == status.st_dev && statuses_[i].st_ino == status.st_ino) return i;
    }
    RETURN_IF_ERROR(CheckProbedFile(context_.caller, binary, request_.uretprobe));
    statuses_.push_back(status);
    plan_.files.push_back(std::move(binary));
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

  Status AddMatches(const FunctionName& name) {
    ASSIGN_OR_RETURN(const size_t file, OpenFile(name.path));
    ASSIGN_OR_RETURN(const FunctionMatches matches, plan_.files[file].FindFunctions(name.function));
    if (matches.functions.empty()) return NoMatch(name, plan_.files[file], matches);
    plan_.skipped.insert(plan_.skipped.end(), matches.skipped.begin(), matches.skipped.end());
    for (const FunctionInfo& function : matches.functions) {
      if (!chosen_.insert({file, function.file_offset}).second) continue;
      plan_.functions.push_back({.name = function.name,
                                 .from_glob = IsGlob(name.function) || matches.functions.size() > 1,
                                 .address = function.file_offset,
                                 .file = file});
      infos_.push_back(function);
    }
    return CheckFunctionCount(plan_.functions.size(), name);
  }

  Status AskForPoints(size_t file) {
    std::vector<size_t> asked;
    for (size_t i = 0; i < infos_.size(); ++i) {
      if (plan_.functions[i].file == file) asked.push_back(i);
    }
    WireWriter question;
    question.Number(!request_.count_only && !request_.uretprobe).Number(asked.size());
    for (const size_t i : asked) {
      const FunctionInfo& info = infos_[i];
      question.Text(info.raw_name).Number(info.address).Number(info.size).Number(info.is_resolver);
    }
    ASSIGN_OR_RETURN(const std::string answer,
                     symbolizer_.Ask(*plan_.files[file].file(), "probe_points", question.bytes()));
    WireReader reply(answer);
    for (const size_t i : asked) {
      FoundPoints& points = points_[i] = ReadPoints(reply, statuses_[file].st_size);
      if (request_.uretprobe && points.found.points.size() > 1) {
        points.refusal =
            "it loops back to its first instruction, which a uretprobe takes for a call";
      }
      // It is jumped to, and has argc where a return address would be.
      if (request_.uretprobe && infos_[i].raw_name == "_start") points.refusal = "it is not called";
      if (!points.refusal.empty()) plan_.Refuse(i, points.refusal);
    }
    return reply.Finish();
  }

  // Results are known by name, which must therefore tell the files apart.
  void QualifySharedNames() {
    std::map<std::string, std::set<size_t>> files_with;
    for (const PlannedFunction& function : plan_.functions) {
      files_with[function.name].insert(function.file);
    }
    for (PlannedFunction& function : plan_.functions) {
      if (files_with[function.name].size() == 1) continue;
      function.name = plan_.files[function.file].path() + ":" + function.name;
    }
  }

  void AddSites(uint32_t index) {
    PlannedFunction& function = plan_.functions[index];
    const FoundPoints& points = points_[index];
    // A return probe follows any tail call by itself.
    function.hands_over = points.found.hands_over || request_.uretprobe;
    if (points.found.ends_at_jump) plan_.ending_at_jumps.push_back(function.name);
    for (const ProbePoint& point : points.found.points) {
      const auto [entry, is_new] =
          site_at_.try_emplace({function.file, point.address}, plan_.sites.size());
      if (is_new) plan_.sites.push_back({.file = function.file, .address = point.address});
      PlannedSite& site = plan_.sites[entry->second];
      site.on_goroutine |= points.on_goroutine;
      if (point.role == ProbePoint::kEntry) {
        site.enters = index;
        continue;
      }
      site.taken_when = point.taken_when;
      if (point.role == ProbePoint::kRestart) {
        site.restarts = true;
      } else if (site.exit != PlannedSite::kReturn) {
        site.exit =
            point.role == ProbePoint::kReturn ? PlannedSite::kReturn : PlannedSite::kPossibleExit;
      }
    }
  }

  const SourceContext& context_;
  const CallRequest& request_;
  Symbolizer& symbolizer_;
  CallPlan plan_;
  // One for each of the plan's files.
  std::vector<struct stat> statuses_;
  // One for each of the plan's functions; `infos_` only until it is pruned.
  std::vector<FunctionInfo> infos_;
  std::vector<FoundPoints> points_;
  absl::flat_hash_set<std::pair<size_t, uint64_t>> chosen_;
  absl::flat_hash_map<std::pair<size_t, uint64_t>, size_t> site_at_;
};

}  // namespace

StatusOr<CallPlan> PlanUserFunctions(const SourceContext& context, const CallRequest& request,
                                     Symbolizer& symbolizer) {
  return UserPlanner(context, request, symbolizer).Run();
}

}  // namespace tracerd
