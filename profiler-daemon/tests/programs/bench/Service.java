// An HTTP server that its own client calls, with a pause of the given milliseconds between requests.
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Instant;
import java.util.Random;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.zip.GZIPOutputStream;

public class Service {
    static final Pattern SEPARATOR = Pattern.compile("[-:TZ.]+");

    static void answer(HttpExchange exchange) throws IOException {
        var groups = new Random().ints(200, 0, Integer.MAX_VALUE)
            .mapToObj(seconds -> Instant.ofEpochSecond(seconds).toString())
            .flatMap(SEPARATOR::splitAsStream)
            .collect(Collectors.groupingBy(part -> String.format("%4s", part), Collectors.counting()));
        exchange.sendResponseHeaders(200, 0);
        try (var body = new GZIPOutputStream(exchange.getResponseBody())) {
            body.write(groups.toString().getBytes());
        }
    }

    public static void main(String[] arguments) throws Exception {
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
        server.createContext("/", Service::answer);
        server.start();
        var request = HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + server.getAddress().getPort())).build();
        for (HttpClient client = HttpClient.newHttpClient(); ; Thread.sleep(Long.parseLong(arguments[0]))) {
            client.send(request, HttpResponse.BodyHandlers.discarding());
        }
    }
}
