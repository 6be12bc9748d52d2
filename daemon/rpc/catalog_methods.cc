// The RPCs that say what this host can do.
#include "daemon/host/identity.h"
#include "daemon/rpc/call.h"
#include "daemon/rpc/fd_doctor.h"
#include "daemon/source/catalog.h"

namespace tracerd::inline rpc {
namespace {

constexpr size_t kMaxListBytes = size_t{3} << 20;
constexpr size_t kMaxPatternBytes = 4096;

bool Matches(const std::string& pattern, const std::string& name) {
  return IsGlob(pattern) ? GlobMatches(pattern, name) : name.find(pattern) != std::string::npos;
}

StatusOr<v1::ListResponse> List(const v1::ListRequest& request, const Caller& caller,
                                Services& /*services*/) {
  if (request.pattern().size() > kMaxPatternBytes) return Invalid("the pattern is too long");
  v1::ListResponse response;
  std::vector<std::string> categories;
  Status failure;
  size_t bytes = 0;
  for (const Lister& lister : Registered<Lister>::All()) {
    categories.push_back(lister.category);
    if (lister.category != request.category()) continue;
    auto items = lister.list(caller, request.pattern());
    failure.Update(items.status());
    for (v1::ListItem& item : std::move(items).value_or(std::vector<v1::ListItem>())) {
      if (!Matches(request.pattern(), item.name())) continue;
      bytes += item.ByteSizeLong() + 4;
      if (bytes > kMaxListBytes) {
        response.set_omitted(response.omitted() + 1);
      } else {
        *response.add_items() = std::move(item);
      }
    }
  }
  if (std::find(categories.begin(), categories.end(), request.category()) == categories.end()) {
    return Invalid("there is no list of '{}'{}", Printable(request.category()),
                   DidYouMean(request.category(), categories));
  }
  if (response.items().empty()) RETURN_IF_ERROR(failure);
  return response;
}

StatusOr<v1::DescribeResponse> Describe(const v1::DescribeRequest& request, const Caller& caller,
                                        Services& /*services*/) {
  if (request.event().size() > kMaxPatternBytes) return Invalid("the name is too long");
  StatusOr<v1::DescribeResponse> response = NotFound("there is no event {}", request.event());
  for (const Describer& describer : Registered<Describer>::All()) {
    response = describer.describe(caller, request.event());
    if (!absl::IsNotFound(response.status())) break;
  }
  return response;
}

StatusOr<v1::DoctorResponse> Doctor(const v1::DoctorRequest& /*request*/, const Caller& caller,
                                    Services& services) {
  v1::DoctorResponse response;
  *response.mutable_host() = DescribeHost();
  response.set_caller(Printable(caller.name));
  response.set_scope(std::string(ScopeName(caller.scope)));
  *response.add_findings() =
      caller.has_host_scope()
          ? MakeFinding("whole host", v1::Finding::WORKS, "you have scope host")
          : MakeFinding("whole host", v1::Finding::UNAVAILABLE,
                        fmt::format("you have scope {}", ScopeName(caller.scope)),
                        "ask to join the group tracer, then log in again");
  if (caller.scope < Scope::kOwn) return response;

  std::vector<DoctorCheck> checks = Registered<DoctorCheck>::All();
  std::stable_sort(checks.begin(), checks.end(),
                   [](const DoctorCheck& a, const DoctorCheck& b) { return a.order < b.order; });
  for (const DoctorCheck& check : checks) {
    for (v1::Finding& finding : check.run(caller)) *response.add_findings() = std::move(finding);
  }
  *response.add_findings() = CheckFdLimit(caller, services.quotas);
  return response;
}

const Registered<Method> kList(UnaryMethod("List", Scope::kOwn, List));
const Registered<Method> kDescribe(UnaryMethod("Describe", Scope::kOwn, Describe));
const Registered<Method> kDoctor(UnaryMethod("Doctor", Scope::kMetrics, Doctor));

}  // namespace
}  // namespace tracerd::inline rpc
