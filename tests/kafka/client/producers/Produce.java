import java.util.Base64;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Sends the records on standard input as one batch. generate.py runs it, and describes the input.
 * The arguments are the broker's address, the topic and the codec.
 */
void main(String[] arguments) {
  int maxBytes = 16 << 20;
  Map<String, Object> settings =
      Map.of(
          "bootstrap.servers", arguments[0],
          "compression.type", arguments[2],
          "batch.size", maxBytes,
          "max.request.size", maxBytes,
          "linger.ms", 10_000);
  var bytes = new ByteArraySerializer();
  try (var producer = new KafkaProducer<>(settings, bytes, bytes)) {
    for (String line = IO.readln(); line != null; line = IO.readln()) {
      String[] words = line.split(" ");
      byte[] value = Base64.getDecoder().decode(words[2]);
      var record =
          new ProducerRecord<>(arguments[1], 0, Long.valueOf(words[0]), words[1].getBytes(), value);
      record.headers().add(words[3], words[4].getBytes());
      producer.send(record);
    }
  }
}
