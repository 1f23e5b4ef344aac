"""Find and download a package's source distribution, without running any of its code."""

import hashlib
from contextlib import suppress
from html.parser import HTMLParser
from typing import NamedTuple
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import httpx2
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_sdist_filename
from packaging.version import Version

from terrarium.errors import UsageError
from terrarium.sandbox.environments.installer import get_index_url

TIMEOUT_SECONDS = 60


class SourceDistribution(NamedTuple):
    name: str
    version: Version
    file_name: str
    url: str

    def download(self) -> bytes:
        """Return the archive, checked against the hash that the index gives."""
        url, fragment = urldefrag(self.url)
        data = _fetch_url(url).content
        algorithm, _, digest = fragment.partition("=")
        if algorithm in hashlib.algorithms_guaranteed and hashlib.new(algorithm, data).hexdigest() != digest:
            raise UsageError(f"{self.file_name} does not have the hash that the index lists")
        return data


def find_source_distribution(name: str, specifier: str, python: str) -> SourceDistribution:
    """Return the latest source distribution of `name` that meets `specifier` and supports `python`."""
    page = _fetch_url(f"{get_index_url().rstrip('/')}/{name}/")
    parser = _LinkParser()
    parser.feed(page.text)
    distributions = {}
    for link in parser.links:
        url = urljoin(str(page.url), link.get("href") or "")
        file_name = unquote(urlsplit(url).path).rpartition("/")[2]
        with suppress(ValueError):  # A wheel, or an invalid name or specifier.
            link_name, version = parse_sdist_filename(file_name)
            supports_python = SpecifierSet(link.get("data-requires-python") or "").contains(python)
            if link_name == name and supports_python and "data-yanked" not in link:
                distributions[version] = SourceDistribution(name, version, file_name, url)
    versions = list(SpecifierSet(specifier).filter(distributions))
    if not versions:
        raise UsageError(f"the index lists no source distribution of {name}{specifier}")
    return distributions[max(versions)]


class _LinkParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[dict[str, str | None]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            self.links.append(dict(attrs))


def _fetch_url(url: str) -> httpx2.Response:
    headers = {"Accept": "text/html, */*;q=0.1"}
    try:
        response = httpx2.get(url, headers=headers, follow_redirects=True, timeout=TIMEOUT_SECONDS)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:  # The URL may hold a password, so omit it.
        raise UsageError(f"the index cannot be read ({type(error).__name__})") from None
    if not response.is_success:
        raise UsageError(f"the index answered with status {response.status_code}")
    return response
