"""The manual's examples run, and it mentions every public name."""

import doctest
import re
from pathlib import Path

import pytest

import restride as rs
from tests.downloads import downloaded

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples():
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        # The guide's recipes must each stand alone.
        for part in re.split(r"(?m)^(?=## )", text) if page.name == "guide.md" else [text]:
            if ">>>" in part:
                yield pytest.param(part, id=f"{page.name}:{part.splitlines()[0].strip('# ')}")


@pytest.mark.parametrize("text", list(examples()))
def test_examples(text, tmp_path, monkeypatch):
    for names in re.findall(r'hf_hub_download\("(.+?)", "(.+?)"\)', text):
        downloaded(*names)
    for repository in re.findall(r'from_pretrained\("(.+?)"', text):
        downloaded(repository, "config.json")
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(re.sub(r"(?m)^```$", "", text), {}, "page", None, 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_every_export():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in rs.__all__ if not re.search(rf"\b{name}\b", reference)] == []
