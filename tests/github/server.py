"""The part of GitHub's REST API that `post` uses, with the limits that GitHub documents."""

import contextlib
import http.server
import json
import re
import threading
from urllib.parse import parse_qs, urlsplit

USERS = {"secret-of-ann": "ann", "secret-of-bob": "bob", "secret-of-workflow": "github-actions[bot]"}
COMMENTS = "/repos/o/r/issues/7/comments"


class GitHub(http.server.HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.comments = []
        self.requests = []
        self.obstacles = []  # (method, status, headers, message): each answers one request

    def add(self, login, body):
        number = len(self.comments) + 1
        comment = {"id": number, "user": {"login": login}, "body": body, "html_url": f"{self.url}/c/{number}"}
        self.comments.append(comment)
        return comment


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        github = self.server
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        github.requests.append((self.command, self.path))
        if github.obstacles and github.obstacles[0][0] == self.command:
            _, status, headers, message = github.obstacles.pop(0)
            content = {"message": message}
        else:
            status, content, headers = self.route(json.loads(sent)["body"] if sent else "")
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    do_GET = do_POST = do_PATCH = answer

    def route(self, body):
        url = urlsplit(self.path)
        login = USERS.get(self.headers.get("Authorization", "").removeprefix("Bearer "))
        if not login:
            return 401, {"message": f"Bad credentials: {self.headers['Authorization']}"}, {}
        if len(body) > 65_536:
            errors = [{"field": "body", "message": "Body is too long (maximum is 65536 characters)"}]
            return 422, {"message": "Validation Failed", "errors": errors}, {}
        if url.path == "/user" and login.endswith("[bot]"):
            return 403, {"message": "Resource not accessible by integration"}, {}
        if url.path == "/user":
            return 200, {"login": login}, {}
        if (self.command, url.path) == ("GET", COMMENTS):
            return self.page(parse_qs(url.query))
        if (self.command, url.path) == ("POST", COMMENTS):
            return 201, self.server.add(login, body), {}
        if self.command == "PATCH" and (edit := re.fullmatch(r"/repos/o/r/issues/comments/(\d+)", url.path)):
            comment = self.server.comments[int(edit[1]) - 1]
            comment["body"] = body
            return 200, comment, {}
        return 404, {"message": "Not Found"}, {}

    def page(self, query):
        size, page = min(int(query.get("per_page", [30])[0]), 100), int(query.get("page", [1])[0])
        comments = self.server.comments
        link = f'<{self.server.url}{COMMENTS}?per_page={size}&page={page + 1}>; rel="next"'
        headers = {"Link": link} if len(comments) > page * size else {}
        return 200, comments[(page - 1) * size : page * size], headers

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def running_github():
    with GitHub() as github:
        threading.Thread(target=github.serve_forever, args=[0.01]).start()
        try:
            yield github
        finally:
            github.shutdown()
