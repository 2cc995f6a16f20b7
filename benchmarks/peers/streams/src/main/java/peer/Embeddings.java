package peer;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.List;

final class Embeddings {
  private Embeddings() {}

  static FloatBuffer floats(ByteBuffer bytes) {
    return bytes.order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer();
  }

  /** Gives each candidate its row of the matrix. */
  static void split(ByteBuffer matrix, List<Candidate> candidates) {
    FloatBuffer values = floats(matrix);
    int dimensions = values.remaining() / candidates.size();
    for (Candidate candidate : candidates) {
      candidate.embedding = new float[dimensions];
      values.get(candidate.embedding);
    }
  }
}
