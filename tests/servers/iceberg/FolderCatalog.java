import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.StaticTableOperations;
import org.apache.iceberg.Table;
import org.apache.iceberg.aws.s3.S3FileIO;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.exceptions.NoSuchTableException;
import org.apache.iceberg.hadoop.HadoopTables;

/** A catalog of one table, `db.folder`, which is in Hadoop's layout at the property `folder`. */
public class FolderCatalog implements Catalog {
  static final TableIdentifier TABLE = TableIdentifier.of("db", "folder");

  String folder;
  S3FileIO s3;

  @Override
  public void initialize(String name, Map<String, String> properties) {
    folder = properties.get("folder");
    if (folder.startsWith("s3://")) {
      s3 = new S3FileIO();
      s3.initialize(properties);
    }
  }

  @Override
  public Table loadTable(TableIdentifier name) {
    if (!name.equals(TABLE)) throw new NoSuchTableException("no table %s", name);
    return s3 == null ? new HadoopTables(new Configuration()).load(folder) : followHint();
  }

  /** HadoopTables would need S3A, and with it a second copy of Amazon's SDK. This table takes no commits. */
  Table followHint() {
    try (InputStream hint = s3.newInputFile(folder + "/metadata/version-hint.text").newStream()) {
      int version = Integer.parseInt(new String(hint.readAllBytes(), StandardCharsets.UTF_8).strip());
      // As in HadoopTables, the hint may be behind.
      while (s3.newInputFile(metadata(version + 1)).exists()) version++;
      return new BaseTable(new StaticTableOperations(metadata(version), s3), folder);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  String metadata(int version) {
    return folder + "/metadata/v" + version + ".metadata.json";
  }

  @Override
  public List<TableIdentifier> listTables(Namespace namespace) {
    return List.of(TABLE);
  }

  @Override
  public boolean dropTable(TableIdentifier name, boolean purge) {
    throw new UnsupportedOperationException();
  }

  @Override
  public void renameTable(TableIdentifier from, TableIdentifier to) {
    throw new UnsupportedOperationException();
  }
}
