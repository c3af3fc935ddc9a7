import sys

import pytest
from jinja2 import Environment

from sayso.web.precompiled import PrecompiledLoader


class Site:
    def __init__(self, folder):
        self.template, self.settings = folder / "page.html", folder / "settings.py"
        self.template.write_text("Hello, {{ name }}")
        self.settings.write_text("autoescape = True")
        self.cache = folder / "__pycache__"

    def start(self, autoescape=True):
        loader = PrecompiledLoader(self.template.parent, configured_in=self.settings)
        return Environment(loader=loader, autoescape=autoescape)

    def render(self, environment=None):
        return (environment or self.start()).get_template("page.html").render(name="<b>")


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    return Site(tmp_path)


def test_a_later_start_compiles_nothing(site, monkeypatch):
    site.render()
    monkeypatch.delattr(Environment, "compile")
    assert site.render() == "Hello, &lt;b&gt;"


def test_what_a_build_compiled_is_used_where_nothing_may_be_written(site, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    environment = site.start()
    environment.loader.compile_all(environment, site.cache)
    monkeypatch.delattr(Environment, "compile")
    assert site.render() == "Hello, &lt;b&gt;"


def test_an_edited_template_is_compiled_again(site):
    site.render()
    site.template.write_text("Howdy, {{ name }}")
    assert site.render() == "Howdy, &lt;b&gt;"


def test_code_compiled_under_other_options_is_not_used(site):
    site.settings.write_text("autoescape = False")
    assert site.render(site.start(autoescape=False)) == "Hello, <b>"
    site.settings.write_text("autoescape = True")
    assert site.render() == "Hello, &lt;b&gt;"


def test_a_page_is_shown_though_its_code_cannot_be_kept(site):
    site.cache.write_text("not a folder")
    assert site.render() == "Hello, &lt;b&gt;"
