package peer;

import java.util.ArrayList;
import java.util.List;

/** Fills each slot with the best blend of relevance and gain. */
final class Greedy {
  private Greedy() {}

  static List<Candidate> select(Request request, Options.Task task) {
    List<Candidate> candidates = request.candidates();
    double[] relevance = relevance(candidates);
    Similarity similarity = Similarity.of(candidates);
    Strategy strategy = Strategy.named(task.strategy(), candidates.size());
    Eligibility eligibility = new Eligibility(request, task.rules());
    float[] similarities = new float[candidates.size()];
    List<Candidate> picks = new ArrayList<>(request.k());
    while (picks.size() < request.k()) {
      int pick = best(relevance, strategy, eligibility, task.diversity());
      if (pick < 0) {
        break;
      }
      picks.add(candidates.get(pick));
      if (picks.size() < request.k()) {
        eligibility.add(pick);
        similarity.to(pick, similarities);
        strategy.add(pick, similarities);
      }
    }
    return picks;
  }

  private static int best(
      double[] relevance, Strategy strategy, Eligibility eligibility, double diversity) {
    int best = -1;
    double highest = Double.NEGATIVE_INFINITY;
    for (int i = 0; i < relevance.length; i++) {
      if (eligibility.allows(i)) {
        double value = (1 - diversity) * relevance[i] + diversity * strategy.gain(i);
        if (value > highest) {
          highest = value;
          best = i;
        }
      }
    }
    return best;
  }

  /** The scores stretched to 0..1. */
  private static double[] relevance(List<Candidate> candidates) {
    double lowest = Double.POSITIVE_INFINITY;
    double highest = Double.NEGATIVE_INFINITY;
    for (Candidate candidate : candidates) {
      lowest = Math.min(lowest, candidate.score);
      highest = Math.max(highest, candidate.score);
    }
    double[] relevance = new double[candidates.size()];
    for (int i = 0; i < relevance.length; i++) {
      relevance[i] = highest > lowest ? (candidates.get(i).score - lowest) / (highest - lowest) : 1;
    }
    return relevance;
  }
}
