import json
from datetime import datetime, timezone

import pytest

from runner.index.listings import parse_page

WHEEL = "demo-1.0-py3-none-any.whl"
UPLOADED = "2024-02-05T12:00:00.1234Z"
FACTS = {"hashes": {}, "requires-python": ">=3.9", "yanked": "broken", "upload-time": UPLOADED}
JSON = {
    "meta": {"api-version": "1.99"},
    "name": "demo",
    "files": [{"filename": name, "url": f"../../{name}", **FACTS} for name in (WHEEL, "demo-1.0.egg")],
}
HTML = f"""<a href="../../{WHEEL}#sha256=00" data-requires-python="&gt;=3.9" data-yanked
  data-upload-time="{UPLOADED}">{WHEEL}</a> <a href="../../demo-1.0.egg">demo-1.0.egg</a>"""


@pytest.mark.parametrize("page", [json.dumps(JSON), HTML], ids=["json", "html"])
def test_both_kinds_of_page_give_the_same_files(page):
    (file,) = parse_page(page.encode(), "https://index.test/simple/demo/")
    assert (file.url, file.requires_python, file.yanked) == (f"https://index.test/{WHEEL}", ">=3.9", True)
    assert file.uploaded == datetime(2024, 2, 5, 12, tzinfo=timezone.utc)


@pytest.mark.parametrize("page", [{"error": "no"}, JSON | {"meta": {"api-version": "2.0"}}])
def test_other_json_is_no_project_page(page):
    with pytest.raises(ValueError, match=r"files|version"):
        parse_page(json.dumps(page).encode(), "https://index.test/")
