import pytest

from runner.redact import scrub

SECRET = "x1Y2" * 9


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ('File "/home/ann/a.py"', 'File "~/a.py"'),
        ("/root/.cache/a /mnt/root/a", "~/.cache/a /mnt/root/a"),
        ("file:///Users/ann.lee/a", "file://~/a"),
        (r"C:\Users\Ann Lee\a.py", r"~\a.py"),
        ("https://ann:p@ss@example.org/simple", "https://***@example.org/simple"),
        ("ssh://ann:pass@box", "ssh://ann:***@box"),
        (f"token ghp_{SECRET}, hf_{SECRET}.", "token ***, ***."),
        (f"Authorization: Bearer {SECRET}", "Authorization: Bearer ***"),
        (f"https://example.org/a?X-Amz-Signature={SECRET}&b=1", "https://example.org/a?X-Amz-Signature=***&b=1"),
        (f"WANDB_API_KEY={SECRET} go", "WANDB_API_KEY=*** go"),
        (f"{{'MY_TOKEN': '{SECRET}'}}", "{'MY_TOKEN': '***'}"),
        (f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n-----END RSA PRIVATE KEY-----\nnext", "***\nnext"),
    ],
)  # fmt: skip
def test_private_text_is_removed(text, clean):
    assert scrub(text) == clean
    assert scrub(clean) == clean


@pytest.mark.parametrize(
    "text",
    [
        "ssh://me@a100",
        "git+https://example.org/a.git@v1",
        "https://example.org/home/page",
        "TOKENIZERS_PARALLELISM=false max_token=12345",
        "flask-sqlalchemy-with-a-very-long-name task-0123456789012345678901234",
    ],
)
def test_other_text_stays(text):
    assert scrub(text) == text


def test_a_home_folder_in_an_unusual_place(monkeypatch):
    monkeypatch.setenv("HOME", "/gpfs/u/ann")
    assert scrub("/gpfs/u/ann/a.py /gpfs/u/anna/b.py") == "~/a.py /gpfs/u/anna/b.py"


def test_a_count_of_tokens_is_no_secret():
    assert scrub("MAX_TOKEN=200000 HF_TOKEN=1234abcd") == "MAX_TOKEN=200000 HF_TOKEN=***"
