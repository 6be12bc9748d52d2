// What labels are made from, and how they reach rows.
#include <gmock/gmock.h>

#include <array>
#include <future>
#include <random>

#include "daemon/labels/patient_cache.h"
#include "daemon/labels/placement.h"
#include "daemon/labels/runtime_files.h"
#include "lib/stream/batch_builder.h"
#include "lib/stream/reader.h"
#include "lib/stream/schema.h"
#include "lib/stream/task_groups.h"

namespace tracerd {
namespace {

using Args = std::vector<std::string>;

const std::string kId(64, 'a');
const std::string kOtherId(64, 'b');
const std::string kUid = "0c5e3a52-7d1b-4f60-9a0e-2f3c4d5e6f70";
const std::string kSliceUid = "0c5e3a52_7d1b_4f60_9a0e_2f3c4d5e6f70";

TEST(Placement, KnowsTheLayoutsOfSystemdAndTheRuntimes) {
  const std::vector<std::array<std::string, 4>> cases = {
      {"/", "", "", ""},
      {"/system.slice/nginx.service/worker", "nginx.service", "", ""},
      {"/system.slice/_memory.service", "memory.service", "", ""},
      {"/../../system.slice/a.service", "a.service", "", ""},
      {"/user.slice/user-7.slice/session-2.scope", "session-2.scope", "", ""},
      {"/user.slice/user-7.slice/user@7.service/app.slice/a.service", "user@7.service/a.service",
       "", ""},
      {"/docker/" + kId, "", kId, ""},
      {"/machine.slice/libpod-" + kId + ".scope/container", "libpod-" + kId + ".scope", kId, ""},
      {"/machine.slice/libpod-conmon-" + kId + ".scope", "libpod-conmon-" + kId + ".scope", "", ""},
      {"/kubepods/burstable/pod" + kUid + "/" + kId, "", kId, kUid},
      {"/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod" + kSliceUid +
           ".slice/crio-" + kId + ".scope",
       "crio-" + kId + ".scope", kId, kUid},
      {"/system.slice/containerd.service/kubepods-pod" + kSliceUid + ".slice:cri-containerd:" + kId,
       "containerd.service", kId, kUid}};
  for (const auto& [path, unit, container, pod] : cases) {
    const Placement placement = PlacementOf(path);
    EXPECT_EQ(std::tie(placement.unit, placement.container_id, placement.pod_uid),
              std::tie(unit, container, pod))
        << path;
  }
}

TEST(Placement, NothingBelowAContainerOrAUsersManagerPassesForTheSystems) {
  const Args pieces = {"system.slice",
                       "sshd.service",
                       "user@0.service",
                       "kubepods",
                       "pod" + kUid,
                       kOtherId,
                       "_",
                       ".."};
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string below;
    for (size_t depth = random() % 6; depth > 0; --depth)
      below += "/" + pieces[random() % pieces.size()];
    const Placement contained = PlacementOf("/docker/" + kId + below);
    EXPECT_EQ(contained.container_id + contained.unit + contained.pod_uid, kId) << below;
    const Placement users = PlacementOf("/user@7.service" + below);
    EXPECT_EQ(users.owner, 7) << below;
    EXPECT_THAT(users.unit, testing::StartsWith("user@7.service"));
    EXPECT_THAT(users.system_units, testing::ElementsAre("user@7.service"));
    EXPECT_EQ(users.pod_uid, "");
  }
}

TEST(RuntimeFiles, GiveNamesOrNothing) {
  EXPECT_EQ(ParseOciConfig(R"({"annotations": {"io.kubernetes.container.name": "app",
                "io.kubernetes.cri-o.ImageName": "i", "io.kubernetes.pod.namespace": "n",
                "io.kubernetes.pod.name": "p"}})"),
            (ContainerNames{"app", "i", "n", "p"}));
  EXPECT_EQ(ParseDockerConfig(R"({"Name": "/web", "Config": {"Image": "i", "Labels": null}})"),
            (ContainerNames{"web", "i"}));
  EXPECT_EQ(ParseContainerList(R"([{"id": "1", "names": ["a"]},
                {"id": "2", "names": ["b"], "metadata": "{\"image-name\": \"i\"}"}])",
                               "2"),
            (ContainerNames{"b", "i"}));
  for (const std::string& text :
       Args{"", "2", "[2]", R"({"annotations": 2, "Name": 2, "Config": []})",
            R"([{"id": "2", "names": []}])", std::string(1 << 20, '[') + "2"}) {
    EXPECT_EQ(ParseOciConfig(text), ContainerNames());
    EXPECT_EQ(ParseDockerConfig(text), ContainerNames());
    EXPECT_EQ(ParseContainerList(text, "2"), ContainerNames());
  }
}

TEST(PatientCache, AnAnswerThatHangsCostsOnlyItsOwnLane) {
  static auto* const cache = new PatientCache<int>(std::chrono::milliseconds(10));
  static int64_t last_lane = 0;
  const int64_t stuck = ++last_lane, free = ++last_lane;
  const auto await = [](int64_t lane, const std::string& key) {
    std::optional<int> answer;
    while (!answer) answer = cache->Get(lane, fmt::format("{}{}", key, lane), [] { return 2; });
    return *answer;
  };
  std::promise<int> late;
  const std::shared_future<int> answer = late.get_future();
  EXPECT_EQ(cache->Get(stuck, fmt::format("a{}", stuck), [answer] { return answer.get(); }),
            std::nullopt);
  EXPECT_EQ(cache->Get(stuck, "b", [] { return 3; }), std::nullopt);
  EXPECT_EQ(await(free, "c"), 2);
  late.set_value(1);
  EXPECT_EQ(await(stuck, "a"), 1);
}

class RowCollector : public Consumer {
 public:
  bool wants_order() const override { return true; }
  void OnRows(const Rows& rows) override {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      seen.emplace_back(rows.time_ns(row),
                        rows.segment.labels(rows.value(row, LabelsField(rows.schema))).unit());
    }
  }

  std::vector<std::pair<uint64_t, std::string>> seen;
};

TEST(LabelledRows, HaveTheLabelsOfTheirTimeAndOnlySelectedOnesRemain) {
  // Each process moves every 10 ns, and is selected for two such periods of three.
  const auto unit_of = [](uint64_t pid, uint64_t time_ns) {
    return fmt::format("{}.{}", pid, time_ns / 10 % 4);
  };
  const auto is_selected = [](uint64_t pid, uint64_t time_ns) {
    return (pid + time_ns / 10) % 3 != 0;
  };
  RowCollector collector;
  StreamReader reader(collector);
  v1::StreamMessage message;
  message.mutable_header()->mutable_spec()->add_sources();
  ASSERT_EQ(reader.Add(0, message), OkStatus());
  uint64_t published = 0;
  BatchBuilder builder(0,
                       [&](const v1::Batch& batch, uint64_t rows) {
                         *message.mutable_batch() = batch;
                         published += rows;
                         EXPECT_EQ(reader.Add(0, message), OkStatus());
                       },
                       {.bytes = 2000});
  builder.SetLabeller([&](uint32_t pid, uint64_t time_ns) {
    auto labels = std::make_shared<v1::TaskLabels>();
    labels->set_unit(unit_of(pid, time_ns));
    return LabelSpan{time_ns / 10 * 10, time_ns / 10 * 10 + 10, labels, is_selected(pid, time_ns)};
  });
  const BatchBuilder::TableId tables[] = {builder.AddTable(MakeSchema("other", "", {{"pid"}})),
                                          builder.AddTable(MakeTaskSchema("a", "", {})),
                                          builder.AddTable(MakeTaskSchema("b", "", {}))};
  std::mt19937 random(2);
  std::vector<std::pair<uint64_t, std::string>> expected;
  for (uint64_t time_ns = 1; time_ns < 5000; ++time_ns) {
    const size_t table = random() % 3;
    // 0 is the idle task. Of any other, only the thread's id may be known.
    const uint64_t pid = random() % 4;
    const uint64_t cells[] = {time_ns, 0, random() % 2 * pid, pid, 0};
    std::copy_n(cells, table == 0 ? 2 : 5, builder.AddRow(tables[table]));
    if (table == 0 || is_selected(pid, time_ns))
      expected.emplace_back(time_ns, table == 0 ? "" : unit_of(pid, time_ns));
    if (random() % 8 == 0) builder.Flush(time_ns);
  }
  builder.Flush(5000);
  ASSERT_EQ(reader.Finish(), OkStatus());
  EXPECT_EQ(collector.seen, expected);
  EXPECT_EQ(published, expected.size());
}

}  // namespace
}  // namespace tracerd
