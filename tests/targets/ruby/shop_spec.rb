# Examples that each print "held", and end at the next line of input.
def hold
  puts "\nheld"
  $stdout.flush
  $stdin.gets
end

if ARGV.shift == "rspec"
  require "rspec/autorun"
  RSpec.configure { |config| config.output_stream = File.open(File::NULL, "w") }
  RSpec.describe "A cart" do
    it("totals its items") { hold }
    context "when empty" do
      before { hold }
      it {}
    end
  end
else
  require "minitest/autorun"
  class CartTest < Minitest::Test
    def setup = hold
    def test_totals; end
  end
  describe("A cart") { it("is empty") { hold } }
end
