# See test_session_drivers.py.
require "logger"
require "active_record"

ActiveRecord::Base.establish_connection(adapter: "postgresql", database: ENV["PGDATABASE"], pool: 5,
                                        schema_search_path: "site", variables: { statement_timeout: 60_000 })
ActiveRecord::Migration.verbose = false
ActiveRecord::Migrator.migrations_paths = [File.join(__dir__, "migrate")]

class Widget < ActiveRecord::Base
end

def migrate
  pool = ActiveRecord::Base.connection_pool
  (pool.respond_to?(:migration_context) ? pool : pool.connection).migration_context.migrate
end

others = Array.new(3) { ActiveRecord::Base.connection_pool.checkout.tap { |other| other.select_value("select 1") } }
migrate
Widget.create!(name: "first")
puts Widget.find_by(name: "first").id
puts others.map { |other| other.select_value("select count(*) from widgets") }.join(" ")
