import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import org.postgresql.PGConnection;

/** See test_session_drivers.py. */
public class Sessions {
	static Connection connect(int tenant) throws SQLException {
		String url = "jdbc:postgresql://%s:%s/%s?currentSchema=s%d".formatted(
			System.getenv("PGHOST"), System.getenv("PGPORT"), System.getenv("PGDATABASE"), tenant);
		Connection connection = DriverManager.getConnection(url, System.getenv("PGUSER"), System.getenv("PGPASSWORD"));

		run(connection, "set app.tenant = " + tenant);
		return connection;
	}

	static String run(Connection connection, String sql) throws SQLException {
		try (Statement statement = connection.createStatement()) {
			return statement.execute(sql) ? first(statement.getResultSet()) : null;
		}
	}

	static String first(ResultSet rows) throws SQLException {
		rows.next();
		return rows.getString(1);
	}

	public static void main(String[] args) throws SQLException {
		Connection[] all = {connect(0), connect(1), connect(2), connect(3)};
		PreparedStatement[] tenants = new PreparedStatement[all.length];

		for (int i = 0; i < all.length; i++)
			tenants[i] = all[i].prepareStatement("select current_setting('app.tenant')::int + ?");
		all[1].setTransactionIsolation(Connection.TRANSACTION_SERIALIZABLE);
		for (int i = 0; i < all.length; i++) {
			Connection own = all[i], other = all[(i + 1) % all.length];
			String seen = "";

			run(own, "create temp table mine as select 'temp' || current_setting('app.tenant')");
			run(own, "select pg_advisory_lock(1)");
			run(own, "listen news");
			/* The driver names a statement at its fifth run. */
			for (int round = 0; round < 2; round++) {
				for (PreparedStatement tenant : tenants) {
					tenant.setInt(1, round * 4);
					seen += first(tenant.executeQuery());
				}
			}
			run(other, "notify news, 'hello'");
			System.out.println(String.join(" ", seen, run(own, "table mine"),
				run(other, "select case when pg_try_advisory_lock(1) then 'free' else 'locked' end"),
				own.unwrap(PGConnection.class).getNotifications(30000)[0].getParameter()));
			run(own, "drop table mine; unlisten news; select pg_advisory_unlock(1)");
		}
		for (int i = 0; i < all.length; i++) {
			boolean serializable = all[i].getTransactionIsolation() == Connection.TRANSACTION_SERIALIZABLE;

			if (serializable != (i == 1) || !run(all[i], "show search_path").equals("s" + i))
				throw new AssertionError("connection " + i + " has another's settings");
			all[i].close();
		}
	}
}
