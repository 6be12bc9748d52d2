#include "tests/support/web_site.h"

#include <memory>

#include "lib/stream/batch_builder.h"
#include "lib/stream/pauses.h"
#include "lib/stream/recording.h"
#include "lib/stream/sample_schema.h"
#include "lib/stream/usage_rows.h"
#include "lib/stream/watch_views.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

constexpr uint64_t kStartNs = 1000 * kSecond;
constexpr uint64_t kPeriodNs = 10 * kMillisecond;
constexpr uint32_t kShopPid = 10;
constexpr uint32_t kDatabasePid = 20;

class ShopWriter {
 public:
  ShopWriter(int fd, const ShopNames& names)
      : names_(names),
        writer_(RecordingWriter::Create(fd).value()),
        builder_(0, [this](const v1::Batch& batch, uint64_t /*rows*/) { WriteBatch(batch); }) {
    const auto shop = std::make_shared<v1::TaskLabels>();
    const auto database = std::make_shared<v1::TaskLabels>();
    shop->set_unit(names.unit);
    database->set_unit("db.service");
    builder_.SetLabeller([=](uint32_t pid, uint64_t /*time_ns*/) {
      return LabelSpan{0, kNever, pid == kShopPid ? shop : database};
    });
    samples_ = builder_.AddTable(MakeSampleSchema("cpu-clock", "ns", /*off_cpu=*/false));
    usage_ = builder_.AddTable(
        MakeTaskSchema(kProcessUsageType, "process", {{"elapsed_ns"}, {"runqueue_ns"}}));
    kills_ = builder_.AddTable(MakeTaskSchema(kWatchType, "oom_kill", {}));
  }

  void Write() {
    v1::StreamMessage message;
    v1::Header& header = *message.mutable_header();
    header.set_start_ns(kStartNs);
    header.set_wall_offset_ns(static_cast<int64_t>(kShopStartUs * kMicrosecond - kStartNs));
    header.mutable_host()->set_name(names_.host);
    header.mutable_spec()->mutable_target()->set_all(true);
    header.mutable_spec()->add_sources()->mutable_samples();
    SetProperty(header.add_grants()->mutable_properties(), "frequency", kSecond / kPeriodNs);
    Add(message);
    for (int second = 0; second < 100; ++second) {
      if (second < 80 || second >= 90) WriteSecond(second);
      if (second == 80) WriteNote(kPausedNote, second);
      if (second == 89) WriteNote(kResumedNote, second + 1);
    }
    message.mutable_summary()->set_end_ns(kStartNs + 100 * kSecond);
    Add(message);
    EXPECT_EQ(writer_->Finish(), OkStatus());
  }

 private:
  void Add(const v1::StreamMessage& message) {
    EXPECT_EQ(writer_->Add(0, message.SerializeAsString()), OkStatus());
  }
  void WriteBatch(const v1::Batch& batch) {
    v1::StreamMessage message;
    *message.mutable_batch() = batch;
    Add(message);
  }
  void WriteNote(std::string_view code, int second) {
    v1::Batch batch;
    *batch.add_notes() = MakeNote(code, code);
    batch.mutable_notes(0)->set_time_ns(kStartNs + second * kSecond);
    WriteBatch(batch);
  }

  void AddRow(BatchBuilder::TableId table, uint64_t time_ns, uint32_t pid,
              std::initializer_list<uint64_t> own) {
    const uint64_t task[] = {time_ns, 0, pid, pid,
                             builder_.String(pid == kShopPid ? names_.comm : "db")};
    std::ranges::copy(own, std::ranges::copy(task, builder_.AddRow(table)).out);
  }

  uint32_t Stack(const std::string& leaf) {
    std::vector<uint32_t> frames;
    for (const std::string& function : {leaf, std::string("main")}) {
      frames.push_back(builder_.Frame(0, std::hash<std::string>()(function), [&](v1::Frame& frame) {
        v1::Module module;
        module.set_path(names_.module);
        frame.set_module(builder_.Module(module));
        frame.add_locations()->set_function(builder_.String(function));
      }));
    }
    return builder_.Stack(frames, v1::Stack::COMPLETE, v1::Stack::CFI);
  }

  void WriteSecond(int second) {
    const uint64_t start_ns = kStartNs + second * kSecond;
    if (second == 95) AddRow(kills_, start_ns, kShopPid, {});
    for (uint64_t tick = 0; tick < kSecond / kPeriodNs; ++tick) {
      const uint64_t time_ns = start_ns + tick * kPeriodNs;
      AddRow(samples_, time_ns, kShopPid,
             {kPeriodNs, Stack(second < 50 ? "parse" : names_.function)});
      if (tick % 2 == 0) continue;
      AddRow(samples_, time_ns + kPeriodNs - 1, kDatabasePid, {kPeriodNs, Stack("scan")});
    }
    AddRow(usage_, start_ns + kSecond, kShopPid, {kSecond, second < 50 ? 0 : kSecond / 4});
    builder_.Flush(start_ns + kSecond);
  }

  const ShopNames& names_;
  const std::unique_ptr<RecordingWriter> writer_;
  BatchBuilder builder_;
  BatchBuilder::TableId samples_, usage_, kills_;
};

}  // namespace

WebSite::WebSite(const Args& command, const User& user) : process_(command, {.user = user}) {
  if (process_.WaitForOut("\n")) url_ = process_.out().substr(0, process_.out().find('\n'));
}

WebSite::~WebSite() {
  if (!url_.empty()) Stop();
}

void WebSite::Stop() {
  const Outcome outcome = process_.Running() ? process_.Stop() : process_.Wait();
  EXPECT_EQ(outcome.status, 0) << outcome;
}

WebSite::Reply WebSite::Fetch(const std::string& path, const Args& options) const {
  const Outcome outcome = RunProgram(
      Args{"curl", "-sg", "--noproxy", "*", "-w", "%{stderr}%{http_code}", origin() + path} +
      options);
  return {std::atoi(outcome.err.c_str()), outcome.out};
}

WebSite::Reply WebSite::Ask(const std::string& name, const Args& parameters) const {
  Args options = {"--get", "--data", "token=" + token()};
  for (const std::string& parameter : parameters) {
    options.insert(options.end(), {"--data-urlencode", parameter});
  }
  return Fetch("/api/" + name, options);
}

Json WebSite::Answer(const std::string& name, const Args& parameters) const {
  const Reply reply = Ask(name, parameters);
  EXPECT_EQ(reply.status, 200) << reply.body;
  return reply.status == 200 ? Json::parse(reply.body) : Json::object();
}

std::string ShopRange(int since, int until) {
  return fmt::format("{}-{}", kShopStartUs + since * 1'000'000L, kShopStartUs + until * 1'000'000L);
}

std::string WriteShopRecording(const std::string& path, const ShopNames& names) {
  const Fd file = Open(path, O_WRONLY | O_CREAT | O_TRUNC).value();
  ShopWriter(file.get(), names).Write();
  return path;
}

}  // namespace tracerd::rig
