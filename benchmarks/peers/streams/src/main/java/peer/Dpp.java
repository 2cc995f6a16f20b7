package peer;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Greedy DPP by incremental Cholesky: the gain is the log of the residual variance. */
final class Dpp implements Strategy {
  private static final double RIDGE = 0.01;

  private final List<double[]> factor = new ArrayList<>();
  private final double[] residuals;

  Dpp(int size) {
    residuals = new double[size];
    Arrays.fill(residuals, 1);
  }

  @Override
  public double gain(int candidate) {
    return Math.log(residuals[candidate]);
  }

  @Override
  public void add(int pick, float[] similarities) {
    double[] row = new double[residuals.length];
    for (int i = 0; i < row.length; i++) {
      row[i] = (1 - RIDGE) * similarities[i];
    }
    for (double[] earlier : factor) {
      double weight = earlier[pick];
      for (int i = 0; i < row.length; i++) {
        row[i] -= weight * earlier[i];
      }
    }
    double scale = 1 / Math.sqrt(residuals[pick]);
    for (int i = 0; i < row.length; i++) {
      row[i] *= scale;
      residuals[i] = Math.max(residuals[i] - row[i] * row[i], RIDGE);
    }
    factor.add(row);
  }
}
