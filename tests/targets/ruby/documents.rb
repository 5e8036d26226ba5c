# A real workload: RDoc turns Markdown into HTML.
require 'rubygems' # from Ruby 4, RDoc is a gem
require 'rdoc'
require 'rdoc/markdown'
$stdout.sync = true

TEXT = <<~MARKDOWN * 5
  # A heading with *emphasis*

  A paragraph with **bold text**, `code` and [a link](other.html).

  * an item
      * a nested item
  * another

  > A quotation

      indented code

MARKDOWN

puts 'ready'
loop { RDoc::Markdown.parse(TEXT).accept(RDoc::Markup::ToHtml.new(RDoc::Options.new)) }
