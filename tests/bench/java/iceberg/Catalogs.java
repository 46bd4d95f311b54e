import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.rest.RESTCatalog;

/** Opens a REST catalog whose warehouse is on disk. */
final class Catalogs {
  static RESTCatalog open(String url) {
    var hadoop = new Configuration();
    hadoop.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem");
    var catalog = new RESTCatalog();
    catalog.setConf(hadoop);
    catalog.initialize("bench", Map.of("uri", url, "rest-metrics-reporting-enabled", "false"));
    return catalog;
  }
}
