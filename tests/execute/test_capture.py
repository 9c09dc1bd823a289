import base64
import html
import json
import shlex
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.execute.capture import Capture

MEGABYTE = 1 << 20


def captured(data, chunk=65536, **options):
    capture = Capture(**options)
    for start in range(0, len(data), chunk):
        capture.write(data[start : start + chunk])
    return capture.finish()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(MEGABYTE - 40, MEGABYTE + 40), st.sampled_from([b"x", b"chatter\n"]))
def test_a_match_across_two_blocks_is_seen(position, filler):
    before = (filler * MEGABYTE * 2)[:position]
    output = captured(before + b"the needle is here\n" + before, expect="needle is here")
    assert "the needle is here" in output.expected
    assert "needle" not in output.text


@pytest.mark.parametrize("shift", range(-12, 1))
def test_a_secret_on_the_edge_of_the_cut_does_not_show(shift):
    data = b"." * (256 * 1024 + shift) + b"ZZZZZZZZZZZZ" + b"." * MEGABYTE
    assert "Z" not in captured(data, secrets=["ZZZZZZZZZZZZ"]).text


@pytest.mark.parametrize(
    ("pattern", "text", "value"),
    [
        (r"loss=(\S+)", b"loss=1\nloss=\x1b[1m2.5e-3\x1b[0m\r\n", 0.0025),
        (r"iteration \d+", b"iteration 8\niteration 9\n", 9),
        (r"error (\S+)", b"error -0.5,\nerror unknown\n", -0.5),
        (r"error (\S+)", b"error inf\n", float("inf")),
        (r"rate (\S+)", b"rate 1,200.5/s\n", 1200.5),
        (r"error (\S+)", b"error 0,125\n", 0.125),
        (r"took (\S+)", b"took 123456ms\n", 123456),
        (r"took (\S+)", b"took 100000e3\n", 1e8),
        (r"took (\S+)", b"took 1.234567e-05\n", 1.234567e-05),
        (r"error (\S+)", b"nothing\n", None),
    ],
)
def test_the_metric_is_the_last_number_matched(pattern, text, value):
    assert captured(text, chunk=3, metric=pattern).metric == value


@pytest.mark.parametrize(
    "text",
    ["8e11c3a07b", "d41d8cd98f00b204e9800998ecf8427e", "0x7f12aa", "1.26.4", "sha256:Xk9+Q=", "1234567a"],
)
def test_a_digest_or_a_version_is_no_number(text):
    output = captured(f"got {text}\n".encode(), metric=r"got (\S+)")
    assert (output.metric, output.metric_text) == (None, text)


def test_quoted_source_does_not_hide_a_later_match():
    text = b'  File "a.py", line 3, in f\n    check("boom")\nRuntimeError: boom\n'
    assert captured(text, expect="boom").expected == "RuntimeError: boom"


def test_the_wrappers_facts_leave_the_log():
    capture = Capture(expect="libcublas")
    capture.write(
        b"done\n\nrepromatrix-fact library /a/libcublas.so.12\nrepromatrix-fact library /b/libcuda.so\n"
    )
    output = capture.finish()
    assert (output.text, output.expected) == ("done\n", None)
    assert capture.facts["library"] == ["/a/libcublas.so.12", "/b/libcuda.so"]


@pytest.mark.parametrize(
    "encode",
    [
        *(quote, quote_plus, repr, ascii, json.dumps, html.escape, shlex.quote),
        lambda text: quote(quote(text, safe="")),
        lambda text: json.dumps(json.dumps(text)),
        lambda text: repr(text.encode()),
        lambda text: text.encode().hex(),
        lambda text: base64.b64encode(text.encode()).decode(),
        lambda text: base64.b64encode(f"u:{text}!".encode()).decode(),
        lambda text: base64.urlsafe_b64encode(f"ann:{text}".encode()).decode(),
    ],
)
def test_an_encoded_secret_does_not_show(encode):
    secret = "madeUp7/Zx9+ é\\Pq'7\"&Lw4😀="
    before, _, after = captured(encode(secret).encode(), secrets=[secret]).text.partition("***")
    assert len(before + after) <= 9
