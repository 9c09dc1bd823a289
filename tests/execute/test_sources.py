import netrc
import os

import pytest

from runner.index.sources import site_sources
from runner.model import Site


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.upper().startswith(("PIP_", "UV_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))


def test_each_place_wins_over_the_one_before(tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text("[global]\nindex_url = https://pip.test/simple\n")
    assert site_sources(Site()).index_url == "https://pip.test/simple"
    (tmp_path / "uv.toml").write_text('[[index]]\nurl = "https://uv.test/simple"\ndefault = true\n')
    assert site_sources(Site()).index_url == "https://uv.test/simple"
    monkeypatch.setenv("UV_DEFAULT_INDEX", "corp=https://variable.test/simple")
    assert site_sources(Site()).index_url == "https://variable.test/simple"
    assert site_sources(Site(index_url="https://site.test/simple")).index_url == "https://site.test/simple"


def test_logins_move_from_urls_to_netrc(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text(
        "machine torch.test login bob password saved\nmachine other login x password y\n"
    )
    monkeypatch.setenv("HTTPS_PROXY", "http://me:proxy-word@proxy.test:3128")
    sources = site_sources(
        Site(index_url="https://ann:p%40ss@a.test:8443/s", torch_index_url="https://torch.test")
    )
    assert sources.index_url == "https://a.test:8443/s"
    assert {"p@ss", "p%40ss", "saved", "proxy-word"} <= set(sources.secrets)
    assert "p@ss" not in repr(sources)
    (tmp_path / "made").write_text(sources.netrc)
    logins = {host: (entry[0], entry[2]) for host, entry in netrc.netrc(tmp_path / "made").hosts.items()}
    assert logins == {"a.test": ("ann", "p@ss"), "torch.test": ("bob", "saved")}


def test_a_local_index_that_is_gone_is_dropped(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", f"{tmp_path} {tmp_path}/gone")
    assert site_sources(Site()).find_links == (str(tmp_path),)


@pytest.mark.parametrize("password", ["a/b", "12/34", "a#b?c", "a@b/c", "a[b/"])
def test_a_password_need_not_be_quoted(password):
    sources = site_sources(Site(index_url=f"https://ann:{password}@a.test/simple"))
    assert (sources.index_url, sources.logins) == ("https://a.test/simple", {"a.test": ("ann", password)})


def test_only_a_token_in_the_path_is_a_secret():
    plain = "https://a.test:8443/@team/manylinux2014_x86_64/cuda-12-nightly-builds/simple"
    assert (site_sources(Site(index_url=plain)).index_url, site_sources(Site(index_url=plain)).secrets) == (
        plain,
        (),
    )
    assert site_sources(Site(index_url="https://a.test/k3Jq8Zr1Lw4Tn8Rb/simple")).secrets == (
        "k3Jq8Zr1Lw4Tn8Rb",
    )
