#include "daemon/history/histories.h"

#include <malloc.h>

#include <algorithm>
#include <chrono>

#include "daemon/history/host_session.h"
#include "daemon/history/writer.h"
#include "daemon/host/thread.h"
#include "daemon/policy/permissions.h"
#include "lib/base/text.h"
#include "lib/stream/message_parser.h"

namespace tracerd::inline history {
namespace {

constexpr int kMaxReadersPerUser = 2;
constexpr size_t kBootDigits = 8;

std::string ThisBoot() {
  return ReadFile("/proc/sys/kernel/random/boot_id").value_or("00000000").substr(0, kBootDigits);
}

bool MayRead(const Caller& caller, const std::string& name) {
  return name == kHostSessionName || PermissionsOf(caller).see_other_tasks;
}

void WriteUntilTheEnd(HistoryFolder& folder, SharedMessage bytes, Subscription& subscription,
                      const std::function<bool()>& is_paused) {
  HistoryWriter writer(folder);
  MessageParser parser;
  for (; bytes != nullptr; bytes = subscription.Next().value_or(nullptr)) {
    const v1::StreamMessage* message = parser.Parse(*bytes);
    if (message == nullptr) continue;
    writer.Add(*message, {.now_ns = NowNs(),
                          .wall_offset_ns = WallOffsetNs(),
                          .suspended_ns = static_cast<int64_t>(ClockNs(CLOCK_BOOTTIME) - NowNs()),
                          .is_paused = is_paused()});
    const v1::Summary& summary = message->summary();
    if (message->has_summary() && summary.reason() != "shutdown") {
      folder.SetTrouble(
          fmt::format("its session has ended ({}); a reload of the daemon starts it",
                      summary.detail().empty() ? summary.reason() : summary.detail()));
    }
  }
}

}  // namespace

Histories::~Histories() { KeepOnly({}); }

void Histories::AwaitWriter(const std::string& name) {
  if (auto writer = writers_.extract(name)) writer.mapped().join();
}

void Histories::KeepOnly(const std::vector<std::string>& names) {
  for (const std::string& name : Names({.scope = Scope::kHost})) {
    if (std::ranges::count(names, name) != 0) continue;
    AwaitWriter(name);
    const std::lock_guard lock(mutex_);
    kept_.erase(name);
  }
}

StatusOr<std::shared_ptr<HistoryFolder>> Histories::Open(const v1::SessionSpec& spec) {
  AwaitWriter(spec.name());
  const DiskLimits limits = DiskLimitsOf(spec.history());
  // Only this thread changes the map.
  std::shared_ptr<HistoryFolder> folder;
  if (const auto known = kept_.find(spec.name()); known != kept_.end()) {
    folder = known->second.folder;
    folder->SetLimits(limits);
  } else {
    ASSIGN_OR_RETURN(folder,
                     HistoryFolder::Open(directory_ + "/" + spec.name(), limits, ThisBoot()));
  }
  const std::lock_guard lock(mutex_);
  kept_[spec.name()] = {folder, spec.publish_profile()};
  return folder;
}

Status Histories::Record(const std::string& name, SharedMessage header,
                         std::unique_ptr<Subscription> subscription,
                         std::function<bool()> is_paused) {
  auto write = [folder = kept_.at(name).folder, header = std::move(header),
                subscription = std::move(subscription), is_paused = std::move(is_paused)] {
    WriteUntilTheEnd(*folder, header, *subscription, is_paused);
  };
  ASSIGN_OR_RETURN(std::thread thread, StartThread("history", std::move(write)));
  writers_[name] = std::move(thread);
  return OkStatus();
}

StatusOr<Histories::Found> Histories::Find(const Caller& caller, const std::string& name) const {
  const std::string session = name.empty() ? kHostSessionName : name;
  if (!MayRead(caller, session)) {
    return RequirePermission(caller, &Permissions::see_other_tasks, "a standing session's history");
  }
  const std::vector<std::string> names = Names(caller);
  const std::lock_guard lock(mutex_);
  if (const auto kept = kept_.find(session); kept != kept_.end()) {
    return Found{kept->second.folder, kept->second.publishes_profile};
  }
  if (session != kHostSessionName) {
    return NotFound("no session {} is kept on disk{}", Printable(session.substr(0, 100)),
                    DidYouMean(session.substr(0, 100), names));
  }
  return NotFound(
      "this host keeps no history; put `enabled = true` under [history] in the daemon's config, "
      "and "
      "reload it{}",
      names.empty() ? "" : fmt::format(". --session can name {}", fmt::join(names, ", ")));
}

std::vector<std::string> Histories::Names(const Caller& caller) const {
  std::vector<std::string> names;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, kept] : kept_) {
    if (MayRead(caller, name)) names.push_back(name);
  }
  return names;
}

std::shared_ptr<void> Histories::AwaitTurn(uid_t user, const std::function<bool()>& is_cancelled) {
  std::unique_lock lock(mutex_);
  while (readers_[user] >= kMaxReadersPerUser) {
    turn_ended_.wait_for(lock, std::chrono::milliseconds(200));
    if (is_cancelled()) return nullptr;
  }
  ++readers_[user];
  return {this, [this, user](void* /*self*/) {
            // glibc would keep what the reading took.
            malloc_trim(0);
            const std::lock_guard held(mutex_);
            if (--readers_[user] == 0) readers_.erase(user);
            turn_ended_.notify_all();
          }};
}

}  // namespace tracerd::inline history
