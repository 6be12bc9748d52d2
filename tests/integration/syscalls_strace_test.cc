// tracerctl syscalls beside strace, on the same commands.
#include <filesystem>
#include <regex>

#include "lib/base/text.h"
#include "tests/rig/rig.h"
#include "tests/support/remote.h"

namespace tracerd::rig {
namespace {

// One call, as "name(arguments) = result", and the process that made it.
struct Line {
  std::string task;
  std::string call;
};

class HostStrace : public DaemonTest {
 protected:
  // Both run in the same folder, which starts empty.
  std::vector<Line> Run(Args tracer, const std::string& script, const std::regex& line_shape) {
    std::filesystem::remove_all(temp_.Path("work"));
    std::filesystem::create_directory(temp_.Path("work"));
    std::filesystem::permissions(temp_.Path("work"), std::filesystem::perms::all);
    const std::string file = temp_.Path("calls.txt");
    tracer.insert(tracer.end(), {"-o", file, "--", "/bin/sh", "-ec", script});
    const Outcome outcome =
        RunProgram(tracer, {.user = kPlainUser, .directory = temp_.Path("work")});
    EXPECT_EQ(outcome.status, 0) << outcome;
    const std::string text = Contents(file);
    std::filesystem::remove(file);
    std::vector<Line> lines;
    for (const std::string_view line : Lines(text)) {
      std::cmatch parts;
      if (std::regex_match(line.begin(), line.end(), parts, line_shape)) {
        lines.push_back({parts[1], parts[2].str() + " = " + parts[3].str()});
      }
    }
    return lines;
  }

  std::vector<Line> Ours(const std::string& script) {
    return Run(
        daemon().CtlCommand({"syscalls", "-s", "32"}), script,
        std::regex(R"( *[\d.]+ +\S+ (\d+) +(\w+\(.*\)) = ([^?].*?|\?|\? E.*?)( <[\d.]+>)?)"));
  }
  // With a choice of statuses, strace keeps each call on one line.
  std::vector<Line> Straces(const std::string& script, const Args& options = {}) {
    Args strace = {"strace", "-f", "-qq", "-e", "signal=none", "-e", "status=!detached"};
    strace.insert(strace.end(), options.begin(), options.end());
    return Run(strace, script, std::regex(R"((\d+) +(\w+\(.*\)) += (.*))"));
  }

  // For each process, its calls' names, paths and errors.
  static std::multiset<std::vector<std::string>> Essence(const std::vector<Line>& lines) {
    // Temporary names are random. The remaining calls depend on timing, or on addresses.
    static const std::regex kRandom(R"(tmp_\w+|\.git/t\w{6}|/proc/\d+)");
    static const std::regex kVarying(
        "(futex|brk|p?poll|rt_sig\\w+|wait4|getrandom|m(re|un)?map|madvise|recvfrom|"
        "clock_gettime|gettimeofday)\\(.*");
    static const std::regex kPath(
        R"re((?:open|stat|newfstat|f?access|execve|mkdir|link|unlink|rename|readlink|symlink|chdir|chmod)\w*\([^"]*"([^"]*)")re");
    static const std::regex kError(R"(= -1 (E\w+))");
    std::map<std::string, std::vector<std::string>> by_task;
    for (const Line& line : lines) {
      if (std::regex_match(line.call, kVarying)) continue;
      std::smatch path, error;
      std::regex_search(line.call, path, kPath, std::regex_constants::match_continuous);
      std::regex_search(line.call, error, kError);
      by_task[line.task].push_back(fmt::format("{} {} {}", line.call.substr(0, line.call.find('(')),
                                               std::regex_replace(path[1].str(), kRandom, "*"),
                                               error[1].str()));
    }
    std::multiset<std::vector<std::string>> processes;
    for (auto& [task, calls] : by_task) processes.insert(std::move(calls));
    return processes;
  }

  void ExpectSameCalls(const std::string& script) {
    const auto theirs = Essence(Straces(script)), ours = Essence(Ours(script));
    ASSERT_FALSE(theirs.empty());
    ASSERT_EQ(ours.size(), theirs.size());
    for (auto our = ours.begin(), their = theirs.begin(); our != ours.end(); ++our, ++their) {
      EXPECT_EQ(fmt::format("{}", fmt::join(*our, "\n")),
                fmt::format("{}", fmt::join(*their, "\n")));
    }
  }
};

TEST_F(HostStrace, TarMakesTheSameCalls) {
  ExpectSameCalls("tar -cf all.tar -C /usr/include netinet arpa; tar -xf all.tar");
}

TEST_F(HostStrace, GitMakesTheSameCalls) {
  ExpectSameCalls("git init -q project; cd project; echo text > file; git add file; git ls-files");
}

TEST_F(HostStrace, PythonMakesTheSameCalls) {
  ExpectSameCalls(R"(/usr/bin/python3 -B -c 'import json; json.dump([1], open("out", "w"))')");
}

TEST_F(HostStrace, CurlMakesTheSameCalls) {
  StartDaemon({.config = "http.listen = '127.0.0.1:0'"});
  const std::string address = AddressOf(daemon(), "HTTP");
  ExpectSameCalls(fmt::format("curl -s --noproxy '*' -o /dev/null {}/missing", address));
}

TEST_F(HostStrace, CommonCallsAreDecodedToTheLetter) {
  const auto between_marks = [](const std::vector<Line>& lines) {
    // Addresses, ids, inodes and CPU times differ between runs, and strace also names the working
    // folder.
    static const std::regex kVarying(
        R"(0x[0-9a-f]{8,}|:\[\d+\]|AT_FDCWD(<[^>]*>)?|si_pid=\d+|tv_sec=\d+, tv_usec=\d+)");
    std::string text;
    int marks = 0;
    for (const Line& line : lines) {
      marks += line.call.starts_with("umask(");
      if (marks != 1 || line.task != lines.front().task) continue;
      const std::regex own_id(R"(^(getpid\(\) = |kill\())" + line.task + "\\b");
      const std::string call = std::regex_replace(line.call, own_id, "$1PID");
      text += std::regex_replace(call, kVarying, "*") + '\n';
    }
    return text;
  };
  const std::string script = "exec " + Workload("syscall_shapes") + " common";
  // We give no files for the fds inside an array.
  std::string theirs =
      std::regex_replace(between_marks(Straces(script, {"-y"})),
                         std::regex(R"(\[(\d+)<\w+\*>, (\d+)<\w+\*>\])"), "[$1, $2]");
  // Nor the size of a message's buffer, nor the times in a siginfo, which waitid does not write.
  theirs = std::regex_replace(
      theirs, std::regex(R"(iov_len=\d+(?=\}\], msg_iovlen)|si_utime=0, si_stime=0)"), "...");
  EXPECT_GT(std::ranges::count(theirs, '\n'), 50);
  EXPECT_EQ(between_marks(Ours(script)), theirs);
}

}  // namespace
}  // namespace tracerd::rig
