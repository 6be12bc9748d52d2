#include "daemon/stacks/runtimes/jvm/known_code.h"

#include "lib/base/units.h"

namespace tracerd::inline stacks {
namespace {

constexpr size_t kMaxKnownCodeBytes = 8 * kMiB;
// A process that has freed nothing for this long is taken not to have done so just before it ended.
constexpr uint64_t kCalmNs = 2 * kSecond;
// The VM notes the wall clock a little before its own clock starts.
constexpr uint64_t kClockDoubtNs = 50 * kMillisecond;

bool IsMethod(const KnownJavaCode::Owner& owner) { return owner.check[0] == jvm::kMethodIdentity; }

}  // namespace

void KnownJavaCode::StartBatch() {
  ++batch_;
  first_sample_ns_ = kNever;
  found_stale_entry_ = false;
  const bool names_are_gone =
      std::exchange(generation_, decoder_.generation()) != decoder_.generation();
  if (names_are_gone || bytes_ > kMaxKnownCodeBytes) {
    recent_ = {};
    entries_.clear();
    owners_.clear();
    unchecked_.clear();
    new_owners_.clear();
    bytes_ = 0;
  }
}

void KnownJavaCode::FindCodeCache() {
  const std::vector<uint64_t>& bounds = decoder_.Get({jvm::kCodeCache}).words;
  if (bounds.size() != 2) return;
  cache_start_ = bounds[0];
  cache_end_ = bounds[1];
}

const KnownJavaCode::Entry* KnownJavaCode::LookUp(const RuntimeQuestion& question) {
  const auto*& known =
      recent_[(question[1] >> 2 ^ question[1] >> 11 ^ question[2]) % recent_.size()];
  if (known == nullptr || known->first != question) {
    const auto found = entries_.find(question);
    if (found == entries_.end()) return nullptr;
    known = &*found;
  }
  const Entry& entry = known->second;
  return entry.facts.identity == entry.owner->identity ? &entry : nullptr;
}

const KnownJavaCode::Entry* KnownJavaCode::FindCached(const RuntimeQuestion& question) {
  const Entry* entry = LookUp(question);
  if (entry != nullptr && entry->owner->used_in_batch != batch_) Use(*entry->owner);
  return entry;
}

const KnownJavaCode::Entry* KnownJavaCode::Find(const RuntimeQuestion& question, bool& pending) {
  if (const Entry* entry = FindCached(question)) return entry;
  const KnownAnswer* answer = decoder_.Find(question);
  pending = pending || answer == nullptr;
  return answer != nullptr ? Adopt(question, *answer) : nullptr;
}

void KnownJavaCode::Want(const RuntimeQuestion& question) {
  if (FindCached(question) == nullptr) wanted_.push_back(question);
}

const KnownJavaCode::Entry* KnownJavaCode::Adopt(const RuntimeQuestion& question,
                                                 const KnownAnswer& answer) {
  std::optional<jvm::CodeFacts> facts;
  RuntimeQuestion check = {jvm::kMethodIdentity, question[1]};
  if (question[0] == jvm::kBytecode) {
    if (!answer.words.empty()) facts = {.identity = answer.words[0]};
  } else if (facts = jvm::CodeFactsFrom(answer.words); facts) {
    check = {jvm::kBlobIdentity, facts->blob, facts->kind == jvm::CodeFacts::kCompiled};
  }
  if (!facts || facts->identity == 0) return nullptr;

  Owner& owner = owners_[check[1]];
  if (owner.identity != facts->identity) {
    // The memory has changed hands while this batch was being read.
    if (owner.seen_in_batch == batch_ && owner.identity != 0) return nullptr;
    NoteIdentity(owner, facts->identity);
    owner.check = check;
    owner.holds_from_ns = kNever;
    owner.in_use_ns = 0;
    new_owners_.emplace_back(&owner, facts->compile_id);
  }
  owner.seen_in_batch = batch_;
  Use(owner);
  bytes_ +=
      sizeof question + sizeof(Entry) + sizeof(Owner) + sizeof(CodeAddress) * answer.frames.size();
  return &(entries_[question] = {*facts, answer.frames, &owner});
}

void KnownJavaCode::Use(Owner& owner) {
  owner.used_in_batch = batch_;
  if (!std::exchange(owner.awaits_check, true)) unchecked_.push_back(&owner);
}

// A method is freed only with its class, and that is counted. It then looks the same until its
// memory is used again, so only a later sample shows that it is still alive.
bool KnownJavaCode::NeedsCheck(const Owner& owner) const {
  if (!IsMethod(owner)) return true;
  return owner.seen_in_batch != batch_ &&
         (!counts_ || !counts_->are_kept || owner.in_use_ns <= methods_freed_ns_);
}

// The number makes the question new, so that an earlier answer is not given again.
RuntimeQuestion KnownJavaCode::Anew(RuntimeQuestion question) const {
  question.back() = checks_;
  return question;
}

void KnownJavaCode::QueueChecks() {
  for (const Owner* owner : unchecked_) {
    if (NeedsCheck(*owner)) decoder_.Find(Anew(owner->check));
  }
}

// The counts are read last, so that they cover whatever was freed while the rest was being read.
void KnownJavaCode::Check() {
  if (unchecked_.empty() && wanted_.empty()) return;
  ++checks_;
  for (const RuntimeQuestion& question : wanted_) decoder_.Find(question);
  QueueChecks();
  const auto counts = jvm::FreeCountsFrom(decoder_.Get(Anew({jvm::kFreeCounts})).words);
  if (counts) NoteFreeCounts(*counts);
  bool pending = false;
  for (const RuntimeQuestion& question : std::exchange(wanted_, {})) Find(question, pending);
  if (methods_freed_ns_ >= first_sample_ns_) QueueChecks();
  for (Owner* owner : unchecked_) {
    if (!counts || !NeedsCheck(*owner)) continue;
    const std::vector<uint64_t>& words = decoder_.Get(Anew(owner->check)).words;
    // Whatever has taken its place gets an identity when it is adopted.
    NoteIdentity(*owner, !words.empty() && words[0] == owner->identity ? words[0] : 0);
  }
  DateNewOwners();
  const uint64_t now_ns = NowNs();
  for (Owner* owner : std::exchange(unchecked_, {})) {
    owner->awaits_check = false;
    owner->in_use_ns = first_sample_ns_;
    const bool was_calm = counts_ && (FreedNs(*owner) == 0 || now_ns - FreedNs(*owner) >= kCalmNs);
    if (!counts && !was_calm) owner->holds_from_ns = now_ns;
  }
}

void KnownJavaCode::NoteFreeCounts(const jvm::FreeCounts& counts) {
  uint64_t freed_ns = NowNs();
  if (!counts_) {
    const uint64_t ended_ns = counts.last_collection_ms * kMillisecond - WallOffsetNs();
    freed_ns = std::min(freed_ns, ended_ns + kClockDoubtNs);
  }
  const jvm::FreeCounts before = std::exchange(counts_, counts).value_or(jvm::FreeCounts());
  if (counts.methods != before.methods) methods_freed_ns_ = freed_ns;
  if (counts.code != before.code) code_freed_ns_ = freed_ns;
}

void KnownJavaCode::NoteIdentity(Owner& owner, uint64_t identity) {
  if (owner.identity != 0 && owner.identity != identity) {
    found_stale_entry_ = found_stale_entry_ || owner.used_in_batch == batch_;
    // Not all freeing is counted. If what was just in use is gone, this is the sign of it.
    if (owner.seen_in_batch + 1 >= batch_) FreedNs(owner) = NowNs();
  }
  owner.identity = identity;
  owner.seen_in_batch = batch_;
}

uint64_t& KnownJavaCode::FreedNs(const Owner& owner) {
  return IsMethod(owner) ? methods_freed_ns_ : code_freed_ns_;
}

void KnownJavaCode::DateNewOwners() {
  uint64_t newest = newest_compile_id_;
  for (const auto& [owner, compile_id] : std::exchange(new_owners_, {})) {
    owner->holds_from_ns = FreedNs(*owner);
    if (!IsMethod(*owner) && compile_id <= newest_compile_id_) {
      // Stubs, which have no id, are nearly all as old as the process.
      owner->holds_from_ns = std::min(code_freed_ns_, compile_id != 0 ? newest_compile_ns_ : 0);
    }
    newest = std::max(newest, compile_id);
  }
  if (std::exchange(newest_compile_id_, newest) != newest) newest_compile_ns_ = NowNs();
}

const KnownJavaCode::Entry* KnownJavaCode::NameAt(const RuntimeQuestion& question,
                                                  uint64_t time_ns) {
  const Entry* entry = LookUp(question);
  const bool holds =
      entry != nullptr && time_ns >= entry->owner->holds_from_ns && !entry->frames.empty();
  return holds ? entry : nullptr;
}

}  // namespace tracerd::inline stacks
