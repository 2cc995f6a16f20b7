package peer;

import java.util.List;

final class Cosine implements Similarity {
  private final float[][] vectors;
  private final float[] inverseNorms;

  Cosine(List<Candidate> candidates) {
    vectors = new float[candidates.size()][];
    inverseNorms = new float[vectors.length];
    for (int i = 0; i < vectors.length; i++) {
      vectors[i] = candidates.get(i).embedding;
      inverseNorms[i] = (float) (1 / Math.sqrt(dot(vectors[i], vectors[i])));
    }
  }

  @Override
  public void to(int pick, float[] out) {
    for (int i = 0; i < vectors.length; i++) {
      out[i] = dot(vectors[i], vectors[pick]) * inverseNorms[i] * inverseNorms[pick];
    }
  }

  /** Four sums, since the JIT may not reorder one and each addition would wait for the last. */
  private static float dot(float[] a, float[] b) {
    float s0 = 0, s1 = 0, s2 = 0, s3 = 0;
    int i = 0;
    for (int end = a.length & ~3; i < end; i += 4) {
      s0 += a[i] * b[i];
      s1 += a[i + 1] * b[i + 1];
      s2 += a[i + 2] * b[i + 2];
      s3 += a[i + 3] * b[i + 3];
    }
    for (; i < a.length; i++) {
      s0 += a[i] * b[i];
    }
    return s0 + s1 + s2 + s3;
  }
}
