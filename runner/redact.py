"""Take out of a text what should not reach a public issue thread."""

import base64
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache

MASK = "***"

_SHORTEST_SECRET = 4  # masking every "1" would ruin a log and hide nothing
_SHORTEST_ENCODED = 8
_LONGEST_ESCAPE = 10  # for each byte
_NAMED_ESCAPES = {
    " ": r"\+", "\n": r"\\{1,4}n", "\r": r"\\{1,4}r", "\t": r"\\{1,4}t",
    "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": r"&apos;|'\"'\"'|'\\'{2}",
}  # fmt: skip

_TOKENS = (
    r"gh[pousr]_[A-Za-z0-9]{20,}",
    r"github_pat_\w{20,}",
    r"glpat-[\w-]{20,}",
    r"hf_[A-Za-z0-9]{30,}",
    r"pypi-Ag[\w-]{20,}",
    r"npm_[A-Za-z0-9]{30,}",
    r"nvapi-[\w-]{20,}",
    r"dckr_pat_[\w-]{20,}",
    r"sk-[\w-]{20,}",
    r"xox[abeprs]-[\w-]{10,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"AIza[\w-]{35}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*",
)
_SECRET_NAME = r"(?:TOKEN|SECRET|PASSWORD|PASSWD|(?:API|ACCESS|SECRET|PRIVATE)_?KEY)"
_SECRET_PARAMETER = r"(?:token|key|secret|password|signature|sig|credential|auth)"

_HARMLESS = re.compile(r"[0-9a-f.]*")  # versions and keys, of which a report may hold thousands

# Each pattern starts at a fixed text or at the edge of a word, so a huge line costs linear time.
_RULES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[\w+/=\s\\:,]|-(?!-))*(?:-----END [A-Z ]+-----)?", MASK),
        (r"(?<!ssh)://[^\s/?#'\"<>]+@", f"://{MASK}@"),
        (r"(?<!ssh)://[\w.%-]{1,64}:(?!\d+/)[^\s@'\"<>]{1,200}@", f"://{MASK}@"),  # a password with a slash
        (r"(ssh://[^\s/:@]+):[^\s/]+@", rf"\1:{MASK}@"),
        (rf"(?<![\w-])(?:{'|'.join(_TOKENS)})", MASK),
        (r"(?i)(authorization['\"]?[:=] ?['\"]?(?:bearer|basic|token) )[\w.~+/=-]+", rf"\1{MASK}"),
        (r"\b(Bearer )[\w.~+/=-]{20,}", rf"\1{MASK}"),
        (rf"(?i)([?&](?:[a-z_-]{{0,30}}[_-]|api)?{_SECRET_PARAMETER}=)[^\s&'\"<>)]+", rf"\1{MASK}"),
        (
            rf"(?!TOKEN=\d{{1,9}}(?![^\s'\"]))({_SECRET_NAME}(?:=|['\"]: (?=['\"]))['\"]?)[^\s'\"]{{4,}}",
            rf"\1{MASK}",
        ),
        (r"(?i)((?:--|\b)(?:password|passwd)=)[^\s'\"&,)]{4,}", rf"\1{MASK}"),
        (r"(?i)\b[a-z]:[\\/]{1,2}Users[\\/]{1,2}(?:[\w.~-]+(?: [\w.-]+){1,2}(?=[\\/])|[\w.~-]+)", "~"),
        (r"(?<![\w.~-])(?:/mnt/[a-z])?/(?:(?:home|Users)/[\w.@-]+|root(?=/))", "~"),
    )
)


class Secrets:
    """Known secrets, found also where a URL, a repr, JSON, HTML, a shell, base64 or hex has encoded them."""

    def __init__(self, secrets: Iterable[str]) -> None:
        pieces = {piece for secret in secrets for piece in (secret, *secret.splitlines())}
        forms = {form for piece in pieces if len(piece) >= _SHORTEST_SECRET for form in _encodings(piece)}
        self._patterns = [_pattern(form) for form in sorted(forms, key=len, reverse=True)]
        self.longest = max((len(_bytes(piece)) * _LONGEST_ESCAPE for piece in pieces), default=0)  # in bytes

    def mask(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub(MASK, text)
        return text


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _encodings(secret: str) -> Iterator[str]:
    yield secret
    data = _bytes(secret)
    if len(data) < _SHORTEST_ENCODED:
        return
    yield from (data.hex(), data.hex().upper())
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(data).decode()
        # Inside a longer text, such as `user:secret`: the characters that its neighbours do not affect.
        for before, mixed in enumerate((0, 2, 3)):
            yield encode(bytes(before) + data).decode()[mixed : (before + len(data)) * 4 // 3]


@cache
def _pattern(form: str) -> re.Pattern[str]:
    return re.compile("".join(map(_escapes, form)))


def _escapes(character: str) -> str:
    """A pattern for the character, as it is or escaped."""
    if character.isascii() and character.isalnum():
        return character
    data, number = _bytes(character), ord(character)
    units = re.findall("....", character.encode("utf-16-be", "surrogatepass").hex())
    coded = (
        "".join(rf"(?:%(?:25)?|\\{{1,4}}x){byte:02x}" for byte in data),
        "".join(rf"\\{{1,4}}u{unit}" for unit in units),
        rf"\\{{1,4}}(?:x{number:02x}|U{number:08x})|&#{number};|&#x{number:x};",
        *([_NAMED_ESCAPES[character]] if character in _NAMED_ESCAPES else []),
    )
    return rf"(?:(?i:{'|'.join(coded)})|\\{{0,3}}{re.escape(character)})"


def scrub(text: str) -> str:
    """The text without home folders, credentials in URLs and headers, and well-known kinds of token."""
    if _HARMLESS.fullmatch(text):
        return text
    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    return _without_own_home(text)


def _without_own_home(text: str) -> str:
    """Clusters keep home folders in places that no pattern foresees."""
    home = os.environ.get("HOME", "").rstrip("/")
    names_a_person = home.count("/") > 1
    if not names_a_person or home not in text:
        return text
    return re.sub(rf"(?<![\w.~-]){re.escape(home)}(?![\w-])", "~", text)
