#include "client/reports/envelope.h"

#include <set>

#include "client/cli/verb.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/perfdata/converter.h"
#include "lib/spec/session_spec.h"

namespace tracerd::inline reports {
namespace {

bool HasUnknownLoss(const v1::Summary& summary) {
  return std::any_of(summary.losses().begin(), summary.losses().end(),
                     [](const v1::Loss& loss) { return !loss.has_count(); });
}

class JsonEnvelope : public Consumer {
 public:
  JsonEnvelope(Output& out, const FoldLedger& ledger) : json_(out), ledger_(ledger) {}

  void OnHeader(const StreamInfo& stream) override {
    const v1::Header& header = stream.header;
    json_.BeginLine("header").Key("host").String(header.host().name());
    json_.Key("kernel")
        .String(header.host().kernel())
        .Key("architecture")
        .String(header.host().architecture());
    json_.Key("wall_offset_ns")
        .Signed(header.wall_offset_ns())
        .Key("start_ns")
        .Number(header.start_ns());
    json_.Key("session").Number(header.session_id()).Key("scope").String(header.scope());
    json_.Key("target").String(DescribeTarget(header.spec().target())).Key("sources").BeginArray();
    for (int i = 0; i < std::min(header.spec().sources_size(), header.grants_size()); ++i) {
      json_.BeginObject()
          .Key("kind")
          .String(SourceKindName(header.spec().sources(i)))
          .Key("granted")
          .BeginObject();
      for (const v1::Property& property : header.grants(i).properties())
        json_.Key(property.key()).String(property.value());
      json_.EndObject().EndObject();
    }
    json_.EndArray().EndLine();
    for (const v1::Grant& grant : header.grants()) {
      for (const v1::Note& note : grant.notes()) OnNote(stream, note);
    }
  }

  void OnRows(const Rows& /*rows*/) override {}

  void OnLoss(const StreamInfo& stream, const v1::Loss& loss) override {
    json_.BeginLine("lost", stream);
    WriteLoss(loss);
    if (loss.has_cpu()) json_.Key("cpu").Number(loss.cpu());
    json_.Key("time_ns").Number(loss.time_ns()).EndLine();
  }

  void OnNote(const StreamInfo& stream, const v1::Note& note) override {
    json_.BeginLine("note", stream).Key("time_ns").Number(note.time_ns());
    json_.Key("code").String(note.code()).Key("text").String(note.text()).EndLine();
  }

  void OnWatermark(uint64_t time_ns) override {
    if (time_ns != kNever) reached_ns_ = time_ns;
  }

  void OnCleared(const StreamInfo& stream) override {
    json_.BeginLine("cleared", stream).EndLine();
  }

  void OnSummary(const StreamInfo& stream, const v1::Summary& summary) override {
    summaries_.emplace_back(&stream, summary);
  }

  Status Finish() override {
    for (const std::string& text : ledger_.approximations()) {
      WriteApproximation(json_, reached_ns_, text);
    }
    for (const auto& [stream, summary] : summaries_) {
      json_.BeginLine("summary", *stream).Key("delivered").Number(summary.delivered());
      json_.Key("lost").Number(summary.lost()).Key("unknown_loss").Bool(HasUnknownLoss(summary));
      json_.Key("reason").String(summary.reason());
      if (!summary.detail().empty()) json_.Key("detail").String(summary.detail());
      json_.Key("end_ns").Number(summary.end_ns()).Key("losses").BeginArray();
      for (const v1::Loss& loss : summary.losses()) {
        json_.BeginObject();
        WriteLoss(loss);
        json_.EndObject();
      }
      json_.EndArray().Key("totals").BeginArray();
      for (const v1::Totals& totals : summary.totals()) {
        json_.BeginObject();
        for (const v1::Total& total : totals.values())
          json_.Key(total.name()).Number(total.value());
        json_.EndObject();
      }
      json_.EndArray().EndLine();
    }
    return OkStatus();
  }

 private:
  void WriteLoss(const v1::Loss& loss) {
    json_.Key("stage").String(loss.stage()).Key("count");
    loss.has_count() ? json_.Number(loss.count()) : json_.Null();
  }

  JsonWriter json_;
  const FoldLedger& ledger_;
  uint64_t reached_ns_ = 0;
  std::vector<std::pair<const StreamInfo*, v1::Summary>> summaries_;
};

uint64_t LostWithRoom(const v1::Summary& summary) {
  uint64_t lost = 0;
  for (const v1::Totals& totals : summary.totals()) {
    for (const v1::Total& total : totals.values()) {
      if (total.name() == "lost_with_room") lost += total.value();
    }
  }
  return lost;
}

std::string_view CureFor(const v1::Loss& loss, const v1::Summary& summary) {
  const std::string& stage = loss.stage();
  if (stage == "kernel") {
    if (!loss.has_count() || loss.count() > LostWithRoom(summary)) {
      return "a larger --buffer-size may help";
    }
    return loss.count() > summary.delivered() / 10 + 100
               ? "no buffer was full: the kernel could not keep up; if sampling, lower -F"
               : "no buffer was full: some kernels drop a few samples as a process exits";
  }
  if (stage == kPerfStage) return "`perf record` with a larger -m may help";
  if (stage == "history") {
    return "the oldest did not fit the history; give --keep a larger size, or raise the daemon's "
           "limit on history";
  }
  return stage == "subscriber" ? "the output was not read quickly enough"
                               : "the daemon could not keep up";
}

std::string DescribeLoss(const v1::Loss& loss, const v1::Summary& summary) {
  const std::string count = loss.has_count() ? FormatCount(loss.count()) : "an unknown number of";
  const std::string delivered = FormatCount(summary.delivered());
  // No buffer is at fault, and an earlier note has named the cause.
  if (loss.stage() == "probes") {
    return fmt::format("missed {} hits while probes were not in place, and delivered {} rows",
                       count, delivered);
  }
  return fmt::format("lost {} rows at the {} stage, and delivered {}; {}", count, loss.stage(),
                     delivered, CureFor(loss, summary));
}

class Notices : public Consumer {
 public:
  Notices(bool verbose, const std::deque<FoldLedger>& ledgers)
      : verbose_(verbose), ledgers_(ledgers) {}

  void OnHeader(const StreamInfo& stream) override {
    for (const v1::Grant& grant : stream.header.grants()) {
      for (const v1::Property& property : grant.properties()) {
        if (verbose_) Say(stream, fmt::format("granted {}: {}", property.key(), property.value()));
      }
      for (const v1::Note& note : grant.notes()) {
        // Repeats of a command would each give the same notes.
        if (said_.insert(stream.host + note.text()).second) OnNote(stream, note);
      }
    }
  }

  void OnRows(const Rows& /*rows*/) override {}

  void OnNote(const StreamInfo& stream, const v1::Note& note) override {
    if (note.code() != "late_rows" || !std::exchange(said_late_, true)) Say(stream, note.text());
  }

  void OnSummary(const StreamInfo& stream, const v1::Summary& summary) override {
    for (const v1::Totals& totals : summary.totals()) {
      for (const v1::Total& total : totals.values()) {
        if (verbose_) Say(stream, fmt::format("total {}: {}", total.name(), total.value()));
      }
    }
    for (const v1::Loss& loss : summary.losses()) Say(stream, DescribeLoss(loss, summary));
    if (summary.reason() == "shutdown") Say(stream, "the session ended because the daemon stopped");
    if (summary.reason() == "expired") Say(stream, "the session reached its time to live");
    // An error is the command's own outcome, and is printed as that.
    if (!summary.detail().empty() && summary.reason() != "error") Say(stream, summary.detail());
  }

  Status Finish() override {
    for (const FoldLedger& ledger : ledgers_) {
      for (const std::string& text : ledger.approximations()) {
        if (said_.insert(text).second) PrintNote(text);
      }
    }
    return OkStatus();
  }

 private:
  static void Say(const StreamInfo& stream, const std::string& text) {
    PrintNote(stream.host.empty() ? text : stream.host + ": " + text);
  }

  bool verbose_;
  const std::deque<FoldLedger>& ledgers_;
  std::set<std::string> said_;
  bool said_late_ = false;
};

}  // namespace

std::unique_ptr<Consumer> MakeJsonEnvelope(Output& out, const FoldLedger& ledger) {
  return std::make_unique<JsonEnvelope>(out, ledger);
}

void WriteApproximation(JsonWriter& json, uint64_t time_ns, std::string_view text) {
  json.BeginLine("note").Key("time_ns").Number(time_ns);
  json.Key("code").String("approximated").Key("text").String(text).EndLine();
}

std::unique_ptr<Consumer> MakeNotices(bool verbose, const std::deque<FoldLedger>& ledgers) {
  return std::make_unique<Notices>(verbose, ledgers);
}

}  // namespace tracerd::inline reports
