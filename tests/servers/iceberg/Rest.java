import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletRequestWrapper;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.servlet.http.HttpServletResponseWrapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringReader;
import java.io.StringWriter;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.http.UriCompliance;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Server;

/** Rest STATE_DIR PORT WAREHOUSE: Iceberg's servlet and JDBC catalog, with the troubles that iceberg.sh lists. */
@SuppressWarnings("serial")
public class Rest extends RESTCatalogServlet {
  static Path state;

  Rest(JdbcCatalog catalog) {
    super(new RESTCatalogAdapter(catalog));
  }

  @Override
  protected void doPost(HttpServletRequest request, HttpServletResponse response) throws IOException {
    if (!request.getRequestURI().matches(".*/namespaces/[^/]+/tables/[^/]+")) {
      super.doPost(request, response);
      return;
    }
    // Read first, so that a held commit still lands after its client has gone.
    String body = new String(request.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    HttpServletRequest commit = new HttpServletRequestWrapper(request) {
      @Override
      public BufferedReader getReader() {
        return new BufferedReader(new StringReader(body));
      }
    };
    if (take("hold", "held")) {
      for (int i = 0; i < 6000 && Files.exists(state.resolve("held")); i++) LockSupport.parkNanos(20_000_000);
    }
    boolean lose = Files.deleteIfExists(state.resolve("lose-reply"));
    // The reply is kept back, so that it can be lost, and so that a client that has it finds its commit in the log.
    StringWriter reply = new StringWriter();
    super.doPost(commit, new HttpServletResponseWrapper(response) {
      @Override
      public PrintWriter getWriter() {
        return new PrintWriter(reply);
      }

      @Override
      public void setStatus(int status) {
        // After writing any error, the servlet sets 500, and counts on that being too late.
        if (reply.getBuffer().isEmpty()) super.setStatus(status);
      }
    });
    Files.writeString(state.resolve("commits"), response.getStatus() + " " + request.getRequestURI() + "\n",
        StandardOpenOption.CREATE, StandardOpenOption.APPEND);
    if (lose) {
      response.reset();
      response.setStatus(504);
    } else {
      response.getOutputStream().write(reply.toString().getBytes(StandardCharsets.UTF_8));
    }
  }

  static boolean take(String from, String to) throws IOException {
    try {
      Files.move(state.resolve(from), state.resolve(to), StandardCopyOption.ATOMIC_MOVE);
      return true;
    } catch (NoSuchFileException e) {
      return false;
    }
  }

  static void main(String[] args) throws Exception {
    state = Path.of(args[0]);
    Map<String, String> settings = new HashMap<>();
    settings.put("uri", "jdbc:sqlite:" + state.resolve("catalog.db"));
    settings.put("jdbc.schema-version", "V1");
    settings.put("clients", "1"); // SQLite has one writer, and a second connection would meet SQLITE_BUSY.
    settings.put("warehouse", args[2]);
    settings.put("jdbc.strict-mode", "true"); // As in other catalogs, a table needs its namespace.
    settings.put("io-impl", "org.apache.iceberg.io.ResolvingFileIO");
    settings.put("s3.endpoint", System.getenv("AWS_ENDPOINT_URL"));
    settings.put("s3.path-style-access", "true");
    Configuration hadoop = new Configuration();
    hadoop.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem"); // no .crc files
    JdbcCatalog catalog = new JdbcCatalog();
    catalog.setConf(hadoop);
    catalog.initialize("hogshead", settings);

    ServletContextHandler context = new ServletContextHandler();
    context.addServlet(new ServletHolder(new Rest(catalog)), "/*");
    Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[1])));
    // The levels of a namespace are parted by %1F, and a name may hold %2F. By default Jetty refuses both.
    var http = server.getConnectors()[0].getConnectionFactory(HttpConnectionFactory.class);
    http.getHttpConfiguration().setUriCompliance(UriCompliance.UNSAFE);
    context.getServletHandler().setDecodeAmbiguousURIs(true);
    server.setHandler(context);
    server.start();
    Files.writeString(state.resolve("tmp/ready"), "http://127.0.0.1:" + args[1] + "\n");
    take("tmp/ready", "ready");
    server.join();
  }
}
