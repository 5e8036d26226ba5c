"""Ruby's names: different code has different ones, and the same code the same in every process."""
import re
from collections import Counter

import pytest

from support import packages, rubies
from support.lspy import having, late_record, parked_stacks, record, record_runs
from support.rubies import SPIN


@rubies.each("host")
def test_the_bodies_of_different_files_are_different_functions(ruby, tmp_path):
    for name in "one", "other":
        (tmp_path / f"{name}.rb").write_text(f"class Shop; [1].each {{ {SPIN}0.2 }}; end")

    def loads(name):
        file = f" ({tmp_path}/{name}.rb)"
        return lambda sample: sample.has("<main> (-e)", "<top (required)>" + file,
                                         "<class:Shop>" + file, "block in <class:Shop>" + file)

    profile = record_runs(having(loads("one"), loads("other")), "--", *ruby.start, f"-I{tmp_path}",
                          "-e", "require 'one'; require 'other'", env=ruby.env)

    assert all(len({frame.file for frame in sample.script if str(tmp_path) in frame.file}) <= 1
               for sample in profile.samples)


@rubies.each(jits=False)
def test_evaluated_and_generated_code_is_named_alike_everywhere(targets, ruby):
    process = targets.start(*ruby.command("generated.rb"), env=ruby.env, ready="ready")
    stack = parked_stacks(process).hottest()
    names = [frame.name.replace(f"{rubies.PROGRAMS}/", "") for frame in stack.script if frame.file
             and not frame.file.startswith("<internal:")]

    assert names == [
        "<main> (generated.rb)", "<main> (top.rb)", "Page#rule", "Page#rule", "block in Page#rule",
        "Page#nested", "block in Page#nested", "block in Page#nested",
        "show.html.erb (app/views/show.html.erb)",
        "block in show.html.erb (app/views/show.html.erb)",
        "page.haml (views/page.haml)", "Page#_callback_N", "#<Module>::Inner#park"]


@pytest.mark.full
def test_a_rails_template_is_named_after_its_path(tmp_path):
    tree = packages.debian("bookworm", "ruby", "ruby-actionview")
    gems = [*tree.root.glob("usr/share/rubygems-integration/*"),
            *tree.libraries.glob("rubygems-integration/*"), *tree.root.glob("usr/lib/ruby/gems/*")]
    (tmp_path / "show.html.erb").write_text(f"<% {SPIN}0.2 %>")
    profile = record("--", *tree.command("ruby3.1"), "-e", """
        require "logger"; require "action_view"
        ActionView::Base.with_empty_template_cache.with_view_paths(["."]).render(template: "show")
        """, cwd=tmp_path, env={**tree.env(), "GEM_PATH": ":".join(map(str, gems))})
    names = Counter(frame.name for sample in profile.samples for frame in sample.script
                    if frame.file.endswith("show.html.erb"))

    assert names.most_common(1)[0][0] == f"show.html.erb ({tmp_path}/show.html.erb)", names


@rubies.each("host", "3.4.8")
def test_collected_code_is_never_misnamed(targets, ruby):
    process = targets.start(*ruby.command("collected.rb"), env=ruby.env, ready="ready")
    profile = late_record(process.pid, 600)

    def is_right(sample):
        made = [found.groups() for frame in sample.script
                if (found := re.fullmatch(r"#<Class>#(\w+)_(\d+)", frame.name))
                and frame.file == f"code_{found[2]}.rb"]
        return [kind for kind, _ in made] == ["outer", "inner"] and made[0][1] == made[1][1]

    assert profile.share(is_right, among=lambda sample: sample.has("Object#work")) == 1, profile
    assert profile.share(lambda sample: "[unknown]" in sample.names or not sample.whole) < 0.01
