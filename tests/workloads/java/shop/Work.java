package shop;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** What the Java workloads share. */
public final class Work {
  private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();

  public static volatile long sink;

  public static long spin(long steps) {
    long value = steps;
    for (long i = 0; i < steps; i++) value = value * 6364136223846793005L + (value >>> 29);
    return value;
  }

  /** The CPU time that this thread will have used after so many more seconds. */
  static long deadline(String seconds) {
    return THREADS.getCurrentThreadCpuTime() + (long) (Double.parseDouble(seconds) * 1e9);
  }

  static boolean isBefore(long deadline) {
    return THREADS.getCurrentThreadCpuTime() < deadline;
  }

  static boolean lingers() throws java.io.IOException {
    return System.getenv("WORKLOAD_LINGER") != null && System.in.available() == 0;
  }

  /** Stays until there is input, since the frames of a process that has gone cannot be named. */
  static void linger() throws Exception {
    while (lingers()) {
      sink += spin(200_000);
      Thread.sleep(5);
    }
  }

  static void waitAtGate() throws java.io.IOException {
    if (System.getenv("WORKLOAD_GATE") == null) return;
    System.out.println("ready");
    System.in.read();
  }
}
