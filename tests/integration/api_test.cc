#include "tests/integration/api_client.h"

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;

using HostApi = DaemonTest;

TEST_F(HostApi, TheDocumentedPythonClientReadsNamedTypedFields) {
  GatedWorkload target(kRoot, "lseek_loop", {"3"});
  Process client(
      {SourcePath("docs/examples/client.py"), daemon().socket(), target.pid_text(), kLseek});
  ASSERT_TRUE(client.WaitForOut("tracing on"));
  target.CloseInput();
  const Outcome outcome = client.Wait();
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, testing::AllOf(HasSubstr("comm=b'lseek_loop'"),
                                          HasSubstr("fd=100 offset=2 whence=0 labels=b'"),
                                          HasSubstr("\ndelivered 3 lost 0\n")));
}

TEST_F(HostApi, HealthAnswersServing) {
  EXPECT_EQ(ProbeApi(kPlainUser, daemon(), {"health"}), "0801\n");
}

TEST_F(HostApi, ASpecWithAnUnknownFieldIsRefused) {
  EXPECT_THAT(ProbeApi(kPlainUser, daemon(), {"unknown-field"}),
              HasSubstr("INVALID_ARGUMENT CountersSpec has a field number 15"));
}

TEST_F(HostApi, ReflectionGivesEveryRpc) {
  const auto& service = *v1::RunRequest::descriptor()->file()->FindServiceByName("Tracer");
  Args names;
  for (int i = 0; i < service.method_count(); ++i) names.push_back(service.method(i)->name());
  EXPECT_EQ(ProbeApi(kPlainUser, daemon(), {"reflection"}),
            fmt::format("True\n{}\n", fmt::join(names, " ")));
}

}  // namespace
}  // namespace tracerd::rig
