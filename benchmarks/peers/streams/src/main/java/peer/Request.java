package peer;

import java.util.List;
import java.util.Set;

/** An event, whatever its format. */
record Request(
    String requestId, String userId, int k, List<Candidate> candidates, Set<String> excluded) {
  Request(String requestId, String userId, int k, List<Candidate> candidates) {
    this(requestId, userId, k, candidates, Set.of());
  }
}
