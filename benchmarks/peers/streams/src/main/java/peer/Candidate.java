package peer;

import java.util.List;

final class Candidate {
  public String id;
  public double score;
  public List<String> categories = List.of();
  public float[] embedding;
  public Object payload;
  public String seller;
  public double rating;

  static Candidate of(String id, double score, List<String> categories) {
    Candidate candidate = new Candidate();
    candidate.id = id;
    candidate.score = score;
    candidate.categories = categories;
    return candidate;
  }
}
