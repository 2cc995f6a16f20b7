package peer;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import peer.protobuf.ColumnList;
import peer.protobuf.Columns;
import peer.protobuf.Row;
import peer.protobuf.RowList;

/** Bare Protobuf, read into generated classes. */
final class ProtobufFormat {
  private ProtobufFormat() {}

  static Request rows(byte[] value) throws IOException {
    RowList event = RowList.parseFrom(value);
    List<Candidate> candidates = new ArrayList<>(event.getCandidatesCount());
    for (Row row : event.getCandidatesList()) {
      candidates.add(Candidate.of(row.getId(), row.getScore(), row.getCategoriesList()));
    }
    return new Request(event.getRequestId(), event.getUserId(), event.getK(), candidates);
  }

  static Request columns(byte[] value) throws IOException {
    ColumnList event = ColumnList.parseFrom(value);
    Columns columns = event.getCandidates();
    List<Candidate> candidates = new ArrayList<>(columns.getIdCount());
    for (int i = 0; i < columns.getIdCount(); i++) {
      candidates.add(Candidate.of(columns.getId(i), columns.getScore(i), List.of()));
    }
    Embeddings.split(columns.getEmbedding().asReadOnlyByteBuffer(), candidates);
    return new Request(event.getRequestId(), event.getUserId(), event.getK(), candidates);
  }
}
