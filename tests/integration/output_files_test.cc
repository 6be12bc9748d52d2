#include <sys/stat.h>
#include <unistd.h>

#include "client/reports/output_file.h"
#include "lib/stream/recording.h"
#include "tests/support/profile_builder.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;

using ::testing::ElementsAre;

mode_t ModeOf(const std::string& path) {
  struct stat info{};
  EXPECT_EQ(stat(path.c_str(), &info), 0) << path;
  return info.st_mode & 0777;
}

class HostOutputFiles : public DaemonTest {
 protected:
  // In the test's folder, after a line of shell.
  Outcome Run(const User& user, const Args& args, const std::string& before = "umask 022") {
    return RunProgram(Args{"sh", "-c", before + "; exec \"$@\"", "sh"} + daemon().CtlCommand(args),
                      {.user = user, .directory = temp_.path()});
  }
  std::vector<std::string> Files() const { return ListDirectory(temp_.path()).value(); }
};

TEST_F(HostOutputFiles, ACommandThatCannotRunChangesNoFile) {
  temp_.Write("old.tracer", "precious");
  temp_.Write("old.json", "precious");
  for (const char* command : {"./mistyped", "/etc/passwd"}) {
    const Outcome outcome = Run(kRoot, {"profile", "-o", "old.tracer", "-o", "old.json", "-o",
                                        "new.tracer", "--", command});
    EXPECT_THAT(outcome.err, HasSubstr("cannot run"));
    EXPECT_THAT(Files(), ElementsAre("old.json", "old.tracer"));
    for (const std::string& name : Files()) EXPECT_EQ(Contents(temp_.Path(name)), "precious");
  }
}

TEST_F(HostOutputFiles, NorDoesOneThatItsWrapperCannotRun) {
  const std::string older = temp_.Write("old.tracer", "precious");
  const Args profile = {"profile", "-o", "old.tracer", "--"};
  for (const auto& [command, status] : {std::pair(Args{"env", "X=1", "./mistyped"}, 127),
                                        {{"sh", "-c", "mistyped"}, 127},
                                        {{"env", "/etc/passwd"}, 126}}) {
    const Outcome outcome = Run(kRoot, profile + command);
    EXPECT_EQ(outcome.status, status);
    EXPECT_THAT(outcome.err, HasSubstr("old.tracer is left as it was"));
    EXPECT_EQ(Contents(older), "precious");
  }
  // This command fails only once the new file has taken the name.
  const Args late = {"sh", "-c", "while grep -q precious old.*; do :; done; exit 127"};
  EXPECT_EQ(Run(kRoot, profile + late).status, 127);
  EXPECT_EQ(Run(kRoot, {"report", "old.tracer"}).status, 0);
  temp_.Write("old.tracer", "precious");
  EXPECT_EQ(Run(kRoot, profile + Args{"false"}).status, 1);
  EXPECT_EQ(Run(kRoot, {"report", "old.tracer"}).status, 0);
}

TEST_F(HostOutputFiles, AWindowWithoutRowsIsNoResult) {
  ASSERT_EQ(Run(kRoot, {"stat", "-o", "s.tracer", "--", "true"}).status, 0);
  const std::string older = temp_.Write("old.txt", "precious");
  for (const auto& [window, reason] : {std::pair(Args{"--since", "1h"}, "does not cover that time"),
                                       {{"--until", "1us"}, "when they were read"}}) {
    const Outcome outcome = Run(kRoot, Args{"report", "s.tracer", "-o", older, "-o", "a"} + window);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr(reason));
    EXPECT_EQ(Contents(older), "precious");
    EXPECT_THAT(Files(), ElementsAre("old.txt", "s.tracer"));
  }
}

TEST_F(HostOutputFiles, APathThroughProcNamesAFileLikeAnyOther) {
  for (const std::string& path :
       {std::string("/proc/self/cwd/a.txt"), "/proc/self/root" + temp_.Path("a.txt")}) {
    const std::string file = temp_.Write("a.txt", "older", 0644);
    ASSERT_EQ(Run(kRoot, {"stat", "-o", path, "--", "true"}).status, 0);
    EXPECT_THAT(Contents(file), testing::AllOf(HasSubstr("page-faults"), Not(HasSubstr("older"))));
    EXPECT_EQ(ModeOf(file), 0600);
  }
  const std::string log = temp_.Write("log", "older");
  ASSERT_EQ(Run(kRoot, {"stat", "-o", "/proc/self/fd/7", "true"}, "exec 7>>log").status, 0);
  EXPECT_THAT(Contents(log), testing::AllOf(testing::StartsWith("older"), HasSubstr("faults")));
}

TEST_F(HostOutputFiles, ThoseOfScopeHostGoToNoPipeOrFileOfAnotherUser) {
  const std::string fifo = temp_.Path("fifo");
  ASSERT_EQ(mkfifo(fifo.c_str(), 0666) + chown(fifo.c_str(), kPlainUser.uid, kPlainUser.uid), 0);
  const Fd reader = Open(fifo, O_RDONLY | O_NONBLOCK).value();
  EXPECT_THAT(Run(kRoot, {"stat", "-o", fifo, "--", "true"}).err, HasSubstr("another user"));
  char byte = 0;
  EXPECT_EQ(read(reader.get(), &byte, 1), 0);

  // A name that is taken meanwhile is written in place, as on a file system without O_TMPFILE.
  const auto output = OutputFile::Open(temp_.Path("taken")).value();
  const std::string taken = temp_.Write("taken", "theirs");
  ASSERT_EQ(chown(taken.c_str(), kPlainUser.uid, kPlainUser.uid), 0);
  EXPECT_THAT(MessageOf(output->Begin(Readers::kOwner)), HasSubstr("another user"));
  EXPECT_EQ(Contents(taken), "theirs");
}

TEST_F(HostOutputFiles, HitsThatProbesMissedAreNotBlamedOnABuffer) {
  std::vector<v1::StreamMessage> messages = ProfileBuilder().Samples(1, {"main"}).Messages();
  messages.back().mutable_summary()->add_losses()->set_stage("probes");
  const std::string path = temp_.Write("a.tracer", "");
  const Fd file = Open(path, O_WRONLY).value();
  const auto writer = RecordingWriter::Create(file.get(), {}).value();
  for (const auto& message : messages)
    ASSERT_EQ(writer->Add(0, message.SerializeAsString()), OkStatus());
  ASSERT_EQ(writer->Finish(), OkStatus());
  EXPECT_THAT(Tracerctl(kRoot, {"report", path}).err,
              testing::EndsWith("missed an unknown number of hits while probes were not in place, "
                                "and delivered 1 rows\n"));
}

TEST_F(HostOutputFiles, NeitherAProgramNorWhatItReadsIsOverwritten) {
  temp_.Copy(Workload("lseek_loop"), "prog");
  temp_.Write("script", "#!/bin/sh\n", 0755);
  temp_.Write("words.txt", "precious");
  ASSERT_EQ(symlink("words.txt", temp_.Path("link.txt").c_str()), 0);
  for (const Args& args : {Args{"-o", "prog", "--", "./prog"},
                           {"-o", "prog", "--", "sh", "-c", "./prog 1"},
                           {"-o", "script", "--", "env", "PATH=.", "true"},
                           {"-o", "link.txt", "--", "cat", "words.txt"},
                           {"-o", "words.txt", "--", "dd", "if=words.txt"}}) {
    const Outcome outcome = Run(kRoot, Args{"stat"} + args);
    EXPECT_EQ(outcome.status, 2) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr("would overwrite"));
  }
  EXPECT_EQ(Run(kRoot, {"stat", "-o", "words.txt", "--", "cat"}, "exec <words.txt").status, 2);
  EXPECT_TRUE(Contents(temp_.Path("prog")) == Contents(Workload("lseek_loop")));
  EXPECT_EQ(Contents(temp_.Path("words.txt")), "precious");
}

TEST_F(HostOutputFiles, OneFileUnderTwoNamesIsRefused) {
  ASSERT_EQ(symlink("a.json", temp_.Path("link.csv").c_str()), 0);
  for (const char* other : {"./a.json", "link.csv"}) {
    EXPECT_THAT(Run(kRoot, {"stat", "-o", "a.json", "-o", other, "--", "true"}).err,
                HasSubstr("is given twice"));
  }
  EXPECT_THAT(Files(), ElementsAre("link.csv"));
}

TEST_F(HostOutputFiles, ANameThatPromisesAnotherFormatIsRefusedBeforeTheCommandRuns) {
  for (const char* name : {"perf.data", "PERF.DATA", "cpu.data", "trace.dat", "a.png", "a.Pdf",
                           "a.xlsx", "a.json.gz", "a.speedscope.json"}) {
    const Outcome outcome = Run(kPlainUser, {"profile", "-o", name, "--", "touch", "ran"});
    EXPECT_EQ(outcome.status, 2) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr("FILE.tracer"));
  }
  EXPECT_EQ(Run(kPlainUser, {"profile", "--format=tracer", "-o", "perf.data", "true"}).status, 2);
  EXPECT_EQ(Run(kPlainUser, {"stat", "-o", "a.svg", "--", "touch", "ran"}).status, 2);
  EXPECT_THAT(Files(), ElementsAre());

  ASSERT_EQ(
      Run(kPlainUser, {"profile", "-o", "a.PB.gz", "-o", "a.dat", "--format=csv", "true"}).status,
      0);
  EXPECT_THAT(OutputOf({"gzip", "-dc", temp_.Path("a.PB.gz")}), HasSubstr("nanoseconds"));
  EXPECT_THAT(Contents(temp_.Path("a.dat")), testing::StartsWith("host,event,"));
}

TEST_F(HostOutputFiles, AFullOneCostsNeitherTheOthersNorAnOlderFile) {
  const Args trace = {"trace", "-e", kLseek, "-o", "a.tracer"};
  const Args command = {"--", Workload("lseek_loop"), "3000", "6000"};
  const Args report = {"report", "a.tracer", "--format", "json"};
  // The limit on a file's size is in blocks of 512 bytes.
  const std::pair<Args, std::string> cases[] = {{{"-o", "/dev/full"}, ":"},
                                                {{"-o", "/dev/full", "--format=tracer"}, ":"},
                                                {{"-o", "a.json"}, "ulimit -f 200"}};
  for (const auto& [full, before] : cases) {
    const Outcome outcome = Run(kPlainUser, trace + full + command, before);
    EXPECT_EQ(outcome.status, 125) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr("going on with the other outputs"));
    EXPECT_EQ(Offsets(Run(kPlainUser, report).out), Range(0, 3000));
  }
  const std::string older = Contents(temp_.Path("a.json"));
  EXPECT_EQ(Run(kPlainUser, {"report", "a.tracer", "-o", "a.json"}, "ulimit -f 100").status, 1);
  EXPECT_TRUE(Contents(temp_.Path("a.json")) == older);

  EXPECT_EQ(Run(kPlainUser, {"list", "counters", "-o", "/dev/full", "-o", "b.txt"}).status, 1);
  EXPECT_THAT(Contents(temp_.Path("b.txt")), HasSubstr("page-faults"));
}

TEST_F(HostOutputFiles, AReplacedOneKeepsItsLinkItsModeAndItsOwner) {
  const std::string roots = temp_.Write("roots.txt", std::string(100'000, 'x'), 0666);
  ASSERT_EQ(Run(kPlainUser, {"stat", "-o", "own.txt", "--", "true"}, "umask 027").status, 0);
  ASSERT_EQ(symlink("own.txt", temp_.Path("link.json").c_str()), 0);
  ASSERT_EQ(lchown(temp_.Path("link.json").c_str(), kPlainUser.uid, kPlainUser.uid), 0);
  const Outcome outcome = Run(kPlainUser, {"stat", "-o", "link.json", "-o", "roots.txt", "true"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(OnlyRowOfType(Contents(temp_.Path("own.txt")), "header")["scope"], "own");
  EXPECT_EQ(ModeOf(temp_.Path("own.txt")), 0640);
  EXPECT_THAT(Contents(roots), testing::AllOf(HasSubstr("page-faults"), Not(HasSubstr("xx"))));
  EXPECT_EQ(OutputOf({"stat", "-c", "%u", roots}), "0\n");
  EXPECT_THAT(Files(), ElementsAre("link.json", "own.txt", "roots.txt"));
}

TEST_F(HostOutputFiles, OnlyTheirOwnerReadsThoseOfScopeHost) {
  temp_.Write("old.html", "", 0666);
  for (const Args& args :
       {Args{"profile", "-o", "a.tracer", "-o", "old.html", "--", Workload("split_spin"), "100"},
        {"report", "a.tracer", "-o", "a.json"},
        {"diff", "a.tracer", "a.tracer", "-o", "a.csv"},
        {"annotate", "a.tracer", "-o", "a.txt"},
        {"session", "list", "-o", "b.txt"}}) {
    ASSERT_EQ(Run(kRoot, args).status, 0) << args[0];
  }
  ASSERT_EQ(Files().size(), 6);
  for (const std::string& name : Files()) EXPECT_EQ(ModeOf(temp_.Path(name)), 0600) << name;
  ASSERT_EQ(Run(kRoot, {"annotate", "a.tracer", "--output-dir", "all"}).status, 0);
  EXPECT_THAT(OutputOf({"find", temp_.Path("all"), "-name", "split_spin.c", "-perm", "600"}),
              HasSubstr("split_spin.c"));

  ASSERT_EQ(Run(kPlainUser, {"profile", "-o", "own.tracer", "--", "true"}).status, 0);
  EXPECT_EQ(ModeOf(temp_.Path("own.tracer")), 0644);
}

TEST_F(HostOutputFiles, AFetchedOneIsPrivateAndReplacesOnlyAFileThatIsNamed) {
  const TempDir state;
  StartDaemon({.config = fmt::format("state_directory = '{}'\n", state.Path("state"))});
  const GatedWorkload idle(kPlainUser, "lseek_loop", {"1"});
  ASSERT_EQ(Run(kPlainUser, {"trace", "-e", kLseek, "-p", idle.pid_text(), "--detach", "a"}).status,
            0);
  std::string name = Run(kPlainUser, {"session", "snapshot", "a"}).out;
  ASSERT_THAT(name, testing::EndsWith(".tracer\n"));
  name.pop_back();
  ASSERT_EQ(Run(kPlainUser, {"recording", "fetch", name}).status, 0);
  EXPECT_EQ(ModeOf(temp_.Path(name)), 0600);
  EXPECT_THAT(Run(kPlainUser, {"recording", "fetch", name}).err, HasSubstr("exists here"));
  EXPECT_EQ(Run(kPlainUser, {"recording", "fetch", name, "-o", name}).status, 0);
}

TEST_F(HostOutputFiles, AWrongFormatForOneLeavesTheOthersAsTheyWere) {
  const std::string kept = temp_.Write("kept.txt", "precious", 0666);
  const Outcome outcome = Ctl(kPlainUser, {"doctor", "-o", kept, "-o", temp_.Path("a.html")});
  EXPECT_EQ(outcome.status, 2) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("cannot be written as html"));
  EXPECT_EQ(Contents(kept), "precious");
}

TEST_F(HostOutputFiles, OneMayHaveTheNameOfAnOperandThatIsNoFile) {
  const Outcome outcome = RunProgram(daemon().CtlCommand({"list", "counters", "-o", "counters"}),
                                     {.user = kPlainUser, .directory = temp_.path()});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(Contents(temp_.Path("counters")), HasSubstr("page-faults"));
}

TEST_F(HostOutputFiles, NoVerbOverwritesWhatItReads) {
  const std::string before = temp_.Path("before.tracer");
  ASSERT_EQ(Ctl(kPlainUser, {"profile", "-o", before, "--", Workload("split_spin"), "100"}).status,
            0);
  const std::string after = temp_.Copy(before, "after.tracer", 0666);
  const std::string spec =
      temp_.Write("s.toml", Tracerctl(kPlainUser, {"stat", "--print-spec"}).out, 0666);
  for (const Args& args : {Args{"report", before, "-o", before},
                           {"annotate", before, "*", "-o", before},
                           {"diff", before, after, "-o", after},
                           {"run", spec, "-o", spec, "--", "true"}}) {
    EXPECT_THAT(Ctl(kPlainUser, args).err, HasSubstr("would overwrite the input")) << args[0];
  }
}

TEST_F(HostOutputFiles, AnArchiveNeedsOneThatIsARecording) {
  const Outcome outcome = Ctl(kPlainUser, {"profile", "--archive", "--format", "tracer", "-o",
                                           temp_.Path("a.txt"), "--", "true"});
  EXPECT_EQ(outcome.status, 2) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("--archive adds to a recording"));
}

}  // namespace
}  // namespace tracerd::rig
