// What a source implements. Each registers itself from its own folder:
//
//   const Registered<SourceKind> kCounters({.kind = v1::SourceSpec::kCounters, .create = ...});
//
// Every session has a thread of its own, which makes all these calls, the constructor and the
// destructor included. So a source needs no locks, and slow set-up or release delays nobody else.
// The order is: create, Start, [header], Drain..., Stop, [summary], destructor.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "daemon/policy/quotas.h"
#include "daemon/source/target.h"
#include "lib/base/registry.h"
#include "lib/stream/batch_builder.h"
#include "tracerd/v1/stream.pb.h"

namespace tracerd::inline source {

// The session's objects that a source works with. They outlive the source, so it may keep a copy of
// this struct.
struct SourceContext {
  const Caller& caller;
  const v1::SessionSpec& session;
  const v1::SourceSpec& spec;
  const Target& target;
  Quotas& quotas;
  // A source with a worker thread may leave the builder to that thread, until Stop returns.
  BatchBuilder& builder;
  // Tells the client what the source really got. Fill it in before the first Start returns.
  v1::Grant& grant;

  // The kernel buffer wanted for `cpu`: the spec's, or else `default_total_bytes` shared among the
  // target's CPUs, between `min_bytes` and `max_bytes` each.
  uint64_t BufferBytes(uint32_t cpu, uint64_t default_total_bytes, uint64_t min_bytes,
                       uint64_t max_bytes) const;
  // The target's CPUs that are online now.
  std::vector<uint32_t> Cpus() const;
};

class Source {
 public:
  virtual ~Source() = default;

  // Begins or resumes recording. If the target is `from_exec`, the first call only arms the source,
  // and recording begins at the exec.
  virtual Status Start() = 0;
  // Stops recording, and removes whatever slows the target. In a session that starts paused, it is
  // called before Start.
  virtual Status Pause() = 0;
  // Forgets what has been gathered and not yet sent, such as a counter's running interval.
  virtual void Clear() {}
  // Adds the data gathered so far to the builder and flushes it, as a snapshot needs. Called after
  // a Drain.
  virtual void SendGathered() {}
  // Adds a note of the session's. A source whose builder belongs to another thread passes it on.
  virtual void AddSessionNote(BatchBuilder& builder, std::string_view code, std::string_view text) {
    builder.AddNote(code, text);
  }

  // Adds the fds that should trigger a Drain when they become readable. Called before each wait.
  virtual void AddWakeups(std::vector<int>& /*fds*/) const {}
  // Moves what the kernel has into the builder, and flushes it. Returns the time by which it wants
  // to be called again; it may be called sooner, and while paused. An error ends the session.
  virtual StatusOr<uint64_t> Drain(uint64_t now_ns) = 0;
  // True once the source has no more rows to produce. The session ends when all its sources finish.
  virtual bool finished() const { return false; }

  // Stops recording, drains the rest, and reconciles loss with the kernel's own counts. Leave slow
  // release to the destructor, which runs after the client has its summary.
  virtual void Stop(v1::Totals& totals) = 0;
};

struct SourceKind {
  v1::SourceSpec::KindCase kind;
  // Checks the spec and the caller's scope, and acquires everything or nothing.
  std::function<StatusOr<std::unique_ptr<Source>>(const SourceContext&)> create;
  // Whether a spec needs a target. If this function is not set, every spec does.
  std::function<bool(const v1::SourceSpec&)> needs_target;
};

void AddTotal(v1::Totals& totals, std::string_view name, uint64_t value);

}  // namespace tracerd::inline source
