import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.CallableStatement;
import java.sql.Connection;
import java.sql.SQLException;
import org.postgresql.ds.PGSimpleDataSource;

/** Drives the class in docs/drivers.md. Arguments: a URL, a body's file, then (source, headers)... */
public final class Deliver {
    public static void main(String[] args) throws Exception {
        PGSimpleDataSource pool = new PGSimpleDataSource();
        pool.setUrl(args[0]);
        byte[] body = Files.readAllBytes(Path.of(args[1]));
        for (int i = 2; i < args.length; i += 2) {
            try {
                System.out.println(Webhooks.receive(pool, args[i], body, args[i + 1]).status());
            } catch (SQLException error) {
                System.out.println(error.getSQLState());
            }
        }
        String escape = "{call webhook.ingest_event('stripe', NULL, NULL)}";
        try (Connection connection = pool.getConnection();
                CallableStatement call = connection.prepareCall(escape)) {
            call.execute();
        } catch (SQLException error) {
            System.out.println(error.getSQLState());
        }
    }
}
