"""Where installs get their packages: the hosts file first, then the user's own pip and uv settings."""

import base64
import configparser
import netrc
import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import platformdirs

from runner.errors import InputError
from runner.files import parse_toml, read_text
from runner.index.listings import Unreachable
from runner.model import Site, Sources

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_TUNING = (
    "UV_HTTP_TIMEOUT", "UV_HTTP_RETRIES", "UV_OFFLINE", "UV_PYTHON_DOWNLOADS", "UV_PYTHON_INSTALL_MIRROR",
)  # fmt: skip
# Each pip option, with the variables that set it, the strongest first.
_VARIABLES = {
    "index-url": ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"),
    "extra-index-url": ("UV_INDEX", "UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL"),
    "find-links": ("PIP_FIND_LINKS",),
    "trusted-host": ("UV_INSECURE_HOST", "PIP_TRUSTED_HOST"),
    "cert": ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CURL_CA_BUNDLE"),
    "proxy": ("PIP_PROXY",),
}

# A password may be typed with / ? or # in it. `host:8080/@scope` is a port and a path.
_LOGIN = re.compile(r"(\w+://[^/:@]*:)(?!\d+/(?:[^@]*/)?@)(.*)(@[^@]*)", re.DOTALL)
# Some hosted indexes take a token in the path or the query. It is long and random, or follows /t/.
_TOKEN = re.compile(
    r"(?=[A-Za-z0-9]{16})(?:[a-z]+[A-Z0-9]|[A-Z]+[a-z0-9]|[0-9]+[A-Za-z])|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}"
    r"|(?=.{16})(?=.*[a-z][A-Z])(?=.*[0-9])"
)


def site_sources(site: Site) -> Sources:
    settings = _user_settings()
    credentials = _Credentials()
    index_url = site.index_url or _without_name(settings.get("index-url", ""))
    extra_urls = map(_without_name, settings.get("extra-index-url", "").split())
    proxies = _proxies(settings.get("proxy"))
    tuning = {name: os.environ[name] for name in _TUNING if os.environ.get(name)}
    for url in (*proxies.values(), *tuning.values()):
        credentials.add_secrets(url)
    user_bundle = Path(settings.get("cert", "")).expanduser()
    return Sources(
        index_url=credentials.without_login(index_url) or None,
        extra_index_urls=tuple(map(credentials.without_login, _existing(extra_urls))),
        find_links=tuple(map(credentials.without_login, _existing(settings.get("find-links", "").split()))),
        trusted_hosts=tuple(settings.get("trusted-host", "").split()),
        torch_index_url=credentials.without_login(site.torch_index_url or "") or None,
        ca_bundle=site.ca_bundle or (user_bundle if user_bundle.is_file() else None),
        proxies=proxies,
        tuning=tuning,
        logins=credentials.logins,
        secrets=tuple(credentials.secrets),
    )


def index_problem(sources: Sources, name: str) -> str | None:
    """Why an index gives no list of the package's files. Installers report that as a missing package."""
    from runner.index.http import Fetcher, Refused  # `requests` is slow to import

    spelled = re.sub(r"[-_.]+", "[-_.]+", name)
    about_it = re.compile(rf"(?i){spelled}-\d|(?:for|name)\W+{spelled}\b".encode())
    for index in (sources.index_url or "", *sources.extra_index_urls):
        # An extra index is often a storage bucket, which answers 403 for what it lacks.
        fetcher = Fetcher(sources, missing=(404, 410)) if index == sources.index_url else Fetcher(sources)
        try:
            page = fetcher.fetch(f"{index.rstrip('/')}/{name}/") if index.startswith("http") else None
        except Refused as refusal:
            return f"access refused: {refusal}"
        except Unreachable:
            continue  # the host may reach an index that this machine cannot
        if page and not about_it.search(page.body):
            return f"the index answers with a page that is no list of {name}'s files"
    return None


class _Credentials:
    """Takes logins out of URLs, so that the URLs can be shown and stored."""

    def __init__(self) -> None:
        self.logins: dict[str, tuple[str, str]] = {}
        self.secrets: list[str] = []

    def without_login(self, url: str) -> str:
        parts = urlsplit(_with_quoted_password(url))
        if not parts.hostname:
            return url
        self.add_secrets(url)
        if parts.username:
            self._add(parts.hostname, unquote(parts.username), unquote(parts.password or ""))
        elif saved := _saved_login(parts.hostname):
            self._add(parts.hostname, *saved)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    def add_secrets(self, url: str) -> None:
        parts = urlsplit(_with_quoted_password(url))
        if secret := parts.password or parts.username:
            self.secrets += [secret, unquote(secret)]
        if parts.hostname:
            words = re.split(r"[/&=]", f"{parts.path}/{parts.query}")
            self.secrets += [unquote(word) for word in words if _TOKEN.search(word)]
            self.secrets += re.findall(r"/t/([^/]{8,})", parts.path)

    def _add(self, host: str, login: str, password: str) -> None:
        self.secrets += [password or login, base64.b64encode(f"{login}:{password}".encode()).decode()]
        self.logins.setdefault(host, (login, password))


def _with_quoted_password(url: str) -> str:
    login = _LOGIN.fullmatch(url)
    return f"{login[1]}{quote(login[2], safe='%')}{login[3]}" if login else url


def _saved_login(host: str) -> tuple[str, str] | None:
    try:
        entry = netrc.netrc(os.environ.get("NETRC")).hosts.get(host)
    except (OSError, netrc.NetrcParseError):
        return None
    return (entry[0], entry[2] or "") if entry else None


def _without_name(index: str) -> str:
    """The URL alone, from uv's `name=URL`."""
    name, _, url = index.partition("=")
    return url if url and "/" not in name else index


def _existing(locations: Iterable[str]) -> list[str]:
    """Drops local indexes that are not there: pip only warns of them, but uv would fail every install."""
    return [
        location
        for location in locations
        if location.startswith(("http://", "https://"))
        or Path(unquote(location.removeprefix("file://"))).exists()
    ]


def _proxies(pip_proxy: str | None) -> dict[str, str]:
    defaults = {"HTTP_PROXY": pip_proxy, "HTTPS_PROXY": pip_proxy}
    found = {}
    for name in _PROXIES:
        if value := os.environ.get(name.lower()) or os.environ.get(name) or defaults.get(name):
            found[name] = found[name.lower()] = _with_quoted_password(value)
    return found


def _user_settings() -> dict[str, str]:
    settings = _pip_files() | _uv_file()
    for option, names in _VARIABLES.items():
        if value := next(filter(None, map(os.environ.get, names)), None):
            settings[option] = value
    return settings


def _pip_files() -> dict[str, str]:
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return {}
    name = "pip.ini" if os.name == "nt" else "pip.conf"
    folders = [
        platformdirs.site_config_path("pip", appauthor=False),
        Path("/etc"),
        Path.home() / ".pip",
        platformdirs.user_config_path("pip", appauthor=False, roaming=True),
    ]
    settings: dict[str, str] = {}
    for path in [folder / name for folder in folders] + ([Path(chosen)] if chosen else []):
        parser = configparser.RawConfigParser()
        try:
            parser.read(path, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError):
            continue  # pip itself reports its broken file
        for section in filter(parser.has_section, ("global", "install")):
            settings |= {option.replace("_", "-"): value for option, value in parser.items(section)}
    return settings


def _uv_file() -> dict[str, str]:
    folder = platformdirs.user_config_path("uv", appauthor=False, roaming=True)
    path = Path(os.environ.get("UV_CONFIG_FILE") or folder / "uv.toml")
    if not path.is_file():
        return {}
    try:
        config = parse_toml(read_text(path), path)
    except InputError:
        return {}
    config |= config.get("pip", {})
    indexes = [index for index in config.get("index", []) if "url" in index and not index.get("explicit")]
    default = next((index["url"] for index in indexes if index.get("default")), config.get("index-url"))
    extras = [index["url"] for index in indexes if not index.get("default")]
    settings = {"index-url": default, "extra-index-url": " ".join(extras + config.get("extra-index-url", []))}
    return {option: value for option, value in settings.items() if value}
