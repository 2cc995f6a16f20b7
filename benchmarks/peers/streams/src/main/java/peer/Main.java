package peer;

import java.io.IOException;
import java.util.Properties;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;

/** One stream thread that reranks each record and delivers at least once. */
public final class Main {
  public static void main(String[] args) throws IOException {
    Options options = Json.MAPPER.readValue(args[0], Options.class);
    Reranker reranker = new Reranker(options.task());

    StreamsBuilder builder = new StreamsBuilder();
    builder.stream(options.input(), Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
        .mapValues(reranker::rerank)
        .to(options.output(), Produced.with(Serdes.ByteArray(), Serdes.ByteArray()));
    new KafkaStreams(builder.build(), config(options)).start();
  }

  private static Properties config(Options options) {
    Properties config = new Properties();
    config.put(StreamsConfig.APPLICATION_ID_CONFIG, options.group());
    config.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, options.bootstrapServers());
    config.put(StreamsConfig.STATE_DIR_CONFIG, "state");
    config.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, 1000);
    // Large batches, and no long poll of idle partitions that would hold up a busy one.
    config.put(StreamsConfig.producerPrefix(ProducerConfig.BATCH_SIZE_CONFIG), 512 * 1024);
    config.put(StreamsConfig.consumerPrefix(ConsumerConfig.FETCH_MAX_WAIT_MS_CONFIG), 50);
    // The plain producer's default. Streams' own 100 ms is too long for a waiting user.
    config.put(StreamsConfig.producerPrefix(ProducerConfig.LINGER_MS_CONFIG), 5);
    // The system sizes the socket buffers, as it does for the other contenders.
    config.put(StreamsConfig.RECEIVE_BUFFER_CONFIG, -1);
    config.put(StreamsConfig.SEND_BUFFER_CONFIG, -1);
    return config;
  }
}
