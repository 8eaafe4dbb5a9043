# A small shop in ActiveRecord. Usage: shop_active_record.rb FIRST LAST, with libpq's variables set. Runs those rounds.
require "active_record"

ActiveRecord::Base.establish_connection(adapter: "postgresql", prepared_statements: false)

class Customer < ActiveRecord::Base
  has_many :orders
  validates :email, uniqueness: true
end

class Order < ActiveRecord::Base
  belongs_to :customer
end

(ARGV[0].to_i...ARGV[1].to_i).each do |n|
  now = Time.now
  customer = Customer.create!(name: "O'Name #{n}", email: "c#{n}@example.com", active: true, profile: { tier: n % 3 })
  Order.insert_all((0..n % 3).map { |k| { customer_id: customer.id, total: (n + k) / 4.0, state: "new", placed_at: now } })
  raise "wrong name" unless Customer.find(customer.id).name == "O'Name #{n}"
  raise "not found" unless Customer.find_or_create_by(email: customer.email) == customer
  raise "no match" unless Customer.where("name ILIKE ?", "%name #{n}").exists?
  raise "wrong count" unless customer.orders.count == 1 + n % 3
  Customer.where("profile @> ?", { tier: n % 3 }.to_json).order(id: :desc).limit(5).to_a
  Customer.where(id: [customer.id, n]).includes(:orders).to_a
  Customer.where(id: Order.where(total: (n / 4.0)..).select(:customer_id)).limit(3).pluck(:id, :name)
  Order.eager_load(:customer).where(placed_at: (now - 1)..now).offset(n).limit(10).to_a
  Order.joins(:customer).where(customers: { email: customer.email }).sum(:total)
  Order.where(customer_id: customer.id..).group(:state).having("count(*) > ?", n % 2).count
  Order.transaction do
    customer.orders.lock.first.update!(state: "paid")
    customer.orders.update_all("total = total + 1")
  end
  customer.orders.where(state: "new").delete_all
end
