package peer;

import java.io.IOException;
import java.nio.FloatBuffer;
import java.nio.channels.FileChannel;
import java.nio.channels.FileChannel.MapMode;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Every item's embedding, in one array. */
final class Catalog {
  private final Map<String, Integer> rows = new HashMap<>();
  private final float[] values;
  private final int dimensions;

  Catalog(Path folder) throws IOException {
    for (String id : Files.readAllLines(folder.resolve("ids.txt"))) {
      rows.put(id, rows.size());
    }
    try (FileChannel file = FileChannel.open(folder.resolve("embeddings.f32"))) {
      FloatBuffer saved = Embeddings.floats(file.map(MapMode.READ_ONLY, 0, file.size()));
      values = new float[saved.remaining()];
      saved.get(values);
    }
    dimensions = values.length / rows.size();
  }

  void addEmbeddings(List<Candidate> candidates) {
    for (Candidate candidate : candidates) {
      int start = rows.get(candidate.id) * dimensions;
      candidate.embedding = Arrays.copyOfRange(values, start, start + dimensions);
    }
  }
}
