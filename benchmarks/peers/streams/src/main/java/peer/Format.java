package peer;

import java.io.IOException;

interface Format {
  Request read(byte[] value) throws IOException;

  static Format named(String name) {
    return switch (name) {
      case "json-rows" -> JsonFormat::rows;
      case "json-columns" -> JsonFormat::columns;
      case "json-nested" -> new NestedFormat();
      case "avro-rows" -> new AvroFormat();
      case "protobuf-rows" -> ProtobufFormat::rows;
      case "protobuf-columns" -> ProtobufFormat::columns;
      default -> throw new IllegalArgumentException("unknown format " + name);
    };
  }
}
