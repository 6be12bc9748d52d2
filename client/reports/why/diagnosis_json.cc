#include <optional>

#include "client/reports/why/writers.h"
#include "lib/formats/json.h"
#include "lib/formats/why_wording.h"

namespace tracerd::inline reports::inline why {
namespace {

// With the keys of a sample's frames.
void WriteStack(const FrameTable& table, std::optional<StackId> stack, JsonWriter& json) {
  json.BeginArray();
  for (const FrameId id : stack ? table.stack(*stack).frames : std::vector<FrameId>()) {
    if (id <= FrameTable::kTruncatedFrame) continue;
    const FrameTable::Frame& frame = table.frame(id);
    const v1::Module& module = table.module(frame.module);
    for (const FrameTable::Location& location : frame.locations) {
      json.BeginObject().Key("function").String(table.function(location.function).name);
      json.Key("module").String(module.path());
      if (location.file != FrameTable::kNoFile) json.Key("file").String(table.file(location.file));
      if (location.line != 0) json.Key("line").Number(location.line);
      if (module.kind() == v1::Module::MANAGED) json.Key("runtime").String(module.runtime());
      if (&location != &frame.locations.back()) json.Key("inlined").Bool(true);
      json.EndObject();
    }
  }
  json.EndArray();
}

void WriteStep(const FrameTable& table, const Step& step, JsonWriter& json) {
  json.Key("pid").Number(step.pid).Key("tid").Number(step.tid).Key("comm").String(step.comm);
  json.Key("state").String(ActivityName(step.state));
  if (!step.object.empty()) json.Key("object").String(step.object);
  if (!step.detail.empty() && !step.is_deadlocked) json.Key("detail").String(step.detail);
  WriteStack(table, step.stack, json.Key("stack"));
}

void WriteChain(const WaitFold& fold, ChainId first, JsonWriter& json) {
  const Chains& chains = fold.chains();
  json.BeginArray();
  for (const Chains::Link* link = &chains.link(first); link->next != Chains::kEnd;
       link = &chains.link(link->next)) {
    WriteStep(fold.table(), chains.first(link->next), json.BeginObject());
    if (link->woken_from) WriteStack(fold.table(), link->woken_from, json.Key("woke_from"));
    json.EndObject();
  }
  // Nothing more is known of a task outside the target.
  if (const Step& root = chains.root(first); !root.by_comm.empty()) {
    const bool had_cpu = root.state == ThreadActivity::kRunqueue;
    WriteStep(fold.table(),
              {.comm = root.by_comm,
               .state = had_cpu ? ThreadActivity::kRunning : ThreadActivity::kOther,
               .pid = root.by_pid,
               .tid = root.by_tid},
              json.BeginObject());
    json.EndObject();
  }
  json.EndArray();
}

}  // namespace

void WriteDiagnosisJson(const WaitFold& fold, const Diagnosis& diagnosis, std::string_view host,
                        Output& out) {
  const WhyWording wording(fold, diagnosis);
  JsonWriter json(out);
  json.BeginLine("verdict", host).Key("text").String(wording.Verdict());
  json.Key("critical_path").Bool(diagnosis.is_critical_path);
  json.Key("mostly_idle").Bool(diagnosis.is_mostly_idle);
  json.Key("elapsed_ns").Number(diagnosis.elapsed_ns).Key("ns").Number(diagnosis.total_ns);
  json.Key("split").BeginObject();
  for (size_t state = 0; state < diagnosis.split.size(); ++state) {
    json.Key(kActivityNames[state]).Number(diagnosis.split[state]);
  }
  json.EndObject().EndLine();

  for (size_t rank = 1; const Finding& finding : diagnosis.findings) {
    const Step& step = fold.chains().first(finding.chain);
    json.BeginLine("cause", step.host).Key("rank").Number(rank++);
    json.Key("ns").Number(finding.ns).Key("share").Real(finding.share);
    json.Key("estimated").Bool(finding.is_estimated).Key("text").String(wording.Sentence(finding));
    json.Key("next").String(wording.Next(finding));
    WriteStep(fold.table(), step, json);
    WriteChain(fold, finding.chain, json.Key("chain"));
    json.EndLine();
  }
  for (const IdleGroup& group : diagnosis.idle) {
    const Step& step = fold.chains().step(group.step);
    json.BeginLine("idle", step.host).Key("threads").Number(group.threads);
    WriteStep(fold.table(), step, json.Key("ns").Number(group.ns));
    json.EndLine();
  }
}

}  // namespace tracerd::inline reports::inline why
