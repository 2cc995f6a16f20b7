package peer;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DatumReader;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.specific.SpecificDatumReader;
import peer.avro.Row;
import peer.avro.RowList;

/** Bare Avro, read into generated classes. For one thread, since the decoder is reused. */
final class AvroFormat implements Format {
  private final DatumReader<RowList> reader = new SpecificDatumReader<>(RowList.class);
  private BinaryDecoder decoder;

  AvroFormat() {
    new RowList().getSpecificData().setFastReaderEnabled(true);
  }

  @Override
  public Request read(byte[] value) throws IOException {
    decoder = DecoderFactory.get().binaryDecoder(value, decoder);
    RowList event = reader.read(null, decoder);
    List<Candidate> candidates = new ArrayList<>(event.getCandidates().size());
    for (Row row : event.getCandidates()) {
      candidates.add(Candidate.of(row.getId(), row.getScore(), row.getCategories()));
    }
    return new Request(event.getRequestId(), event.getUserId(), event.getK(), candidates);
  }
}
