package peer;

import java.util.List;

interface Similarity {
  /** Writes the similarity of every candidate to the one at {@code pick}. */
  void to(int pick, float[] out);

  static Similarity of(List<Candidate> candidates) {
    return candidates.get(0).embedding != null ? new Cosine(candidates) : Jaccard.of(candidates);
  }
}
