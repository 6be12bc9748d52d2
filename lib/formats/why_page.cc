#include "lib/formats/why_page.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "lib/base/units.h"
#include "lib/formats/flame_graph.h"
#include "lib/formats/why_wording.h"

namespace tracerd::inline formats {
namespace {

constexpr std::string_view kWhyStyle =
#include "lib/formats/web/why.css.inc"
    ;
constexpr std::string_view kWhyBody =
#include "lib/formats/web/why.html.inc"
    ;
constexpr std::string_view kTimelineScript =
#include "lib/formats/web/why_timeline.js.inc"
    ;
constexpr std::string_view kWhyScript =
#include "lib/formats/web/why_page.js.inc"
    ;

constexpr size_t kMaxLanes = 300;

void WriteFindings(const WaitFold& fold, const Diagnosis& diagnosis, const WhyWording& wording,
                   JsonWriter& json) {
  json.BeginArray();
  for (const Finding& finding : diagnosis.findings) {
    json.BeginObject().Key("share").String(wording.Share(finding));
    json.Key("time").String(FormatDuration(finding.ns));
    json.Key("state").String(ActivityName(fold.chains().first(finding.chain).state));
    json.Key("text").String(Printable(wording.Sentence(finding)));
    json.Key("next").String(Printable(wording.Next(finding))).Key("evidence").BeginArray();
    for (const std::string& line : wording.Evidence(finding)) json.String(Printable(line));
    json.EndArray().EndObject();
  }
  json.EndArray();
}

// An idle wait is shown like any other if it holds up another thread.
std::set<StepId> BlamedSteps(const Chains& chains, const Diagnosis& diagnosis) {
  std::set<StepId> steps;
  for (const Finding& finding : diagnosis.findings) {
    for (ChainId at = finding.chain; at != Chains::kEnd; at = chains.link(at).next) {
      steps.insert(chains.link(at).step);
    }
  }
  return steps;
}

// The threads that worked most, in the order of their births, and then the idle ones.
std::vector<size_t> ChooseLanes(const WaitFold& fold, const std::set<StepId>& blamed) {
  const std::deque<ThreadAccount>& threads = fold.threads();
  std::vector<uint64_t> work_ns;
  for (const ThreadAccount& thread : threads) {
    const bool is_blamed = thread.idle_step && blamed.contains(*thread.idle_step);
    const uint64_t idle_ns = is_blamed || thread.is_command ? 0 : thread.idle_ns;
    work_ns.push_back(thread.total_ns() - std::min(thread.total_ns(), idle_ns));
  }
  std::vector<size_t> lanes(threads.size());
  std::iota(lanes.begin(), lanes.end(), 0);
  std::ranges::stable_sort(lanes, std::greater(), [&](size_t index) { return work_ns[index]; });
  lanes.resize(std::min(lanes.size(), kMaxLanes));
  std::ranges::sort(lanes, {}, [&](size_t index) {
    const bool is_idle = work_ns[index] < threads[index].total_ns() / 10;
    return std::tuple(is_idle, threads[index].born_ns, index);
  });
  return lanes;
}

// In the form that why_timeline.js describes.
void WriteTimeline(const WaitFold& fold, const std::set<StepId>& blamed, const WhyWording& wording,
                   JsonWriter& json) {
  std::map<size_t, int64_t> lane_of;
  json.BeginObject().Key("length").Number(fold.elapsed_ns());
  json.Key("threads").Number(fold.threads().size()).Key("lanes").BeginArray();
  for (const size_t index : ChooseLanes(fold, blamed)) {
    const ThreadAccount& thread = fold.threads()[index];
    lane_of.emplace(index, lane_of.size());
    const std::string host = thread.host.empty() ? "" : thread.host + " ";
    json.BeginArray().String(Printable(fmt::format("{}{} {}", host, thread.comm, thread.tid)));
    json.Number(thread.born_ns).Number(thread.total_ns()).EndArray();
  }
  std::map<ChainId, size_t> sentence_of;
  std::vector<ChainId> chains;
  json.EndArray().Key("waits").BeginArray();
  for (const WaitSpan& span : fold.spans()) {
    if (!lane_of.contains(span.thread)) continue;
    if (sentence_of.emplace(span.chain, chains.size()).second) chains.push_back(span.chain);
    json.BeginArray().Signed(lane_of[span.thread]).Number(span.start_ns).Number(span.end_ns);
    json.String(ActivityName(fold.chains().step(span.step).state)).Number(sentence_of[span.chain]);
    json.Signed(span.waker && lane_of.contains(*span.waker) ? lane_of[*span.waker] : -1);
    json.Bool(!span.is_working && !blamed.contains(span.step)).EndArray();
  }
  json.EndArray().Key("sentences").BeginArray();
  for (const ChainId chain : chains) json.String(Printable(wording.Sentence(chain)));
  json.EndArray().EndObject();
}

}  // namespace

void WriteWhyPage(const WaitFold& fold, const Diagnosis& diagnosis, Output& out) {
  const WhyWording wording(fold, diagnosis);
  const std::set<StepId> blamed = BlamedSteps(fold.chains(), diagnosis);
  const auto write_data = [&](JsonWriter& json) {
    json.BeginObject().Key("verdict").String(wording.Verdict()).Key("split").BeginArray();
    for (size_t state = 0; state < diagnosis.split.size(); ++state) {
      json.BeginArray().String(kActivityNames[state]).Number(diagnosis.split[state]).EndArray();
    }
    json.EndArray().Key("findings");
    WriteFindings(fold, diagnosis, wording, json);
    json.Key("idle").BeginArray();
    for (const IdleGroup& group : diagnosis.idle) json.String(Printable(wording.Idle(group)));
    json.EndArray().Key("timeline");
    WriteTimeline(fold, blamed, wording, json);
    json.EndObject();
  };
  const std::string title = "Where the time went: " + fold.about().target;
  WritePageWithFlameGraph({.title = title,
                           .style = kWhyStyle,
                           .body = kWhyBody,
                           .scripts = {kTimelineScript, kWhyScript},
                           .write_data = write_data},
                          fold.Profiles(blamed), out);
}

}  // namespace tracerd::inline formats
