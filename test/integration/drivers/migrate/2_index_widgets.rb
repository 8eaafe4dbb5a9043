class IndexWidgets < ActiveRecord::Migration[6.1]
  disable_ddl_transaction!

  def up
    add_index :widgets, :name, algorithm: :concurrently
    # Another deployment starts meanwhile.
    rival = Thread.new do
      Object.new.send(:migrate)
    rescue ActiveRecord::ConcurrentMigrationError
      puts "rival refused"
    end
    rival.join
  end
end
