import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.types.Types;

/**
 * Iceberg's generic reader, which applies every kind of delete. A request has `action` (read or plan), `catalog` (its
 * properties), `table`, `where` and `columns`.
 */
public class JavaReader {
  static final Map<Map<String, String>, Catalog> CATALOGS = new HashMap<>();

  static void main() throws IOException {
    JsonLines.serve(JavaReader::answer);
  }

  static Object answer(JsonNode request) throws IOException {
    var properties = JsonLines.JSON.convertValue(request.get("catalog"), new TypeReference<Map<String, String>>() {});
    Catalog catalog =
        CATALOGS.computeIfAbsent(properties, _ -> CatalogUtil.buildIcebergCatalog("test", properties, new Configuration()));
    Table table = catalog.loadTable(TableIdentifier.parse(request.get("table").asText()));
    Expression filter = Expressions.alwaysTrue();
    for (JsonNode condition : request.get("where")) filter = Expressions.and(filter, condition(condition));
    if (request.get("action").asText().equals("plan")) return plannedFiles(table, filter);

    List<String> columns = request.get("columns").valueStream().map(JsonNode::asText).toList();
    if (columns.isEmpty()) columns = table.schema().columns().stream().map(Types.NestedField::name).toList();
    return read(table, filter, columns);
  }

  static int plannedFiles(Table table, Expression filter) throws IOException {
    int count = 0;
    try (var tasks = table.newScan().filter(filter).planFiles()) {
      for (var _ : tasks) count++;
    }
    return count;
  }

  static List<Object> read(Table table, Expression filter, List<String> columns) throws IOException {
    List<Object> rows = new ArrayList<>();
    try (var records = IcebergGenerics.read(table).where(filter).select(columns).build()) {
      // A record also has the fields that the filter and the deletes need.
      for (Record record : records) rows.add(struct(record, columns));
    }
    return rows;
  }

  static Expression condition(JsonNode condition) {
    String column = condition.get(0).asText();
    JsonNode value = condition.get(2);
    return switch (condition.get(1).asText()) {
      case "=" -> Expressions.equal(column, literal(value));
      case "<" -> Expressions.lessThan(column, literal(value));
      case "<=" -> Expressions.lessThanOrEqual(column, literal(value));
      case ">" -> Expressions.greaterThan(column, literal(value));
      case ">=" -> Expressions.greaterThanOrEqual(column, literal(value));
      case "is null" -> Expressions.isNull(column);
      case "is not null" -> Expressions.notNull(column);
      case "is nan" -> Expressions.isNaN(column);
      case "starts with" -> Expressions.startsWith(column, value.asText());
      default -> throw new IllegalArgumentException("the condition " + condition);
    };
  }

  static Object literal(JsonNode value) {
    if (value.isBoolean()) return value.asBoolean();
    if (value.isNumber()) return value.asLong();
    if (value.isTextual()) return value.asText();
    var tagged = value.properties().iterator().next();
    String text = tagged.getValue().asText();
    return switch (tagged.getKey()) {
      case "float" -> Double.valueOf(text);
      case "decimal" -> new BigDecimal(text);
      case "bytes" -> ByteBuffer.wrap(HexFormat.of().parseHex(text));
      default -> text; // Iceberg parses dates and times by the column's type.
    };
  }

  static Object struct(Record record, List<String> names) {
    Map<String, Object> fields = new LinkedHashMap<>();
    for (String name : names) fields.put(name, encode(record.getField(name)));
    return Map.of("struct", fields);
  }

  static Object encode(Object value) {
    return switch (value) {
      case Record record -> struct(record, record.struct().fields().stream().map(Types.NestedField::name).toList());
      case List<?> list -> list.stream().map(JavaReader::encode).toList();
      case Map<?, ?> map ->
          Map.of("map", map.entrySet().stream().map(e -> Arrays.asList(encode(e.getKey()), encode(e.getValue()))).toList());
      case null, default -> JsonLines.scalar(value);
    };
  }
}
