package peer;

/** What each candidate would add to the list so far. */
interface Strategy {
  double gain(int candidate);

  /** Takes in a pick, given every candidate's similarity to it. */
  void add(int pick, float[] similarities);

  static Strategy named(String name, int size) {
    return switch (name) {
      case "mmr" -> new Mmr(size);
      case "dpp" -> new Dpp(size);
      default -> throw new IllegalArgumentException("unknown strategy " + name);
    };
  }
}
