#include "tests/support/browser.h"

#include <unistd.h>

#include "tests/rig/rig.h"

namespace tracerd::rig {
namespace {

constexpr std::string_view kResultStart = R"(<pre id="test-result">)";

// The escapes keep the value as it is when the document is written out as HTML.
constexpr std::string_view kReport = R"(
function reportToTest(value) {
  const result = document.body.appendChild(document.createElement('pre'));
  result.id = 'test-result';
  result.textContent = JSON.stringify(value).replace(
      /[<>&\u00a0]/g, (c) => `\\u00${c.charCodeAt(0).toString(16)}`);
})";

// A script element ends at any "</script", even one in a string.
std::string WithoutEndTags(std::string code) {
  for (size_t at = 0; (at = code.find("</", at)) != std::string::npos;) code.insert(++at, "\\");
  return code;
}

}  // namespace

Args ChromiumCommand(const TempDir& home) {
  Args command = {"chromium",
                  "--headless",
                  "--disable-gpu",
                  "--disable-quic",
                  "--no-first-run",
                  "--disable-background-networking",
                  "--disable-component-update",
                  "--disable-sync",
                  "--disable-dev-shm-usage",
                  "--no-proxy-server",
                  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                  "--enable-logging=stderr",
                  "--window-size=1200,800",
                  "--user-data-dir=" + home.Path("browser")};
  if (geteuid() == 0) command.emplace_back("--no-sandbox");
  return command;
}

Json EvaluateInPage(const std::string& path, const std::string& script,
                    const std::string& expression) {
  const TempDir temp;
  std::string html = Contents(path);
  const std::string code = fmt::format("{}{}\nreportToTest({});", script, kReport, expression);
  html.insert(html.rfind("</body>"), "<script>" + WithoutEndTags(code) + "</script>");

  Args command = ChromiumCommand(temp);
  command.insert(command.end(), {"--dump-dom", "file://" + temp.Write("page.html", html)});
  const Outcome outcome =
      RunProgram(command, {.env = {"HOME=" + temp.path()}, .timeout = std::chrono::seconds(150)});
  const size_t start = outcome.out.rfind(kResultStart);
  if (start == std::string::npos) {
    ADD_FAILURE() << "the page did not finish:\n" << outcome.err;
    return nullptr;
  }
  const std::string rest = outcome.out.substr(start + kResultStart.size());
  return Json::parse(rest.substr(0, rest.find("</pre>")));
}

}  // namespace tracerd::rig
