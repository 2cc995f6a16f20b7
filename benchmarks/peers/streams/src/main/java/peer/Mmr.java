package peer;

/** Maximal marginal relevance: the gain is the distance to the nearest pick. */
final class Mmr implements Strategy {
  private final float[] nearest;

  Mmr(int size) {
    nearest = new float[size];
  }

  @Override
  public double gain(int candidate) {
    return 1 - nearest[candidate];
  }

  @Override
  public void add(int pick, float[] similarities) {
    for (int i = 0; i < nearest.length; i++) {
      nearest[i] = Math.max(nearest[i], similarities[i]);
    }
  }
}
