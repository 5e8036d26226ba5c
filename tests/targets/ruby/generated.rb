# Parks under evaluated code, and under methods whose names differ in each process.
class Page
  TEMPLATE = "_app_views_show_html_erb__#{rand(-2**62..2**62)}_#{object_id}".tr("-", "_")
  TILT = "__tilt_#{Thread.current.object_id}"
  CALLBACK = "_callback_#{[-1, 1].sample * rand(2**60..2**62)}".tr("-", "_")

  def rule
    eval("[1].each { nested }", binding, "rule.rb")
  end

  def nested
    [1].each { eval("#{TEMPLATE}", nil, "nested.rb") }
  end

  class_eval("def #{TEMPLATE}; [1].each { #{TILT} }; end", "app/views/show.html.erb")
  class_eval("def #{TILT}; #{CALLBACK}; end", "views/page.haml")
  class_eval("def #{CALLBACK}; $inner.new.park; end", "callbacks.rb")
end

$inner = Module.new.module_eval(<<~RUBY, "inner.rb")
  class Inner
    def park
      puts "ready"
      $stdout.flush
      sleep
    end
    name
    self
  end
RUBY

eval("Page.new.rule", binding, "top.rb")
