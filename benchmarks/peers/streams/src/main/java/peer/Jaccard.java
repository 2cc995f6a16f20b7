package peer;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Shared categories over all categories, which are numbered afresh for each list. */
final class Jaccard {
  private Jaccard() {}

  static Similarity of(List<Candidate> candidates) {
    Map<String, Integer> numbers = new HashMap<>();
    int[][] codes = new int[candidates.size()][];
    for (int i = 0; i < codes.length; i++) {
      List<String> names = candidates.get(i).categories;
      codes[i] = new int[names.size()];
      for (int j = 0; j < codes[i].length; j++) {
        Integer code = numbers.get(names.get(j));
        if (code == null) {
          code = numbers.size();
          numbers.put(names.get(j), code);
        }
        codes[i][j] = code;
      }
    }
    return numbers.size() <= Long.SIZE ? byBitsets(codes) : byCodes(codes, numbers.size());
  }

  private static Similarity byBitsets(int[][] codes) {
    long[] sets = new long[codes.length];
    for (int i = 0; i < sets.length; i++) {
      for (int code : codes[i]) {
        sets[i] |= 1L << code;
      }
    }
    return (pick, out) -> {
      long picked = sets[pick];
      for (int i = 0; i < sets.length; i++) {
        out[i] = ratio(Long.bitCount(sets[i] & picked), Long.bitCount(sets[i] | picked));
      }
    };
  }

  /** Too many categories for a word: only the pick's are spread out, and the others look there. */
  private static Similarity byCodes(int[][] codes, int count) {
    byte[] picked = new byte[count];
    return (pick, out) -> {
      Arrays.fill(picked, (byte) 0);
      for (int code : codes[pick]) {
        picked[code] = 1;
      }
      for (int i = 0; i < codes.length; i++) {
        int shared = 0;
        for (int code : codes[i]) {
          shared += picked[code];
        }
        out[i] = ratio(shared, codes[i].length + codes[pick].length - shared);
      }
    };
  }

  private static float ratio(int shared, int all) {
    return (float) shared / Math.max(all, 1);
  }
}
