package peer;

/** The command line's one argument, as in the Python peers' options.py. */
record Options(String bootstrapServers, String group, String input, String output, Task task) {
  record Task(String format, String strategy, double diversity, String catalog, Rules rules) {}

  record Rules(double minRating, int maxPerSeller) {}
}
