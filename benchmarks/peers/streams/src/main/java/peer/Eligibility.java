package peer;

import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Which candidates may still be picked, under the rules if there are any. */
final class Eligibility {
  private final List<Candidate> candidates;
  private final Options.Rules rules;
  private final boolean[] blocked;
  private final Map<String, Integer> picksBySeller = new HashMap<>();

  Eligibility(Request request, Options.Rules rules) {
    this.candidates = request.candidates();
    this.rules = rules;
    blocked = new boolean[candidates.size()];
    if (rules != null) {
      for (int i = 0; i < blocked.length; i++) {
        Candidate candidate = candidates.get(i);
        blocked[i] =
            candidate.rating < rules.minRating() || request.excluded().contains(candidate.id);
      }
    }
  }

  boolean allows(int candidate) {
    return !blocked[candidate];
  }

  void add(int pick) {
    blocked[pick] = true;
    String seller = candidates.get(pick).seller;
    if (rules != null && picksBySeller.merge(seller, 1, Integer::sum) == rules.maxPerSeller()) {
      for (int i = 0; i < blocked.length; i++) {
        blocked[i] |= seller.equals(candidates.get(i).seller);
      }
    }
  }
}
