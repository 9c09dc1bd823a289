import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from runner import api
from runner.cli import cli
from runner.errors import InputError
from runner.github.client import Client, GitHubError
from runner.github.comments import Issue, api_root, parse_issue
from tests.github.server import COMMENTS, running_github
from tests.rigs import free_port

URL = "https://github.com/o/r/issues/7"


@pytest.fixture
def github(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bug.md").write_text("Fails in /home/ann/x")
    with running_github() as server:
        monkeypatch.setenv("GITHUB_API_URL", server.url)
        yield server


def post(*arguments, token="secret-of-ann", **settings):
    result = CliRunner().invoke(
        cli, ["post", *arguments], env={"GH_TOKEN": token}, catch_exceptions=False, **settings
    )
    assert "secret-of" not in result.output
    return result


def client(github, waits, max_wait=600):
    return Client(github.url, "secret-of-ann", max_wait=max_wait, notice=print, sleep=waits.append)


def test_a_later_post_updates_its_own_comment_pages_down(github):
    for _ in range(230):
        github.add("bob", "me too")
    assert post("bug.md", URL).stdout == f"posted {github.url}/c/231\n"
    assert github.comments[-1]["body"].endswith("Fails in ~/x")
    Path("bug.md").write_text("Now fixed")
    assert post("bug.md", "--repo", "o/r", "--issue", "7").stdout == f"updated {github.url}/c/231\n"
    assert [comment["body"][-9:] for comment in github.comments[230:]] == ["Now fixed"]


def test_other_peoples_other_matrices_and_quoted_comments_are_left_alone(github):
    post("bug.md", URL, token="secret-of-bob")
    github.add("ann", "> " + github.comments[0]["body"])
    post("bug.md", URL, "--name", "bug --> 2")
    for _ in range(2):
        post("bug.md", URL)
        post("bug.md", URL, token="secret-of-workflow")
    assert [path.rpartition("/")[2] for method, path in github.requests if method == "PATCH"] == ["4", "5"]
    post("bug.md", URL, "--new")
    assert len(github.comments) == 6


def test_a_stored_run_is_posted_as_its_report(github):
    rows = [f"{number},{'fail' if number > 2500 else 'pass'}" for number in range(5000)]
    Path("rows.csv").write_text("\n".join(["pip.a,outcome", *rows]))
    Path("results.json").write_text(api.render(api.explain("rows.csv"), "json"))
    assert post("results.json", URL).exit_code == 0
    assert "2501" in github.comments[0]["body"]


def test_standard_input_and_netrc(github, monkeypatch):
    Path("netrc").write_text("machine 127.0.0.1 login x password y")
    monkeypatch.setenv("NETRC", "netrc")
    assert post("-", "--issue", "o/r#7", input="piped ≥".encode("utf-16")).exit_code == 0
    assert github.comments[0]["body"].endswith("piped ≥")


def test_a_dry_run_needs_no_token_and_sends_nothing(github):
    result = post("bug.md", URL, "--dry-run", token=None)
    assert (result.exit_code, github.requests) == (0, [])
    assert "Fails in ~/x" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "token", "words"),
    [
        (["bug.md", URL], None, "set GITHUB_TOKEN"),
        (["bug.md", URL], "secret-of-nobody", "wrong or has expired"),
        (["bug.md", URL], "secret-of\nann", "copy it again"),
        (["bug.md", "--issue", "o/r#8"], "secret-of-ann", "check the issue's number"),
        (["bug.md", "--issue", "7"], "secret-of-ann", "--repo"),
        (["bug.md"], "secret-of-ann", "name one issue"),
        (["absent.md", URL], "secret-of-ann", "absent.md: cannot be read: no such file"),
        (["long.md", URL], "secret-of-ann", "GitHub takes 65,536"),
    ],
)
def test_mistakes_get_one_line(github, arguments, token, words):
    Path("long.md").write_text("x" * 65_536)
    result = post(*arguments, token=token)
    assert (result.exit_code, result.stderr.count("\n"), github.comments) == (2, 1, [])
    assert words in result.stderr


def test_an_unreachable_server(github, monkeypatch):
    monkeypatch.setenv("GITHUB_API_URL", f"http://127.0.0.1:{free_port()}")
    assert "cannot reach" in post("bug.md", URL).stderr


def test_the_servers_refusal_of_a_long_body_is_passed_on(github):
    with pytest.raises(GitHubError, match="Body is too long"):
        client(github, []).call("POST", COMMENTS, {"body": "x" * 65_537})


def test_rate_limits_are_waited_out_as_github_asks(github):
    spent = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + 100)}
    github.obstacles = [
        ("POST", 403, {}, "You have exceeded a secondary rate limit"),
        ("POST", 429, {}, ""),
        ("POST", 403, {"Retry-After": "7", **spent}, ""),
        ("POST", 403, spent, ""),
    ]
    waits = []
    client(github, waits).call("POST", COMMENTS, {"body": "x"})
    assert waits == [60, 120, 7, pytest.approx(90, abs=11)]
    assert len(github.comments) == 1


def test_a_limit_that_outlasts_the_patience(github):
    github.obstacles = [("GET", 429, {"Retry-After": "0"}, ""), ("GET", 403, {"Retry-After": "3000"}, "")]
    assert "another 3000 s" in post("bug.md", URL).stderr


@pytest.mark.parametrize("status", [403, 502])
def test_a_refused_or_doubtful_post_is_not_repeated(github, status):
    github.obstacles = [("POST", status, {}, "no")]
    assert (post("bug.md", URL).exit_code, github.comments) == (2, [])


def test_reading_survives_a_hiccup_and_a_renamed_repository(github):
    github.add("bob", "hello")
    github.obstacles = [("GET", 502, {}, ""), ("GET", 301, {"Location": github.url + COMMENTS}, "")]
    assert list(client(github, []).listing("/repos/o/old/issues/7/comments")) == github.comments


def test_the_token_never_follows_a_redirect_to_another_server(github):
    with running_github() as other:
        github.obstacles = [("GET", 307, {"Location": other.url + COMMENTS}, "")]
        assert "another server" in post("bug.md", URL).stderr
    assert other.requests == []


@pytest.mark.parametrize(
    "text", [URL, f"{URL}#issuecomment-1", "https://github.com/o/r/pull/7/files", "o/r#7", "#7"]
)
def test_ways_to_name_an_issue(text):
    assert str(parse_issue(text, default_repository="o/r")) == "o/r#7"


@pytest.mark.parametrize(("text", "repository"), [("seven", "o/r"), ("7", "o/.."), ("7", "o"), (URL, "x/y")])
def test_what_is_no_issue(text, repository):
    with pytest.raises(InputError):
        parse_issue(text, repository)


def test_only_the_users_setting_chooses_the_server():
    enterprise = Issue("o/r", 7, "git.example.org")
    assert api_root(parse_issue(URL), None) == "https://api.github.com"
    assert api_root(enterprise, "https://git.example.org/api/v3/") == "https://git.example.org/api/v3"
    for configured in (None, "http://git.example.org/api/v3"):
        with pytest.raises(InputError, match="GITHUB_API_URL"):
            api_root(enterprise, configured)
