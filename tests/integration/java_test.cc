// Java frames, on Debian's JDK and, before a release, on each supported one from conda-forge.
#include <filesystem>

#include "lib/base/text.h"
#include "tests/support/managed_profile.h"

namespace tracerd::rig {
namespace {

using testing::HasSubstr;
using testing::StartsWith;
using Sample = ManagedProfile::Sample;

constexpr std::array<std::string_view, 3> kJavaSharers = {
    "shop.KnownShares.heavy", "shop.KnownShares.medium", "shop.KnownShares.light"};
constexpr char kJavaShapes[] = "tests/workloads/java/shop/Shapes.java";
constexpr std::string_view kLinger = "shop.Work.linger";
constexpr std::string_view kRepeat = "shop.Shapes.main;shop.Shapes.repeat;";

const std::string& Classes() {
  static const TempDir folder;
  [[maybe_unused]] static const std::string compiled = [] {
    Args javac = {"javac", "-J-XX:TieredStopAtLevel=1", "--release", "11", "-d", folder.path()};
    for (const auto& source :
         std::filesystem::directory_iterator(SourcePath("tests/workloads/java/shop"))) {
      javac.push_back(source.path());
    }
    return OutputOf(javac);
  }();
  return folder.path();
}

// Of the samples that have `function`, the share that are whole and whose Java frames start so.
double ShareStartingWith(const ManagedProfile& profile, std::string_view function,
                         std::string_view path) {
  const std::vector<Sample> samples = profile.With(function);
  const auto good = std::ranges::count_if(samples, [path](const Sample& sample) {
    return sample.is_whole && sample.Path("jvm").starts_with(path);
  });
  return samples.size() < 20 ? 0 : static_cast<double>(good) / static_cast<double>(samples.size());
}

// Of the samples of the thread that runs main, the share that are whole and named. With `first`,
// they count from the first that has this function.
double WholeShareOfMain(const ManagedProfile& profile, std::string_view comm,
                        std::string_view first = "") {
  double all = 0;
  double good = 0;
  for (const Sample& sample : profile.samples()) {
    if (sample.comm != comm || (all == 0 && !first.empty() && !sample.Find(first))) continue;
    ++all;
    good += sample.is_whole && !sample.HasUnnamedJitCode();
  }
  return good / std::max(all, 1.0);
}

// The parameter is a package of conda-forge, or empty for Debian's JDK.
class Java : public DaemonTest, public testing::WithParamInterface<std::string> {
 protected:
  static std::string Home() {
    return GetParam().empty() ? "/usr" : CondaPrefix({GetParam()}) + "/lib/jvm";
  }

  // Before a release there are enough samples to hold the shares to 3 points.
  static Args KnownShares() {
    return Command({}, {"shop.KnownShares", GetParam().empty() ? "0.7" : "3"});
  }

  static Args Command(const Args& flags, const Args& program) {
    Args command = {Home() + "/bin/java", "-cp", Classes()};
    command.insert(command.end(), flags.begin(), flags.end());
    command.insert(command.end(), program.begin(), program.end());
    return command;
  }

  static Args Shapes(Args flags, const Args& shapes, const std::string& seconds = "0.3") {
    // The program waits for each compilation, so what is compiled does not depend on the load.
    flags.emplace_back("-Xbatch");
    Args program = {"shop.Shapes", seconds, Workload("libjava_natives.so")};
    program.insert(program.end(), shapes.begin(), shapes.end());
    return Command(flags, program);
  }

  // Unless `last` is empty, the program stays until that function, and so all before, has been
  // seen.
  Outcome Launch(Args args, const Args& command, std::string_view last = kLinger) {
    args.insert(args.end(), {"--format", "json", "--"});
    args.insert(args.end(), command.begin(), command.end());
    if (last.empty()) {
      return RunProgram(daemon().CtlCommand(args),
                        {.user = kPlainUser, .timeout = std::chrono::seconds(150)});
    }
    Process ctl(daemon().CtlCommand(args),
                {.user = kPlainUser, .env = {"WORKLOAD_LINGER=1"}, .interactive = true});
    EXPECT_TRUE(ctl.WaitForOut(last));
    ctl.Write("\n");
    return ctl.Wait();
  }

  ManagedProfile Profile(const Args& command, Args options = {"-F", "999"},
                         std::string_view last = kLinger) {
    options.insert(options.begin(), "profile");
    return ManagedProfile(Launch(options, command, last));
  }
};

TEST_P(Java, ALaunchedProgramHasItsKnownShares) {
  const ManagedProfile profile = Profile(KnownShares(), {"-F", "1999"});
  profile.ExpectKnownShares(kJavaSharers);
  EXPECT_GE(
      ShareStartingWith(profile, kJavaSharers[0],
                        "shop.KnownShares.main;shop.KnownShares.round;shop.KnownShares.heavy"),
      0.95)
      << profile;
  EXPECT_THAT(profile.outcome().out + profile.outcome().err, HasSubstr("found HotSpot "));
  // The compilers are native code.
  EXPECT_TRUE(std::ranges::any_of(profile.samples(), [](const Sample& sample) {
    return sample.is_whole && sample.Path().find("Thread::call_run") != std::string::npos &&
           sample.comm.find("Compiler") != std::string::npos;
  })) << profile;
}

TEST_P(Java, ARunningProgramHasItsKnownShares) {
  Process java(
      KnownShares(),
      {.user = kPlainUser, .env = {"WORKLOAD_GATE=1", "WORKLOAD_LINGER=1"}, .interactive = true});
  ASSERT_TRUE(java.WaitForOut("ready"));
  // Of a thread that is already waiting, only two registers are known, so its stack is searched.
  // That of this thread holds no remains of earlier calls, which could leave a doubt.
  ASSERT_TRUE(WaitUntil([&] {
    const ManagedProfile waits(Ctl(kPlainUser, {"profile", "--off-cpu", "--duration", "100ms",
                                                "--format", "json", "-p", java.pid_text()}));
    return std::ranges::any_of(waits.samples(), [](const Sample& sample) {
      return sample.Path("jvm").starts_with("java.lang.ref.Reference$ReferenceHandler.run;");
    });
  }));
  Process ctl =
      StartCtl(kPlainUser, {"profile", "-F", "1999", "--format", "json", "-p", java.pid_text()});
  ASSERT_TRUE(ctl.WaitForOut("\n"));
  java.Write("\n");
  ASSERT_TRUE(ctl.WaitForOut(kLinger));
  java.Write("\n");
  EXPECT_EQ(java.Wait().status, 0);
  ManagedProfile(ctl.Wait()).ExpectKnownShares(kJavaSharers);
}

TEST_P(Java, TheInterpreterAndEachCompilerGiveTheSameFramesAndLines) {
  for (const char* mode : {"-Xint", "-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"}) {
    SCOPED_TRACE(mode);
    const ManagedProfile profile = Profile(Shapes({mode}, {"inlined", "calls"}));
    EXPECT_GE(ShareStartingWith(profile, "shop.Shapes.inner",
                                fmt::format("{}shop.Shapes.inlined;shop.Shapes.middle;", kRepeat)),
              0.95)
        << profile;
    EXPECT_GE(ShareStartingWith(profile, "shop.Shapes.calls",
                                fmt::format("{}shop.Shapes.calls", kRepeat)),
              0.95)
        << profile;
    EXPECT_GE(WholeShareOfMain(profile, "java", "shop.Shapes.inner"), 0.9) << profile;
    for (const Sample& sample : profile.With("shop.Work.spin")) {
      const Json* middle = sample.Find("shop.Shapes.middle");
      if (middle == nullptr) continue;
      ASSERT_EQ((*middle)["file"], "shop/Shapes.java");
      ASSERT_EQ((*middle)["line"], LineOf(kJavaShapes, "line of middle"));
      ASSERT_THAT(sample.Path(), HasSubstr("shop.Shapes.middle;shop.Shapes.inner;shop.Work.spin"));
    }
  }
}

TEST_P(Java, LambdasStubsDeoptimisedFramesAndNativeCodeStandInTheirPlaces) {
  const ManagedProfile profile =
      Profile(Shapes({}, {"deoptimised", "lambda", "copy", "jni", "cut", "deep"}));
  const auto expect_path = [&](std::string_view function, const std::string& path) {
    EXPECT_GE(ShareStartingWith(profile, function, path), 0.9) << path << '\n' << profile;
  };
  expect_path("shop.Shapes.spoiler",
              "shop.Shapes.main;shop.Shapes.deoptimised;shop.Shapes.optimist;shop.Shapes.spoiler");
  expect_path("shop.Shapes$$Lambda.applyAsLong",
              fmt::format("{}shop.Shapes.lambda;shop.Shapes$$Lambda.applyAsLong;", kRepeat));
  std::string deep = fmt::format("{}shop.Shapes.deep;", kRepeat);
  for (int depth = 0; depth <= 100; ++depth) deep += "shop.Shapes.descend;";
  EXPECT_GE(ShareStartingWith(profile, "shop.Shapes.deep", deep + "shop.Work.spin"), 0.7)
      << profile;

  const auto count = [&profile](const std::string& path) {
    return std::ranges::count_if(profile.samples(), [&path](const Sample& sample) {
      return sample.Path().find(path) != std::string::npos;
    });
  };
  EXPECT_GE(count("shop.Shapes.copy;stub: "), 20) << profile;
  EXPECT_GE(count(fmt::format("{}shop.Shapes.jni;shop.Shapes.callBack;Java_shop_Shapes_callBack;"
                              "jni_CallStaticVoidMethod;shop.Shapes.calledBack;shop.Shapes.spinInC;"
                              "Java_shop_Shapes_spinInC",
                              kRepeat)),
            20)
      << profile;
  EXPECT_GE(count(fmt::format("{}shop.Shapes.cut;shop.Shapes.spinWithoutWayBack;"
                              "Java_shop_Shapes_spinWithoutWayBack",
                              kRepeat)),
            20)
      << profile;
  for (const Sample& sample : profile.With("shop.Shapes.inner")) {
    if (sample.is_whole) ASSERT_THAT(sample.Path(), StartsWith("shop.Shapes.main;"));
  }
}

TEST_P(Java, NativeKeepsTheFramesThatCallJavaAndFramePointersDoNoHarm) {
  const Args command = Shapes({}, {"lambda"}, "0.2");
  const ManagedProfile native = Profile(command, {"--native"});
  const testing::Matcher<std::string> has_dispatch = testing::ContainsRegex(
      "jni_CallStaticVoidMethod;.*JavaCalls::call_helper[^;]*;stub: [^;]*;shop.Shapes.main;");
  EXPECT_GE(std::ranges::count_if(
                native.With("shop.Shapes.lambda"),
                [&](const Sample& sample) { return has_dispatch.Matches(sample.Path()); }),
            20)
      << native;

  const ManagedProfile by_pointers = Profile(command, {"--call-graph", "fp"}, /*last=*/"");
  EXPECT_GE(by_pointers.samples().size(), 10) << by_pointers;
}

TEST_P(Java, WaitsAndEventsHaveJavaStacks) {
  const Args command = Shapes({}, {"sleep"});
  const ManagedProfile waits = Profile(command, {"--off-cpu"});
  const auto is_whole_sleep = [](const Sample& sample) {
    return sample.is_whole &&
           sample.Path().starts_with("shop.Shapes.main;shop.Shapes.sleep;java.lang.Thread.sleep");
  };
  EXPECT_GE(std::ranges::count_if(waits.samples(), is_whole_sleep), 10) << waits;

  const Outcome events =
      Launch({"trace", "-e", "syscalls:sys_enter_futex", "--user-stack"}, command);
  EXPECT_EQ(events.status, 0) << events.err;
  EXPECT_TRUE(events.out.find("\"shop.Shapes.sleep\"") != std::string::npos) << events.err;
}

TEST_P(Java, WhyNamesAMonitorAndACollectorsPause) {
  for (const auto& [cause, words] : {std::pair("monitor", "waits for a Java monitor"),
                                     {"collector", "is paused for the collector"}}) {
    Process java(Command({}, {"shop.Stalls", cause}), {.user = kPlainUser});
    ASSERT_TRUE(java.WaitForOut("ready"));
    Outcome why;
    EXPECT_TRUE(WaitUntil([&, expected = words] {
      why = Ctl(kPlainUser, {"why", "--duration", "500ms", "-p", java.pid_text()});
      return why.out.find(expected) != std::string::npos;
    })) << why;
  }
}

TEST_P(Java, ClassesThatReplaceEachOtherAreNeverConfused) {
  // Some live for less time than lies between two looks at the process.
  for (const auto& [count, milliseconds] : {std::pair("30", "4"), std::pair("5", "100")}) {
    const ManagedProfile profile =
        Profile(Command({"-Xmx32m", "-XX:+UseSerialGC"}, {"shop.Churn", count, milliseconds}),
                {"-F", "1999"}, "shop.Gen99999.run");
    for (const Sample& sample : profile.samples()) {
      for (const Json& frame : sample.frames) {
        const std::string function = frame.value("function", "");
        if (!function.starts_with("shop.Gen") || !sample.comm.starts_with("Gen")) continue;
        ASSERT_THAT(function, StartsWith("shop." + sample.comm + "."));
      }
    }
  }
}

TEST_P(Java, CyclicAndSpoiltFramesCostOnlyTheirNames) {
  const ManagedProfile profile = Profile(Shapes({}, {"inlined", "garbage"}));
  const std::vector<Sample> samples = profile.With("Java_shop_Shapes_spoilStack");
  EXPECT_GE(samples.size(), 20) << profile;
  for (const Sample& sample : samples) {
    ASSERT_THAT(sample.Path("jvm"), testing::AnyOf("", "shop.Shapes.main", "shop.Shapes.spoilStack",
                                                   "shop.Shapes.main;shop.Shapes.spoilStack"));
  }
  EXPECT_GE(ShareStartingWith(profile, "shop.Shapes.inner", kRepeat), 0.9) << profile;
}

class JavaOracles : public Java {};

TEST_P(JavaOracles, FlightRecorderSeesTheSameShares) {
  const std::string file = temp_.Path("shares.jfr");
  // Without DebugNonSafepoints, Flight Recorder may give an inlined method's time to its neighbour.
  const ManagedProfile profile =
      Profile(Command({"-Xlog:disable", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints",
                       "-XX:StartFlightRecording=settings=profile,filename=" + file},
                      {"shop.KnownShares", "6"}));
  profile.ExpectKnownShares(kJavaSharers);
  const std::string events =
      OutputOf({Home() + "/bin/jfr", "print", "--events", "jdk.ExecutionSample", file});
  std::array<double, 3> counts{};
  for (const std::string_view line : Lines(events)) {
    for (size_t i = 0; i < counts.size(); ++i) counts[i] += line.find(kJavaSharers[i]) != line.npos;
  }
  const double all = counts[0] + counts[1] + counts[2];
  ASSERT_GE(all, 200);
  const std::array<double, 3> ours = profile.Shares(kJavaSharers);
  for (size_t i = 0; i < counts.size(); ++i) {
    ShowShare("Flight Recorder", counts[i] / all);
    EXPECT_NEAR(counts[i] / all, ours[i], 0.01 + 5 * std::sqrt(ours[i] * (1 - ours[i]) / all));
    const Json caller = *profile.With(kJavaSharers[i]).back().Find("shop.KnownShares.round");
    EXPECT_THAT(events, HasSubstr(fmt::format("round(long) line: {}", caller.value("line", 0))));
  }
}

TEST_P(JavaOracles, JavacIsWholeAndNamed) {
  OutputOf({Home() + "/bin/jar", "xf", Home() + "/lib/src.zip", "java.base/java/util"},
           {.directory = temp_.path()});
  Args javac = {Home() + "/bin/javac",
                "-nowarn",
                "--patch-module",
                "java.base=" + temp_.Path("java.base"),
                "-d",
                temp_.Path("out")};
  for (const auto& entry : std::filesystem::recursive_directory_iterator(temp_.Path("java.base"))) {
    if (entry.path().extension() == ".java") javac.push_back(entry.path());
  }
  const ManagedProfile profile = Profile(javac, {"-F", "999"}, /*last=*/"");
  const double share = WholeShareOfMain(profile, "javac");
  ShowShare("whole and named", share);
  EXPECT_GE(share, 0.98) << profile;
  EXPECT_GE(ShareStartingWith(profile, "com.sun.tools.javac.comp.Attr.attribTree",
                              "com.sun.tools.javac.Main.main;com.sun.tools.javac.Main.compile;"),
            0.98);
}

class JavaVirtualThreads : public Java {};

TEST_P(JavaVirtualThreads, KeepTheirOwnFramesAndTheirCarriers) {
  const ManagedProfile profile = Profile(Shapes({}, {"virtual"}));
  const std::vector<Sample> samples = profile.With("shop.Shapes.inner");
  const auto has_both = [](const Sample& sample) {
    return sample.Find("shop.Shapes.middle") && sample.Find("jdk.internal.vm.Continuation.run");
  };
  ASSERT_GE(samples.size(), 20) << profile;
  EXPECT_GE(std::ranges::count_if(samples, has_both), samples.size() * 9 / 10) << profile;
}

const auto kJavaReleases = testing::Values("openjdk=11", "openjdk=17", "openjdk=21", "openjdk=25");
INSTANTIATE_TEST_SUITE_P(Host, Java, testing::Values(""), NameOfRelease);
INSTANTIATE_TEST_SUITE_P(Release, Java, kJavaReleases, NameOfRelease);
INSTANTIATE_TEST_SUITE_P(Release, JavaOracles, kJavaReleases, NameOfRelease);
INSTANTIATE_TEST_SUITE_P(Release, JavaVirtualThreads, testing::Values("openjdk=21", "openjdk=25"),
                         NameOfRelease);

}  // namespace
}  // namespace tracerd::rig
