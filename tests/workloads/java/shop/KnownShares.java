package shop;

import java.util.Random;

/** usage: KnownShares SECONDS. Spends 70, 20 and 10% of that much CPU time in three methods. */
public final class KnownShares {
  static long heavy(long unit) {
    return Work.spin(7 * unit);
  }

  static long medium(long unit) {
    return Work.spin(2 * unit);
  }

  static long light(long unit) {
    return Work.spin(unit);
  }

  static long round(long unit) {
    return heavy(unit) + medium(unit) + light(unit);
  }

  public static void main(String[] args) throws Exception {
    Work.waitAtGate();
    // Rounds of one length could keep step with the sampling.
    Random random = new Random(1);
    for (long end = Work.deadline(args[0]); Work.isBefore(end); ) {
      Work.sink += round(10_000 + random.nextInt(20_000));
    }
    Work.linger();
  }
}
